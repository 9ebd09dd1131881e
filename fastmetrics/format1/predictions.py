"""Detection and the temporal tasks."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.core.options import Options
from fastmetrics.core.rows import Rows
from fastmetrics.detection.links import Links
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols.lvis import Federation, frequency_codes
from fastmetrics.detection.truth import FLAGS, TrueClasses, TrueImages, TrueObjects, Truth
from fastmetrics.format1.records import Converter, ShardRecords
from fastmetrics.matching.buckets import KeyedRun
from fastmetrics.matching.state import Predictions
from fastmetrics.report.slices import slice_role
from fastmetrics.temporal.truth import Segments, VideoTruth


def _predictions(records: ShardRecords, converted: Callable[[Rows], Rows]) -> Predictions:
    events = Counter[str](records.value())
    left_out = events.pop("dropped", 0) + events["excluded"]
    state = Predictions(rows=events.pop("predictions", 0) + left_out, dropped=left_out, events=events)
    for names in records.headers():
        keys = records.value()
        starts = records.value()
        rows = converted(records.values(names))
        state.buckets.earlier.append(KeyedRun(keys, starts, {name: records.kept(rows[name]) for name in rows}))
    return state


def _truth(fields: dict[str, Any], options: DetectionOptions) -> Truth:
    remaining = dict(fields)
    about = remaining.pop("about")
    slices = {column: remaining.pop(slice_role(column)) for column in options.by}
    images = TrueImages(remaining.pop("image_id"), remaining.pop("image_file"), remaining.pop("image_size"), slices)
    classes = TrueClasses(
        remaining.pop("class_id"), remaining.pop("class_name"), about["declared"], about["prediction_names"]
    )
    objects = TrueObjects(
        **{name: remaining.pop(name) for name in ("item", "label", "area", *FLAGS)},
        box=remaining.pop("shape"),
        unlabelled=remaining.pop("unlabelled", np.zeros(len(fields["item"]), bool)),
    )
    protocol_arrays = {}
    if "frequency" in remaining:
        protocol_arrays = Federation(
            negative=remaining.pop("neg_category_ids"),
            not_exhaustive=remaining.pop("not_exhaustive_category_ids"),
            frequency=frequency_codes(remaining.pop("frequency")),
        )._asdict()
    return Truth(
        images=images,
        classes=classes,
        objects=objects,
        shape_arrays={name.removeprefix("mask_"): array for name, array in remaining.items()},
        protocol_arrays=protocol_arrays,
        tells_box_format=about["settled"],
        unit_square=about["unit_square"],
        dropped=about["dropped"],
        has_id_zero=about.get("id_zero", False),
    )


def _detection_columns(rows: Rows, options: DetectionOptions) -> Rows:
    """One stored run's columns. For masks and keypoints, "shape" held a link's four fields as floats."""
    if options.chosen_shape.needs_box:
        return rows
    digest, first_row, target, overlap = rows["shape"].T
    links = Links(first_row != 0, target.astype(np.int32), overlap.copy())
    return rows | {"shape": digest[:, None].copy()} | links._asdict()


def _detections(records: ShardRecords, options: DetectionOptions) -> Predictions:
    return _predictions(records, lambda rows: _detection_columns(rows, options))


def _video_truth(fields: dict[str, Any], options: Options) -> VideoTruth:
    return VideoTruth(
        videos=fields["videos"],
        classes=fields["classes"],
        segments=Segments(fields["item"], fields["label"], fields["shape"]),
        slices={column: fields[slice_role(column)] for column in options.by},
        excluded=fields["excluded"],
        class_numbers=fields["about"]["numbers"],
        dropped=fields["about"]["dropped"],
    )


def _segments(records: ShardRecords, options: Options) -> Predictions:
    return _predictions(records, lambda rows: rows)


DETECTION = Converter(_detections, _truth)
TEMPORAL = Converter(_segments, _video_truth)

"""What a state of format 1 stored, in today's types."""

from typing import Any

import numpy as np

from fastmetrics.core.rows import Rows
from fastmetrics.detection.links import Links
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols.lvis import FREQUENCIES, Federation, frequency_codes
from fastmetrics.detection.truth import FLAGS, TrueClasses, TrueImages, TrueObjects, Truth
from fastmetrics.io.arrow import take, text_array
from fastmetrics.report.slices import slice_columns


def truth_from_format_1(fields: dict[str, Any]) -> Truth:
    """`fields` has the records between the options and the first shard, by name."""
    remaining = dict(fields)
    about = remaining.pop("about")
    slices = {name.removeprefix("by:"): remaining.pop(name) for name in fields if name.startswith("by:")}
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


def predictions_from_format_1(rows: Rows, options: DetectionOptions) -> Rows:
    """One stored run's columns. For masks and keypoints, "shape" held a link's four fields as floats."""
    if options.chosen_shape.needs_box:
        return rows
    digest, first_row, target, overlap = rows["shape"].T
    links = Links(first_row != 0, target.astype(np.int32), overlap.copy())
    return rows | {"shape": digest[:, None].copy()} | links._asdict()


def truth_as_fields(truth: Truth) -> dict[str, Any]:
    """The inverse of `truth_from_format_1`, for as long as the base class stores a dict."""
    images, classes = truth.images, truth.classes
    about = {
        "declared": classes.declared,
        "prediction_names": classes.prediction_names,
        "settled": truth.tells_box_format,
        "unit_square": truth.unit_square,
        "dropped": truth.dropped,
        "id_zero": truth.has_id_zero,
    }
    fields = {"about": about, "image_id": images.ids, "image_file": images.files, "image_size": images.sizes}
    fields |= {role: images.slices[column.name] for role, column in slice_columns(list(images.slices)).items()}
    fields |= {"class_id": classes.ids, "class_name": classes.names}
    fields |= truth.objects._asdict()
    fields["shape"] = fields.pop("box")
    if truth.protocol_arrays:
        federation = Federation(**truth.protocol_arrays)
        fields["neg_category_ids"] = federation.negative
        fields["not_exhaustive_category_ids"] = federation.not_exhaustive
        fields["frequency"] = take(text_array(list(FREQUENCIES)), federation.frequency)
    return fields | truth.shape_arrays

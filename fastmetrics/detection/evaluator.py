"""Detection: how well do predicted boxes find the objects?"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source, takes
from fastmetrics.core.rows import Rows
from fastmetrics.detection.boxes import are_fractions
from fastmetrics.detection.catalogue import Classes, Images
from fastmetrics.detection.errors import ErrorAnalysis
from fastmetrics.detection.geometry import BoxGeometry
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.outlines import OutlineGeometry
from fastmetrics.detection.own_lists import in_the_truths_ids
from fastmetrics.detection.protocols import rules_of
from fastmetrics.detection.report import Reporter
from fastmetrics.detection.requests import PREDICTIONS, format_of_boxes
from fastmetrics.detection.sources import annotations, sections
from fastmetrics.detection.truth import lacking_outlines, located_boxes, read_truth
from fastmetrics.evaluator import Facts
from fastmetrics.io import columns
from fastmetrics.io.arrow import take
from fastmetrics.io.batch import Batch
from fastmetrics.matching.evaluator import MatchingEvaluator, scored
from fastmetrics.matching.parts import Part
from fastmetrics.matching.survey import Matches
from fastmetrics.report.report import Report
from fastmetrics.report.slices import unite

_SURELY_PIXELS = 8  # no box in fractions has a coordinate past this
_NO_OUTLINES: Rows = {
    **dict.fromkeys(("item", "label"), np.empty(0, np.int32)),
    "shape": np.empty((0, 4)),
    **dict.fromkeys(("area", "score"), np.empty(0)),
}


class CocoArrays(NamedTuple):
    """As in pycocotools's `eval`, with −1 where a class has no objects. Classes are in the order of their ids."""

    precision: Floats  # (thresholds, recalls, classes, size ranges, caps)
    recall: Floats  # (thresholds, classes, size ranges, caps)
    scores: Floats  # as `precision`


class DetectionEvaluator(MatchingEvaluator[DetectionOptions, Matches]):
    """Holds the truth, while predictions stream through `update` in any order."""

    task = "detection"
    options_type = DetectionOptions

    @takes(DetectionOptions)
    def __init__(self, truth: Source, options: DetectionOptions) -> None:
        self._begin(options, read_truth(truth, options))

    def _begin(self, options: DetectionOptions, fixed: dict[str, Any]) -> None:
        super()._begin(options, fixed)
        self._about, self._rules = fixed["about"], rules_of(options)
        self._images = Images(fixed["image_id"], fixed["image_file"], options.match_images)
        self._classes = Classes(
            fixed["class_id"], fixed["class_name"], declared=self._about["declared"], options=options
        )
        self._geometry = (BoxGeometry if options.iou_type == "bbox" else OutlineGeometry)(fixed, options)
        self._items, self._numbered = len(self._images.ids), self._rules.ties == "input"
        self._slices = {column: unite([fixed[f"by:{column}"]], [None]) for column in options.by}

    @classmethod
    def peek(cls, source: Source, side: int, options: DetectionOptions) -> Iterator[object]:
        return (format_of_boxes(batch, side, options) for batch in annotations(source, side, options))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: DetectionOptions) -> Iterator[Facts]:
        truth = read_truth(inputs[0], options)
        yield "images", [truth["image_id"], *(truth[f"by:{column}"] for column in options.by)]
        owners = take(truth["image_id"], truth["item"]), take(truth["class_name"], truth["label"])
        yield "objects", [*owners, *(truth[name] for name in ("shape", "area", "iscrowd", "ignore", "difficult"))]
        if "keypoints" in truth:
            yield "keypoints", [*owners, truth["keypoints"]]
        if "mask_edges" in truth:
            edge_sums = np.diff(np.append(0, truth["mask_edges"].cumsum(dtype=np.int64))[truth["mask_starts"]])
            yield "masks", [*owners, edge_sums % 2**24]

    def _batches(self, source: Source) -> Iterator[Batch]:
        return in_the_truths_ids(sections(source, PREDICTIONS, self.options), self._images, self._classes)

    def _checked(self, batch: Batch) -> tuple[Rows, Counter[str]]:
        options, about, counts = self.options, self._about, Counter[str]()
        if (absent := lacking_outlines(batch, options)).any():
            batch, counts["dropped"] = batch.filtered(~absent), int(absent.sum())
            if not len(batch):
                return _NO_OUTLINES.copy(), counts
        box_format = format_of_boxes(batch, PREDICTIONS, options, option_unused=about["settled"])
        if about["unit_square"] and box_format != "yolo":
            raise InputError("truth: its YOLO boxes need the images' sizes to meet these. Give a table of `images`.")
        rows = {"item": self._images.find(batch, counts)}
        rows["label"] = self._classes.find_predicted(batch, counts, about["prediction_names"])
        rows["shape"], usable = located_boxes(batch, box_format, rows["item"], self._fixed["image_size"], options)
        if options.iou_type == "bbox":
            counts["in fractions" if are_fractions(rows["shape"]) else "in pixels"] = 1
        if options.prediction_area or options.iou_type != "bbox":
            stated = columns.numbers(batch, "area") if "area" in batch else np.nan
            rows["area"] = np.where(np.isnan(stated), rows["shape"][:, 2] * rows["shape"][:, 3], stated)
        if not isinstance(self._geometry, OutlineGeometry):
            return scored(batch, rows, usable, options.missing, counts), counts
        kept = scored(batch, {"row": np.arange(len(batch))}, None, options.missing, counts)["row"]
        rows["score"] = columns.numbers(batch, "score").astype(np.float64)
        return self._geometry.arrivals(batch, rows, np.bincount(kept, minlength=len(batch)) > 0, counts), counts

    def _new_survey(self) -> Matches:
        options, objects, classes = self.options, self._geometry.objects, len(self._classes.ids)
        views = {"class": None} | {column: codes for column, (_, [codes]) in self._slices.items()}
        analyses = [ErrorAnalysis(objects, classes, self._rules, options)] if options.errors else []
        return Matches(objects, classes, views, self._rules, self._geometry, options, analyses)

    def _report(self, parts: list[Part]) -> Report:
        options, classes, (matches, sizes, seen) = self.options, len(self._classes.ids), self._survey(parts)
        seen.update(matches.counts, unpredicted=int(np.count_nonzero(sizes == 0)))
        self._images.check(seen)
        self._classes.check(seen, self._fixed["label"])
        self._check_units(seen)
        if (
            seen["predictions"]
            and seen["unknown_class"] == seen["predictions"]
            and classes
            and not options.allow_unknown_classes
        ):
            raise InputError(
                f"No prediction has a class of the truth, such as {self._classes.names[0].as_py()!r}. "
                "If one side has numbers and the other names, give a `names` file."
            )
        results = {
            view: tally.results(options.threshold, options.thread_count) for view, tally in matches.tallies.items()
        }
        sliced = {column: (values, codes, results[column]) for column, (values, [codes]) in self._slices.items()}
        report = Reporter(self._fixed, list(self._geometry.sizes), self._rules, options).report(
            results["class"], sliced, seen
        )
        for analysis in matches.observers:
            metrics, counts, tables = analysis.results(self._images.ids, report.tables["by_class"]["class"].chunk(0))
            report = dataclasses.replace(
                report, metrics=report.metrics | metrics, counts=report.counts | counts, tables=report.tables | tables
            )
        return report

    def _check_units(self, seen: Counter[str]) -> None:
        boxes = self._fixed["shape"]
        if seen["in fractions"] and not seen["in pixels"] and (boxes > _SURELY_PIXELS).any():
            raise InputError(
                "The predicted boxes are fractions of the image, but the truth's are in pixels. "
                "Scale them; if they are centres and sizes, set their `box_format` to yolo."
            )

    def arrays(self) -> CocoArrays:
        """Every precision-recall curve of the predictions so far."""
        options, tally = self.options, self._survey(self._parts())[0].tallies["class"]
        results = tally.results(options.threshold, options.thread_count, every_curve=True)
        for values in (results.precision, results.recall, results.scores):
            values[results.objects == 0] = -1
        precision, scores = (
            np.moveaxis(curves, (3, 4), (0, 1)).copy() for curves in (results.precision, results.scores)
        )
        return CocoArrays(precision, np.moveaxis(results.recall, 3, 0).copy(), scores)


@takes(DetectionOptions)
def evaluate_detection(truth: Source, predictions: Source, options: DetectionOptions) -> Report:
    """mAP and average recall of boxes, masks or keypoints, under the COCO, LVIS or VOC protocol.

    Each input is a COCO or LVIS file, a folder of VOC XML or per-image text, per-image dicts, or a table with
    `image_id`, `category_id`, `bbox` and for predictions `score`. docs/detection.md defines every figure.

    >>> truth = {"image_id": [1], "category_id": ["cat"], "bbox": [[0, 0, 10, 10]]}
    >>> predictions = {"image_id": [1], "category_id": ["cat"], "bbox": [[0, 0, 10, 5]], "score": [0.9]}
    >>> round(evaluate_detection(truth, predictions, box_format="xywh")["map"], 6)
    0.1
    """
    return DetectionEvaluator(truth, **options.shared_with(DetectionOptions)).evaluate(predictions)

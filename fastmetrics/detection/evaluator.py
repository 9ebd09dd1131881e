"""Detection: how well do predicted shapes find the objects?"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmetrics.core.options import Source, takes
from fastmetrics.core.rows import Rows
from fastmetrics.detection.errors import ErrorAnalysis
from fastmetrics.detection.format1 import predictions_from_format_1, truth_as_fields, truth_from_format_1
from fastmetrics.detection.geometry import DetectionGeometry
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.predictions import PredictionReader
from fastmetrics.detection.protocols import rules_of
from fastmetrics.detection.report import Reporter, Slices
from fastmetrics.detection.section_boxes import format_of_boxes
from fastmetrics.detection.sources import annotations
from fastmetrics.detection.truth import FLAGS
from fastmetrics.detection.truth_reader import read_truth
from fastmetrics.evaluator import Facts
from fastmetrics.io.arrow import take
from fastmetrics.io.batch import Batch
from fastmetrics.io.state import Record
from fastmetrics.matching.buckets import KeyedRun
from fastmetrics.matching.evaluator import MatchingEvaluator
from fastmetrics.matching.parts import Collected, Part
from fastmetrics.matching.survey import Matches
from fastmetrics.report.report import Report


class CocoArrays(NamedTuple):
    """As in pycocotools's `eval`, with −1 where a class has no objects. Classes are in the order of their ids."""

    precision: NDArray[np.float64]  # (thresholds, recalls, classes, size ranges, caps)
    recall: NDArray[np.float64]  # (thresholds, classes, size ranges, caps)
    scores: NDArray[np.float64]  # as `precision`


class DetectionEvaluator(MatchingEvaluator[DetectionOptions, Matches]):
    """Holds the truth, while predictions stream through `update` in any order.

    `truth` is the ground truth as it was read, and `rules` are those of matching and of AP.
    """

    task = "detection"
    options_type = DetectionOptions

    @takes(DetectionOptions)
    def __init__(self, truth: Source, options: DetectionOptions) -> None:
        self._begin(options, truth_as_fields(read_truth(truth, options)))

    def _begin(self, options: DetectionOptions, fixed: dict[str, Any]) -> None:
        self.truth = truth_from_format_1(fixed)
        super()._begin(options, truth_as_fields(self.truth))
        self.rules = rules_of(options)
        self._geometry = DetectionGeometry.of(self.truth, options)
        self._reader = PredictionReader(self.truth, self._geometry.comparer, options)
        self._slices = {column: Slices.of(values) for column, values in self.truth.images.slices.items()}
        self._items = len(self.truth.images.ids)
        self._numbered = self.rules.ties == "input"

    @classmethod
    def peek(cls, source: Source, side: int, options: DetectionOptions) -> Iterator[object]:
        return (format_of_boxes(section, side, options) for section in annotations(source, side, options))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: DetectionOptions) -> Iterator[Facts]:
        truth = read_truth(inputs[0], options)
        yield "images", [truth.images.ids, *(truth.images.slices[column] for column in options.by)]
        objects = truth.objects
        image_and_class = [take(truth.images.ids, objects.item), take(truth.classes.names, objects.label)]
        flags = [getattr(objects, flag) for flag in FLAGS]
        yield "objects", [*image_and_class, objects.box, objects.area, *flags]
        for name, column in options.chosen_shape.facts(truth).items():
            yield name, [*image_and_class, column]

    def _batches(self, source: Source) -> Iterator[Batch]:
        return self._reader.batches(source)

    def _checked(self, batch: Batch) -> tuple[Rows, Counter[str]]:
        unusable = self._reader.unusable(batch)
        if not unusable.any():
            return self._reader.check(batch)
        rows, counts = self._reader.check(batch.filtered(~unusable))
        counts["dropped"] += int(unusable.sum())
        return rows, counts

    def _load(self, records: Iterator[Record]) -> Collected:
        def migrated() -> Iterator[Record]:
            yield next(records)  # the counts
            for run in KeyedRun.from_records(records):
                rows = {name: column[:] for name, column in run.rows.items()}
                if "first_row" not in rows:
                    rows = predictions_from_format_1(rows, self.options)
                yield from run._replace(rows=rows).records()

        return super()._load(migrated())

    def _new_survey(self) -> Matches:
        options = self.options
        objects = self._geometry.objects
        class_count = len(self.truth.classes.ids)
        views = {"class": None} | {column: slices.of_image for column, slices in self._slices.items()}
        analyses = [ErrorAnalysis(objects, class_count, self.rules, options)] if options.errors else []
        return Matches(objects, class_count, views, self.rules, self._geometry, options, analyses)

    def _report(self, parts: list[Part]) -> Report:
        options = self.options
        matches, predictions_per_image, counts = self._survey(parts)
        counts.update(matches.counts, images_without_predictions=int(np.count_nonzero(predictions_per_image == 0)))
        self._reader.check_totals(counts)
        results = {
            view: tally.results(options.threshold, options.thread_count) for view, tally in matches.tallies.items()
        }
        reporter = Reporter(self.truth, self._slices, self.rules, options)
        return reporter.report(results, counts, matches.observers)

    def arrays(self) -> CocoArrays:
        """Every precision-recall curve of the predictions so far."""
        matches, _, _ = self._survey(self._parts())
        results = matches.tallies["class"].results(self.options.threshold, self.options.thread_count, every_curve=True)
        for values in (results.precision, results.recall, results.scores):
            values[results.objects == 0] = -1
        # The results have thresholds and recalls as their last axes, and pycocotools as its first.
        return CocoArrays(
            precision=np.moveaxis(results.precision, (3, 4), (0, 1)).copy(),
            recall=np.moveaxis(results.recall, 3, 0).copy(),
            scores=np.moveaxis(results.scores, (3, 4), (0, 1)).copy(),
        )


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

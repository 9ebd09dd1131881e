"""Detection: how well do predicted shapes find the objects?"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastmetrics.bootstrap.draws import Units
from fastmetrics.bootstrap.resampling import with_intervals
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.declaring import Source
from fastmetrics.core.signatures import takes
from fastmetrics.detection.calibration import Calibration
from fastmetrics.detection.charts import CHARTS
from fastmetrics.detection.errors import ErrorAnalysis
from fastmetrics.detection.figures import figures
from fastmetrics.detection.geometry import DetectionGeometry
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.predictions import PredictionReader
from fastmetrics.detection.protocols import rules_of
from fastmetrics.detection.report import Reporter
from fastmetrics.detection.section_boxes import format_of_boxes
from fastmetrics.detection.sources import annotations
from fastmetrics.detection.truth import FLAGS, Truth
from fastmetrics.detection.truth_reader import read_truth
from fastmetrics.engine.saving import Schema
from fastmetrics.io.arrow import coded
from fastmetrics.matching.evaluator import MatchingEvaluator
from fastmetrics.matching.item_pass import Matches
from fastmetrics.matching.replicates import matching_plan
from fastmetrics.matching.state import Predictions
from fastmetrics.report.evaluation_set import Facts, digest_of
from fastmetrics.report.replicates import Shares
from fastmetrics.report.report import Report
from fastmetrics.report.slices import Slicing


class CocoArrays(NamedTuple):
    """As in pycocotools's `eval`, with −1 where a class has no objects. Classes are in the order of their ids."""

    precision: NDArray[np.float64]  # (thresholds, recalls, classes, size ranges, caps)
    recall: NDArray[np.float64]  # (thresholds, classes, size ranges, caps)
    scores: NDArray[np.float64]  # as `precision`

    @classmethod
    def of(cls, objects: Ints, precision: Floats, recall: Floats, scores: Floats) -> "CocoArrays":
        """From arrays by class, size range, cap, threshold and recall. They are changed."""
        for values in (precision, recall, scores):
            values[objects == 0] = -1
        return cls(
            precision=np.moveaxis(precision, (3, 4), (0, 1)).copy(),
            recall=np.moveaxis(recall, 3, 0).copy(),
            scores=np.moveaxis(scores, (3, 4), (0, 1)).copy(),
        )


class DetectionEvaluator(MatchingEvaluator[DetectionOptions, Truth, Matches]):
    """Holds the truth, while predictions stream through `update` in any order.

    `truth` is the ground truth as it was read, and `rules` are those of matching and of AP.
    """

    schema = Schema("detection", DetectionOptions, Truth, Predictions)
    charts = CHARTS
    figures = staticmethod(figures)
    _reader: PredictionReader

    @takes(DetectionOptions)
    def __init__(self, truth: Source, options: DetectionOptions) -> None:
        self._begin(options, read_truth(truth, options))

    def _prepare(self) -> None:
        options = self.options
        self.truth = self._fixed
        self.rules = rules_of(options)
        self._geometry = DetectionGeometry.of(self.truth, options)
        self._reader = PredictionReader(self.truth, self._geometry.comparer, options)
        self._slices = {column: Slicing.of(values, column) for column, values in self.truth.images.slices.items()}
        self._items = len(self.truth.images.ids)
        self._numbered = self.rules.ties == "input"

    @classmethod
    def peek(cls, source: Source, side: int, options: DetectionOptions) -> Iterator[object]:
        return (format_of_boxes(section, side, options) for section in annotations(source, side, options))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: DetectionOptions) -> Iterator[Facts]:
        return _facts(read_truth(inputs[0], options), options.by, options)

    @functools.cached_property
    def _set_digest(self) -> str:
        return digest_of(_facts(self.truth, (), self.options))

    def _new_pass(self) -> Matches:
        options = self.options
        objects = self._geometry.objects
        class_count = len(self.truth.classes.ids)
        views = {"class": None} | {column: slices.codes for column, slices in self._slices.items()}
        analyses = [ErrorAnalysis(objects, self.truth, self.rules, options)] if options.errors else []
        return Matches(
            objects,
            class_count,
            views,
            self.rules,
            self._geometry,
            options,
            [Calibration(objects, class_count), *analyses],
        )

    def _report(self, states: list[Predictions]) -> Report:
        options = self.options
        matches, predictions_per_image, counts = self._run_pass(states)
        counts.update(matches.counts, images_without_predictions=int(np.count_nonzero(predictions_per_image == 0)))
        counts["predictions"] -= counts["outside_subset"]
        self._reader.check_totals(counts)
        results = {
            view: tally.results(options.threshold, options.thread_count) for view, tally in matches.tallies.items()
        }
        reporter = Reporter(self.truth, self._slices, self.rules, options)
        report = reporter.report(results, counts, matches.observers)
        report = dataclasses.replace(report, evaluation_set=self._set_digest)
        if not options.bootstrap:
            return report
        ids = self.truth.images.ids
        shares = Shares.of("map", {"image_id": ids.to_pylist()}, matches.tallies["class"].shares())
        plan = matching_plan(Units.named("images", ids), matches.tallies, reporter.per_class, report, shares)
        return with_intervals(report, plan, figures(options), options)

    def arrays(self) -> CocoArrays:
        """Every precision-recall curve of the predictions so far."""
        matches = self._run_pass(self._states()).item_pass
        results = matches.tallies["class"].results(self.options.threshold, self.options.thread_count, every_curve=True)
        return CocoArrays.of(results.objects, results.precision, results.recall, results.scores)


def _facts(truth: Truth, by: Sequence[str], options: DetectionOptions) -> Iterator[Facts]:
    yield "images", [truth.images.ids, *(truth.images.slices[column] for column in by)]
    objects = truth.objects
    image_and_class = [coded(truth.images.ids, objects.item), coded(truth.classes.names, objects.label)]
    flags = [getattr(objects, flag) for flag in FLAGS]
    yield "objects", [*image_and_class, objects.box, objects.area, *flags]
    for name in options.chosen_protocol.settings:
        yield name, [*image_and_class, objects.box, truth.protocol_arrays[name]]
    if "verified" in truth.protocol_arrays:
        yield "verified", [truth.protocol_arrays["verified"] % 2**24]
    for name, column in options.chosen_shape.facts(truth).items():
        yield name, [*image_and_class, column]


@takes(DetectionOptions)
def evaluate_detection(truth: Source, predictions: Source, options: DetectionOptions) -> Report:
    """mAP and average recall of boxes, masks or keypoints, under COCO's protocol or another.

    Each input is a COCO or LVIS file, a folder of VOC XML or per-image text, per-image dicts, or a table with
    `image_id`, `category_id`, `bbox` and for predictions `score`. docs/detection.md defines every figure.

    >>> truth = {"image_id": [1], "category_id": ["cat"], "bbox": [[0, 0, 10, 10]]}
    >>> predictions = {"image_id": [1], "category_id": ["cat"], "bbox": [[0, 0, 10, 5]], "score": [0.9]}
    >>> round(evaluate_detection(truth, predictions, box_format="xywh")["map"], 6)
    0.1
    """
    return DetectionEvaluator(truth, **options.shared_with(DetectionOptions)).evaluate(predictions)

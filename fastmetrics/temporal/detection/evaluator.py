"""The evaluator and the function."""

import functools

import numpy as np

from fastmetrics.bootstrap.resampling import with_intervals
from fastmetrics.core.declaring import Source
from fastmetrics.core.signatures import takes
from fastmetrics.engine.saving import Schema
from fastmetrics.io.spelling import look_alike_notes
from fastmetrics.matching.figures import class_means, pr_table, precision_figures
from fastmetrics.matching.item_pass import Matches
from fastmetrics.matching.replicates import matching_plan
from fastmetrics.matching.rules import Objects
from fastmetrics.matching.state import Predictions
from fastmetrics.report.report import Report
from fastmetrics.report.slices import slice_table
from fastmetrics.temporal.detection.charts import CHARTS
from fastmetrics.temporal.detection.figures import figures
from fastmetrics.temporal.evaluator import SegmentEvaluator
from fastmetrics.temporal.options import TemporalOptions
from fastmetrics.temporal.protocols import rules_of
from fastmetrics.temporal.segments import SegmentGeometry
from fastmetrics.temporal.truth import VideoTruth, read_truth


class TemporalEvaluator(SegmentEvaluator[TemporalOptions, Matches]):
    """Holds the truth, while predictions stream through `update` in any order."""

    schema = Schema("temporal", TemporalOptions, VideoTruth, Predictions)
    charts = CHARTS
    figures = staticmethod(figures)

    @takes(TemporalOptions)
    def __init__(self, truth: Source, options: TemporalOptions) -> None:
        self._begin(options, read_truth(truth, options))

    def _prepare(self) -> None:
        super()._prepare()
        self._rules = rules_of(self.options)
        self._numbered = self._rules.ties == "input"
        self._heeds_ambiguous_spans = self.options.protocol == "thumos14"

    def _new_pass(self) -> Matches:
        truth = self._fixed
        edges = np.arange(truth.items + 1)
        item, label, times = truth.objects
        never = np.zeros(len(item), bool)
        objects = Objects(item.searchsorted(edges), item, label, ignored=never[:, None], crowd=never)
        spans = truth.ambiguous_spans
        if not self._heeds_ambiguous_spans:
            spans = spans.take(np.empty(0, int))
        geometry = SegmentGeometry(times, spans.times, spans.item.searchsorted(edges))
        views = {"class": None} | {column: slicing.codes for column, slicing in self._slicings.items()}
        return Matches(objects, len(truth.classes), views, self._rules, geometry, self.options)

    def _report(self, states: list[Predictions]) -> Report:
        options, classes, thresholds = self.options, self._fixed.classes, self._rules.thresholds
        matches, sizes, seen = self._run_pass(states)
        counts, remarks = self._counts_and_notes(seen, sizes)
        counts["classes"] = len(classes)

        results = {view: tally.results(np.inf, options.thread_count) for view, tally in matches.tallies.items()}
        overall = results["class"]
        by_class = precision_figures(overall, thresholds)
        metrics = {name: mean.item() for name, mean in class_means(by_class, overall, 1).items()}
        tables = {
            "by_class": slice_table("class", classes, {"objects": overall.objects[:, 0]} | by_class),
            "pr": pr_table(overall, classes, thresholds, self._rules.recalls),
        }
        for column, (values, _) in self._slicings.items():
            means = class_means(precision_figures(results[column], thresholds), results[column], len(values))
            tables[f"by_{column}"] = slice_table(column, values, means)

        notes = [f"The protocol is {options.protocol}. mAP is the mean over {len(classes):,} classes.", *remarks]
        spans = len(self._fixed.ambiguous_spans.item)
        if spans and not self._heeds_ambiguous_spans:
            notes.append(f"The {options.protocol} protocol takes no account of the {spans:,} Ambiguous spans.")
        notes += look_alike_notes(classes)
        report = Report("temporal", options.defining(), metrics, counts, tables, notes, evaluation_set=self._set_digest)
        if not options.bootstrap:
            return report
        per_class = functools.partial(precision_figures, thresholds=thresholds)
        shares = self._shares("map", matches.tallies["class"].shares())
        plan = matching_plan(self._units, matches.tallies, per_class, report, shares)
        return with_intervals(report, plan, figures(options), options)


@takes(TemporalOptions)
def evaluate_temporal(truth: Source, predictions: Source, options: TemporalOptions) -> Report:
    """mAP at each temporal IoU, under the ActivityNet or the THUMOS14 protocol.

    Each input is ActivityNet JSON, THUMOS14 text, or a table with `video`, `label`, `start`, `end` and for
    predictions `score`. docs/temporal.md defines every figure.

    >>> truth = {"video": ["v"], "label": ["dive"], "start": [0], "end": [10]}
    >>> evaluate_temporal(truth, truth | {"end": [7], "score": [0.9]})["map"]
    0.5
    """
    return TemporalEvaluator(truth, **options.shared_with(TemporalOptions)).evaluate(predictions)

"""The evaluator and the function."""

import functools

import numpy as np

from fastmetrics.bootstrap.draws import Weights
from fastmetrics.bootstrap.resampling import ALL_ROWS, Plan, Replicated, Views, with_intervals
from fastmetrics.bootstrap.sums import one_by_one, weighted_sums
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.declaring import Source
from fastmetrics.core.figures import spell
from fastmetrics.core.signatures import takes
from fastmetrics.engine.saving import Schema
from fastmetrics.io.arrow import make_table
from fastmetrics.matching.state import Predictions
from fastmetrics.ranking.order import members
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_table
from fastmetrics.temporal.evaluator import SegmentEvaluator
from fastmetrics.temporal.options import ProposalsOptions
from fastmetrics.temporal.proposals.charts import CHARTS
from fastmetrics.temporal.proposals.curve import FirstHits, Recalls
from fastmetrics.temporal.proposals.figures import figures
from fastmetrics.temporal.protocols import rules_of
from fastmetrics.temporal.truth import VideoTruth, read_truth

_SHARES = np.arange(1, 101) / 100  # of the most proposals, at which the curve has its points


class ProposalsEvaluator(SegmentEvaluator[ProposalsOptions, FirstHits]):
    """Holds the truth, while proposals stream through `update` in any order."""

    schema = Schema("proposals", ProposalsOptions, VideoTruth, Predictions)
    charts = CHARTS
    figures = staticmethod(figures)

    @takes(ProposalsOptions)
    def __init__(self, truth: Source, options: ProposalsOptions) -> None:
        self._begin(options, read_truth(truth, options))

    def _new_pass(self) -> FirstHits:
        return FirstHits(self._fixed.objects, rules_of(self.options).thresholds)

    def _report(self, states: list[Predictions]) -> Report:
        options = self.options
        hits, sizes, seen = self._run_pass(states)
        counts, remarks = self._counts_and_notes(seen, sizes)
        recalls = Recalls(hits.objects.item, hits.places, sizes, copies=np.ones_like(sizes))
        metrics, curve = self._figures(recalls, hits.thresholds)
        tables = {"ar_an": make_table(curve)}
        for column, (values, codes) in self._slicings.items():
            of_slices = [self._figures(part, hits.thresholds)[0] for part in recalls.split(codes, len(values))]
            columns = {name: np.array([own[name] for own in of_slices]) for name in metrics}
            tables[f"by_{column}"] = slice_table(column, values, columns)
        pooled = "pooled over objects" if options.average == "instance" else "averaged per video"
        note = f"Recall is {pooled}, then averaged over {len(hits.thresholds)} thresholds. `auc` is a fraction."
        notes = [note, *remarks]
        report = Report(
            "proposals", options.defining(), metrics, counts, tables, notes, evaluation_set=self._set_digest
        )
        if not options.bootstrap:
            return report
        of_items = recalls.shares(max(options.max_proposals, default=None), per_video=options.average == "video")
        weigh = functools.partial(self._replicated, recalls, hits.thresholds)
        plan = Plan(self._units, weigh, shares=self._shares("auc", np.nan_to_num(of_items)))
        return with_intervals(report, plan, figures(options), options)

    def _replicated(self, recalls: Recalls, thresholds: Floats, weights: Weights) -> Views:
        def of_slices(codes: Ints, count: int) -> Replicated:
            parts = list(zip(recalls.split(codes, count), members(codes, count), strict=True))

            def measure(copies: Ints) -> list[dict[str, float]]:
                return [self._figures(part._replace(copies=copies[videos]), thresholds)[0] for part, videos in parts]

            objects = weighted_sums(weights, recalls.video, groups=codes[recalls.video], count=count)
            return Replicated(objects, one_by_one(measure, weights))

        views = {column: of_slices(codes, len(values)) for column, (values, codes) in self._slicings.items()}
        return {ALL_ROWS: of_slices(np.zeros(self._items, np.int64), 1), **views}

    def _figures(self, recalls: Recalls, thresholds: Floats) -> tuple[dict[str, float], dict[str, Floats]]:
        """The metrics, and the columns of the curve."""
        per_video = self.options.average == "video"
        number, recall = recalls.curve(max(self.options.max_proposals, default=None), _SHARES, per_video=per_video)
        average = recall.mean(axis=1)
        area = ratio(np.trapezoid(average, number), number[-1]) if number[-1] else average[-1]
        metrics = {"auc": float(area)}
        for k in self.options.reported_numbers:
            metrics[f"ar@{k}"] = float(recalls.curve(k, np.ones(1), per_video=per_video).recall.mean())
        metrics["ar"] = float(average[-1])
        by_threshold = {f"recall@{spell(float(iou))}": recall[:, i] for i, iou in enumerate(thresholds)}
        metrics |= {name: float(values[-1]) for name, values in by_threshold.items()}
        return metrics, {"average_number": number, "average_recall": average} | by_threshold


@takes(ProposalsOptions)
def evaluate_proposals(truth: Source, predictions: Source, options: ProposalsOptions) -> Report:
    """ActivityNet's curve of average recall against the average number of proposals, and its area.

    The inputs are as for `evaluate_temporal`, but need no labels. docs/temporal.md defines every figure.

    >>> truth = {"video": ["v", "v"], "start": [0, 20], "end": [10, 30]}
    >>> evaluate_proposals(truth, truth | {"score": [0.9, 0.8]})["ar@1"]
    0.5
    """
    return ProposalsEvaluator(truth, **options.shared_with(ProposalsOptions)).evaluate(predictions)

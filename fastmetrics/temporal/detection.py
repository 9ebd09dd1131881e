"""Temporal action detection: how well do labelled segments find the actions in videos?"""

import numpy as np

from fastmetrics.core.options import Source, takes
from fastmetrics.matching.evaluator import Collected
from fastmetrics.matching.figures import class_means, pr_table, precision_figures
from fastmetrics.matching.rules import NO_CAP, Objects, Rules
from fastmetrics.report.report import Report
from fastmetrics.report.slices import slice_table
from fastmetrics.temporal.options import TemporalOptions
from fastmetrics.temporal.segments import SegmentGeometry
from fastmetrics.temporal.videos import SegmentEvaluator, read_truth

ACTIVITYNET = Rules(
    matching="best free",
    thresholds=np.arange(50, 100, 5) / 100,
    strict=False,
    ap="area",
    recalls=np.arange(101) / 100,
    epsilon=0.0,
    ties="input",
    caps=np.array([NO_CAP]),
)
THUMOS14 = ACTIVITYNET._replace(
    matching="objects choose", thresholds=np.arange(3, 8) / 10, strict=True, ap="hits", ties="item"
)


class TemporalEvaluator(SegmentEvaluator[TemporalOptions]):
    """Holds the truth, while predictions stream through `update` in any order."""

    task = "temporal"
    options_type = TemporalOptions

    @takes(TemporalOptions)
    def __init__(self, truth: Source, options: TemporalOptions) -> None:
        self._begin(options, read_truth(truth, options))

    @property
    def _rules(self) -> Rules:
        rules = ACTIVITYNET if self.options.protocol == "activitynet" else THUMOS14
        return rules._replace(thresholds=np.array(self.options.iou)) if self.options.iou else rules

    @property
    def _numbered(self) -> bool:
        return self._rules.ties == "input"

    def _report(self, parts: list[Collected]) -> Report:
        options, rules, truth, items = self.options, self._rules, self._fixed, np.arange(self._items + 1)
        counts, notes = self._summary(parts, self._sizes(parts, self._items) > 0)
        item, label, shape = (truth[name][self._is_object] for name in ("item", "label", "shape"))
        objects = Objects(
            item.searchsorted(items), item, label, np.zeros((len(item), 1), bool), np.zeros(len(item), bool)
        )
        spans = ~self._is_object & (rules.matching == "objects choose")
        geometry = SegmentGeometry(shape, truth["shape"][spans], truth["item"][spans].searchsorted(items))

        slices = {column: self._slices(column) for column in options.by}
        views = {"class": None} | {column: codes for column, (_, codes) in slices.items()}
        tallies, _ = self._matched(parts, objects, len(self._classes), views, rules, geometry)
        results = {view: tally.results(np.inf, options.thread_count) for view, tally in tallies.items()}
        overall, figures = results["class"], precision_figures(results["class"], rules.thresholds)
        tables = {
            "by_class": slice_table("class", truth["classes"], {"objects": overall.objects[:, 0]} | figures),
            "pr": pr_table(overall, truth["classes"], rules.thresholds, rules.recalls),
        }
        for column, (values, _) in slices.items():
            means = class_means(precision_figures(results[column], rules.thresholds), results[column], len(values))
            tables[f"by_{column}"] = slice_table(column, values, means)
        notes.insert(0, f"The protocol is {options.protocol}. mAP is the mean over {len(self._classes):,} classes.")
        if (~self._is_object).any() and not spans.any():
            notes.append(
                f"The activitynet protocol takes no account of the {(~self._is_object).sum():,} Ambiguous spans."
            )
        metrics = {name: values.item() for name, values in class_means(figures, overall, 1).items()}
        return Report("temporal", options.defining(), metrics, counts | {"classes": len(self._classes)}, tables, notes)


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

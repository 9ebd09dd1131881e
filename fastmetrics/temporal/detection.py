"""Temporal action detection: how well do labelled segments find the actions in videos?"""

from typing import Any

import numpy as np

from fastmetrics.core.options import Source, takes
from fastmetrics.io.spelling import look_alike_notes
from fastmetrics.matching.figures import class_means, pr_table, precision_figures
from fastmetrics.matching.parts import Part
from fastmetrics.matching.rules import NO_CAP, Objects, Rules
from fastmetrics.matching.survey import Matches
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


class TemporalEvaluator(SegmentEvaluator[TemporalOptions, Matches]):
    """Holds the truth, while predictions stream through `update` in any order."""

    task = "temporal"
    options_type = TemporalOptions

    @takes(TemporalOptions)
    def __init__(self, truth: Source, options: TemporalOptions) -> None:
        self._begin(options, read_truth(truth, options))

    def _begin(self, options: TemporalOptions, fixed: dict[str, Any]) -> None:
        super()._begin(options, fixed)
        rules = ACTIVITYNET if options.protocol == "activitynet" else THUMOS14
        self._rules = rules._replace(thresholds=np.array(options.iou)) if options.iou else rules
        self._numbered = rules.ties == "input"

    def _new_survey(self) -> Matches:
        truth, items = self._fixed, np.arange(self._items + 1)
        item, label, shape = (truth[name][self._is_object] for name in ("item", "label", "shape"))
        never = np.zeros(len(item), bool)
        objects = Objects(item.searchsorted(items), item, label, never[:, None], never)
        spans = ~self._is_object & (self.options.protocol == "thumos14")
        geometry = SegmentGeometry(shape, truth["shape"][spans], truth["item"][spans].searchsorted(items))
        views = {"class": None} | {column: codes for column, (_, codes) in self._slices.items()}
        return Matches(objects, len(self._classes), views, self._rules, geometry, self.options)

    def _report(self, parts: list[Part]) -> Report:
        options, rules, truth, (matches, sizes, seen) = self.options, self._rules, self._fixed, self._survey(parts)
        counts, notes = self._summary(seen, sizes > 0)
        results = {view: tally.results(np.inf, options.thread_count) for view, tally in matches.tallies.items()}
        overall, figures = results["class"], precision_figures(results["class"], rules.thresholds)
        tables = {
            "by_class": slice_table("class", truth["classes"], {"objects": overall.objects[:, 0]} | figures),
            "pr": pr_table(overall, truth["classes"], rules.thresholds, rules.recalls),
        }
        for column, (values, _) in self._slices.items():
            means = class_means(precision_figures(results[column], rules.thresholds), results[column], len(values))
            tables[f"by_{column}"] = slice_table(column, values, means)
        notes.insert(0, f"The protocol is {options.protocol}. mAP is the mean over {len(self._classes):,} classes.")
        if (~self._is_object).any() and options.protocol == "activitynet":
            notes.append(
                f"The activitynet protocol takes no account of the {(~self._is_object).sum():,} Ambiguous spans."
            )
        notes += look_alike_notes(truth["classes"])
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

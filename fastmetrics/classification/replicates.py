"""Replicates resample the groups, or else the rows."""

from collections.abc import Iterator

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, Units, Weights
from fastmetrics.bootstrap.resampling import ALL_ROWS, Plan, Replicated, Views
from fastmetrics.bootstrap.sums import weighted_sums
from fastmetrics.classification.confusion import Confusion
from fastmetrics.classification.groups import GroupAucs
from fastmetrics.classification.measures import AREAS, Figures, Measures
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.shards import Combined
from fastmetrics.classification.sums import NONE
from fastmetrics.core.arrays import Floats
from fastmetrics.io.arrow import coded
from fastmetrics.ranking.runs import Ranking
from fastmetrics.ranking.weighted import areas
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.slices import ratio, slice_role

_BYTES_PER_CELL = 200  # of all the arrays that have a value for each slice and class


def classification_plan(data: Combined, groups: GroupAucs | None, options: ClassificationOptions) -> Plan:
    """`groups` has each group's AUC."""

    def weigh(weights: Weights) -> Views:
        overall = _View(data, None, weights, options)
        size, figures = overall.replicated()
        if groups:
            figures = {**figures, "group_auc": _group_auc(groups, weights)}
        views: Views = {ALL_ROWS: Replicated(size, figures)}
        if data.layout.kind != "binary":
            views["class"] = overall.by_class()
        return views | {column: _View(data, slice_role(column), weights, options).replicated() for column in options.by}

    slices = max(len(sums.totals["rows"]) for sums in data.sums.values())
    cells = _BYTES_PER_CELL * slices * len(data.names["class"])
    if groups:
        return Plan(Units.named("groups", data.names["group"]), weigh, cells)
    return Plan(Units.of_rows(), weigh, cells, _labelled_units(data))


def _labelled_units(data: Combined) -> Iterator[Facts]:
    for entries in data.entries():
        is_true = entries["truth"] != NONE
        yield "rows", [entries[UNIT][is_true], coded(data.names["class"], entries["truth"][is_true])]


def _group_auc(groups: GroupAucs, weights: Weights) -> Floats:
    sizes = np.where(np.isnan(groups.auc), 0, groups.weight)
    every = np.arange(len(sizes))
    return ratio(weighted_sums(weights, every, np.nan_to_num(groups.auc) * sizes), weighted_sums(weights, every, sizes))


class _View:
    """`Measures` takes each slice in each replicate as a slice of its own."""

    def __init__(self, data: Combined, role: str | None, weights: Weights, options: ClassificationOptions) -> None:
        self._data = data
        self._role = role
        self._weights = weights
        self._unit = "group" if options.group else UNIT
        self._slices = len(data.names[role]) if role else 1
        self._totals = self._summed_addends()
        self._confusion = self._summed_entries()
        ranked = dict(zip(data.ranked_classes, map(self._areas, data.rankings), strict=True))
        pooled = self._areas(data.rankings.pooled) if len(ranked) > 1 else None
        self._measures = Measures(data, options, self._confusion, self._totals, ranked, pooled)

    def replicated(self) -> Replicated:
        figures = {name: values.reshape(self._slices, -1) for name, values in self._measures.figures().items()}
        return Replicated(self._totals["weight"].reshape(self._slices, -1), figures)

    def by_class(self) -> Replicated:
        figures = {name: values.T for name, values in self._measures.per_class().items()}
        return Replicated(self._confusion.support.T, figures)

    def _summed_addends(self) -> Figures:
        totals: Figures = {}
        for rows in self._data.addends():
            slices = rows[self._role] if self._role else None
            names = rows.keys() - {self._unit, *self._data.sums}
            for name in names | {"weight"}:
                sums = weighted_sums(self._weights, rows[self._unit], rows.get(name), slices, self._slices)
                totals[name] = totals.get(name, 0) + sums.reshape(-1)
        return totals

    def _summed_entries(self) -> Confusion:
        classes = len(self._data.names["class"])
        sums = np.zeros((3, self._slices * classes, self._weights.shape[1]))
        for entries in self._data.entries():
            truth, prediction = entries["truth"], entries["prediction"]
            first_cells = entries[self._role].astype(np.int64) * classes if self._role else 0
            right = truth == prediction
            for total, codes, chosen in zip(sums, (truth, prediction, truth), (right, ~right, ~right), strict=True):
                rows = np.flatnonzero(chosen & (codes != NONE))
                weight = entries["weight"][rows] if "weight" in entries else None
                total += weighted_sums(
                    self._weights, entries[self._unit][rows], weight, (first_cells + codes)[rows], len(total)
                )
        tp, fp, fn = sums.reshape(3, self._slices, classes, -1).swapaxes(2, 3).reshape(3, -1, classes)
        return Confusion.completed(tp, fp, fn, self._totals["weight"], single=self._data.layout.is_single_label)

    def _areas(self, ranking: Ranking) -> Figures:
        found = areas(ranking, self._weights, self._role, self._slices, self._unit)
        return {name: getattr(found, name).reshape(-1) for name in AREAS}

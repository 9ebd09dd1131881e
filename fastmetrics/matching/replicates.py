"""The replicates of any task that reports means over classes."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from fastmetrics.bootstrap.draws import Units, Weights
from fastmetrics.bootstrap.resampling import ALL_ROWS, Plan, Replicated, Views
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.matching.accumulate import Accumulation, ClassResults
from fastmetrics.report.replicates import Shares
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio

_OF_SLICES = "map", "map@0.5", "map@0.75", "miss_rate"  # classes and slices are many, so only these of theirs are kept
_BYTES_PER_SLICE = 100  # in each replicate

type PerClass = Callable[[ClassResults], dict[str, Floats]]


def matching_plan(
    units: Units, tallies: Mapping[str, Accumulation], per_class: PerClass, report: Report, shares: Shares
) -> Plan:
    """`tallies` are by view: "class", and each `by` column. The units are the items."""
    sizes = {view: len(report.tables[f"by_{view}"]) for view in tallies}
    weigh = functools.partial(_views, tallies, sizes, per_class)
    return Plan(units, weigh, _BYTES_PER_SLICE * sum(sizes.values()), shares=shares)


def _views(
    tallies: Mapping[str, Accumulation], sizes: Mapping[str, int], per_class: PerClass, weights: Weights
) -> Views:
    lanes = weights.shape[1]
    overall = _Means(1, lanes)
    means = {view: _Means(size, lanes) for view, size in sizes.items()}
    for view, tally in tallies.items():
        for results in tally.replicated(weights):
            figures = per_class(results)
            objects = results.objects[:, 0]
            if view == "class":
                overall.add(results.slice, objects, figures)
            few = {name: figures[name] for name in _OF_SLICES if name in figures}
            means[view].add(results.label if view == "class" else results.slice, objects, few)
    return {ALL_ROWS: overall.result(), **{view: own.result() for view, own in means.items()}}


class _Means:
    """Each group's mean of each figure, over the classes for which it is defined in a replicate."""

    def __init__(self, groups: int, lanes: int) -> None:
        self._objects = np.zeros((groups, lanes))
        self._sums: dict[str, Floats] = {}  # of the defined values, and their number

    def add(self, groups: Ints, objects: Floats, figures: Mapping[str, Floats]) -> None:
        """`groups` ascend."""
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        self._objects[groups[starts]] += np.add.reduceat(objects, starts)
        for name, values in figures.items():
            if name not in self._sums:
                self._sums[name] = np.zeros((2, *self._objects.shape))
            total, defined = self._sums[name]
            is_defined = ~np.isnan(values)
            total[groups[starts]] += np.add.reduceat(np.where(is_defined, values, 0), starts)
            defined[groups[starts]] += np.add.reduceat(is_defined, starts, dtype=np.float64)

    def result(self) -> Replicated:
        return Replicated(self._objects, {name: ratio(*sums) for name, sums in self._sums.items()})

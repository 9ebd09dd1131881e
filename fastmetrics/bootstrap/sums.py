"""Sums over rows in every replicate at once."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fastmetrics.bootstrap.draws import Weights
from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.kernel import kernel


def weighted_sums(
    weights: Weights, units: Ints, values: Array | None = None, groups: Ints | None = None, count: int = 1
) -> Floats:
    """(count, replicates): each group's sum of its rows' `values`, each times the weight of its unit.

    `values` has a number for each row, or a flag for each row and replicate. Without it, rows are counted.
    """
    sums = np.zeros((count, weights.shape[1]))
    groups = np.zeros(len(units), np.int64) if groups is None else groups.astype(np.int64, copy=False)
    if values is not None and values.shape[1:] > (1,):
        _add_flagged(weights, units.astype(np.int64, copy=False), np.ascontiguousarray(values), groups, sums)
        return sums
    values = np.ones(len(units)) if values is None else values.reshape(-1).astype(np.float64, copy=False)
    if count * len(weights) < len(units):  # then it is quicker to add up each unit's rows first
        values = np.bincount(groups * len(weights) + units, values, count * len(weights))
        groups, units = np.divmod(np.arange(len(values)), len(weights))
    _add_values(weights, units.astype(np.int64, copy=False), values, groups, sums)
    return sums


def one_by_one(measure: Callable[[Ints], Sequence[Mapping[str, float]]], weights: Weights) -> dict[str, Floats]:
    """Figures (slices, replicates) that no kernel computes in lanes.

    `measure` takes one replicate's weights, and gives the same figures for each slice.
    """
    replicates = [measure(own.astype(np.int64)) for own in weights.T]
    names = replicates[0][0]
    return {name: np.array([[own[name] for own in slices] for slices in replicates]).T for name in names}


@kernel
def _add_values(weights: Weights, units: Ints, values: Floats, groups: Ints, sums: Floats) -> None:
    for row in range(len(units)):
        value = values[row]
        if value != 0:
            own, total = weights[units[row]], sums[groups[row]]
            for lane in range(len(own)):
                total[lane] += value * own[lane]


@kernel
def _add_flagged(weights: Weights, units: Ints, flags: Array, groups: Ints, sums: Floats) -> None:
    for row in range(len(units)):
        own, is_flagged, total = weights[units[row]], flags[row], sums[groups[row]]
        for lane in range(len(own)):
            total[lane] += np.int32(own[lane] * is_flagged[lane])

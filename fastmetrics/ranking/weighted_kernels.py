"""Kernels that lower a threshold through the scores, with a replicate in each lane."""

from typing import NamedTuple

import numpy as np

from fastmetrics.bootstrap.draws import Weights
from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import helper, kernel


class Descent(NamedTuple):
    """Rows by descending score. Among equals the positives come first."""

    score: Array
    is_positive: Bools
    unit: Ints
    other: Ints  # negative where there is none
    group: Ints
    weight: Floats  # the row's own


@helper
def _add_row(rows: Descent, row: int, weights: Weights, total: Floats) -> None:
    own, weight = weights[rows.unit[row]], rows.weight[row]
    if rows.other[row] < 0:
        for lane in range(len(total)):
            total[lane] += weight * np.int32(own[lane])
    else:
        other = weights[rows.other[row]]
        for lane in range(len(total)):
            total[lane] += np.int32(np.int32(own[lane]) * np.int32(other[lane]))


class Tallies(NamedTuple):
    """(groups, replicates), as in `sweep_kernels`. A block is the rows of one score."""

    tp: Floats
    fp: Floats
    tp_above: Floats  # the open block
    fp_above: Floats
    misordered: Floats  # twice the pairs with the negative on top, plus the ties
    precision: Floats  # summed over the positives
    is_open: Bools  # for each group


@helper
def _close(tallies: Tallies, group: int) -> None:
    tp, fp, tp_above, fp_above = tallies.tp[group], tallies.fp[group], tallies.tp_above[group], tallies.fp_above[group]
    misordered, precision = tallies.misordered[group], tallies.precision[group]
    for lane in range(len(tp)):
        misordered[lane] += (tp[lane] - tp_above[lane]) * (fp_above[lane] + fp[lane])
    for lane in range(len(tp)):
        precision[lane] += (tp[lane] - tp_above[lane]) * tp[lane] / max(tp[lane] + fp[lane], 1e-300)
    tallies.is_open[group] = False


@helper
def _open(tallies: Tallies, group: int) -> None:
    for now, above in ((tallies.tp[group], tallies.tp_above[group]), (tallies.fp[group], tallies.fp_above[group])):
        for lane in range(len(now)):
            above[lane] = now[lane]
    tallies.is_open[group] = True


@kernel
def sweep(rows: Descent, weights: Weights, tallies: Tallies, open_scores: Array) -> None:
    """Only a block with a positive counts. The stripe's lowest is opened too, as it may get one in the next."""
    for row in range(len(rows.score)):
        group, score = rows.group[row], rows.score[row]
        if tallies.is_open[group] and score != open_scores[group]:
            _close(tallies, group)
        if not tallies.is_open[group] and (rows.is_positive[row] or score == rows.score[-1]):
            _open(tallies, group)
            open_scores[group] = score
        _add_row(rows, row, weights, tallies.tp[group] if rows.is_positive[row] else tallies.fp[group])


@kernel
def close_all(tallies: Tallies) -> None:
    for group in range(len(tallies.is_open)):
        if tallies.is_open[group]:
            _close(tallies, group)


@kernel
def find_cuts(
    rows: Descent, weights: Weights, costs: Floats, passed: Floats, limits: Floats, nearest: Floats, cuts: Floats
) -> bool:
    """A limit becomes infinite once it is passed, and `nearest` has each lane's least. Returns whether any is left."""
    left = 0
    for point in range(len(limits)):
        for lane in range(len(passed)):
            left += limits[point, lane] < np.inf
    for row in range(len(rows.score)):
        if not left:
            break
        own, cost = weights[rows.unit[row]], costs[np.int64(rows.is_positive[row])]
        has_other = rows.other[row] >= 0
        other = weights[rows.other[row] if has_other else 0]
        any_passed = False
        for lane in range(len(passed)):
            factor = np.int32(other[lane]) if has_other else np.int32(1)
            passed[lane] += cost[lane] * np.int32(np.int32(own[lane]) * factor)
            any_passed |= passed[lane] > nearest[lane]
        if any_passed:
            left -= _mark_passed(rows.score[row], passed, limits, nearest, cuts)
    return left > 0


@helper
def _mark_passed(score: float, passed: Floats, limits: Floats, nearest: Floats, cuts: Floats) -> int:
    marked = 0
    for lane in range(len(passed)):
        if passed[lane] > nearest[lane]:
            nearest[lane] = np.inf
            for point in range(len(limits)):
                if passed[lane] > limits[point, lane]:
                    cuts[point, lane] = score
                    limits[point, lane] = np.inf
                    marked += 1
                nearest[lane] = min(nearest[lane], limits[point, lane])
    return marked


class Stops(NamedTuple):
    """Every cut of every replicate, descending. One that is NaN comes first, and stops at once."""

    cut: Floats
    point: Ints
    lane: Ints


@kernel
def add_down(rows: Descent, weights: Weights, stops: Stops, done: int, above: Floats) -> int:
    """Add rows to `above[-1]`, and copy a lane of it at each of its stops. Returns the number of stops `done`."""
    totals = above[-1]
    for row in range(len(rows.score)):
        while done < len(stops.cut) and not rows.score[row] > stops.cut[done]:
            for group in range(len(totals)):
                above[stops.point[done], group, stops.lane[done]] = totals[group, stops.lane[done]]
            done += 1
        _add_row(rows, row, weights, totals[rows.group[row]])
    return done

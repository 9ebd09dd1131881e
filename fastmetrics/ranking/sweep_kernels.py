"""Kernels that lower a threshold through the scores, and tally what it passes.

Rows of equal score form a block. Every measure is a sum or a maximum over the blocks that hold a positive,
so a stretch of negatives can be passed in one step.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.intrinsics import address, fused, prefetch
from fastmetrics.core.kernel import helper, kernel

# A field and its `_low` twin make one 106-bit sum, which is exact for counts.
TALLY = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("tp", "tp_low", "fp", "fp_low"),  # down to the open block, and with it
            *("tp_above", "fp_above"),  # without it
            *("misordered", "misordered_low"),  # twice the pairs with the negative on top, plus the ties
            *("precision", "precision_low"),  # summed over the positives
            *("positives", "negatives"),  # in all; only the thorough measures below need them up front
            *("positive_squares", "negative_squares", "fp_at_positive"),  # for DeLong's variance
            *("partial_area", "even_hits", "ks", "f1", "f1_threshold"),
        )
    ],
    align=True,
)


class Aims(NamedTuple):
    thorough: bool  # whether to go beyond AUC and AP
    max_fpr: float
    precisions: Floats
    fprs: Floats


class Tallies(NamedTuple):
    """One row for each group."""

    sums: Array  # of TALLY
    score: Array  # of the open block
    reached: Floats  # (groups, precisions + fprs, 2): true positives and threshold at each aim


@helper
def _add(high: float, low: float, value: float) -> tuple[float, float]:
    total = high + value
    part = total - high
    return total, low + ((high - (total - part)) + (value - part))


@helper
def _close(t: Any, score: float, aims: Aims, reached: Floats) -> None:
    """Account for the open block, whose score is `score`."""
    tp, fp, tp_above, fp_above = t.tp + t.tp_low, t.fp + t.fp_low, t.tp_above, t.fp_above
    t.tp_above, t.fp_above = tp, fp
    hits, misses = tp - tp_above, fp - fp_above
    if hits <= 0:
        return
    outranking, precision = fp_above + fp, tp / (tp + fp)
    pairs = hits * outranking
    t.misordered, t.misordered_low = _add(t.misordered, t.misordered_low + fused(hits, outranking, -pairs), pairs)
    t.precision, t.precision_low = _add(t.precision, t.precision_low, hits * precision)
    if not aims.thorough:
        return

    positives, negatives = t.positives, t.negatives
    below, passed = 2 * (positives - tp_above), fp_above - t.fp_at_positive
    t.positive_squares += pairs * outranking
    t.negative_squares += passed * below * below + misses * (below - hits) * (below - hits)
    t.fp_at_positive = fp

    limit = aims.max_fpr * negatives
    if fp_above < limit:
        t.partial_area += hits * (limit - outranking / 2 if fp <= limit else (limit - fp_above) ** 2 / (2 * misses))
    if tp_above + fp_above < positives:
        t.even_hits += hits if tp + fp <= positives else hits * (positives - tp_above - fp_above) / (hits + misses)
    t.ks = max(t.ks, max(abs(tp * negatives - fp * positives), abs(tp_above * negatives - fp_above * positives)))
    f1 = 2 * tp / (tp + fp + positives)
    if f1 > t.f1:
        t.f1, t.f1_threshold = f1, score
    for i in range(len(aims.precisions)):
        if precision >= aims.precisions[i]:
            reached[i, 0], reached[i, 1] = tp, score
    for i in range(len(aims.fprs)):
        if min(fp / negatives, 1.0) <= aims.fprs[i]:
            reached[len(aims.precisions) + i, 0], reached[len(aims.precisions) + i, 1] = tp, score


@helper
def _count_at_most(scores: Array, stop: int, value: Any) -> int:
    """How many of `scores[:stop]` are ≤ `value`. The last few are counted without a branch to mispredict."""
    while stop >= 8 and scores[np.uint64(stop - 8)] > value:
        stop -= 8
    if stop < 8:
        while stop and scores[np.uint64(stop - 1)] > value:
            stop -= 1
        return stop
    higher = 0
    for i in range(8):
        higher += scores[np.uint64(stop - 8 + i)] > value
    return stop - higher


@helper
def _count_below(scores: Array, stop: int, value: Any) -> int:
    """How many of `scores[:stop]`, none of which is above `value`, are below it."""
    while stop and scores[np.uint64(stop - 1)] == value:
        stop -= 16 if stop >= 16 and scores[np.uint64(stop - 16)] == value else 1
    return stop


@kernel
def sweep_counts(positives: Array, negatives: Array, aims: Aims, tallies: Tallies) -> None:
    """One stripe of rows without weights or groups. Its top and bottom scores always get a block, for ties."""
    t, reached, score = tallies.sums[0], tallies.reached[0], tallies.score[0]
    i, j = len(positives), len(negatives)
    value = positives[i - 1] if i and (not j or positives[i - 1] > negatives[j - 1]) else negatives[j - 1]
    while True:
        tied = _count_at_most(negatives, j, value)
        if value != score:
            _close(t, score, aims, reached)
            t.fp += j - tied
            t.fp_above, score = t.fp, value
        rest, j = _count_below(positives, i, value), _count_below(negatives, tied, value)
        t.tp += i - rest
        t.fp += tied - j
        i = rest
        if not i and not j:
            break
        value = positives[np.uint64(i - 1)] if i else negatives[0]
    tallies.score[0] = score


class Side(NamedTuple):
    score: Array
    weight: Floats  # empty if all are 1
    group: Ints  # empty if all are 0


@helper
def _take_row(side: Side, i: int, aims: Aims, tallies: Tallies) -> tuple[int, float]:
    """Open the block of row `i`. Returns its group and weight."""
    group = 0
    if len(side.group):
        group, later = side.group[i], side.group[max(i - 8, 0)]
        prefetch(address(tallies.score, later))
        prefetch(address(tallies.sums, later))
        prefetch(address(tallies.sums, later) + 72)
    if side.score[i] != tallies.score[group]:
        _close(tallies.sums[group], tallies.score[group], aims, tallies.reached[group])
        tallies.score[group] = side.score[i]
    return group, side.weight[i] if len(side.weight) else 1.0


@kernel
def sweep_rows(positives: Side, negatives: Side, aims: Aims, tallies: Tallies) -> None:
    """One stripe of rows with weights or groups."""
    i, j = len(positives.score), len(negatives.score)
    while i or j:
        if not j or (i and positives.score[i - 1] >= negatives.score[j - 1]):
            i -= 1
            group, weight = _take_row(positives, i, aims, tallies)
            t = tallies.sums[group]
            t.tp, t.tp_low = _add(t.tp, t.tp_low, weight)
        else:
            j -= 1
            group, weight = _take_row(negatives, j, aims, tallies)
            t = tallies.sums[group]
            t.fp, t.fp_low = _add(t.fp, t.fp_low, weight)


@kernel
def finish(aims: Aims, tallies: Tallies, areas: Floats) -> None:
    """Close the last blocks, and write each group's AUC and AP to the two rows of `areas`."""
    for group in range(len(tallies.sums)):
        t = tallies.sums[group]
        _close(t, tallies.score[group], aims, tallies.reached[group])
        pairs = 2 * t.tp_above * t.fp_above
        ordered, low = _add(pairs, fused(2 * t.tp_above, t.fp_above, -pairs) - t.misordered_low, -t.misordered)
        areas[0, group] = min(max(ordered + low, 0.0), pairs) / pairs
        areas[1, group] = min(t.precision + t.precision_low, t.tp_above) / t.tp_above

"""Kernels that lower a threshold through the scores, and tally what it passes.

Rows of equal score form a block. Every measure is a sum or a maximum over the blocks that hold a positive,
so a stretch of negatives can be passed in one step. A block stays open until a lower score comes, since its tie may
continue in the next stripe. A block's hits are its positives, and its misses its negatives.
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
            "partial_area",  # under the ROC up to `max_fpr`, in pairs
            "even_hits",  # the positives among the top P rows
            "ks",  # the largest |TPR − FPR|, in pairs
            *("f1", "f1_threshold"),  # the best so far
        )
    ],
    align=True,
)
_LAST_AREA_FIELD = 9 * 8  # the offset in bytes of `precision_low`, where what AUC and AP need ends
_AHEAD = 8  # rows, to prefetch

REACHED_TP, REACHED_THRESHOLD = range(2)  # the last axis of `Tallies.reached`


class SweepTargets(NamedTuple):
    """What a sweep measures."""

    thorough: bool  # whether to go beyond AUC and AP
    max_fpr: float  # of the partial AUC; 0 for none
    precisions: Floats  # at which to give the best recall
    fprs: Floats  # likewise


class Tallies(NamedTuple):
    """One row for each group."""

    sums: Array  # of TALLY
    score: Array  # of the open block
    reached: Floats  # (groups, precisions + fprs, 2): true positives and threshold at each target


class _Block(NamedTuple):
    score: float
    tp: float  # down to the block, and with it
    fp: float
    tp_above: float  # without it
    fp_above: float


@helper
def _add(high: float, low: float, value: float) -> tuple[float, float]:
    """Add `value` to the sum `high + low`. Knuth's TwoSum gives the rounding error exactly, and `low` collects it."""
    total = high + value
    part = total - high
    error = (high - (total - part)) + (value - part)
    return total, low + error


@helper
def _close(tally: Any, score: float, targets: SweepTargets, reached: Floats) -> None:
    """Account for the open block, whose score is `score`."""
    block = _Block(score, tally.tp + tally.tp_low, tally.fp + tally.fp_low, tally.tp_above, tally.fp_above)
    tally.tp_above, tally.fp_above = block.tp, block.fp
    hits = block.tp - block.tp_above
    if hits <= 0:
        return

    twice_outranking = block.fp_above + block.fp  # a negative above counts twice, and a tied one once
    misordered = hits * twice_outranking
    low = tally.misordered_low + fused(hits, twice_outranking, -misordered)  # with the product's rounding error
    tally.misordered, tally.misordered_low = _add(tally.misordered, low, misordered)
    precision = block.tp / (block.tp + block.fp)
    tally.precision, tally.precision_low = _add(tally.precision, tally.precision_low, hits * precision)
    if targets.thorough:
        _add_delong_squares(tally, block)
        _add_partial_sums(tally, block, targets.max_fpr)
        _keep_best(tally, block)
        _mark_reached(block, precision, tally.negatives, targets, reached)


@helper
def _add_delong_squares(tally: Any, block: _Block) -> None:
    """For each row, the square of twice the number of the other side's rows that it is misordered with."""
    hits, misses = block.tp - block.tp_above, block.fp - block.fp_above
    twice_outranking = block.fp_above + block.fp
    tally.positive_squares += hits * twice_outranking * twice_outranking

    passed = block.fp_above - tally.fp_at_positive  # the negatives since the last block with a positive
    of_passed = 2 * (tally.positives - block.tp_above)  # each outranks all positives from this block down
    of_tied = of_passed - hits
    tally.negative_squares += passed * of_passed * of_passed + misses * of_tied * of_tied
    tally.fp_at_positive = block.fp


@helper
def _add_partial_sums(tally: Any, block: _Block, max_fpr: float) -> None:
    """The measures that stop at a cut. A block across the cut counts pro rata."""
    _, tp, fp, tp_above, fp_above = block
    hits, misses = tp - tp_above, fp - fp_above

    max_fp = max_fpr * tally.negatives
    if fp_above < max_fp:
        if fp <= max_fp:  # a trapezoid, from the block's stretch of the ROC to the cut
            tally.partial_area += hits * (max_fp - (fp_above + fp) / 2)
        else:  # a triangle
            tally.partial_area += hits * ((max_fp - fp_above) ** 2 / (2 * misses))

    if tp_above + fp_above < tally.positives:
        if tp + fp <= tally.positives:
            tally.even_hits += hits
        else:
            tally.even_hits += hits * (tally.positives - tp_above - fp_above) / (hits + misses)


@helper
def _keep_best(tally: Any, block: _Block) -> None:
    positives, negatives = tally.positives, tally.negatives
    gap_before = abs(block.tp_above * negatives - block.fp_above * positives)
    gap_after = abs(block.tp * negatives - block.fp * positives)
    tally.ks = max(tally.ks, max(gap_after, gap_before))
    f1 = 2 * block.tp / (block.tp + block.fp + positives)
    if f1 > tally.f1:
        tally.f1, tally.f1_threshold = f1, block.score


@helper
def _mark_reached(block: _Block, precision: float, negatives: float, targets: SweepTargets, reached: Floats) -> None:
    """Recall only grows, so the last block that meets an target is the best."""
    for i in range(len(targets.precisions)):
        if precision >= targets.precisions[i]:
            reached[i, REACHED_TP] = block.tp
            reached[i, REACHED_THRESHOLD] = block.score
    for i in range(len(targets.fprs)):
        if min(block.fp / negatives, 1.0) <= targets.fprs[i]:  # rounded weights may sum to just over the total
            target = len(targets.precisions) + i
            reached[target, REACHED_TP] = block.tp
            reached[target, REACHED_THRESHOLD] = block.score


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
    """How many of `scores[:stop]`, none of which is above `value`, are below it. Long ties are passed in strides."""
    while stop and scores[np.uint64(stop - 1)] == value:
        stop -= 16 if stop >= 16 and scores[np.uint64(stop - 16)] == value else 1
    return stop


@kernel
def sweep_counts(positives: Array, negatives: Array, targets: SweepTargets, tallies: Tallies) -> None:
    """One stripe of rows without weights or groups, which is not empty.

    It steps from one positive's score to the next. The stripe's top and bottom scores always get a block, for ties.
    """
    tally, reached, open_score = tallies.sums[0], tallies.reached[0], tallies.score[0]
    i, j = len(positives), len(negatives)  # the rows of each side that are still below the threshold
    top_is_positive = i > 0 and (j == 0 or positives[i - 1] > negatives[j - 1])
    threshold = positives[i - 1] if top_is_positive else negatives[j - 1]
    while True:
        negatives_at_most = _count_at_most(negatives, j, threshold)
        if threshold != open_score:
            _close(tally, open_score, targets, reached)
            tally.fp += j - negatives_at_most
            tally.fp_above = tally.fp
            open_score = threshold
        positives_below = _count_below(positives, i, threshold)
        negatives_below = _count_below(negatives, negatives_at_most, threshold)
        tally.tp += i - positives_below
        tally.fp += negatives_at_most - negatives_below
        i, j = positives_below, negatives_below
        if not i and not j:
            break
        threshold = positives[np.uint64(i - 1)] if i else negatives[0]
    tallies.score[0] = open_score


class Side(NamedTuple):
    score: Array
    weight: Floats  # empty if all are 1
    group: Ints  # empty if all are 0


@helper
def _take_row(side: Side, i: int, targets: SweepTargets, tallies: Tallies) -> tuple[int, float]:
    """Open the block of row `i`. Returns its group and weight."""
    group = 0
    if len(side.group):
        group = side.group[i]
        later_group = side.group[max(i - _AHEAD, 0)]
        prefetch(address(tallies.score, later_group))
        prefetch(address(tallies.sums, later_group))
        prefetch(address(tallies.sums, later_group) + _LAST_AREA_FIELD)
    if side.score[i] != tallies.score[group]:
        _close(tallies.sums[group], tallies.score[group], targets, tallies.reached[group])
        tallies.score[group] = side.score[i]
    weight = side.weight[i] if len(side.weight) else 1.0
    return group, weight


@kernel
def sweep_rows(positives: Side, negatives: Side, targets: SweepTargets, tallies: Tallies) -> None:
    """One stripe of rows with weights or groups: a merge of its sides from the top, a row at a time."""
    i, j = len(positives.score), len(negatives.score)
    while i or j:
        if not j or (i and positives.score[i - 1] >= negatives.score[j - 1]):
            i -= 1
            group, weight = _take_row(positives, i, targets, tallies)
            tally = tallies.sums[group]
            tally.tp, tally.tp_low = _add(tally.tp, tally.tp_low, weight)
        else:
            j -= 1
            group, weight = _take_row(negatives, j, targets, tallies)
            tally = tallies.sums[group]
            tally.fp, tally.fp_low = _add(tally.fp, tally.fp_low, weight)


@kernel
def finish(targets: SweepTargets, tallies: Tallies, areas: Floats) -> None:
    """Close the last blocks, and write each group's AUC and AP to the two rows of `areas`."""
    for group in range(len(tallies.sums)):
        tally = tallies.sums[group]
        _close(tally, tallies.score[group], targets, tallies.reached[group])
        positives, negatives = tally.tp_above, tally.fp_above
        twice_pairs = 2 * positives * negatives
        twice_pairs_low = fused(2 * positives, negatives, -twice_pairs)
        ordered, ordered_low = _add(twice_pairs, twice_pairs_low - tally.misordered_low, -tally.misordered)
        # Rounded weights must not take either area out of [0, 1].
        areas[0, group] = min(max(ordered + ordered_low, 0.0), twice_pairs) / twice_pairs
        areas[1, group] = min(tally.precision + tally.precision_low, positives) / positives

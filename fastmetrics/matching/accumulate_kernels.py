"""Kernels that walk down each class's predictions and trace its precision-recall curves.

There is a curve for each size range, cap and threshold. Precision can only peak at a hit, so only hits do real work.

A prediction's code holds, from its lowest bit up:
- `HAS_STATES`: whether it has a row of states. One that misses everywhere has none.
- from `EXCUSED_SHIFT`, a bit for each size range in which a miss of it is ignored.
- from `FIRST_CAP_SHIFT`, the index of the first cap that keeps it.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.matching.match_kernels import HIT, MISS
from fastmetrics.matching.rules import MAX_RANGES

HAS_STATES = 1
EXCUSED_SHIFT = 1
FIRST_CAP_SHIFT = EXCUSED_SHIFT + MAX_RANGES

ONE_EACH = np.empty(0, np.int32)

_TP, _FP, _BEST_F1, _BEST_F1_SCORE = range(4)  # the columns of `Curves.operating`


class Predictions(NamedTuple):
    order: Ints  # by class, then by descending score
    starts: Ints  # of each class in `order`
    cost: Floats  # minus the score
    code: Ints
    state_row: Ints  # in `states`, for those that have one
    states: Array  # (rows, ranges, thresholds): MISS, HIT or IGNORED
    copies: Ints  # how many predictions each row stands for, or `ONE_EACH`


class Plan(NamedTuple):
    recalls: Floats
    epsilon: float
    envelope: bool  # whether `Curves.area` is under the envelope, or sums precision as it is
    threshold: float  # of scores, for `Curves.operating`


class Curves(NamedTuple):
    """Results by class, size range, cap and threshold. Curves are traced for the last so many caps only."""

    hits: Ints  # (classes, ranges, caps, thresholds)
    precision: Floats  # (classes, ranges, traced caps, thresholds, recalls): the envelope
    scores: Floats  # the same shape: where each recall is first reached
    area: Floats  # (classes, thresholds): in the first range with the last cap
    operating: Floats  # (classes, 4): there, at the first threshold: hits and misses, the best F1 and its score


class Scratch(NamedTuple):
    plain_misses: Ints  # (ranges, traced caps): of predictions without states
    misses: Ints  # (ranges, traced caps, thresholds): of the others
    reached: Ints  # the same shape: recalls reached so far
    trace: Floats  # (thresholds, objects): the precision at each hit; empty if `area` is not wanted


@helper
def miss_counts(code: int, size: int) -> int:
    """1 if a miss counts in that size range, else 0. Callers add it up, which spares them a branch."""
    return (~code >> (EXCUSED_SHIFT + size)) & 1


@helper
def _add_plain_miss(code: int, copies: int, untraced_caps: int, scratch: Scratch) -> None:
    """Account for predictions without states, at all thresholds at once."""
    sizes, traced_caps = scratch.plain_misses.shape
    for traced in range(max((code >> FIRST_CAP_SHIFT) - untraced_caps, 0), traced_caps):
        for size in range(sizes):
            scratch.plain_misses[size, traced] += copies * miss_counts(code, size)


@helper
def _add_matched(
    code: int, states: Array, score: float, objects: Ints, label: int, plan: Plan, scratch: Scratch, out: Curves
) -> None:
    """Account for one prediction with `states` (ranges, thresholds). `objects` has its class's count in each range.

    The loops over thresholds add comparisons, and do not branch on them, where they can.
    """
    thresholds = states.shape[1]
    caps = out.hits.shape[2]
    untraced_caps = caps - out.precision.shape[2]
    first_cap = code >> FIRST_CAP_SHIFT
    for size in range(len(objects)):
        if miss_counts(code, size):
            for traced in range(max(first_cap - untraced_caps, 0), caps - untraced_caps):
                for t in range(thresholds):
                    scratch.misses[size, traced, t] += states[size, t] == MISS

        any_hit = False
        for t in range(thresholds):
            any_hit |= states[size, t] == HIT
        if not any_hit:
            continue

        for cap in range(first_cap, caps):
            traced = cap - untraced_caps
            for t in range(thresholds):
                out.hits[label, size, cap, t] += states[size, t] == HIT
                if traced < 0 or states[size, t] != HIT:
                    continue
                hits = out.hits[label, size, cap, t]
                misses = scratch.plain_misses[size, traced] + scratch.misses[size, traced, t]
                precision = hits / (misses + hits + plan.epsilon)

                reached = scratch.reached[size, traced, t]
                while reached < len(plan.recalls) and hits / objects[size] >= plan.recalls[reached]:
                    out.scores[label, size, traced, t, reached] = score
                    reached += 1
                scratch.reached[size, traced, t] = reached

                # Only the highest recall reached is credited here. `_finish_envelopes` passes it down to the others.
                point = label, size, traced, t, reached - 1
                out.precision[point] = max(out.precision[point], precision)
                if scratch.trace.size and size == 0 and cap == caps - 1:
                    scratch.trace[t, hits - 1] = precision


@helper
def _finish_envelopes(label: int, scratch: Scratch, out: Curves) -> None:
    """Give each recall the best precision at it or beyond, and clear `scratch` for the next class."""
    for size in range(out.precision.shape[1]):
        for traced in range(out.precision.shape[2]):
            scratch.plain_misses[size, traced] = 0
            for t in range(out.precision.shape[3]):
                curve = out.precision[label, size, traced, t]
                for r in range(scratch.reached[size, traced, t] - 2, -1, -1):
                    curve[r] = max(curve[r], curve[r + 1])
                scratch.misses[size, traced, t] = 0
                scratch.reached[size, traced, t] = 1


@helper
def _sum_areas(label: int, objects: int, plan: Plan, scratch: Scratch, out: Curves) -> None:
    """Each hit raises recall by 1 / `objects`, so the area is the sum of the heights at the hits over that."""
    for t in range(len(scratch.trace)):
        height = total = 0.0
        for hit in range(out.hits[label, 0, -1, t] - 1, -1, -1):
            precision = scratch.trace[t, hit]
            height = max(height, precision) if plan.envelope else precision
            total += height
        out.area[label, t] = total / objects


@kernel
def accumulate(rows: Predictions, objects: Ints, plan: Plan, scratch: Scratch, out: Curves) -> None:
    """`objects` is (classes, ranges). All starts as zeros, but `scratch.reached` as ones: recall 0 needs no hit."""
    untraced_caps = out.hits.shape[2] - out.precision.shape[2]
    for label in range(len(objects)):
        hits = misses = hits_at_last_f1 = 0  # in the first range, at the first threshold
        stop = rows.starts[label + 1]
        for place in range(rows.starts[label], stop):
            row = np.uint64(rows.order[place])
            code = rows.code[row]
            score = -rows.cost[row]
            state = MISS
            copies = rows.copies[row] if len(rows.copies) else 1
            if code & HAS_STATES:
                states = rows.states[rows.state_row[row]]
                _add_matched(code, states, score, objects[label], label, plan, scratch, out)
                state = states[0, 0]
            else:
                _add_plain_miss(code, copies, untraced_caps, scratch)

            hits += state == HIT
            misses += copies * ((state == MISS) & miss_counts(code, 0))
            if score >= plan.threshold:
                out.operating[label, _TP] = hits
                out.operating[label, _FP] = misses
            # F1 can only rise with a hit, and no threshold falls within a tie.
            if hits > hits_at_last_f1 and (place + 1 == stop or rows.cost[rows.order[place + 1]] != -score):
                hits_at_last_f1 = hits
                f1 = 2 * hits / (hits + misses + objects[label, 0])
                if f1 > out.operating[label, _BEST_F1]:
                    out.operating[label, _BEST_F1] = f1
                    out.operating[label, _BEST_F1_SCORE] = score
        _finish_envelopes(label, scratch, out)
        _sum_areas(label, objects[label, 0], plan, scratch, out)

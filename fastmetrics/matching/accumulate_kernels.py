"""Kernels that walk down each class's predictions and trace its precision-recall curves.

A prediction's code has bit 0 set if it has a row of states, and bit 1 + a if a miss is ignored in size range a.
From `LEVEL_SHIFT` up it holds the first cap that keeps it. Precision can only peak at a hit, so only hits do real work.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.matching.match_kernels import HIT, IGNORED, MISS
from fastmetrics.matching.rules import MAX_RANGES

LEVEL_SHIFT = 1 + MAX_RANGES


class Predictions(NamedTuple):
    order: Ints  # by class, then by descending score
    starts: Ints  # of each class in `order`
    cost: Floats  # minus the score
    code: Ints
    state_row: Ints
    states: Array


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
def _count(code: int, states: Array, score: float, objects: Ints, k: int, plan: Plan, s: Scratch, out: Curves) -> None:
    """Account for one prediction that has states."""
    caps, untraced = out.hits.shape[2], out.hits.shape[2] - out.precision.shape[2]
    for a in range(len(objects)):
        counts_miss, any_hit = ~code >> 1 + a & 1, False
        for t in range(states.shape[1]):
            any_hit |= states[a, t] == HIT
        for c in range(max((code >> LEVEL_SHIFT) - untraced, 0), caps - untraced if counts_miss else 0):
            for t in range(states.shape[1]):
                s.misses[a, c, t] += states[a, t] == MISS
        for m in range(code >> LEVEL_SHIFT, caps if any_hit else 0):
            c = m - untraced
            for t in range(states.shape[1]):
                out.hits[k, a, m, t] += states[a, t] == HIT
                if c < 0 or states[a, t] != HIT:
                    continue
                hits, r = out.hits[k, a, m, t], s.reached[a, c, t]
                precision = hits / (s.plain_misses[a, c] + s.misses[a, c, t] + hits + plan.epsilon)
                while r < len(plan.recalls) and hits / objects[a] >= plan.recalls[r]:
                    out.scores[k, a, c, t, r] = score
                    r += 1
                s.reached[a, c, t] = r
                out.precision[k, a, c, t, r - 1] = max(out.precision[k, a, c, t, r - 1], precision)
                if s.trace.size and not a and m == caps - 1:
                    s.trace[t, hits - 1] = precision


@helper
def _envelopes(k: int, objects: int, plan: Plan, s: Scratch, out: Curves) -> None:
    for a in range(out.precision.shape[1]):
        for c in range(out.precision.shape[2]):
            s.plain_misses[a, c] = 0
            for t in range(out.precision.shape[3]):
                curve = out.precision[k, a, c, t]
                for r in range(s.reached[a, c, t] - 2, -1, -1):
                    curve[r] = max(curve[r], curve[r + 1])
                s.misses[a, c, t], s.reached[a, c, t] = 0, 1
    for t in range(len(s.trace)):
        highest = total = 0.0
        for i in range(out.hits[k, 0, -1, t] - 1, -1, -1):
            highest = max(highest * plan.envelope, s.trace[t, i])
            total += highest
        out.area[k, t] = total / objects


@kernel
def accumulate(rows: Predictions, objects: Ints, plan: Plan, s: Scratch, out: Curves) -> None:
    """`objects` is (classes, ranges). `out` starts as zeros, and `s.reached` as ones: recall 0 is always reached."""
    untraced = out.hits.shape[2] - out.precision.shape[2]
    for k in range(len(objects)):
        hits = misses = counted = 0
        for j in range(rows.starts[k], rows.starts[k + 1]):
            i = np.uint64(rows.order[j])
            code, score = rows.code[i], -rows.cost[i]
            state = MISS
            if code & 1:
                states = rows.states[rows.state_row[i]]
                _count(code, states, score, objects[k], k, plan, s, out)
                state = states[0, 0]
            else:
                for c in range(max((code >> LEVEL_SHIFT) - untraced, 0), s.plain_misses.shape[1]):
                    for a in range(s.plain_misses.shape[0]):
                        s.plain_misses[a, c] += ~code >> 1 + a & 1

            hits += state == HIT
            misses += state != HIT and state != IGNORED and not code & 2
            if score >= plan.threshold:
                out.operating[k, 0], out.operating[k, 1] = hits, misses
            if hits > counted and (j + 1 == rows.starts[k + 1] or rows.cost[rows.order[j + 1]] != -score):
                counted, f1 = hits, 2 * hits / (hits + misses + objects[k, 0])
                if f1 > out.operating[k, 2]:
                    out.operating[k, 2], out.operating[k, 3] = f1, score
        _envelopes(k, objects[k, 0], plan, s, out)

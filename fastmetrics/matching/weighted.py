"""AP and recall in every replicate at once, and what each item adds to mAP. Matching is not done again."""

from typing import NamedTuple

import numpy as np

from fastmetrics.bootstrap.draws import Weights
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import OptionError
from fastmetrics.core.intrinsics import shifted_right
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.matching.accumulate_kernels import FIRST_CAP_SHIFT, HAS_STATES, Predictions, miss_counts
from fastmetrics.matching.match_kernels import HIT, IGNORED, MISS
from fastmetrics.matching.rules import Rules


class _Counts(NamedTuple):
    """Of one class in one size range, down to some prediction. The last axis is that of the replicates."""

    hits: Ints  # (thresholds, replicates)
    misses: Ints  # of predictions with states
    plain_misses: Ints  # (replicates): of the others, at all thresholds
    envelope: Floats  # (thresholds, replicates): the best precision from there on
    reached: Ints  # the same shape: the last of the recalls that is reached there


def weighted_curves(
    predictions: Predictions | None, items: Ints, objects: Floats, weights: Weights, rules: Rules
) -> tuple[Floats, Floats]:
    """AP (classes, ranges, thresholds, replicates), and recall (classes, ranges, caps, thresholds, replicates).

    `items` has each prediction's, and `objects` is (classes, ranges, replicates).
    """
    classes, ranges, lanes = objects.shape
    shape = len(rules.thresholds), lanes
    areas = np.zeros((classes, ranges, *shape))
    hits = np.zeros((classes, ranges, len(rules.caps), *shape), np.int32)
    if predictions is not None:
        hit_counts, misses, reached = np.zeros((3, *shape), np.int32)
        counts = _Counts(hit_counts, misses, np.zeros(lanes, np.int32), np.zeros(shape, np.float32), reached)
        grid = _Grid.of(rules)
        sizes = np.maximum(objects, 1)
        scales = _Scales(sizes.astype(np.int32), (grid.steps / sizes).astype(np.float32))
        _trace(rules.ap, predictions, items, weights, scales, grid, counts, hits, areas)
    per_object = 1 / np.where(objects > 0, objects, np.nan)[:, :, None]
    per_point = np.where(np.isnan(per_object), np.nan, 1 / len(rules.recalls))
    ap = areas * (per_point if rules.ap == "grid" else per_object)
    return ap, hits * per_object[:, :, None]


class _Scales(NamedTuple):
    """For each replicate."""

    objects: Ints  # at least 1
    steps_per_hit: Floats  # along the grid


class _Grid(NamedTuple):
    """Evenly spaced recalls. As in pycocotools, rounding may leave one just past its fraction."""

    steps: np.int32
    late: tuple[np.uint32, ...]  # four words, with a bit for each such recall

    @classmethod
    def of(cls, rules: Rules) -> "_Grid":
        recalls = rules.recalls if rules.ap == "grid" else np.arange(2.0)
        steps = len(recalls) - 1
        fractions = np.arange(steps + 1) / steps
        if steps >= 128 or not np.allclose(recalls, fractions, rtol=1e-15, atol=0):
            raise OptionError("bootstrap: it needs a protocol with at most 128 recalls, evenly spaced from 0 to 1.")
        is_late = np.pad(recalls > fractions, (0, 127 - steps))
        return cls(np.int32(steps), tuple(np.packbits(is_late, bitorder="little").view(np.uint32)))


@helper
def _add(total: Ints, weights: Ints, sign: int) -> None:
    for lane in range(len(total)):
        total[lane] += np.int32(sign) * np.int32(weights[lane])


@kernel
def _trace(
    rule: str,
    rows: Predictions,
    items: Ints,
    weights: Weights,
    scales: _Scales,
    grid: _Grid,
    counts: _Counts,
    hits: Ints,
    areas: Floats,
) -> None:
    """Each class is counted up to its last prediction, and then walked back, as the envelope comes from the right."""
    for label in range(len(areas)):
        ranked = rows.order[rows.starts[label] : rows.starts[label + 1]]
        for size in range(areas.shape[1]):
            ranked_to_last_hit = ranked[: _past_last_hit(rows, ranked, size)]
            _count_up(rows, ranked_to_last_hit, items, weights, size, counts, hits[label, size])
            _walk_back(
                rule,
                rows,
                ranked_to_last_hit,
                items,
                weights,
                size,
                _Scales(scales.objects[label, size], scales.steps_per_hit[label, size]),
                grid,
                counts,
                areas[label, size],
            )


@helper
def _past_last_hit(rows: Predictions, ranked: Ints, size: int) -> int:
    for place in range(len(ranked) - 1, -1, -1):
        if rows.code[ranked[place]] & HAS_STATES:
            for state in rows.states[rows.state_row[ranked[place]], size]:
                if state == HIT:
                    return place + 1
    return 0


@helper
def _count_up(
    rows: Predictions, ranked: Ints, items: Ints, weights: Weights, size: int, counts: _Counts, hits_by_cap: Ints
) -> None:
    for row in ranked:
        code, own = rows.code[row], weights[items[row]]
        if not code & HAS_STATES:
            if miss_counts(code, size):
                _add(counts.plain_misses, own, 1)
            continue
        for t, state in enumerate(rows.states[rows.state_row[row], size]):
            if state == HIT:
                _add(hits_by_cap[code >> FIRST_CAP_SHIFT, t], own, 1)
            elif state == MISS and miss_counts(code, size):
                _add(counts.misses[t], own, 1)
    for t in range(len(counts.hits)):
        for cap in range(1, len(hits_by_cap)):  # a cap keeps all that the one before does
            _add(hits_by_cap[cap, t], hits_by_cap[cap - 1, t], 1)
        _add(counts.hits[t], hits_by_cap[-1, t], 1)


@helper
def _walk_back(
    rule: str,
    rows: Predictions,
    ranked: Ints,
    items: Ints,
    weights: Weights,
    size: int,
    scales: _Scales,
    grid: _Grid,
    counts: _Counts,
    areas: Floats,
) -> None:
    """It leaves `counts` as zeros."""
    objects, steps_per_hit = scales
    for t in range(len(areas)):
        for lane in range(len(objects)):
            counts.reached[t, lane] = _last_reached(counts.hits[t, lane], objects[lane], steps_per_hit[lane], grid)
    for row in ranked[::-1]:
        code, own = rows.code[row], weights[items[row]]
        if not code & HAS_STATES:
            if miss_counts(code, size):
                _add(counts.plain_misses, own, -1)
            continue
        for t, state in enumerate(rows.states[rows.state_row[row], size]):
            if state == HIT:
                _take_back_hit(rule, own, t, scales, grid, counts, areas[t])
            elif state == MISS and miss_counts(code, size):
                _add(counts.misses[t], own, -1)
    for t in range(len(areas)):
        for lane in range(len(objects)):
            if rule == "grid":  # recall 0 needs no hit
                areas[t, lane] += counts.envelope[t, lane]
            counts.envelope[t, lane] = 0


@helper
def _last_reached(hits: np.int32, objects: np.int32, steps_per_hit: np.float32, grid: _Grid) -> np.int32:
    """The number of the last recall that so many hits reach.

    The nearest is found roughly, and then checked in integers. All is in 32 bits and has no branch, for vector lanes.
    """
    nearest = np.int32(np.float32(hits) * steps_per_hit + np.float32(0.5))
    surplus = np.int32(hits * grid.steps - nearest * objects)
    low_word = grid.late[0] if nearest < 32 else grid.late[1]
    high_word = grid.late[2] if nearest < 96 else grid.late[3]
    word = low_word if nearest < 64 else high_word
    is_late = np.int32(shifted_right(word, nearest) & 1)
    return np.int32(nearest - (surplus < is_late))


@helper
def _take_back_hit(
    rule: str, weights: Ints, t: int, scales: _Scales, grid: _Grid, counts: _Counts, area: Floats
) -> None:
    """Add the hit's part of the area. Of its copies, the last has the highest precision."""
    hits, misses, plain_misses = counts.hits[t], counts.misses[t], counts.plain_misses
    envelope, reached = counts.envelope[t], counts.reached[t]
    objects, steps_per_hit = scales
    if rule == "hits":
        for lane in range(len(area)):
            for copy in range(weights[lane]):
                area[lane] += (hits[lane] - copy) / (hits[lane] - copy + misses[lane] + plain_misses[lane])
        _add(hits, weights, -1)
        return

    for lane in range(len(area)):  # where the weight is 0 this is below the precision at the hit before
        predictions = np.int32(hits[lane] + misses[lane] + plain_misses[lane])
        envelope[lane] = max(envelope[lane], np.float32(hits[lane]) / np.float32(max(predictions, np.int32(1))))
    _add(hits, weights, -1)
    if rule == "area":
        for lane in range(len(area)):
            area[lane] += envelope[lane] * np.float32(weights[lane])
    else:
        for lane in range(len(area)):
            before = _last_reached(hits[lane], objects[lane], steps_per_hit[lane], grid)
            area[lane] += envelope[lane] * np.float32(np.int32(reached[lane] - before))
            reached[lane] = before


@kernel
def add_shares(rows: Predictions, items: Ints, scales: Floats, scratch: Floats, shares: Floats) -> None:
    """Add to each item the derivative, by its weight, of the sum of the precision at each hit in the first range.

    A hit earns its own precision, and what it adds to that of later hits. A miss costs what it takes from them.
    `scales` has a factor for each class, and `scratch` is (4, thresholds).
    """
    hits, misses, credit, blame = scratch[0], scratch[1], scratch[2], scratch[3]
    for label in range(len(scales)):
        ranked = rows.order[rows.starts[label] : rows.starts[label + 1]]
        for t in range(len(hits)):
            hits[t] = misses[t] = credit[t] = blame[t] = 0
        for row in ranked:
            for t in range(len(hits)):
                state = _state_at(rows, row, t)
                hits[t] += state == HIT
                misses[t] += state == MISS
        for row in ranked[::-1]:
            share = 0.0
            for t in range(len(hits)):
                state = _state_at(rows, row, t)
                if state == HIT:
                    predictions = hits[t] + misses[t]
                    credit[t] += misses[t] / predictions**2
                    blame[t] += hits[t] / predictions**2
                    share += hits[t] / predictions + credit[t]
                    hits[t] -= 1
                elif state == MISS:
                    share -= blame[t]
                    misses[t] -= 1
            shares[items[row]] += scales[label] * share


@helper
def _state_at(rows: Predictions, row: int, t: int) -> int:
    """In the first range. A miss that does not count there is `IGNORED`."""
    code = rows.code[row]
    state = rows.states[rows.state_row[row], 0, t] if code & HAS_STATES else MISS
    return IGNORED if state == MISS and not miss_counts(code, 0) else int(state)

"""The rules of AP that read precision between the hits too. Each takes weights, so it serves the bootstrap as well.

- "levels" is WIDER FACE's: the area under the envelope of precision and recall at 1,000 levels of the scaled score.
- "trapezoid" is CrowdHuman's: the area under the straight lines between all points. Its miss rates come with it.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics.bootstrap.draws import Weights
from fastmetrics.bootstrap.sums import weighted_sums
from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.matching.accumulate_kernels import EXCUSED_SHIFT, HAS_STATES, Predictions
from fastmetrics.matching.match_kernels import HIT, IGNORED, MISS
from fastmetrics.matching.rules import Rules
from fastmetrics.report.slices import ratio

WHOLE_CURVE_RULES = "levels", "trapezoid"
FALSE_POSITIVES_PER_IMAGE = np.array([0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0])
_LEVELS = 1000


class Sample(NamedTuple):
    """What the predictions are measured against. The last axis is that of the replicates."""

    weights: Weights
    objects: Floats  # (classes, ranges, replicates)
    images: Floats  # (classes, replicates)
    score_range: tuple[float, float]


def whole_curves(rows: Predictions | None, items: Ints, sample: Sample, rules: Rules) -> tuple[Floats, Floats]:
    """AP by class, range, threshold and replicate; and the first curve's miss rates by class, point and replicate."""
    classes, ranges, lanes = sample.objects.shape
    areas = np.zeros((classes, ranges, len(rules.thresholds), lanes))
    found = np.zeros((classes, len(FALSE_POSITIVES_PER_IMAGE), lanes))
    for label, size, t in np.ndindex(areas.shape[:3]) if rows is not None else ():
        assert rows is not None
        ranked = rows.order[rows.starts[label] : rows.starts[label + 1]]
        states = _states(rows, ranked, size, t)
        if rules.ap == "levels":
            levels = _levels(-rows.cost[ranked].astype(float), *sample.score_range)
            areas[label, size, t] = _area_by_levels(states, levels, items[ranked], sample.weights)
        else:
            hits = found[label] if size == t == 0 else np.empty_like(found[label])
            points = FALSE_POSITIVES_PER_IMAGE
            _trapezoids(
                states, items[ranked], sample.weights, sample.images[label], points, areas[label, size, t], hits
            )
    return ratio(areas, sample.objects[:, :, None]), 1 - ratio(found, sample.objects[:, :1])


def _states(rows: Predictions, ranked: Ints, size: int, t: int) -> Array:
    code = rows.code[ranked]
    states = np.full(len(ranked), MISS, np.uint8)
    if (has_states := (code & HAS_STATES) != 0).any():
        states[has_states] = rows.states[rows.state_row[ranked[has_states]], size, t]
    states[(states == MISS) & ((code >> (EXCUSED_SHIFT + size)) & 1 == 1)] = IGNORED
    return states


def _levels(scores: Floats, lowest: float, highest: float) -> Ints:
    """The first level that each score reaches."""
    scaled = (scores - lowest) / (highest - lowest) if highest > lowest else np.ones_like(scores)
    thresholds = 1 - np.arange(1, _LEVELS + 1) / _LEVELS
    return np.minimum((-thresholds).searchsorted(-scaled), _LEVELS - 1)


def _area_by_levels(states: Array, levels: Ints, items: Ints, weights: Weights) -> Floats:
    """In hits, not yet in recall."""
    hits, misses = (weighted_sums(weights, items, states == state, levels, _LEVELS) for state in (HIT, MISS))
    precision = hits.cumsum(axis=0) / np.maximum((hits + misses).cumsum(axis=0), 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return np.asarray((hits * envelope).sum(axis=0))


@kernel
def _trapezoids(
    states: Array, items: Ints, weights: Weights, images: Floats, points: Floats, areas: Floats, found: Floats
) -> None:
    """Also the hits `found` when each of the `points` of false positives per image is first reached, or at the end."""
    for lane in range(len(areas)):
        hits = misses = point = 0
        for i in range(len(states)):
            copies = weights[items[i], lane]
            if states[i] == MISS and copies:
                misses += copies
                while point < len(points) and misses / images[lane] >= points[point]:
                    found[point, lane] = hits
                    point += 1
            elif states[i] == HIT:
                for _ in range(copies):
                    if hits + misses:  # the area starts at the first point
                        areas[lane] += (hits / (hits + misses) + (hits + 1) / (hits + misses + 1)) / 2
                    hits += 1
        for rest in range(point, len(points)):
            found[rest, lane] = hits

"""The rule of insightface's 1:N scripts: a FAR counts wrong scores of any probe and row, against the probes."""

import math
from collections.abc import Iterable

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.report.report import spell


def wrong_scores_allowed(far: float, probes: int) -> int:
    """The threshold is the wrong score at this place from the top. In floating point, as those scripts have it."""
    return math.ceil(far * probes)


def highest(parts: Iterable[Floats], count: int) -> Floats:
    """The `count` highest scores, best first; −inf where there are too few."""
    scores = np.concatenate([np.full(count, -np.inf), *parts])
    return -np.sort(np.partition(-scores, count - 1)[:count])


def figures(wrong: Floats, mate_scores: Floats, fars: Iterable[float], probes: int, sign: int) -> dict[str, float]:
    """`wrong` are the highest wrong scores, and `mate_scores` those of the mated probes."""
    metrics = {}
    for far in fars:
        cut = float(wrong[wrong_scores_allowed(far, probes) - 1])
        metrics[f"tar@far={spell(far)}"] = float(np.mean(mate_scores > cut))
        metrics[f"threshold@far={spell(far)}"] = sign * cut
    return metrics

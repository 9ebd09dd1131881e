"""How well the scores separate the pairs, and what quality adds. docs/verification.md has the definitions."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats
from fastmetrics.core.figures import spell
from fastmetrics.face.thresholds import OperatingPoint
from fastmetrics.io.arrow import make_table
from fastmetrics.ranking.points import count_above
from fastmetrics.ranking.runs import STRIPE_ROWS, Ranking, Run, stripes

QUALITY = "quality"  # the role, and the payload
_DISCARD_POINTS = 1000


def d_prime(ranking: Ranking) -> float:
    """Of the finite scores."""
    (genuine_mean, genuine_variance), (impostor_mean, impostor_variance) = map(_moments, ranking)
    spread = math.sqrt((genuine_variance + impostor_variance) / 2)
    return (genuine_mean - impostor_mean) / spread if spread else math.nan


def _moments(runs: list[Run]) -> tuple[float, float]:
    """The mean and variance. Each part's squares are summed around its own mean."""
    parts = []
    for run in runs:
        for start in range(0, len(run["score"]), STRIPE_ROWS // 16):
            scores = run["score"][start : start + STRIPE_ROWS // 16].astype(float)
            scores = scores[scores.searchsorted(-np.inf, "right") : scores.searchsorted(np.inf)]
            if len(scores):
                with np.errstate(over="ignore", invalid="ignore"):
                    parts.append((len(scores), scores.mean(), scores.var()))
    if not parts or not np.isfinite(parts).all():
        return math.nan, math.nan
    counts, means, variances = np.array(parts).T
    mean = np.average(means, weights=counts)
    return float(mean), float(np.average(variances + (means - mean) ** 2, weights=counts))


def min_dcf(ranking: Ranking, priors: Sequence[float], threads: int) -> dict[str, float]:
    """The cost can only fall at a genuine score, so those are the thresholds to try. Rejecting all costs the prior."""
    genuine, impostors = ranking.sizes()
    least = np.array(priors if genuine and impostors else [math.nan] * len(priors), float)
    accepted = 0
    for positives, _ in stripes(Ranking(ranking.positives, []), threads) if genuine and impostors else ():
        scores = positives["score"][::-1].astype(float)
        frr = 1 - (accepted + np.arange(1, len(scores) + 1)) / genuine  # in a tie, the last is right and the least
        accepted += len(scores)
        far = count_above(ranking.negatives, np.nextafter(scores, -np.inf))[0, :-1] / impostors
        has_score = scores > -np.inf
        costs = [(prior * frr + (1 - prior) * far).min(initial=1, where=has_score) for prior in priors]
        least = np.minimum(least, costs)
    return {
        f"min_dcf@prior={spell(prior)}": float(cost / min(prior, 1 - prior))
        for prior, cost in zip(priors, least, strict=True)
    }


def discard_table(ranking: Ranking, points: Sequence[OperatingPoint]) -> pa.Table:
    """FRR among the genuine pairs of at least each quality."""
    scores, quality = (_column(ranking.positives, name) for name in ("score", QUALITY))
    order = np.argsort(quality)
    scores, quality = scores[order], quality[order]
    firsts = np.unique(quality.searchsorted(quality[:: len(quality) // _DISCARD_POINTS + 1]))
    table = {"discarded": firsts / max(len(quality), 1), "quality": quality[firsts]}
    for point in points:
        rejected_from = np.cumsum((scores <= point.cut)[::-1])[::-1]
        rates = rejected_from[firsts] / (len(scores) - firsts)
        table[f"frr@{point.name}"] = rates * np.nan if math.isnan(point.cut) else rates
    return make_table(table)


def _column(runs: list[Run], name: str) -> Floats:
    return np.concatenate([run[name][:] for run in runs], dtype=float)

"""The threshold at a false-accept rate. A comparison is accepted when its score is above the cut."""

import functools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.figures import spell
from fastmetrics.ranking.points import Points, highest, stretches
from fastmetrics.ranking.runs import Ranking, stripes

type Rule = Literal["at_most", "nearest", "insightface"]


class OperatingPoint(NamedTuple):
    name: str  # as in keys: "far=0.01" or "threshold=0.5"
    cut: float  # the threshold, where higher scores are better; NaN if the data cannot give one
    far: float | None = None  # that it was found from; None if it was given as a threshold


def points_at_fars(ranking: Ranking, fars: Sequence[float], trials: int, rule: Rule) -> list[OperatingPoint]:
    """The cut at each FAR, where `trials` could be accepted falsely.

    Unless the rule is "nearest", `ranking` need hold only the `scores_needed` highest impostor scores.
    """
    depths = [false_accepts_allowed(far, trials, rule) for far in fars]
    if rule == "nearest":
        cuts = _nearest_cuts(stretches(stripes(ranking)), fars, trials)
    else:
        cuts = highest(ranking.negatives, np.array([depth or 0 for depth in depths], int)).tolist()
    return [
        OperatingPoint(f"far={spell(far)}", math.nan if depth is None else cut, far)
        for far, depth, cut in zip(fars, depths, cuts, strict=True)
    ]


def points_at_thresholds(thresholds: Iterable[float], sign: int) -> list[OperatingPoint]:
    return [OperatingPoint(f"threshold={spell(value)}", sign * value) for value in thresholds]


@functools.lru_cache
def _as_decimal(far: float) -> tuple[int, int]:
    """The fraction that `far` is written as, which its float is only near."""
    return Fraction(spell(far)).as_integer_ratio()


def false_accepts_allowed(far: float, trials: int, rule: Rule = "at_most") -> int | None:
    """How many impostor scores may lie above the cut; None if so few trials cannot resolve `far`."""
    if rule == "insightface":  # its scripts cut at the score that is so many from the top, in floating point
        return math.ceil(far * trials) - 1
    numerator, denominator = _as_decimal(far)
    allowed = numerator * int(trials) // denominator
    is_resolved = trials > 0 and (allowed > 0 or far == 0)
    return allowed if is_resolved else None


def scores_needed(fars: Iterable[float], trials: int, rule: Rule) -> int:
    return 1 + max((false_accepts_allowed(far, trials, rule) or 0 for far in fars), default=0)


def impostors_only(scores: Floats) -> Ranking:
    return Ranking([], [{"score": np.sort(scores)}])


def resolvable(trials: int) -> list[float]:
    """The powers of ten from 0.1 down that so many trials can resolve."""
    return [float(f"1e-{power}") for power in range(1, len(str(trials)))]


def far_notes(fars: Sequence[float], trials: int, noun: str) -> list[str]:
    """`noun` says what the trials are."""
    notes = []
    for far in fars:
        if false_accepts_allowed(far, trials) is None:
            needed = math.ceil(1 / Fraction(spell(far))) if far else 1
            notes.append(f"Figures at FAR {spell(far)} are undefined: it takes {needed:,} {noun}, not {trials:,}.")
        elif far == 1:
            notes.append("At FAR 1 everything is accepted, and the threshold is infinite.")
    return notes


def overall(
    figures: dict[str, Floats], points: Sequence[OperatingPoint], sign: int
) -> tuple[dict[str, float], dict[str, int]]:
    """The metrics and counts of the one group in `figures`, with the threshold at each FAR."""
    metrics = {key: float(values[0]) for key, values in figures.items() if values.dtype.kind == "f"}
    metrics |= {f"threshold@{point.name}": sign * point.cut for point in points if point.far is not None}
    counts = {key: int(values[0]) for key, values in figures.items() if values.dtype.kind != "f"}
    return metrics, counts


def _nearest_cuts(curve: Iterable[Points], fars: Sequence[float], impostors: int) -> list[float]:
    """As the IJB-C scripts do: among the points that scikit-learn keeps, the nearest FAR, and of equals the last."""
    distances = list(fars)  # the curve starts at the origin
    cuts = [math.inf] * len(fars)

    def consider(false_accepts: Ints, their_cuts: Floats) -> None:
        last_first = false_accepts[::-1] / max(impostors, 1)
        for i, far in enumerate(fars):
            gaps = np.abs(last_first - far)
            if gaps.min(initial=math.inf) <= distances[i]:
                distances[i] = gaps.min()
                cuts[i] = float(their_cuts[::-1][gaps.argmin()])

    before = Points(np.empty(0), np.empty(0, int), np.empty(0, int))
    for stretch in curve:
        score, tp, fp = (np.append(old, new) for old, new in zip(before, stretch, strict=True))
        # scikit-learn keeps the points at which the curve turns, and the one after the origin.
        is_kept = (np.diff(tp, 2) != 0) | (np.diff(fp, 2) != 0) | (tp[:-2] + fp[:-2] == 0)
        consider(fp[1:-1][is_kept], score[2:][is_kept])  # a point's cut is the next lower score
        before = Points(score[-2:-1], tp[-2:-1], fp[-2:-1])
    consider(np.array([impostors]), np.array([-np.inf]))
    return cuts

"""The threshold at a false-accept rate."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.report.report import spell


class OperatingPoint(NamedTuple):
    name: str  # as in keys: "far=0.01" or "threshold=0.5"
    cut: float  # scores above it are accepted; NaN if the data cannot give one


def allowed_accepts(far: float, impostors: int) -> int | None:
    """floor(far · impostors) in decimal arithmetic; None if so few impostors cannot resolve `far`."""
    allowed = math.floor(Fraction(spell(far)) * impostors)
    return allowed if impostors and (allowed or not far) else None


def resolvable(impostors: int) -> list[float]:
    """The powers of ten from 0.1 down that so many impostors can resolve."""
    return [float(f"1e-{power}") for power in range(1, len(str(impostors)))]


def far_notes(fars: Sequence[float], count: int, impostors: str) -> list[str]:
    notes = []
    for far in fars:
        if allowed_accepts(far, count) is None:
            needed = math.ceil(1 / Fraction(spell(far))) if far else 1
            notes.append(f"Figures at FAR {spell(far)} are undefined: it takes {needed:,} {impostors}, not {count:,}.")
        elif far == 1:
            notes.append("At FAR 1 everything is accepted, and the threshold is infinite.")
    return notes


def operating_points(
    impostor_scores: Floats, fars: Sequence[float] | None, thresholds: Sequence[float], sign: int
) -> tuple[list[OperatingPoint], list[str]]:
    """The cut at each FAR and each given threshold, and notes on those that are undefined."""
    count = len(impostor_scores)
    descending = np.append(np.sort(impostor_scores)[::-1], -np.inf)
    points, notes = [], []
    for far in resolvable(count) if fars is None else fars:
        allowed = allowed_accepts(far, count)
        points.append(OperatingPoint(f"far={spell(far)}", math.nan if allowed is None else float(descending[allowed])))
        notes += far_notes([far], count, "non-mated probes")
    if fars is None and 0 < count < 10:
        notes.append(f"{count} non-mated probes resolve no FAR of 0.1 or less. Set `far` or `threshold`.")
    if thresholds and not count:
        notes.append("FAR is undefined: there is no non-mated probe.")
    return points + [OperatingPoint(f"threshold={spell(value)}", sign * value) for value in thresholds], notes


def overall(
    figures: dict[str, Floats], points: Sequence[OperatingPoint], sign: int
) -> tuple[dict[str, float], dict[str, int]]:
    """The metrics and counts of the one group in `figures`, with the threshold at each FAR."""
    metrics = {key: float(values[0]) for key, values in figures.items() if values.dtype.kind == "f"}
    metrics |= {f"threshold@{name}": sign * cut for name, cut in points if name.startswith("far")}
    return metrics, {key: int(values[0]) for key, values in figures.items() if values.dtype.kind != "f"}

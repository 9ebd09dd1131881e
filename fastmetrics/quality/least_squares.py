"""What every mapping's fit shares: weighted points, and the best blend of some shapes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.threads import ordered_map, serial_blas

_ROWS_AT_A_TIME = 1 << 15


class Sample(NamedTuple):
    """Points, each the mean of `weight` rows. `condensed` gives them by ascending x."""

    x: Floats
    y: Floats
    weight: Floats


class Fit(NamedTuple):
    curve: Callable[[Floats], Floats]
    line: Polynomial  # the whole curve, or what a logistic adds to
    step: tuple[float, float, float] | None = None  # a logistic's height, midpoint and signed slope

    @property
    def monotone(self) -> bool:
        around = self.step[1] + np.linspace(-8, 8, 161) / self.step[2] if self.step else np.empty(0)
        steps = np.diff(self.curve(np.sort(np.append(np.linspace(-1, 1, 1001), np.clip(around, -1, 1)))))
        return bool(min(steps.max(), -steps.min()) <= 1e-9 * np.abs(steps).sum())


def in_parts[T](function: Callable[[Sample], T], rows: Sample, threads: int) -> list[T]:
    starts = range(0, len(rows.x), _ROWS_AT_A_TIME)
    parts = (Sample(*(column[start : start + _ROWS_AT_A_TIME] for column in rows)) for start in starts)
    with serial_blas():
        return list(ordered_map(function, parts, threads))


def condensed(x: Floats, y: Floats, ranks: Ints, size: int, weight: Floats | None = None) -> Sample:
    """Rows of equal x act as their mean, exactly. Past `size` points, so do those that are close in rank and value."""
    count = int(ranks.max()) + 1
    bins = (
        ranks
        if count <= size
        else (ranks * (size / 2 / count)).astype(np.int32) + ((x + 1) * (size / 4)).astype(np.int32)
    )
    total = np.bincount(bins, weight)
    means = (np.bincount(bins, v if weight is None else v * weight)[total > 0] / total[total > 0] for v in (x, y))
    return Sample(next(means), next(means), total[total > 0] * 1.0)


def solve(sample: Sample, shapes: list[Floats]) -> tuple[float, Floats]:
    """The least squared error, and the blend of a constant and `shapes` that gives it."""
    root = np.sqrt(sample.weight)
    design = np.stack([root, *(shape * root for shape in shapes)], axis=1)
    blend = np.linalg.lstsq(design, sample.y * root, rcond=1e-14)[0]
    return float(np.square(design @ blend - sample.y * root).sum()), blend

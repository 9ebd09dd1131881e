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


class Step(NamedTuple):
    """The logistic height / (1 + exp(slope · (midpoint − x)))."""

    height: float
    midpoint: float
    slope: float


class Fit(NamedTuple):
    curve: Callable[[Floats], Floats]
    line: Polynomial  # the whole curve, or what a logistic adds to
    step: Step | None = None

    @property
    def monotone(self) -> bool:
        """Judged on a grid over [−1, 1], and on a finer one around a step, which may fall between its points."""
        grid = np.linspace(-1, 1, 1001)
        if self.step:
            around_step = self.step.midpoint + np.linspace(-8, 8, 161) / self.step.slope
            grid = np.sort(np.append(grid, np.clip(around_step, -1, 1)))
        changes = np.diff(self.curve(grid))
        largest_reversal = min(changes.max(), -changes.min())
        return bool(largest_reversal <= 1e-9 * np.abs(changes).sum())


def in_parts[T](function: Callable[[Sample], T], rows: Sample, threads: int) -> list[T]:
    starts = range(0, len(rows.x), _ROWS_AT_A_TIME)
    parts = (Sample(*(column[start : start + _ROWS_AT_A_TIME] for column in rows)) for start in starts)
    with serial_blas():
        return list(ordered_map(function, parts, threads))


def condensed(x: Floats, y: Floats, ranks: Ints, size: int, weight: Floats | None = None) -> Sample:
    """Rows of equal x act as their mean, exactly. Past `size` points, so do those that are close in rank and value."""
    count = int(ranks.max()) + 1
    if count <= size:
        bins = ranks
    else:
        # Half of the edges are even in rank and half in value, so that neither crowds nor sparse tails are blurred.
        by_rank = (ranks * (size / 2 / count)).astype(np.int32)
        by_value = ((x + 1) * (size / 4)).astype(np.int32)  # x + 1 spans [0, 2]
        bins = by_rank + by_value
    totals = np.bincount(bins, weight)
    used = totals > 0

    def means(values: Floats) -> Floats:
        sums = np.bincount(bins, values if weight is None else values * weight)
        return np.asarray(sums[used] / totals[used])

    return Sample(means(x), means(y), totals[used].astype(np.float64))


def best_blend(sample: Sample, shapes: list[Floats]) -> Floats:
    """The coefficients of a constant and `shapes` that give the least squared error."""
    root = np.sqrt(sample.weight)
    design = np.stack([root, *(shape * root for shape in shapes)], axis=1)
    return np.asarray(np.linalg.lstsq(design, sample.y * root, rcond=1e-14)[0])

"""Pearson's r and the root mean square, accurate at any scale and far from zero."""

import math

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.kernel import kernel, reordering_helper
from fastmetrics.core.threads import ordered_map

_BLOCK = 512  # rows that stay in the first-level cache between two passes
_SAFE = 1e-140, 1e140


@reordering_helper
def _sums(x: Floats, y: Floats, x0: float, y0: float) -> tuple[float, float, float, float, float]:
    a = b = aa = bb = ab = 0.0
    for i in range(len(x)):
        dx, dy = x[i] - x0, y[i] - y0
        a, b, aa, bb, ab = a + dx, b + dy, aa + dx * dx, bb + dy * dy, ab + dx * dy
    return a, b, aa, bb, ab


@kernel
def _moments(x: Floats, y: Floats, x0: float, y0: float) -> tuple[float, float, float, float, float, float]:
    """The count, the means less `x0` and `y0`, and the centred sums of squares and products (Chan's update)."""
    count = mean_x = mean_y = xx = yy = xy = 0.0
    for start in range(0, len(x), _BLOCK):
        u, v = x[start : start + _BLOCK], y[start : start + _BLOCK]
        near_x, near_y = np.float64(u[0]), np.float64(v[0])
        a, b, aa, bb, ab = _sums(u, v, near_x, near_y)
        if a * a > 0.9 * aa * len(u) or b * b > 0.9 * bb * len(u):  # the first row is an outlier, so centre properly
            near_x, near_y = near_x + a / len(u), near_y + b / len(u)
            a, b, aa, bb, ab = _sums(u, v, near_x, near_y)
        dx, dy = near_x - x0 + a / len(u) - mean_x, near_y - y0 + b / len(u) - mean_y
        share = len(u) / (count + len(u))
        xx += aa - a * a / len(u) + dx * dx * count * share
        yy += bb - b * b / len(u) + dy * dy * count * share
        xy += ab - a * b / len(u) + dx * dy * count * share
        count, mean_x, mean_y = count + len(u), mean_x + dx * share, mean_y + dy * share
    return count, mean_x, mean_y, xx, yy, xy


def _centred_sums(x: Floats, y: Floats, threads: int) -> tuple[float, float, float]:
    origin, step = (float(x[0]), float(y[0])), 1 << 20
    if len(x) <= step:
        return _moments(x, y, *origin)[3:]
    parts = ordered_map(lambda i: _moments(x[i : i + step], y[i : i + step], *origin), range(0, len(x), step), threads)
    count, mean_x, mean_y, xx, yy, xy = np.array(list(parts)).T
    with np.errstate(all="ignore"):
        dx, dy = mean_x - count @ mean_x / len(x), mean_y - count @ mean_y / len(x)
        return xx.sum() + count @ (dx * dx), yy.sum() + count @ (dy * dy), xy.sum() + count @ (dx * dy)


def unit_of(values: Floats) -> float:
    """A power of two near the largest magnitude. Dividing by it is exact."""
    return math.ldexp(1, math.frexp(max(-float(values.min()), float(values.max())))[1] - 1)


def pearson(x: Floats, y: Floats, threads: int = 1) -> float:
    """NaN if either side is constant or holds anything that is not finite."""
    xx, yy, xy = _centred_sums(x, y, threads)
    if not (_SAFE[0] < xx < _SAFE[1] and _SAFE[0] < yy < _SAFE[1]):
        xx, yy, xy = _centred_sums(x / np.float64(unit_of(x)), y / np.float64(unit_of(y)), threads)
    return float(min(max(xy / math.sqrt(xx * yy), -1), 1)) if xx > 0 and yy > 0 and math.isfinite(xy) else math.nan


def root_mean_square(values: Floats) -> float:
    unit = unit_of(values)
    return unit * math.sqrt(np.square(values / unit).mean())

"""Pearson's r and the root mean square, accurate at any scale and far from zero."""

import math

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.kernel import kernel, reordering_helper
from fastmetrics.core.threads import ordered_map

_BLOCK = 512  # rows that stay in the first-level cache between two passes
_ROWS_PER_CALL = 1 << 20
_SMALLEST_SAFE, _LARGEST_SAFE = 1e-140, 1e140  # sums of squares whose product is far from underflow and overflow


@reordering_helper
def _sums(x: Floats, y: Floats, x0: float, y0: float) -> tuple[float, float, float, float, float]:
    """The sums of x − x0 and y − y0, of their squares, and of their products."""
    sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
    for i in range(len(x)):
        dx, dy = x[i] - x0, y[i] - y0
        sum_x += dx
        sum_y += dy
        sum_xx += dx * dx
        sum_yy += dy * dy
        sum_xy += dx * dy
    return sum_x, sum_y, sum_xx, sum_yy, sum_xy


@kernel
def _moments(x: Floats, y: Floats, x0: float, y0: float) -> tuple[float, float, float, float, float, float]:
    """The count, the means less `x0` and `y0`, and the centred sums of squares and products.

    Each block is summed about a pivot near its mean, and joins the rest by the update of Chan, Golub and LeVeque.
    """
    count = mean_x = mean_y = xx = yy = xy = 0.0
    for start in range(0, len(x), _BLOCK):
        block_x, block_y = x[start : start + _BLOCK], y[start : start + _BLOCK]
        size = len(block_x)
        pivot_x, pivot_y = np.float64(block_x[0]), np.float64(block_y[0])
        sum_x, sum_y, sum_xx, sum_yy, sum_xy = _sums(block_x, block_y, pivot_x, pivot_y)
        # Centring subtracts sum²/size. Where that cancels over 90%, a digit, the pivot was an outlier: take the mean.
        if sum_x * sum_x > 0.9 * sum_xx * size or sum_y * sum_y > 0.9 * sum_yy * size:
            pivot_x += sum_x / size
            pivot_y += sum_y / size
            sum_x, sum_y, sum_xx, sum_yy, sum_xy = _sums(block_x, block_y, pivot_x, pivot_y)
        dx = pivot_x - x0 + sum_x / size - mean_x  # from the mean so far to the block's
        dy = pivot_y - y0 + sum_y / size - mean_y
        share = size / (count + size)
        xx += sum_xx - sum_x * sum_x / size + dx * dx * count * share
        yy += sum_yy - sum_y * sum_y / size + dy * dy * count * share
        xy += sum_xy - sum_x * sum_y / size + dx * dy * count * share
        count += size
        mean_x += dx * share
        mean_y += dy * share
    return count, mean_x, mean_y, xx, yy, xy


def _centred_sums(x: Floats, y: Floats, threads: int) -> tuple[float, float, float]:
    x0, y0 = float(x[0]), float(y[0])
    if len(x) <= _ROWS_PER_CALL:
        return _moments(x, y, x0, y0)[3:]

    def moments_from(start: int) -> tuple[float, ...]:
        rows = slice(start, start + _ROWS_PER_CALL)
        return _moments(x[rows], y[rows], x0, y0)

    parts = ordered_map(moments_from, range(0, len(x), _ROWS_PER_CALL), threads)
    count, mean_x, mean_y, xx, yy, xy = np.array(list(parts)).T
    with np.errstate(all="ignore"):  # the sums within the parts, plus those between them
        dx = mean_x - count @ mean_x / len(x)
        dy = mean_y - count @ mean_y / len(x)
        return xx.sum() + count @ (dx * dx), yy.sum() + count @ (dy * dy), xy.sum() + count @ (dx * dy)


def unit_of(values: Floats) -> float:
    """A power of two near the largest magnitude. Dividing by it is exact."""
    largest = max(-float(values.min()), float(values.max()))
    _, exponent = math.frexp(largest)
    return math.ldexp(1, exponent - 1)


def pearson(x: Floats, y: Floats, threads: int = 1) -> float:
    """NaN if either side is constant or holds anything that is not finite."""
    xx, yy, xy = _centred_sums(x, y, threads)
    if not (_SMALLEST_SAFE < xx < _LARGEST_SAFE and _SMALLEST_SAFE < yy < _LARGEST_SAFE):
        xx, yy, xy = _centred_sums(x / np.float64(unit_of(x)), y / np.float64(unit_of(y)), threads)
    if xx > 0 and yy > 0 and math.isfinite(xy):
        return float(min(max(xy / math.sqrt(xx * yy), -1), 1))
    return math.nan


def root_mean_square(values: Floats) -> float:
    unit = unit_of(values)
    return unit * math.sqrt(np.square(values / unit).mean())

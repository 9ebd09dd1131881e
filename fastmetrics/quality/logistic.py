"""Fitting a logistic. Its blend is solved exactly, so only its midpoint and slope need a search."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from fastmetrics.core.arrays import Floats
from fastmetrics.quality.least_squares import Fit, Sample, condensed, in_parts, solve

_MOST_PASSES = 40
_FAR = 36  # from here out a logistic's tail is an exponential, to the last bit


def _sigmoid(x: Floats, midpoint: Floats | float, slope: Floats | float) -> Floats:
    """A logistic that is 1 at its highest over [−1, 1], mirrored so that the data lie in its precise tail."""
    facing = np.where(np.greater_equal(midpoint, 0), slope, np.negative(slope))
    with np.errstate(over="ignore"):
        return np.asarray((1 + np.exp(np.abs(facing) * (np.abs(midpoint) - 1))) / (1 + np.exp(facing * (midpoint - x))))


class Logistic(NamedTuple):
    midpoint: float
    slope: float
    blend: Floats  # of a constant, the sigmoid and perhaps x

    @classmethod
    def best_at(cls, point: Floats, sample: Sample, *, with_line: bool) -> "Logistic":
        midpoint, slope = _clamped(point)
        shapes = [_sigmoid(sample.x, midpoint, slope), *[sample.x] * with_line]
        return cls(midpoint, slope, solve(sample, shapes)[1])

    def as_fit(self) -> Fit:
        midpoint, slope, blend = self
        line = Polynomial([blend[0], blend[2] if len(blend) > 2 else 0])
        height = blend[1] * (1 + math.exp(slope * (abs(midpoint) - 1)))
        step = height, midpoint, slope if midpoint >= 0 else -slope
        return Fit(lambda x: line(x) + blend[1] * _sigmoid(x, midpoint, slope), line, step)


def _clamped(point: Floats) -> tuple[float, float]:
    """The midpoint and slope at a point of the search, whose second axis is the slope's logarithm."""
    slope = math.exp(min(max(point[1], -7), 25))
    return min(max(point[0], -1 - _FAR / slope), 1 + _FAR / slope), slope


class _Descent(NamedTuple):
    logistic: Logistic  # with the best blend for all rows
    error: float
    step: Floats  # Gauss and Newton's, in the midpoint and the slope's logarithm
    gain: float  # that the step promises


def _descent(logistic: Logistic, rows: Sample, threads: int) -> _Descent:
    """One pass over all rows, which regresses the residuals on the curve's shapes and its two derivatives."""
    midpoint, slope, blend = logistic
    facing, count = math.copysign(slope, midpoint + 0.0), len(blend)
    top = 1 + math.exp(slope * (abs(midpoint) - 1))

    def products(part: Sample) -> Floats:
        sigmoid = _sigmoid(part.x, midpoint, slope)
        shapes = [part.weight, sigmoid, part.x][:count]
        rise = facing * sigmoid * (1 - sigmoid / top)
        residuals = part.y - sum(share * shape for share, shape in zip(blend, shapes, strict=True))
        columns = np.stack([*shapes, -rise, rise * (part.x - midpoint), residuals])
        return np.asarray(columns @ columns.T)

    gram = np.sum(in_parts(products, rows, threads), axis=0)

    def regressed(size: int) -> tuple[Floats, float]:
        scale = np.sqrt(np.maximum(gram.diagonal()[:size], 1e-300))
        scaled = gram[:size, :size] / scale / scale[:, None]
        shares = np.linalg.lstsq(scaled, gram[:size, -1] / scale, rcond=1e-13)[0] / scale
        return shares, float(shares @ gram[:size, -1])

    (correction, explained), (shares, promised) = regressed(count), regressed(count + 2)
    corrected = logistic._replace(blend=blend + correction)
    return _Descent(corrected, gram[-1, -1] - explained, shares[count:] / (blend[1] or 1), promised - explained)


def polished(logistic: Logistic, bins: Sample, rows: Sample, threads: int) -> Logistic:
    """The optimum of all `rows`, from that of their `bins` near by."""
    best, share = _descent(logistic, rows, threads), 1.0
    for _ in range(_MOST_PASSES):
        if share * best.gain <= 1e-11 * best.error:
            break
        point = np.array([best.logistic.midpoint, math.log(best.logistic.slope)]) + share * best.step
        tried = _descent(Logistic.best_at(point, bins, with_line=len(logistic.blend) > 2), rows, threads)
        best, share = (tried, 1.0) if tried.error < best.error else (best, share / 8)
    return best.logistic


def best_logistic(sample: Sample, *, with_line: bool) -> Logistic:
    from scipy.optimize import least_squares

    def refined(own: Sample, start: Floats, evaluations: int) -> tuple[float, Floats]:
        misfit, scale = _misfit(own, with_line), [min(math.exp(-start[1]), 10), 1]
        found = least_squares(
            lambda move: misfit(_sigmoid(own.x, *_clamped(start + (move - 1) * scale))),
            [1, 1],
            method="lm",
            max_nfev=evaluations,
            ftol=1e-11,
            x_scale=1.0,
        )
        midpoint, slope = _clamped(start + (found.x - 1) * scale)
        return found.cost, np.array([midpoint, math.log(slope)])

    coarse = condensed(sample.x, sample.y, np.arange(len(sample.x)), 1024, sample.weight)
    point = np.array([0.0, 0.0])
    if len(sample.x) > 2:  # two points fit any curve
        starts = [refined(coarse, start, 60) for start in _starts(coarse, with_line)]
        finalists = sorted(starts, key=lambda found: found[0])[:3]
        point = min((refined(sample, start, 300) for _, start in finalists), key=lambda found: found[0])[1]
    return Logistic.best_at(point, sample, with_line=with_line)


def _misfit(sample: Sample, with_line: bool) -> Callable[[Floats], Floats]:
    """A function from shapes (along the last axis) to the weighted residuals of their best blends."""
    root = np.sqrt(sample.weight)
    basis = np.linalg.qr(np.stack([root, root * sample.x][: 1 + with_line], axis=1))[0]
    rest = sample.y * root - basis @ (sample.y * root @ basis)

    def residuals(shapes: Floats) -> Floats:
        shapes = shapes * root
        shapes -= shapes @ basis @ basis.T
        size = np.maximum(np.square(shapes).sum(axis=-1, keepdims=True), 1e-26 * sample.weight.sum())
        return np.asarray(rest - shapes * ((shapes @ rest)[..., None] / size))

    return residuals


def _starts(sample: Sample, with_line: bool) -> list[Floats]:
    """The conventional start, and the lowest valleys of a grid of midpoints (inside the data and out) and slopes."""
    x, shares = sample.x, sample.weight / sample.weight.sum()
    slopes = np.geomspace(0.2, max(300, 20 / max(np.diff(np.quantile(x, [0.25, 0.75]))[0], 1e-6)), 20)[:, None]
    inside = np.unique(np.append(np.quantile(x, np.linspace(0, 1, 49)), np.linspace(-1, 1, 17)))
    outside = 1 + np.array([1, 3, 10]) / slopes
    midpoints = np.hstack([-outside[:, ::-1], np.broadcast_to(inside, (len(slopes), len(inside))), outside])
    misfit = _misfit(sample, with_line)
    errors = np.array(
        [
            np.square(misfit(_sigmoid(x, row[:, None], slope))).sum(axis=1)
            for row, slope in zip(midpoints, slopes, strict=True)
        ]
    )
    around = np.lib.stride_tricks.sliding_window_view(np.pad(errors, 1, constant_values=np.inf), (3, 3)).min(
        axis=(2, 3)
    )
    valleys = sorted(np.argwhere(errors <= around).tolist(), key=lambda cell: errors[tuple(cell)])[:8]
    spread = math.sqrt(shares @ np.square(x - shares @ x))
    return [
        np.array([shares @ x, -math.log(spread)]),
        *(np.array([midpoints[i, j], math.log(slopes[i, 0])]) for i, j in valleys),
    ]

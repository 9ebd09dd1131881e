"""Fitting a logistic. Its blend is solved exactly, so only its midpoint and slope need a search.

That is variable projection (Golub and Pereyra). A point of the search is (midpoint, the slope's logarithm).
"""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from fastmetrics.core.arrays import Floats
from fastmetrics.quality.least_squares import Fit, Sample, Step, best_blend, condensed, in_parts

_MOST_PASSES = 40
_FAR = 36  # from here out a logistic's tail is an exponential, to the last bit: exp(−36) ≈ 2⁻⁵²


def _sigmoid(x: Floats, midpoint: Floats | float, slope: Floats | float) -> Floats:
    """A logistic that is 1 at its highest over [−1, 1], mirrored so that the data lie in its precise tail."""
    facing = np.where(np.greater_equal(midpoint, 0), slope, np.negative(slope))
    with np.errstate(over="ignore"):
        top = 1 + np.exp(np.abs(facing) * (np.abs(midpoint) - 1))  # the denominator at its lowest over [−1, 1]
        return np.asarray(top / (1 + np.exp(facing * (midpoint - x))))


class Logistic(NamedTuple):
    midpoint: float
    slope: float
    blend: Floats  # of a constant, the sigmoid and perhaps x

    @classmethod
    def best_at(cls, point: Floats, sample: Sample, *, with_line: bool) -> "Logistic":
        midpoint, slope = _clamped(point)
        shapes = [_sigmoid(sample.x, midpoint, slope)]
        if with_line:
            shapes.append(sample.x)
        return cls(midpoint, slope, best_blend(sample, shapes))

    @property
    def with_line(self) -> bool:
        return len(self.blend) > 2

    @property
    def top(self) -> float:
        """The value that `_sigmoid` approaches, past the end of the data."""
        return 1 + math.exp(self.slope * (abs(self.midpoint) - 1))

    def as_fit(self) -> Fit:
        midpoint, slope, blend = self
        line = Polynomial([blend[0], blend[2] if self.with_line else 0])
        step = Step(blend[1] * self.top, midpoint, slope if midpoint >= 0 else -slope)
        return Fit(lambda x: line(x) + blend[1] * _sigmoid(x, midpoint, slope), line, step)


def _clamped(point: Floats) -> tuple[float, float]:
    """The midpoint and slope at a point of the search, kept where moving on could still change the curve."""
    slope = math.exp(min(max(point[1], -7), 25))
    return min(max(point[0], -1 - _FAR / slope), 1 + _FAR / slope), slope


class _Descent(NamedTuple):
    logistic: Logistic  # with the best blend for all rows
    error: float
    step: Floats  # Gauss and Newton's, in the midpoint and the slope's logarithm
    gain: float  # that the step promises


def _descent(logistic: Logistic, rows: Sample, threads: int) -> _Descent:
    """One pass over all rows, which regresses the residuals on the curve's shapes and its two derivatives.

    The rows' weights are all 1, so they serve as the constant shape.
    """
    midpoint, slope, blend = logistic
    facing = math.copysign(slope, midpoint + 0.0)  # the sum turns −0 into 0
    shape_count = len(blend)

    def products(part: Sample) -> Floats:
        sigmoid = _sigmoid(part.x, midpoint, slope)
        shapes = [part.weight, sigmoid, part.x][:shape_count]
        rise = facing * sigmoid * (1 - sigmoid / logistic.top)  # the derivative in x
        by_midpoint = -rise
        by_log_slope = rise * (part.x - midpoint)
        residuals = part.y - sum(share * shape for share, shape in zip(blend, shapes, strict=True))
        columns = np.stack([*shapes, by_midpoint, by_log_slope, residuals])
        return np.asarray(columns @ columns.T)

    gram = np.sum(in_parts(products, rows, threads), axis=0)
    correction, explained_by_blend = _regressed(gram, shape_count)
    coefficients, explained_with_step = _regressed(gram, shape_count + 2)
    return _Descent(
        logistic=logistic._replace(blend=blend + correction),
        error=gram[-1, -1] - explained_by_blend,
        step=coefficients[shape_count:] / (blend[1] or 1),  # the derivatives left out the sigmoid's coefficient
        gain=explained_with_step - explained_by_blend,
    )


def _regressed(gram: Floats, count: int) -> tuple[Floats, float]:
    """The last variable of a Gram matrix on its first `count`: the coefficients, and the squared error explained."""
    norms = np.sqrt(np.maximum(gram.diagonal()[:count], 1e-300))
    scaled = gram[:count, :count] / norms / norms[:, None]
    coefficients = np.linalg.lstsq(scaled, gram[:count, -1] / norms, rcond=1e-13)[0] / norms
    return coefficients, float(coefficients @ gram[:count, -1])


def polished(logistic: Logistic, bins: Sample, rows: Sample, threads: int) -> Logistic:
    """The optimum of all `rows`, from that of their `bins` near by: Gauss and Newton's method, with backtracking."""
    best = _descent(logistic, rows, threads)
    share_of_step = 1.0
    for _ in range(_MOST_PASSES):
        if share_of_step * best.gain <= 1e-11 * best.error:
            break
        point = np.array([best.logistic.midpoint, math.log(best.logistic.slope)]) + share_of_step * best.step
        tried = _descent(Logistic.best_at(point, bins, with_line=logistic.with_line), rows, threads)
        if tried.error < best.error:
            best = tried
            share_of_step = 1.0
        else:
            share_of_step /= 8
    return best.logistic


class _Minimum(NamedTuple):
    cost: float
    point: Floats


def best_logistic(sample: Sample, *, with_line: bool) -> Logistic:
    """Many starts descend briefly on a coarse sample, and the best three go on with the whole one."""
    if len(sample.x) <= 2:  # two points fit any curve
        return Logistic.best_at(np.array([0.0, 0.0]), sample, with_line=with_line)
    coarse = condensed(sample.x, sample.y, np.arange(len(sample.x)), 1024, sample.weight)
    rough = [_minimum(coarse, start, with_line, evaluations=60) for start in _starts(coarse, with_line)]
    finalists = sorted(rough, key=attrgetter("cost"))[:3]
    fine = [_minimum(sample, finalist.point, with_line, evaluations=300) for finalist in finalists]
    return Logistic.best_at(min(fine, key=attrgetter("cost")).point, sample, with_line=with_line)


def _minimum(sample: Sample, start: Floats, with_line: bool, *, evaluations: int) -> _Minimum:
    """Levenberg and Marquardt's descent from `start`."""
    from scipy.optimize import least_squares

    misfit = _misfit(sample, with_line)
    units = [min(math.exp(-start[1]), 10), 1]  # the midpoint moves in widths of the step

    def midpoint_and_slope(move: Floats) -> tuple[float, float]:
        return _clamped(start + (move - 1) * units)  # the solver's steps are relative, so it starts from (1, 1)

    solution = least_squares(
        lambda move: misfit(_sigmoid(sample.x, *midpoint_and_slope(move))),
        [1, 1],
        method="lm",
        max_nfev=evaluations,
        ftol=1e-11,
        x_scale=1.0,
    )
    midpoint, slope = midpoint_and_slope(solution.x)
    return _Minimum(solution.cost, np.array([midpoint, math.log(slope)]))


def _misfit(sample: Sample, with_line: bool) -> Callable[[Floats], Floats]:
    """A function from shapes (along the last axis) to the weighted residuals of their best blends.

    The constant and the line are projected out of both y and the shape, which leaves a regression on one variable.
    """
    root = np.sqrt(sample.weight)
    fixed_shapes = [root, root * sample.x] if with_line else [root]
    basis = np.linalg.qr(np.stack(fixed_shapes, axis=1))[0]
    unexplained = sample.y * root - basis @ ((sample.y * root) @ basis)

    def residuals(shapes: Floats) -> Floats:
        shapes = shapes * root
        shapes -= shapes @ basis @ basis.T
        # The floor keeps what rounding leaves of a flat shape from explaining anything.
        squared_norm = np.maximum(np.square(shapes).sum(axis=-1, keepdims=True), 1e-26 * sample.weight.sum())
        return np.asarray(unexplained - shapes * ((shapes @ unexplained)[..., None] / squared_norm))

    return residuals


def _starts(sample: Sample, with_line: bool) -> list[Floats]:
    """The conventional start, and the lowest valleys of a grid."""
    shares = sample.weight / sample.weight.sum()
    mean = shares @ sample.x
    deviation = math.sqrt(shares @ np.square(sample.x - mean))
    conventional = np.array([mean, -math.log(deviation)])

    midpoints, slopes = _grid(sample.x)
    misfit = _misfit(sample, with_line)
    errors = np.empty(midpoints.shape)
    for i, slope in enumerate(slopes):
        errors[i] = np.square(misfit(_sigmoid(sample.x, midpoints[i, :, None], slope))).sum(axis=1)
    valleys = [np.array([midpoints[i, j], math.log(slopes[i, 0])]) for i, j in _valleys(errors)[:8]]
    return [conventional, *valleys]


def _grid(x: Floats) -> tuple[Floats, Floats]:
    """Midpoints (slopes, places), inside the data and out; and slopes (slopes, 1), from nearly a line to a step."""
    lower_quartile, upper_quartile = np.quantile(x, [0.25, 0.75])
    steepest = max(300, 20 / max(upper_quartile - lower_quartile, 1e-6))  # steep even where the data crowd together
    slopes = np.geomspace(0.2, steepest, 20)[:, None]
    inside = np.unique(np.append(np.quantile(x, np.linspace(0, 1, 49)), np.linspace(-1, 1, 17)))
    outside = 1 + np.array([1, 3, 10]) / slopes  # so many widths of the step past the end
    midpoints = np.hstack([-outside[:, ::-1], np.broadcast_to(inside, (len(slopes), len(inside))), outside])
    return midpoints, slopes


def _valleys(errors: Floats) -> list[list[int]]:
    """The cells of a matrix that have no lower neighbour, the lowest first."""
    padded = np.pad(errors, 1, constant_values=np.inf)
    lowest_around = np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).min(axis=(2, 3))
    return sorted(np.argwhere(errors <= lowest_around).tolist(), key=lambda cell: errors[tuple(cell)])

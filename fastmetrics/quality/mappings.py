"""Curves that map predictions onto the MOS scale, fitted by least squares.

Every curve is a linear blend of a few shapes. The blend is solved exactly, so only a logistic's midpoint and
slope need a search. Predictions are scaled to [−1, 1] first.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from fastmetrics.core.arrays import Floats, Ints

PARAMETERS = {"none": 0, "linear": 2, "cubic": 4, "logistic4": 4, "logistic5": 5}
_ROWS_AT_A_TIME = 1 << 15
_FAR = 36  # from here out a logistic's tail is an exponential, to the last bit


class Sample(NamedTuple):
    """Points by ascending x, each the mean of `weight` rows."""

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


def fit(mapping: str, x: Floats, y: Floats, ranks: Ints) -> Fit:
    """`ranks` are the dense ranks of `x`."""
    sample = _condensed(x, y, ranks, len(x))
    if mapping == "linear":
        return _polynomial(_triangle(sample, 1), [Polynomial([0, 1])])[1]
    return _cubic(_triangle(sample, 3)) if mapping == "cubic" else _logistic(sample, with_line=mapping == "logistic5")


def _condensed(x: Floats, y: Floats, ranks: Ints, size: int, weight: Floats | None = None) -> Sample:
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


def _solve(sample: Sample, shapes: list[Floats]) -> tuple[float, Floats]:
    """The least squared error, and the blend of a constant and `shapes` that gives it."""
    root = np.sqrt(sample.weight)
    design = np.stack([root, *(shape * root for shape in shapes)], axis=1)
    blend = np.linalg.lstsq(design, sample.y * root, rcond=1e-14)[0]
    return float(np.square(design @ blend - sample.y * root).sum()), blend


def _triangle(sample: Sample, degree: int) -> Floats:
    """R of the QR factors of the weighted powers of x, and y. It has the sample's error for every polynomial."""
    triangle = np.zeros((degree + 2, degree + 2))
    for start in range(0, len(sample.x), _ROWS_AT_A_TIME):
        x, y, weight = (column[start : start + _ROWS_AT_A_TIME] for column in sample)
        rows = np.column_stack([np.vander(x, degree + 1, increasing=True), y]) * np.sqrt(weight)[:, None]
        triangle = np.linalg.qr(np.vstack([triangle, rows]), mode="r")
    return triangle


def _polynomial(triangle: Floats, shapes: list[Polynomial]) -> tuple[float, Fit]:
    """The least squared error, and the blend of a constant and `shapes` that gives it."""
    powers, target = triangle[:, :-1], triangle[:, -1]
    coefficients = np.zeros((powers.shape[1], 1 + len(shapes)))
    for i, shape in enumerate([Polynomial([1]), *shapes]):
        coefficients[: len(shape.coef), i] = shape.coef
    blend = np.linalg.lstsq(powers @ coefficients, target, rcond=1e-14)[0]
    line = Polynomial(coefficients @ blend)
    return float(np.square(powers @ line.coef - target).sum()), Fit(line, line)


def _cubic(triangle: Floats) -> Fit:
    """The best monotone cubic is the free one, or one that is flat at an end, at both, or at one point inside."""
    from scipy.optimize import minimize_scalar

    t = Polynomial([0, 1])

    def flat_at(point: float) -> tuple[float, Fit]:
        return _polynomial(triangle, [(t - point) ** 3])

    start = min(np.linspace(-1, 1, 41), key=lambda point: flat_at(point)[0])
    inside = minimize_scalar(
        lambda point: flat_at(point)[0], bounds=(start - 0.05, start + 0.05), options={"xatol": 1e-9}
    )
    families = [[t, t**2, t**3], [(t + 1) ** 2, (t + 1) ** 3], [(t - 1) ** 2, (t - 1) ** 3], [t**3 - 3 * t]]
    fits = [*(_polynomial(triangle, shapes) for shapes in families), flat_at(inside.x)]
    return min((found for found in fits if found[1].monotone), key=lambda found: found[0])[1]


def _sigmoid(x: Floats, midpoint: Floats | float, slope: Floats | float) -> Floats:
    """A logistic that is 1 at its highest over [−1, 1], mirrored so that the data lie in its precise tail."""
    facing = np.where(np.greater_equal(midpoint, 0), slope, np.negative(slope))
    with np.errstate(over="ignore"):
        return np.asarray((1 + np.exp(np.abs(facing) * (np.abs(midpoint) - 1))) / (1 + np.exp(facing * (midpoint - x))))


def _logistic(sample: Sample, *, with_line: bool) -> Fit:
    from scipy.optimize import least_squares

    def clamped(point: Floats) -> tuple[float, float]:
        slope = math.exp(min(max(point[1], -7), 25))
        return min(max(point[0], -1 - _FAR / slope), 1 + _FAR / slope), slope

    def refined(own: Sample, start: Floats, evaluations: int) -> tuple[float, Floats]:
        misfit, scale = _misfit(own, with_line), [min(math.exp(-start[1]), 10), 1]
        found = least_squares(
            lambda move: misfit(_sigmoid(own.x, *clamped(start + (move - 1) * scale))),
            [1, 1],
            method="lm",
            max_nfev=evaluations,
            ftol=1e-11,
            x_scale=1.0,
        )
        midpoint, slope = clamped(start + (found.x - 1) * scale)
        return found.cost, np.array([midpoint, math.log(slope)])

    coarse = _condensed(sample.x, sample.y, np.arange(len(sample.x)), 1024, sample.weight)
    point = np.array([0.0, 0.0])
    if len(sample.x) > 2:  # two points fit any curve
        starts = [refined(coarse, start, 60) for start in _starts(coarse, with_line)]
        finalists = sorted(starts, key=lambda found: found[0])[:3]
        fine = _condensed(sample.x, sample.y, np.arange(len(sample.x)), 1 << 15, sample.weight)
        point = min((refined(fine, start, 300) for _, start in finalists), key=lambda found: found[0])[1]
        if len(fine.x) < len(sample.x):  # bins only find the valley
            point = refined(sample, point, 300)[1]
    midpoint, slope = clamped(point)
    _, blend = _solve(sample, [_sigmoid(sample.x, midpoint, slope), *[sample.x] * with_line])
    line = Polynomial([blend[0], blend[2] if with_line else 0])
    height = blend[1] * (1 + math.exp(slope * (abs(midpoint) - 1)))
    step = height, midpoint, slope if midpoint >= 0 else -slope
    return Fit(lambda x: line(x) + blend[1] * _sigmoid(x, midpoint, slope), line, step)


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


def parameters(mapping: str, found: Fit, x: tuple[float, float], y: tuple[float, float]) -> dict[str, float]:
    """The curve's b1, b2 … in the data's units, each scale being given as its centre and half its range."""
    with np.errstate(all="ignore"):
        line: list[float] = (found.line(Polynomial([-x[0] / x[1], 1 / x[1]])) * y[1] + y[0]).coef.astype(float).tolist()
    line += [0.0] * 3
    if found.step is None:
        values = line[: PARAMETERS[mapping]][::-1]
    else:
        height, midpoint, slope = found.step[0] * y[1], x[0] + x[1] * found.step[1], found.step[2] / x[1]
        four = [line[0] + height, line[0], midpoint, 1 / slope]
        values = four if mapping == "logistic4" else [height, slope, midpoint, line[1], line[0] + height / 2]
    return {f"b{i}": float(value) for i, value in enumerate(values, 1)}

"""Curves that map predictions onto the MOS scale, fitted by least squares.

Every curve is a linear blend of a few shapes. Predictions are scaled to [−1, 1] first.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.quality.least_squares import Fit, Sample, Step, condensed, in_parts
from fastmetrics.quality.logistic import Logistic, best_logistic, polished

PARAMETERS = {"none": 0, "linear": 2, "cubic": 4, "logistic4": 4, "logistic5": 5}
_MOST_POINTS = 1 << 15


class Scale(NamedTuple):
    """What [−1, 1] stands for in the data's units."""

    centre: float
    half_range: float

    def restore(self, scaled: Floats) -> Floats:
        return self.centre + self.half_range * scaled


class _Candidate(NamedTuple):
    squared_error: float
    fit: Fit


def fit(mapping: str, x: Floats, y: Floats, ranks: Ints, threads: int, near: Step | None = None) -> Fit:
    """`ranks` are the dense ranks of `x`. A logistic is sought only `near` an earlier one, if that is given."""
    sample = condensed(x, y, ranks, _MOST_POINTS)
    is_binned = ranks.max() >= _MOST_POINTS  # if not, the sample has the same optimum as the rows
    rows = Sample(x, y, np.broadcast_to(1.0, len(x))) if is_binned else sample
    if mapping == "linear":
        return _polynomial(_triangle(rows, 1, threads), [Polynomial([0, 1])]).fit
    if mapping == "cubic":
        return _cubic(_triangle(rows, 3, threads))
    with_line = mapping == "logistic5"
    if near:
        logistic = Logistic.best_at(np.array([near.midpoint, math.log(abs(near.slope))]), sample, with_line=with_line)
        return polished(logistic, sample, Sample(x, y, np.ones(len(x))), threads).as_fit()
    logistic = best_logistic(sample, with_line=with_line)
    if is_binned:
        logistic = polished(logistic, sample, rows, threads)
    return logistic.as_fit()


def _triangle(rows: Sample, degree: int, threads: int) -> Floats:
    """R of the QR factors of the weighted powers of x, and y. It has the rows' error for every polynomial."""

    def factor(part: Sample) -> Floats:
        powers = np.vander(part.x, degree + 1, increasing=True).T
        columns = np.stack([*powers, part.y]) * np.sqrt(part.weight)
        return np.linalg.qr(columns.T, mode="r")

    return np.linalg.qr(np.vstack(in_parts(factor, rows, threads)), mode="r")


def _polynomial(triangle: Floats, shapes: list[Polynomial]) -> _Candidate:
    """The best blend of a constant and `shapes`."""
    powers, target = triangle[:, :-1], triangle[:, -1]
    coefficients = np.zeros((powers.shape[1], 1 + len(shapes)))
    for i, shape in enumerate([Polynomial([1]), *shapes]):
        coefficients[: len(shape.coef), i] = shape.coef
    blend = np.linalg.lstsq(powers @ coefficients, target, rcond=1e-14)[0]
    line = Polynomial(coefficients @ blend)
    return _Candidate(float(np.square(powers @ line.coef - target).sum()), Fit(line, line))


def _cubic(triangle: Floats) -> Fit:
    """The best monotone cubic is the free one, or one that is flat at an end, at both, or at one point inside."""
    from scipy.optimize import minimize_scalar

    t = Polynomial([0, 1])

    def error_if_flat_at(point: float) -> float:
        return _polynomial(triangle, [(t - point) ** 3]).squared_error

    nearest = min(np.linspace(-1, 1, 41), key=error_if_flat_at)
    spacing = 0.05  # of that grid
    inside = minimize_scalar(error_if_flat_at, bounds=(nearest - spacing, nearest + spacing), options={"xatol": 1e-9})
    families = [
        [t, t**2, t**3],  # free
        [(t + 1) ** 2, (t + 1) ** 3],  # flat at −1
        [(t - 1) ** 2, (t - 1) ** 3],  # flat at 1
        [t**3 - 3 * t],  # flat at both
        [(t - inside.x) ** 3],
    ]
    candidates = [_polynomial(triangle, shapes) for shapes in families]
    monotone = [candidate for candidate in candidates if candidate.fit.monotone]
    return min(monotone, key=lambda candidate: candidate.squared_error).fit


def parameters(mapping: str, fitted: Fit, x: Scale, y: Scale) -> dict[str, float]:
    """The curve's b1, b2 … in the data's units, as docs/quality.md defines them."""
    with np.errstate(all="ignore"):
        scaled_x = Polynomial([-x.centre / x.half_range, 1 / x.half_range])
        line: list[float] = (fitted.line(scaled_x) * y.half_range + y.centre).coef.astype(float).tolist()
    line += [0.0] * 3  # NumPy drops high coefficients that are 0
    if fitted.step is None:
        values = line[: PARAMETERS[mapping]][::-1]
    else:
        height = fitted.step.height * y.half_range
        midpoint = x.centre + x.half_range * fitted.step.midpoint
        slope = fitted.step.slope / x.half_range
        intercept, gradient = line[:2]
        if mapping == "logistic4":
            values = [intercept + height, intercept, midpoint, 1 / slope]
        else:
            values = [height, slope, midpoint, gradient, intercept + height / 2]
    return {f"b{i}": float(value) for i, value in enumerate(values, 1)}

"""Curves that map predictions onto the MOS scale, fitted by least squares.

Every curve is a linear blend of a few shapes. Predictions are scaled to [−1, 1] first.
"""

import numpy as np
from numpy.polynomial import Polynomial

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.quality.least_squares import Fit, Sample, condensed, in_parts
from fastmetrics.quality.logistic import best_logistic, polished

PARAMETERS = {"none": 0, "linear": 2, "cubic": 4, "logistic4": 4, "logistic5": 5}
_MOST_POINTS = 1 << 15


def fit(mapping: str, x: Floats, y: Floats, ranks: Ints, threads: int) -> Fit:
    """`ranks` are the dense ranks of `x`."""
    sample, is_binned = condensed(x, y, ranks, _MOST_POINTS), ranks.max() >= _MOST_POINTS
    rows = Sample(x, y, np.broadcast_to(1.0, len(x))) if is_binned else sample
    if mapping == "linear":
        return _polynomial(_triangle(rows, 1, threads), [Polynomial([0, 1])])[1]
    if mapping == "cubic":
        return _cubic(_triangle(rows, 3, threads))
    logistic = best_logistic(sample, with_line=mapping == "logistic5")
    return (polished(logistic, sample, rows, threads) if is_binned else logistic).as_fit()


def _triangle(rows: Sample, degree: int, threads: int) -> Floats:
    """R of the QR factors of the weighted powers of x, and y. It has the rows' error for every polynomial."""

    def factor(part: Sample) -> Floats:
        columns = np.stack([*(np.vander(part.x, degree + 1, increasing=True).T), part.y]) * np.sqrt(part.weight)
        return np.linalg.qr(columns.T, mode="r")

    return np.linalg.qr(np.vstack(in_parts(factor, rows, threads)), mode="r")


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

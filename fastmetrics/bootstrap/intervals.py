"""From replicates to intervals and tests. docs/comparing.md has the definitions.

Each function takes a row of replicates for each of some figures. An undefined replicate is NaN, and is left out.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.report.slices import ratio


class Interval(NamedTuple):
    low: Floats
    high: Floats


def effective_units(sizes: Floats) -> Floats:
    """Kish's number of units of equal size, from the weighted size of each slice in each replicate."""
    mean, variance = _moments(sizes)
    return np.asarray(np.nan_to_num(ratio(mean**2, variance)).round())


def interval(values: Floats, replicates: Floats, units: Floats, confidence: float) -> Interval:
    """Percentiles, moved against the replicates' bias, and widened by Student's t where the `units` are few."""
    from scipy.special import ndtr

    tail = ndtr(-_critical(units, confidence) * np.sqrt(_small_sample(units)))
    ordered = np.sort(replicates, axis=1)
    mean, _ = _moments(replicates)
    correction = BIAS * (values - mean)
    low = np.minimum(_quantile(ordered, tail) + correction, values)
    high = np.maximum(_quantile(ordered, 1 - tail) + correction, values)
    # A rate or a correlation stays within its range.
    least, most = np.fmin(ordered[:, 0], values), np.fmax(np.fmax.reduce(ordered, axis=1), values)
    low = np.maximum(low, np.select([least >= 0, least >= -1], [0, -1], -np.inf))
    return Interval(low, np.minimum(high, np.where(most <= 1, 1, np.inf)))


BIAS = 2.0


class Estimate(NamedTuple):
    """Differences of paired figures, which lie nearly symmetrically."""

    value: Floats
    error: Floats  # the standard error
    units: Floats

    @classmethod
    def of(cls, values: Floats, replicates: Floats, units: Floats) -> "Estimate":
        _, variance = _moments(replicates)
        return cls(values, np.sqrt(variance * _small_sample(units)), units)

    def interval(self, confidence: float) -> Interval:
        margin = _critical(self.units, confidence) * self.error
        return Interval(self.value - margin, self.value + margin)

    def p_value(self) -> Floats:
        """Two-sided, against 0. It is never under that of every unit having moved the same way by chance."""
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where((self.value == 0) & (self.error == 0), 0, np.abs(self.value) / self.error)
        return np.asarray(np.maximum(2 * stdtr(self.units - 1, -t), least_p_value(self.units)))


def least_p_value(units: Floats) -> Floats:
    return np.asarray(np.exp2(1 - units).clip(max=1))


def holm(p_values: Floats) -> Floats:
    """Adjusted so that the chance of any false finding among them stays at the level. NaN stays, and does not count."""
    order = np.argsort(p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _critical(units: Floats, confidence: float) -> Floats:
    from scipy.special import stdtrit

    return np.asarray(stdtrit(units - 1, (1 + confidence) / 2))


def _small_sample(units: Floats) -> Floats:
    """The factor by which resampling so many units understates a variance. It is undefined for fewer than two."""
    return ratio(units, np.maximum(units - 1, 0))


def _moments(replicates: Floats) -> tuple[Floats, Floats]:
    defined = np.count_nonzero(~np.isnan(replicates), axis=1)
    mean = ratio(np.nansum(replicates, axis=1), defined)
    return mean, ratio(np.nansum(np.square(replicates - mean[:, None]), axis=1), np.maximum(defined - 1, 0))


def _quantile(ordered: Floats, levels: Floats) -> Floats:
    """Of each row at its own level, by linear interpolation."""
    last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
    place = np.nan_to_num(levels) * last
    below, above = (ordered[np.arange(len(place)), end(place).astype(int)] for end in (np.floor, np.ceil))
    return np.where(np.isnan(levels), np.nan, below + (above - below) * (place % 1))

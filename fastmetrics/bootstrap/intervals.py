"""From replicates to intervals and tests. docs/comparing.md has the definitions.

Each function takes a row of replicates for each of some figures. An undefined replicate is NaN, and is left out.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.report.slices import ratio

# A replicate is about as noisy as half of the sample. If a bias falls as n^(−a), the sample's own is then
# 1 / (2^a − 1) times the replicates' lean. The envelope's lies between a = ½, for few objects, and a = 1.
_MOST_BIAS, _LEAST_BIAS = 2.41, 1.0


class Interval(NamedTuple):
    low: Floats
    high: Floats


def effective_units(sizes: Floats) -> Floats:
    """Kish's number of units of equal size, from the weighted size of each slice in each replicate."""
    mean, variance = _moments(sizes)
    return np.asarray(np.nan_to_num(ratio(mean**2, variance)).round())


def interval(values: Floats, replicates: Floats, units: Floats, confidence: float, *, enveloped: bool) -> Interval:
    """Student's interval, bent so that it stays within the figure's range. It always holds the value.

    An `enveloped` figure leans high in a sample, and higher still in its replicates, so its interval is lowered.
    """
    mean, variance = _moments(replicates)
    margin = _critical(_freedom(replicates, units), confidence) * np.sqrt(variance * _small_sample(units))
    lean = np.maximum(mean - values, 0) if enveloped else 0
    floor, ceiling = _range(np.column_stack([replicates, values]))
    low = _moved(values - _MOST_BIAS * lean, -margin, floor, ceiling)
    high = _moved(values - _LEAST_BIAS * lean, margin, floor, ceiling)
    return Interval(np.minimum(low, values), np.maximum(high, values))


def _range(values: Floats) -> tuple[Floats, Floats]:
    """That of a rate, a correlation or a loss, whichever is the first to hold each row."""
    least, most = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    is_bounded = (least >= -1) & (most <= 1)
    return np.select([least >= 0, is_bounded], [0, -1], -np.inf), np.where(is_bounded, 1, np.inf)


def _moved(start: Floats, step: Floats, floor: Floats, ceiling: Floats) -> Floats:
    """`start + step`. Between two bounds the step is taken on the scale of log-odds, as the noise shrinks near them."""
    from scipy.special import expit, logit

    with np.errstate(all="ignore"):
        width = ceiling - floor
        share = (start - floor) / width
        bent = floor + width * expit(logit(share) + step / width / (share * (1 - share)))
    return np.asarray(np.where((share > 0) & (share < 1), bent, np.clip(start + step, floor, ceiling)))


class Estimate(NamedTuple):
    """Differences of paired figures, which lie nearly symmetrically."""

    value: Floats
    error: Floats  # the standard error
    units: Floats
    freedom: Floats

    @classmethod
    def of(cls, values: Floats, replicates: Floats, units: Floats) -> "Estimate":
        _, variance = _moments(replicates)
        return cls(values, np.sqrt(variance * _small_sample(units)), units, _freedom(replicates, units))

    def interval(self, confidence: float) -> Interval:
        """There is none where the units are too few for any difference to be clear."""
        margin = _critical(self.freedom, confidence) * self.error
        margin = np.where(least_p_value(self.units) < 1 - confidence, margin, np.nan)
        return Interval(self.value - margin, self.value + margin)

    def p_value(self) -> Floats:
        """Two-sided, against 0. It is never under that of every unit having moved the same way by chance."""
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            t = np.where((self.value == 0) & (self.error == 0), 0, np.abs(self.value) / self.error)
        return np.asarray(np.maximum(2 * stdtr(self.freedom, -t), least_p_value(self.units)))


def least_p_value(units: Floats) -> Floats:
    return np.asarray(np.exp2(1 - units).clip(max=1))


def holm(p_values: Floats) -> Floats:
    """Adjusted so that the chance of any false finding among them stays at the level. NaN stays, and does not count."""
    order = np.argsort(p_values, kind="stable")[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def _freedom(replicates: Floats, units: Floats) -> Floats:
    """Its degrees. A standard deviation is no surer than the fewer of the two allow."""
    return np.asarray(np.minimum(units, np.count_nonzero(~np.isnan(replicates), axis=1)) - 1.0)


def _critical(freedom: Floats, confidence: float) -> Floats:
    from scipy.special import stdtrit

    return np.asarray(stdtrit(freedom, (1 + confidence) / 2))


def _small_sample(units: Floats) -> Floats:
    """The factor by which resampling so many units understates a variance. It is undefined for fewer than two."""
    return ratio(units, np.maximum(units - 1, 0))


def _moments(replicates: Floats) -> tuple[Floats, Floats]:
    defined = np.count_nonzero(~np.isnan(replicates), axis=1)
    mean = ratio(np.nansum(replicates, axis=1), defined)
    return mean, ratio(np.nansum(np.square(replicates - mean[:, None]), axis=1), np.maximum(defined - 1, 0))

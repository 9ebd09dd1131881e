"""Two arrays in, a number out. A NaN is an error, and an undefined result is NaN."""

import math

from numpy.typing import ArrayLike

from fastmetrics.core.arrays import Array
from fastmetrics.core.machine import usable_cores
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.memory import whole_batch
from fastmetrics.quality import agreement
from fastmetrics.quality.concordance import count_pairs, spearman
from fastmetrics.quality.moments import pearson
from fastmetrics.ranking.scores import checked_scores


def plcc(a: ArrayLike, b: ArrayLike) -> float:
    """Pearson's linear correlation, with no mapping.

    >>> plcc([1, 2, 3], [5, 3, 1])
    -1.0
    """
    batch = whole_batch(a=a, b=b)
    x, y = (
        side if side.dtype.char in "fd" else side.astype(float)
        for side in (columns.numbers(batch, role) for role in "ab")
    )
    r = pearson(x, y, _threads(batch))
    if math.isnan(r):  # a look for NaN up front would take as long as the sum
        _checked(batch)
    return r


def srocc(a: ArrayLike, b: ArrayLike) -> float:
    """Spearman's rank correlation: Pearson's r of average ranks."""
    threads = _threads(batch := whole_batch(a=a, b=b))
    x, y = agreement.both_ranks(*_checked(batch), threads)
    return spearman(x, y, threads)


def krocc(a: ArrayLike, b: ArrayLike) -> float:
    """Kendall's rank correlation, tau-b."""
    threads = _threads(batch := whole_batch(a=a, b=b))
    x, y = agreement.both_ranks(*_checked(batch), threads)
    return count_pairs(x, y, threads).tau_b


def rmse(a: ArrayLike, b: ArrayLike) -> float:
    """The root of the mean squared difference, with no mapping."""
    return agreement.rmse(*_checked(whole_batch(a=a, b=b)))


def _checked(batch: Batch) -> tuple[Array, Array]:
    return checked_scores(batch, "a"), checked_scores(batch, "b")


def _threads(batch: Batch) -> int:
    return usable_cores() if len(batch) > 1 << 14 else 1

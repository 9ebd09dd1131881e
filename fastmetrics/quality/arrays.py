"""Two arrays in, a number out. A NaN is an error, and an undefined result is NaN."""

import math

from numpy.typing import ArrayLike

from fastmetrics.core.arrays import Array, Floats
from fastmetrics.core.machine import usable_cores
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.memory import whole_batch
from fastmetrics.quality import agreement
from fastmetrics.quality.concordance import count_pairs, spearman
from fastmetrics.quality.moments import pearson
from fastmetrics.ranking.scores import checked_scores


def plcc(a: ArrayLike, b: ArrayLike) -> float:
    """Pearson's linear correlation, with no mapping: the covariance over the product of the standard deviations.

    Parameters
    ----------
    a
        A number for each item, such as its mean opinion score.
    b
        Another for each item, such as a metric's prediction. The order of the two does not matter.

    Returns
    -------
    A float in [−1, 1]; NaN if either array is constant or holds an infinity.

    Raises
    ------
    InputError
        For empty or unequal arrays, or a null or NaN.

    Examples
    --------
    >>> plcc([1, 2, 3], [5, 3, 1])
    -1.0
    """
    batch = whole_batch(a=a, b=b)
    r = pearson(_floats(batch, "a"), _floats(batch, "b"), _threads(batch))
    if math.isnan(r):  # a look for NaN up front would take as long as the sum
        _checked(batch)
    return r


def srocc(a: ArrayLike, b: ArrayLike) -> float:
    """Spearman's rank correlation: Pearson's r of the ranks, tied values sharing their average rank.

    Parameters
    ----------
    a
        A number for each item, such as its mean opinion score.
    b
        Another for each item, such as a metric's prediction. The order of the two does not matter.

    Returns
    -------
    A float in [−1, 1]; NaN if either array is constant. Infinities rank normally.

    Raises
    ------
    InputError
        For empty or unequal arrays, or a null or NaN.

    Examples
    --------
    >>> srocc([1, 2, 4, 5], [20, 35, 30, 40])
    0.8
    """
    batch = whole_batch(a=a, b=b)
    threads = _threads(batch)
    x, y = agreement.both_ranks(*_checked(batch), threads)
    return spearman(x, y, threads)


def krocc(a: ArrayLike, b: ArrayLike) -> float:
    """Kendall's rank correlation, tau-b: (concordant − discordant pairs) / √(pairs untied in a · pairs untied in b).

    Parameters
    ----------
    a
        A number for each item, such as its mean opinion score.
    b
        Another for each item, such as a metric's prediction. The order of the two does not matter.

    Returns
    -------
    A float in [−1, 1]; NaN if either array is constant. Infinities rank normally.

    Raises
    ------
    InputError
        For empty or unequal arrays, or a null or NaN.

    Examples
    --------
    >>> krocc([1, 2, 3, 4, 5], [1, 3, 2, 4, 5])
    0.8
    """
    batch = whole_batch(a=a, b=b)
    threads = _threads(batch)
    x, y = agreement.both_ranks(*_checked(batch), threads)
    return count_pairs(x, y, threads).tau_b


def rmse(a: ArrayLike, b: ArrayLike) -> float:
    """The root of the mean squared difference, with no mapping.

    Parameters
    ----------
    a
        A number for each item, such as its mean opinion score.
    b
        Another for each item, such as a metric's prediction. The order of the two does not matter.

    Returns
    -------
    A float in the arrays' unit. An infinity makes it infinite; NaN if an item has the same infinity in both.

    Raises
    ------
    InputError
        For empty or unequal arrays, or a null or NaN.

    Examples
    --------
    >>> rmse([1, 2], [4, 5])
    3.0
    """
    return agreement.rmse(*_checked(whole_batch(a=a, b=b)))


def _floats(batch: Batch, role: str) -> Floats:
    """An unchecked column as float32 or float64."""
    values = columns.numbers(batch, role)
    return values if values.dtype.char in "fd" else values.astype(float)


def _checked(batch: Batch) -> tuple[Array, Array]:
    return checked_scores(batch, "a"), checked_scores(batch, "b")


def _threads(batch: Batch) -> int:
    return usable_cores() if len(batch) > 1 << 14 else 1

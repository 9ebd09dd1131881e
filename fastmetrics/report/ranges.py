"""A column of measurements is sliced by ranges, since nearly every row has a value of its own."""

import itertools
import math

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.figures import spell
from fastmetrics.io.arrow import text_array, to_numpy

MOST_VALUES = 20  # that each get a slice, if some are fractions
_RANGES = 5


def in_ranges(values: pa.Array) -> tuple[pa.Array, Ints]:
    """The slices for distinct `values` in their natural order, and each value's slice."""
    numbers = _measurements(values.drop_null())
    if numbers is None:
        return values, np.arange(len(values), dtype=np.int32)
    edges = _edges(numbers[np.isfinite(numbers)])
    inner = [f"{spell(low)} to {spell(high)}" for low, high in itertools.pairwise(edges)]
    names = [f"under {spell(edges[0])}", *inner, f"{spell(edges[-1])} and over", None]
    places = np.append(np.searchsorted(edges, numbers, "right"), np.full(values.null_count, len(names) - 1))
    used, codes = np.unique(places, return_inverse=True)
    return text_array([names[place] for place in used]), codes.astype(np.int32)


def _measurements(values: pa.Array) -> Floats | None:
    """`values` as numbers, if they are many and not all whole. Whole numbers may be ids."""
    if len(values) <= MOST_VALUES:
        return None
    try:
        numbers = to_numpy(values.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    finite = np.unique(numbers[np.isfinite(numbers)])
    are_measurements = len(finite) > MOST_VALUES and (finite % 1 != 0).any() and not np.isnan(numbers).any()
    return numbers if are_measurements else None


def _edges(numbers: Floats) -> list[float]:
    """Quantiles of the distinct numbers, each rounded to a tenth or less of the narrower range beside it."""
    quantiles = np.quantile(np.unique(numbers), np.linspace(0, 1, _RANGES + 1), method="nearest").tolist()
    edges = []
    for before, edge, after in zip(quantiles, quantiles[1:], quantiles[2:], strict=False):
        decimals = 1 - math.floor(math.log10(min(edge - before, after - edge)))
        edges.append(round(edge, decimals) + 0.0)  # adding turns −0 into 0
    return edges

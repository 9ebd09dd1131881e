"""Rows grouped by the values of a `by` column."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.io.arrow import to_arrow, to_numpy
from fastmetrics.io.batch import Column


def slice_columns(by: Sequence[str]) -> dict[str, Column]:
    """What to request from a source in order to slice it."""
    return {f"by:{name}": Column(name) for name in by}


def natural_order(values: pa.Array) -> Ints:
    """The indices that sort text values: as numbers if they all are, and with a null last."""
    try:
        table = pa.table([values.cast(pa.float64()), values], names=["number", "text"])
    except pa.ArrowInvalid:
        table = pa.table([values], names=["text"])
    return to_numpy(pc.sort_indices(table, [(name, "ascending") for name in table.column_names])).astype(np.int64)


class Slices(NamedTuple):
    codes: Ints  # each row's slice
    values: pa.Array  # each slice's value, in order; nulls make a slice of their own

    @classmethod
    def of(cls, keys: pa.Array) -> Self:
        encoded = pc.dictionary_encode(keys, null_encoding="encode")
        order = natural_order(encoded.dictionary)
        return cls(np.argsort(order)[to_numpy(encoded.indices)], encoded.dictionary.take(to_arrow(order)))

    def table(self, column: str, figures: Mapping[str, Array]) -> pa.Table:
        return pa.table([self.values, *map(to_arrow, figures.values())], names=[column, *figures])


def ratio(part: Array | float, whole: Array | float) -> Floats:
    """`part / whole`; NaN where there is no whole."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(np.equal(whole, 0), np.nan, np.divide(part, whole))

"""Rows grouped by the values of a `by` column."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.io.arrow import TEXT, take, to_arrow, to_numpy
from fastmetrics.io.codebook import Codebook
from fastmetrics.io.request import Column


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


class SliceBook:
    """Codes for the values of a column, null among them, that hold from batch to batch."""

    def __init__(self) -> None:
        self._book = Codebook()

    @property
    def keys(self) -> pa.Array:
        return pa.concat_arrays([pa.nulls(1, TEXT), self._book.keys])

    def add(self, keys: pa.Array) -> Ints:
        return self._book.add(keys) + np.int32(1)


def unite(
    keys: Sequence[pa.Array], used: Sequence[Bools | None], *, ordered: bool = True
) -> tuple[pa.Array, list[Ints]]:
    """The distinct values among the `used` ones of each of `keys`, and for each a table of where its own went."""
    book = SliceBook()
    codes = [book.add(own) for own in keys]
    kept = np.zeros(len(book.keys), bool)
    for own, flags in zip(codes, used, strict=True):
        kept[own if flags is None else own[: len(flags)][flags]] = True
    order = np.flatnonzero(kept)
    if ordered:
        order = order[natural_order(take(book.keys, order))]
    places = np.zeros(len(kept), np.int32)
    places[order] = np.arange(len(order))
    return take(book.keys, order), [places[own] for own in codes]


def slice_table(column: str, values: pa.Array, figures: Mapping[str, Array]) -> pa.Table:
    return pa.table([values, *map(to_arrow, figures.values())], names=[column, *figures])


def ratio(part: Array | float, whole: Array | float) -> Floats:
    """`part / whole`; NaN where there is no whole."""
    return np.asarray(np.divide(part, np.where(np.equal(whole, 0), np.nan, whole)))

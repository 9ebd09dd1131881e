"""Rows grouped by the values of a `by` column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.io.arrow import TEXT, take, text_array, to_arrow, to_numpy
from fastmetrics.io.categories import Categories
from fastmetrics.io.codebook import Codebook
from fastmetrics.io.request import Column
from fastmetrics.report.ranges import in_ranges

NULL = "(null)"  # the name of the slice of nulls
_SEPARATOR = "\x1f"  # between the parts of a crossed key, until they are named
_NULL_PART = "\x1e"  # in a crossed key


def slice_role(column: str) -> str:
    """The role of a `by` column. It differs from every other role, even if the task reads that column too."""
    return f"by:{column}"


def parts_of(column: str) -> list[str]:
    """The columns that a `by` value crosses, as "sex*age" does two."""
    return [part.strip() for part in column.split("*")] if "*" in column else [column]


def slice_columns(by: Sequence[str]) -> dict[str, Column]:
    """What to request from a source in order to slice it."""
    return {slice_role(name): Column(name, option="by") for column in by for name in parts_of(column)}


def crossed(parts: Sequence[pa.Array]) -> pa.Array:
    """One key for each row, from its key in each of the crossed columns."""
    if len(parts) == 1:
        return parts[0]
    separator = text_array([_SEPARATOR])[0]
    return pc.binary_join_element_wise(*parts, separator, null_handling="replace", null_replacement=_NULL_PART)


def natural_order(values: pa.Array) -> Ints:
    """The indices that sort text values: as numbers if they all are, and with a null last."""
    try:
        table = pa.table([values.cast(pa.float64()), values], names=["number", "text"])
    except pa.ArrowInvalid:
        table = pa.table([values], names=["text"])
    return to_numpy(pc.sort_indices(table, [(name, "ascending") for name in table.column_names])).astype(np.int64)


@dataclass
class SliceBook:
    """Codes for the values of a column that hold from batch to batch. A null has the code 0."""

    values: Codebook = field(default_factory=Codebook)
    used: Bools = field(default_factory=lambda: np.zeros(1, bool))  # by code: whether a row that counts has it

    @property
    def keys(self) -> pa.Array:
        return pa.concat_arrays([pa.nulls(1, TEXT), self.values.keys])

    def add(self, keys: pa.Array) -> Ints:
        return self.values.add(keys) + np.int32(1)

    def coded(self, column: Categories, usable: Bools | None = None) -> Ints:
        """Each row's code. Those of the `usable` rows become `used`."""
        table = self.add(column.keys)
        codes = column.translate(table)
        self.mark_used(table if usable is None else codes[usable])
        return codes

    def mark_used(self, codes: Ints) -> None:
        size = len(self.values) + 1
        if len(self.used) == size and self.used[codes].all():
            return
        used = np.zeros(size, bool)  # a new array, since copies of a state share the old one
        used[: len(self.used)] = self.used
        used[codes] = True
        self.used = used


class Slicing(NamedTuple):
    """Rows by the values of one column."""

    values: pa.Array  # distinct, in order
    codes: Ints  # each row's place in `values`

    @classmethod
    def of(cls, keys: pa.Array, column: str) -> "Slicing":
        """By the `by` value `column`. Many fractional values are cut into ranges."""
        values, [codes] = unite([keys], [None])
        slicing = cls.of_distinct(values, column)
        return cls(slicing.values, slicing.codes[codes])

    @classmethod
    def of_distinct(cls, keys: pa.Array, column: str) -> "Slicing":
        """`keys` are in their natural order."""
        return cls._of_crossed(keys) if len(parts_of(column)) > 1 else cls(*in_ranges(keys))

    @classmethod
    def _of_crossed(cls, keys: pa.Array) -> "Slicing":
        """In the order of the first part, and then of the next. The names are such as "f*20"."""
        rows = [[None if part == _NULL_PART else part for part in key.split(_SEPARATOR)] for key in keys.to_pylist()]
        parts = [cls.of(text_array(part), "") for part in zip(*rows, strict=True)]
        combinations, codes = np.unique(np.stack([part.codes for part in parts], axis=1), axis=0, return_inverse=True)
        names = [[name.replace("*", "\\*") for name in slice_names(part.values)] for part in parts]
        joined = ["*".join(own[code] for own, code in zip(names, row, strict=True)) for row in combinations.tolist()]
        return cls(text_array(joined), codes.astype(np.int32))


def slice_names(values: pa.Array | pa.ChunkedArray) -> list[str]:
    """Distinct names for distinct values. Beside a null, the text "(null)" gets a backslash before it."""
    names = [None if value is None else str(value) for value in values.to_pylist()]
    if None not in names:
        return [str(name) for name in names]
    return [NULL if name is None else "\\" + name if name.lstrip("\\") == NULL else name for name in names]


def unite(
    keys: Sequence[pa.Array], used: Sequence[Bools | None], *, ordered: bool = True
) -> tuple[pa.Array, list[Ints]]:
    """The distinct values among the `used` ones of each of `keys`, and for each a table of where its own went."""
    book = SliceBook()
    tables = [book.add(part) for part in keys]
    return in_use(book.keys, tables, used, ordered=ordered)


def in_use(
    values: pa.Array, tables: Sequence[Ints], used: Sequence[Bools | None], *, ordered: bool
) -> tuple[pa.Array, list[Ints]]:
    """As `unite`, for distinct `values` and tables of places in those."""
    kept = np.zeros(len(values), bool)
    for table, flags in zip(tables, used, strict=True):
        kept[table if flags is None else table[: len(flags)][flags]] = True
    if not ordered and not kept[0] and kept[1:].all():  # only the null is left out, which needs no copy
        return values[1:], [np.maximum(table, 1) - np.int32(1) for table in tables]
    order = np.flatnonzero(kept)
    if ordered:
        order = order[natural_order(take(values, order))]
    places = np.zeros(len(kept), np.int32)
    places[order] = np.arange(len(order))
    return take(values, order), [places[table] for table in tables]


def slice_table(column: str, values: pa.Array, figures: Mapping[str, Array]) -> pa.Table:
    return pa.table([values, *map(to_arrow, figures.values())], names=[column, *figures])


def ratio(part: Array | float, whole: Array | float) -> Floats:
    """`part / whole`; NaN where there is no whole."""
    return np.asarray(np.divide(part, np.where(np.equal(whole, 0), np.nan, whole)))

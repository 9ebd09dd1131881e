"""A column of names or ids as small integers, without turning every row into text."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.io import columns
from fastmetrics.io.arrow import TEXT, text_array, to_arrow, to_numpy, validity, without_views
from fastmetrics.io.batch import Batch


class Categories(NamedTuple):
    codes: Ints  # an index into `keys` for each row; booleans where two keys are enough
    keys: pa.Array  # as `columns.keys` gives them. Each is used, but one may be null, or repeat another

    def translate(self, table: Array) -> Array:
        """`table[codes]`."""
        if self.codes.dtype != bool:
            return table.take(self.codes)
        if table.dtype == bool and len(table) == 2 and table[0] != table[1]:
            return self.codes if table[1] else ~self.codes
        return table.take(self.codes.view(np.uint8))

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


def categories(batch: Batch, role: str) -> Categories:
    values = batch.columns[role]
    if not (isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf"):
        if isinstance(values, pa.DictionaryArray) and not values.null_count:
            codes, used = _dense(to_numpy(values.indices), 0, len(values.dictionary))
            return Categories(codes, _keys(batch, role, without_views(values.dictionary).take(to_arrow(used))))
        array = columns.as_arrow(batch, role, values)
        if array.null_count or not (columns.is_numeric(array) or pa.types.is_boolean(array.type)):
            return _hashed(batch, role, array)
        values = to_numpy(array)
    low, high = values.item(values.argmin()), values.item(values.argmax())
    if low % 1 == 0 == high % 1 and low >= -2048 and high <= 2048:  # whole numbers in any type
        is_high = values == high
        exact = values.dtype.kind != "f" and high - low == 1
        if low == high:
            return Categories(~is_high, _few(low))
        if exact or np.count_nonzero(is_high) + np.count_nonzero(values == low) == len(values):
            return Categories(is_high, _few(low, high))
    if values.dtype.kind in "iu" and len(values) > 4096 and 8 * np.count_nonzero(values[1:256] != values[:255]) < 256:
        starts = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)  # rows come in runs, as of one image
        if 8 * len(starts) < len(values):
            runs = categories(batch.with_column(role, values[starts]), role)
            return Categories(np.repeat(runs.codes, np.diff(starts, append=len(values))), runs.keys)
    if values.dtype.kind in "iu" and high - low < 4 * len(values) and high < 2**63:
        codes, used = _dense(values, low, high + 1)
        return Categories(codes, to_arrow(used).cast(TEXT))
    return _hashed(batch, role, columns.as_arrow(batch, role, values))


@functools.lru_cache(maxsize=64, typed=True)
def _few(*values: float) -> pa.Array:
    return text_array([str(value).lower() if isinstance(value, bool) else str(int(value)) for value in values])


def _dense(values: Ints, start: int, stop: int) -> tuple[Ints, Ints]:
    """Codes for integers in a short range, and the integers that occur."""
    places = values.astype(np.int64, copy=False) - start if start else values.astype(np.int64, copy=False)
    used = np.zeros(stop - start, bool)
    used[places] = True
    codes = places if used.all() else (np.cumsum(used) - 1).take(places)
    return codes, np.flatnonzero(used) + start


def _hashed(batch: Batch, role: str, array: pa.Array) -> Categories:
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type):
        array = columns.keys(batch, role)
    encoded = pc.dictionary_encode(array, null_encoding="encode")
    return Categories(to_numpy(encoded.indices), _keys(batch, role, encoded.dictionary))


def _keys(batch: Batch, role: str, distinct: pa.Array) -> pa.Array:
    try:
        return columns.keys(batch.with_column(role, distinct), role)
    except ValueError:
        columns.keys(batch, role)  # fails the same way, but names the right row
        raise


def null_rows(found: Categories) -> Array:
    return found.translate(~validity(found.keys))


def complete_categories(batch: Batch, role: str, fix: str = "Fill it in.") -> Categories:
    """As `categories`, for a column that must have no null."""
    found = categories(batch, role)
    if found.keys.null_count:
        words = batch.request.columns[role].nulls if batch.separator else ()
        also = f" In a text file so are {', '.join(words)}, unless `classes` lists them." if words else ""
        raise batch.error(role, np.argmax(null_rows(found)), f"is missing, null or NaN.{also} {fix}")
    return found

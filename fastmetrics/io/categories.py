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

_MAX_EXACT_INTEGER = 2048  # up to here even float16 holds every integer
_MIN_ROWS_FOR_RUNS = 4096
_MIN_RUN_LENGTH = 8  # on average
_RUN_SAMPLE = 256  # rows
_MAX_RANGE_PER_ROW = 4  # for a table that has a place for every integer in the range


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
    """Takes the cheapest way that fits: Arrow's own codes, two values, runs, a table of integers, or hashing."""
    values = batch.columns[role]
    if not (isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf"):
        if isinstance(values, pa.DictionaryArray) and not values.null_count:
            codes, used = _dense(to_numpy(values.indices), 0, len(values.dictionary))
            return Categories(codes, _keys(batch, role, without_views(values.dictionary).take(to_arrow(used))))
        array = columns.as_arrow(batch, role, values)
        if array.null_count or not (columns.is_numeric(array) or pa.types.is_boolean(array.type)):
            return _hashed(batch, role, array)
        values = to_numpy(array)

    low, high = values.item(values.argmin()), values.item(values.argmax())  # quicker than min and max on few rows
    if low % 1 == 0 and high % 1 == 0 and low >= -_MAX_EXACT_INTEGER and high <= _MAX_EXACT_INTEGER:
        is_high = values == high
        if low == high:
            return Categories(~is_high, _keys_of_integers(low))
        nothing_fits_between = values.dtype.kind != "f" and high - low == 1
        if nothing_fits_between or np.count_nonzero(is_high) + np.count_nonzero(values == low) == len(values):
            return Categories(is_high, _keys_of_integers(low, high))

    if values.dtype.kind in "iu":
        starts = _starts_of_long_runs(values)
        if starts is not None:
            runs = categories(batch.with_column(role, values[starts]), role)
            return Categories(np.repeat(runs.codes, np.diff(starts, append=len(values))), runs.keys)
        if high - low < _MAX_RANGE_PER_ROW * len(values) and high < 2**63:
            codes, used = _dense(values, low, high + 1)
            return Categories(codes, to_arrow(used).cast(TEXT))
    return _hashed(batch, role, columns.as_arrow(batch, role, values))


def _starts_of_long_runs(values: Ints) -> Ints | None:
    """Where each run of equal values starts, if rows come in long runs, as those of one image do."""
    if len(values) <= _MIN_ROWS_FOR_RUNS:
        return None
    sample = values[:_RUN_SAMPLE]
    if _MIN_RUN_LENGTH * np.count_nonzero(sample[1:] != sample[:-1]) >= _RUN_SAMPLE:
        return None
    starts = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
    return starts if _MIN_RUN_LENGTH * len(starts) < len(values) else None


@functools.lru_cache(maxsize=64, typed=True)  # typed, since True equals 1
def _keys_of_integers(*values: float) -> pa.Array:
    return text_array([str(value).lower() if isinstance(value, bool) else str(int(value)) for value in values])


def _dense(values: Ints, start: int, stop: int) -> tuple[Ints, Ints]:
    """Codes for integers in a short range, and the integers that occur."""
    places = values.astype(np.int64, copy=False)
    if start:
        places = places - start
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


def null_rows(column: Categories) -> Array:
    return column.translate(~validity(column.keys))


def complete_categories(batch: Batch, role: str, fix: str = "Fill it in.") -> Categories:
    """As `categories`, for a column that must have no null."""
    column = categories(batch, role)
    if column.keys.null_count:
        words = batch.request.columns[role].nulls if batch.separator else ()
        also = f" In a text file so are {', '.join(words)}, unless `classes` lists them." if words else ""
        raise batch.error(role, np.argmax(null_rows(column)), f"is missing, null or NaN.{also} {fix}")
    return column

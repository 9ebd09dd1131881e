"""Readers of data that is already in memory."""

import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.core.tensors import is_tensor, on_host
from fastmetrics.io.arrow import size_of
from fastmetrics.io.batch import BATCH_BYTES, Batch, Piece, Pieces, Values, length, pick, sliced
from fastmetrics.io.request import Column, Request
from fastmetrics.io.small_batches import joined_record_batches

_TENSOR_FLOATS = {f"torch.{name}" for name in ("bfloat16", "float16", "float32", "float64")}
_ROWS_FOR_ONE_BATCH = 4096  # so few are not worth measuring


def as_values(column: Any) -> Values:
    """A list, tensor, Series or array as NumPy or Arrow, without a copy where that is possible."""
    if type(column) is np.ndarray and column.dtype.kind != "V":
        return column
    if str(getattr(column, "dtype", "")) == "bfloat16":  # as JAX and ml_dtypes have it
        return np.asarray(column).astype(np.float32)
    if isinstance(column, np.ma.MaskedArray):
        return np.where(column.mask, np.nan if column.ndim > 1 else None, column.data)  # type: ignore[arg-type]
    if isinstance(column, pa.Array):
        return column
    if hasattr(column, "detach"):  # PyTorch
        return on_host(column)
    if hasattr(column, "columns"):  # a data frame that stands for a matrix
        return np.asarray(column)
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return np.asarray(column)
    if hasattr(column, "iloc") and re.match("period|interval", str(getattr(column.dtype, "categories", column).dtype)):
        column = column.astype("string")  # months and bins, as pandas shows them
    if hasattr(column, "__arrow_c_stream__"):
        chunks = pa.chunked_array(column)
        return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    if not isinstance(column, list | tuple):
        return np.asarray(column)
    numbers = _as_numbers(column)
    return np.fromiter(column, object, len(column)) if numbers is None else numbers


def _as_numbers(items: Sequence[Any]) -> Array | None:
    """A list as an array of numbers, if it is one and nothing is lost."""
    if items and isinstance(items[0], str):
        return None
    try:
        array = np.asarray(items)
    except ValueError:  # rows of different widths, to be named later
        return None
    if array.dtype.kind not in "biuf":
        return None
    if array.dtype.kind == "f" and _has_huge_integers(items, array):
        return None
    if array.ndim > 2 and isinstance(items[0], list):  # polygons may happen to be alike
        return None
    return array


def as_column(given: Any, column: Column | None) -> Values:
    """`as_values`, except for a matrix of floats that the column keeps as a tensor."""
    is_matrix = is_tensor(given) and given.ndim == 2 and str(given.dtype) in _TENSOR_FLOATS
    return given.detach() if is_matrix and column and column.keeps_tensors else as_values(given)


def _has_huge_integers(items: Any, floats: Array) -> bool:
    """Whether turning `items` into `floats` may have rounded an integer."""
    return floats.ndim == 1 and any(isinstance(items[i], int) for i in np.flatnonzero(np.abs(floats) >= 2**53))


def distinct_names(names_by_role: Mapping[str, list[str]]) -> list[str]:
    """The columns to read. One may fill several roles."""
    return list(dict.fromkeys(name for names in names_by_role.values() for name in names))


def columns_of_records(
    records: Sequence[Mapping[str, Any]], names_by_role: Mapping[str, list[str]]
) -> dict[str, Values]:
    """Columns by role. A key that a record lacks is null there."""
    by_name = {name: as_values([record.get(name) for record in records]) for name in distinct_names(names_by_role)}
    return pick(names_by_role, by_name)


def read_mapping(table: Mapping[Any, Any], request: Request, origin: str) -> Pieces:
    key_of_name = {str(key): key for key in table}
    names_by_role = request.require(list(key_of_name), origin)
    arrays = {
        name: as_column(table[key_of_name[name]], request.columns[role])
        for role, names in names_by_role.items()
        for name in names
    }
    return read_arrays(arrays, names_by_role, origin)


def read_bare(values: Values, request: Request, origin: str) -> Pieces:
    """One array with no name, standing for the request's main column."""
    return read_arrays({"array": values}, {bare_role(request, origin): ["array"]}, origin)


def bare_role(request: Request, origin: str) -> str:
    others = [request.columns[role].name for role in request.lacking({request.bare or "": None})]
    if request.bare is None or others:
        raise InputError(
            f"{origin} is a bare array, with no column {' or '.join(map(repr, others))}. "
            "Pass a table, a dict of arrays or an .npz file, or add a label file where the task takes one."
        )
    return request.bare


def read_arrays(arrays: Mapping[str, Values], names_by_role: Mapping[str, list[str]], origin: str) -> Pieces:
    _common_length(arrays, origin)
    host_bytes = sum(size_of(array) for array in arrays.values() if not getattr(array, "is_cuda", False))
    return _split(pick(names_by_role, arrays), host_bytes)


def _common_length(arrays: Mapping[str, Values], origin: str) -> int:
    lengths = {}
    for name, array in arrays.items():
        if getattr(array, "ndim", 1) == 0:
            raise InputError(f"{origin}: {name!r} is a single value. Give an array with one item per row.")
        lengths[name] = len(array)
    if len(set(lengths.values())) > 1:
        described = ", ".join(f"{name!r} has {rows:,}" for name, rows in lengths.items())
        raise InputError(f"{origin}: columns must have equal lengths, but {described} rows.")
    return next(iter(lengths.values()))


def read_batches(batches: Iterable[pa.RecordBatch], names_by_role: Mapping[str, list[str]], rows: int | None) -> Pieces:
    """Record batches, of `rows` rows in all if that is known."""
    seen = 0
    for batch in joined_record_batches(batches, distinct_names(names_by_role)):
        for piece in _split(pick(names_by_role, batch), size_of(batch)):
            seen += length(next(iter(piece.columns.values())))
            yield Piece(piece.columns, seen / rows if rows else None)


def read_stream(table: Any, request: Request, origin: str) -> Pieces:
    if hasattr(table, "iloc"):  # pandas: leave unwanted columns unconverted, and let a named index count
        if set(table.index.names) - {None, *table.columns}:
            table = table.reset_index()
        request.require([str(name) for name in table.columns], origin)
        return read_mapping({name: table[name] for name in table.columns}, request, origin)
    reader = pa.RecordBatchReader.from_stream(table)
    rows = table.num_rows if isinstance(table, pa.Table) else getattr(table, "height", None)
    return read_batches(reader, request.require(reader.schema.names, origin), rows)


def whole_batch(**given: Any) -> Batch:
    """The arguments of an array function, by role. None is left out."""
    arrays = {role: as_values(array) for role, array in given.items() if array is not None}
    if not _common_length(arrays, "arrays"):
        raise InputError("The arrays are empty. Check the input.")
    return plain_batch(arrays)


def array_batches(stretch: int = 1, **given: Any) -> list[Batch]:
    """The same, in batches for the pool."""
    whole = whole_batch(**given)
    rows = len(whole)
    if rows <= _ROWS_FOR_ONE_BATCH:
        return [whole]
    size = sum(size_of(array) for array in whole.columns.values())
    step_for_pool = max(rows // 8, 1 << 18)  # eight batches, unless they would be too small to pay
    step = min(rows_per_batch(size, rows), step_for_pool) * stretch
    return [
        plain_batch({role: array[start : start + step] for role, array in whole.columns.items()}, start)
        for start in range(0, rows, step)
    ]


def plain_batch(arrays: dict[str, Values], start: int = 0) -> Batch:
    return Batch(arrays, _plain_request(tuple(arrays)), "arrays", start)


def null_column(rows: int) -> Values:
    return pa.nulls(rows, pa.float64())


def record_batch(records: Any, request: Request, origin: str, start: int = 0) -> Batch:
    """A list of dicts, as one batch. A key that a record lacks is null there."""
    if not isinstance(records, list | tuple) or not all(isinstance(record, dict) for record in records):
        raise InputError(f"{origin} must be a list of objects.")
    names_by_role = request.require(sorted(map(str, set().union(*records))), origin)
    return Batch(columns_of_records(records, names_by_role), request, origin, start, place="record {}".format)


@functools.cache
def _plain_request(roles: tuple[str, ...]) -> Request:
    return Request({role: Column(role) for role in roles})


def _split(columns: dict[str, Values], size: int) -> Pieces:
    rows = length(next(iter(columns.values())))
    step = rows_per_batch(size // 4, rows)  # slices cost no memory, so they can be larger
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        yield Piece({role: sliced(values, start, stop) for role, values in columns.items()}, stop / rows)


def rows_per_batch(size: int, rows: int) -> int:
    """About `BATCH_BYTES` worth, for a table of `size` bytes; a round number where rows are small."""
    step = min(max(BATCH_BYTES * rows // max(size, 1), 1), 1 << 20)
    return step if step < 64 else round(step / 64) * 64

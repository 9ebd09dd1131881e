"""Between NumPy and Arrow. pyarrow's own converters import pandas, which would double a small job's time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Ints

TEXT = pa.large_string()


def to_arrow(values: Array, valid: Bools | None = None) -> pa.Array:
    """A flat array of numbers or booleans, null where not `valid`."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    buffers = [_bitmap(valid), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def text_from_bytes(offsets: Ints, data: Any, valid: Bools | None = None) -> pa.Array:
    buffers = [_bitmap(valid), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def text_array(items: Sequence[str | None]) -> pa.Array:
    encoded = [b"" if item is None else item.encode(errors="backslashreplace") for item in items]
    offsets = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, encoded), np.int64, len(items)), out=offsets[1:])
    valid = np.array([item is not None for item in items]) if None in items else None
    return text_from_bytes(offsets, b"".join(encoded), valid)


def text_buffers(text: pa.Array) -> tuple[Ints, Array]:
    """The offsets and bytes of a `TEXT` array."""
    _, offsets, data = text.buffers()
    return np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset), np.frombuffer(data or b"", np.uint8)


def text_bytes(text: pa.Array) -> Array:
    """The bytes of a `TEXT` array's own items. Its buffer holds more if it is a slice."""
    offsets, data = text_buffers(text)
    return data[offsets[0] : offsets[-1]]


def is_ascii(data: Array) -> bool:
    return bool(data.max(initial=0) < 128)


def to_numpy(array: pa.Array) -> Array:
    """The numbers or booleans of `array`. What stands at a null is arbitrary."""
    if pa.types.is_boolean(array.type):
        return _bits(array, 1)
    if pa.types.is_floating(array.type):
        kind = "f"
    elif pa.types.is_signed_integer(array.type):
        kind = "i"
    else:
        kind = "u"
    size = array.type.byte_width
    if not len(array):
        return np.empty(0, f"{kind}{size}")
    return np.frombuffer(array.buffers()[1], f"{kind}{size}", len(array), size * array.offset)


def validity(array: pa.Array) -> Bools:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array, 0)


def take(array: pa.Array, rows: Ints) -> pa.Array:
    """The items at `rows`; null where a row is negative."""
    if array.null_count == len(array):
        return pa.nulls(len(rows), array.type)
    return array.take(to_arrow(rows, rows >= 0))


def coded(names: pa.Array, codes: Ints) -> pa.DictionaryArray:
    """As `take`, without copying the names. No code may be negative."""
    return pa.DictionaryArray.from_arrays(to_arrow(codes), names, safe=False)


def without_views(array: pa.Array) -> pa.Array:
    """Plain text in place of string views, which polars sends and few Arrow functions take."""
    if pa.types.is_dictionary(array.type) and pa.types.is_string_view(array.type.value_type):
        return pa.DictionaryArray.from_arrays(array.indices, array.dictionary.cast(TEXT), safe=False)
    return array.cast(TEXT) if pa.types.is_string_view(array.type) else array


def make_table(columns: Mapping[str, Any]) -> pa.Table:
    arrays = [to_arrow(column) if isinstance(column, np.ndarray) else column for column in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))


def _bitmap(valid: Bools | None) -> Any:
    return None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))


def _bits(array: pa.Array, buffer: int) -> Bools:
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[array.offset // 8 :]
    skip = array.offset % 8
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def size_of(data: Any) -> int:
    """The bytes in an array or a record batch."""
    try:
        return int(data.nbytes)
    except pa.ArrowTypeError:  # up to version 23, Arrow cannot measure views of text
        return sum(map(size_of, data.columns)) if isinstance(data, pa.RecordBatch) else 32 * len(data)

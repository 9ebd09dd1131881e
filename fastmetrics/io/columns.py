"""From stored columns to the checked arrays that kernels take."""

import contextlib
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Bools, Floats
from fastmetrics.core.declaring import key_text
from fastmetrics.core.errors import shorten
from fastmetrics.core.tensors import is_tensor
from fastmetrics.core.transpose import transposed
from fastmetrics.io import decimals
from fastmetrics.io.arrow import (
    TEXT,
    is_ascii,
    take,
    text_array,
    text_bytes,
    to_arrow,
    to_numpy,
    validity,
    without_views,
)
from fastmetrics.io.batch import Batch, Values
from fastmetrics.io.spans import text_of

DROP_HINT = "Fix the row, or set missing='drop' to leave such rows out."
_SAVED_FLOAT = r"^-?\d\.\d{18}e\+\d\d$"  # as numpy.savetxt writes even whole numbers
_VECTOR_START = r"\s*(\[|[-+.\deE]+,?\s+[-+.\d])"  # a bracket, or a number, a space and another


def keys(batch: Batch, role: str) -> pa.Array:
    """A column of names or ids, as text: 7, 7.0 and "7" are one key, "007" is another. NaN is null."""
    if role not in batch:
        return pa.nulls(len(batch), TEXT)
    array = as_arrow(batch, role, batch.columns[role])
    if pa.types.is_floating(array.type):
        return _float_keys(batch, role, array)
    try:
        text = array.cast(TEXT)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise batch.error(role, None, f"expected text or integers, found {array.type}.") from None
    if pa.types.is_timestamp(array.type) or pa.types.is_time(array.type):  # one moment is one key in any unit
        text = pc.replace_substring_regex(text, r"(\.\d*[1-9])0+(\D|$)|\.0+(\D|$)", r"\1\2\3")
        return pc.replace_substring_regex(text, " 00:00:00$", "")
    is_from_text_file = batch.separator and _is_text(array.type)
    if (is_from_text_file or pa.types.is_decimal(array.type)) and _any_match(text, r"[.,]0+$"):
        text = pc.replace_substring_regex(text, r"^(-?\d+)(?:\.0+|,00?)$", r"\1")  # 7.0 and 7,00, but not 7,000
    if batch.separator and (null_words := batch.request.columns[role].nulls):
        is_null_word = to_numpy(pc.is_in(text, text_array(null_words)))
        text = take(text, np.where(is_null_word, -1, np.arange(len(text))))
    if is_from_text_file:
        is_saved_float = pc.match_substring_regex(text, _SAVED_FLOAT)
        if is_saved_float.true_count:
            floats = pc.if_else(is_saved_float, text, pa.nulls(len(text), TEXT)).cast(pa.float64())
            text = pc.coalesce(_float_keys(batch, role, floats), text)
    return text if pa.types.is_integer(array.type) else _composed(text)


def _float_keys(batch: Batch, role: str, array: pa.Array) -> pa.Array:
    """Whole numbers are spelt as integers."""
    stored = to_numpy(array)
    values = stored.astype(np.float64)
    valid = validity(array) & ~np.isnan(values)
    whole = valid & (values == np.trunc(values)) & np.isfinite(values)
    significant_bits = np.finfo(stored.dtype).nmant + 1
    too_large = whole & (np.abs(values) >= 2.0**significant_bits)
    if too_large.any():
        row = int(too_large.argmax())
        problem = f"{values[row]} is too large for a float to hold exactly. Store ids as integers or text."
        raise batch.error(role, row, problem)
    integers = to_arrow(np.where(whole, values, 0).astype(np.int64), whole).cast(TEXT)
    fractions = to_arrow(stored, valid & ~whole).cast(TEXT)
    return pc.coalesce(integers, fractions)


def _composed(text: pa.Array) -> pa.Array:
    """One spelling (NFC) for accented letters, which macOS file names store as a letter and a mark."""
    data = text_bytes(text)
    if is_ascii(data) or unicodedata.is_normalized("NFC", data.tobytes().decode(errors="replace")):
        return text
    # Arrow's own `utf8_normalize` does not compose before version 26.
    return text_array([name and unicodedata.normalize("NFC", name) for name in text.to_pylist()])


def is_numeric(values: Values) -> bool:
    if isinstance(values, np.ndarray):
        return values.dtype.kind in "iuf" or (values.dtype == object and isinstance(values.flat[0], int | float))
    kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def holds_integers(batch: Batch, role: str) -> bool:
    """Whether a column is of integers, which `numbers` turns into floats beside a null."""
    values = batch.columns[role]
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.dtype.kind in "iu"
    array = as_arrow(batch, role, values)
    if _is_text(array.type):
        return not _any_match(array, r"\d[.,eE]|[iI]nf")
    return bool(pa.types.is_integer(array.type))


def stored_as_numbers(batch: Batch, role: str) -> bool:
    """Numbers cannot keep leading zeros. A text file does, even where a batch of it comes as integers."""
    return not batch.separator and is_numeric(batch.columns[role])


def numbers(batch: Batch, role: str) -> Array:
    """A column of numbers in its own type. Nulls become NaN."""
    values = batch.columns[role]
    if isinstance(values, list):
        raise batch.error(role, None, f"expected one number per row, found {len(values)} columns.")
    values = _numbers(batch, role, values)
    if values.ndim != 1:
        raise batch.error(role, None, f"expected one number per row, found shape {values.shape}.")
    return values


def vectors(batch: Batch, role: str, width: int | None = None) -> Floats:
    """A (rows, width) array of float16, 32 or 64. A null row becomes NaN; if all are, the width is 0."""
    values = batch.columns[role]
    if is_tensor(values):  # the request keeps it
        return values  # type: ignore[no-any-return]
    if isinstance(values, list):
        matrix = np.stack([_numbers(batch, role, part) for part in values])
        matrix = transposed(matrix) if matrix.dtype in (np.float32, np.float64) else matrix.T
    elif isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        matrix = values[:, None] if values.ndim == 1 else values
    else:
        matrix = _lists(batch, role, as_arrow(batch, role, values), width)
    if matrix.ndim != 2:
        raise batch.error(role, None, f"expected one vector per row, found shape {matrix.shape[1:]}.")
    if width and not matrix.shape[1]:
        matrix = np.full((len(matrix), width), np.nan)
    if width and matrix.shape[1] != width:
        raise batch.error(role, 0, f"has {matrix.shape[1]} numbers, but needs {width}.")
    size = matrix.dtype.itemsize
    if matrix.dtype.kind == "f":
        dtype = f"f{min(size, 8)}"
    elif size <= 2:  # float32 holds such integers exactly
        dtype = "f4"
    else:
        dtype = "f8"
    return np.require(matrix, dtype, ["C", "A"])


def flags(batch: Batch, role: str) -> Bools:
    """A column of 0 and 1, or of true and false. Null, and a column that is not there, are false."""
    if role not in batch:
        return np.zeros(len(batch), bool)
    array = as_arrow(batch, role, batch.columns[role])
    if _is_text(array.type):
        array = pc.replace_substring_regex(array, "(?i)^true$", "1")
        array = pc.replace_substring_regex(array, "(?i)^false$", "0")
    values = numbers(batch.with_column(role, array), role)
    return np.asarray(np.nan_to_num(values) != 0)


def is_vector(batch: Batch, role: str) -> bool:
    """Whether a column holds several numbers per row."""
    values = batch.columns[role]
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values.ndim > 1 and values.shape[1:] != (1,)
    if isinstance(values, list) or getattr(values, "ndim", 1) > 1:
        return True
    array = as_arrow(batch, role, values)
    if _is_text(array.type) and array.null_count < len(array):
        first_cell = array[int(validity(array).argmax())].as_py()
        return bool(re.match(_VECTOR_START, first_cell))
    return is_list(array.type)


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field")


def is_null(batch: Batch, role: str, row: int) -> bool:
    values = batch.columns[role]
    if isinstance(values, np.ndarray):
        return values[row] is None
    return isinstance(values, pa.Array) and not values[row].is_valid


def as_arrow(batch: Batch, role: str, values: Values) -> pa.Array:
    """Any flat column as an Arrow array without dictionary or extension."""
    if isinstance(values, np.ndarray):
        if values.ndim == 2 and values.shape[1] == 1:
            values = values[:, 0]
        if values.ndim != 1:
            raise batch.error(role, None, f"expected one value per row, found shape {values.shape[1:]}.")
        if values.dtype.kind in "biuf":
            return to_arrow(values.astype(values.dtype.newbyteorder("="), copy=False))
        if values.dtype.kind in "UT":
            return text_of(values)
        values = _from_objects(batch, role, values)
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_dictionary(values.type):
        return as_arrow(batch, role, values.dictionary).take(values.indices)
    return without_views(values)


def _from_objects(batch: Batch, role: str, values: Array) -> pa.Array:
    if all(type(item) is str or item is None for item in values):
        return text_array(values.tolist())
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types: text keeps each value and its row
        items = [item.tolist() if isinstance(item, np.ndarray | np.generic) else item for item in values]
        return text_array([None if item is None or item != item else key_text(item) for item in items])


def _numbers(batch: Batch, role: str, values: Values, row_of: Callable[[int], Any] = lambda index: index) -> Array:
    """`row_of` gives the batch's row for an index into `values`, for errors."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        flat = values[:, 0] if values.shape[1:] == (1,) else values
        usable = flat.dtype.isnative and flat.flags.c_contiguous and flat.flags.aligned
        return flat if usable else np.array(flat, flat.dtype.newbyteorder("="), order="C")
    array = as_arrow(batch, role, values)
    kind = array.type
    if pa.types.is_decimal(kind) or _is_text(kind):  # Arrow rounds decimals correctly only by way of text
        array = _parse(batch, role, array.cast(TEXT), row_of)
    elif pa.types.is_null(kind):
        array = array.cast(pa.float64())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        raise batch.error(role, None, f"expected numbers, found {kind}.")
    result = np.require(to_numpy(array), None, ["C", "A"])
    return np.where(validity(array), result, np.nan) if array.null_count else result


def _parse(batch: Batch, role: str, text: pa.Array, row_of: Callable[[int], Any]) -> pa.Array:
    """Text as numbers. It is cleaned only if Arrow cannot read it as it is."""
    if (parsed := _floats(text)) is not None:
        _refuse_thousands(batch, role, text, row_of)
        if _starts_with_whole_numbers(parsed):  # integers stay so, as large ones would lose digits
            with contextlib.suppress(pa.ArrowInvalid):
                return text.cast(pa.int64())
        return parsed
    cleaned = pc.utf8_trim_whitespace(text)
    cleaned = pc.replace_substring_regex(cleaned, r"(?i)^(|na|#?n/a|null|none)$", "nan")
    cleaned = pc.replace_substring(cleaned, "−", "-")
    _refuse_thousands(batch, role, cleaned, row_of)
    if batch.decimal != ".":
        cleaned = decimals.with_points(cleaned, role in batch.decimal_commas)
    if (parsed := _floats(cleaned)) is not None:
        return parsed
    index = _first_non_number(cleaned)
    problem = f"{shorten(text[index].as_py())} is not a number. Write it like 1234.5, without thousands separators."
    raise batch.error(role, row_of(index), problem)


def _starts_with_whole_numbers(floats: pa.Array) -> bool:
    head = floats[:8]
    values = to_numpy(head)[validity(head)]
    return bool((np.trunc(values) == values).all())


def _first_non_number(text: pa.Array) -> int:
    """By bisection, since Arrow does not say where a cast fails."""
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        if _floats(text[low:middle]) is None:
            high = middle
        else:
            low = middle
    return low


def _refuse_thousands(batch: Batch, role: str, text: pa.Array, row_of: Callable[[int], Any]) -> None:
    if role in batch.decimal_commas and (index := decimals.first_doubtful_point(text)) is not None:
        problem = (
            f"the point in {shorten(text[index].as_py())} may mark thousands, as the file has decimal commas or "
            "semicolons. Save it without thousands separators, or with decimal points and commas between cells."
        )
        raise batch.error(role, row_of(index), problem)


def _floats(text: pa.Array) -> pa.Array | None:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _lists(batch: Batch, role: str, array: pa.Array, wanted_width: int | None) -> Array:
    """A column of lists of one width as a matrix, with NaN for a null row."""
    if _is_text(array.type):  # such as "[0.1, 0.2]" or "0.1 0.2"
        bare = pc.utf8_trim(array, "[](){} \t\r\n")
        array = pc.split_pattern_regex(bare, r"\s*[,;]\s*|\s+")
    if not is_list(array.type):
        column = _numbers(batch, role, array)
        return column[:, None] if array.null_count < len(array) else np.empty((len(array), 0))
    rows = np.flatnonzero(validity(array))
    widths = to_numpy(pc.list_value_length(array))[rows]
    first_width = int(widths[0]) if len(rows) else 0
    width = wanted_width or first_width
    differs = widths != width
    if differs.any():
        index = int(differs.argmax())
        if wanted_width:
            expected = f"needs {width}"
        else:
            expected = f"row {batch.start + rows[0]} has {width}. Widths must be equal"
        raise batch.error(role, rows[index], f"has {widths[index]} numbers, but {expected}.")
    dense = _numbers(batch, role, array.flatten(), lambda index: rows[index // width]).reshape(len(rows), width)
    if len(rows) == len(array):
        return dense
    matrix = np.full((len(array), width), np.nan, np.result_type(dense, np.float16))
    matrix[rows] = dense
    return matrix


def _is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _any_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.match_substring_regex(text, pattern).true_count)

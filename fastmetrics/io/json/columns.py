"""One block of a JSON array, scanned into columns."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.io.arrow import to_arrow
from fastmetrics.io.batch import Values
from fastmetrics.io.json import kernels
from fastmetrics.io.json.kernels import ABSENT, FULL, MAX_DEPTH, TEXT, Fields, Output
from fastmetrics.io.memory import as_values
from fastmetrics.io.numbers import HARD, INTEGER
from fastmetrics.io.spans import text_at


class Field(NamedTuple):
    keys: Sequence[str]  # its spellings
    width: int = 1  # of a list of numbers; 0 gives any value's JSON text


class Scanned(NamedTuple):
    columns: dict[str, Values]  # by role, for the fields that occur
    status: int  # CLOSED or STUCK
    rows: int
    used: int  # bytes
    failed_at: int  # the byte, if STUCK
    too_deep: bool


def new_stack() -> Array:
    return np.zeros(MAX_DEPTH + 1, np.uint8)


def scan(data: Array, wanted: Mapping[str, Field]) -> Scanned:
    """Scan `data`, which starts at a record and ends in a zero byte."""
    names, field_of_name = _key_table(wanted)
    widths = np.array([field.width for field in wanted.values()])
    stack = new_stack()

    def scan_with_room(records: int) -> tuple[Fields, Output, tuple[int, int, int, int]]:
        room = records + 1  # for the record that is cut off
        fields = Fields(names, field_of_name, widths, offsets=(np.cumsum(widths) - widths) * room)
        out = Output(
            kinds=np.zeros((len(wanted), room), np.uint8),
            spans=np.empty((len(wanted), room, 2), np.int32),
            numbers=np.empty(widths.sum() * room),
        )
        return fields, out, kernels.scan_records(data, fields, kernels.new_leads(), stack, out)

    # Counting braces bounds the records, but takes a pass over the data. So a guess comes first.
    record_bytes = max(48, 4 * int(widths.max()))
    fields, out, (status, rows, used, failed_at) = scan_with_room(min(len(data), 8 << 20) // record_bytes)
    if status == FULL:
        braces = int(np.count_nonzero(data == kernels.OPEN_OBJECT))
        fields, out, (status, rows, used, failed_at) = scan_with_room(braces)

    columns = {}
    for i, (role, field) in enumerate(wanted.items()):
        kinds = out.kinds[i, :rows]
        if kinds.any():
            start = fields.offsets[i]
            numbers = out.numbers[start : start + rows * field.width].reshape(rows, field.width)
            columns[role] = _column(data, kinds, out.spans[i, :rows], numbers)
    return Scanned(columns, status, rows, used, failed_at, too_deep=bool(stack[-1]))


def _key_table(wanted: Mapping[str, Field]) -> tuple[Array, Ints]:
    """`Fields.names` and `Fields.field_of_name`. Of two fields that share a spelling, the first gets it."""
    field_of_form: dict[bytes, int] = {}
    for i, field in enumerate(wanted.values()):
        for form in _forms(field.keys):
            field_of_form.setdefault(form, i)
    size = max(map(len, field_of_form)) + 1
    names = np.array(list(field_of_form), f"S{size}").view(np.uint8).reshape(-1, size)
    return names, np.array(list(field_of_form.values()))


def _forms(keys: Sequence[str]) -> list[bytes]:
    """Each key as the kernel compares it: in UTF-8, and escaped as `json.dump` writes it."""
    forms = [form for key in keys for form in (key, json.dumps(key)[1:-1])]
    return [form.encode().lower().translate(None, b" _-") for form in forms]


def _column(data: Array, kinds: Array, spans: Ints, numbers: Array) -> Values:
    """One field's column, from `kinds` (rows,), `spans` (rows, 2) and `numbers` (rows, width)."""
    width = numbers.shape[1]
    present = kinds != ABSENT
    highest_kind = kinds.max()
    if width == 0:
        return text_at(data, spans[:, 0], spans[:, 1], present)
    if highest_kind == TEXT and (kinds[present] == TEXT).all():
        return text_at(data, spans[:, 0] + 1, spans[:, 1] - 1, present)  # without the quotes

    unread_rows = np.flatnonzero(kinds >= HARD)
    decoded = _decoded(data, spans[unread_rows])
    has_long_integer = any(isinstance(value, int) for value in decoded)  # too long for a float
    if highest_kind > HARD or has_long_integer:
        values = _python_values(kinds, numbers)
        for row, value in zip(unread_rows, decoded, strict=True):
            values[row] = value
        return as_values(values)

    is_list = width > 1
    if decoded:
        lists = decoded if is_list else [[value] for value in decoded]
        # By way of text, an integer past the range of floats becomes infinite instead of raising.
        numbers[unread_rows] = [[float(str(item)) for item in items] for items in lists]
    is_complete = present.all()
    if not is_complete:
        numbers[~present] = np.nan if is_list else 0
    if is_list:
        return numbers
    column = numbers[:, 0].astype(np.int64 if highest_kind == INTEGER else np.float64, copy=False)
    return column if is_complete else to_arrow(column, present)


def _python_values(kinds: Array, numbers: Array) -> list[Any]:
    """A list, int or float for each row that the kernel read as numbers, and None for the others."""
    values: list[Any] = []
    for kind, row in zip(kinds.tolist(), numbers.tolist(), strict=True):
        if kind == ABSENT or kind >= HARD:
            values.append(None)
        elif len(row) > 1:
            values.append(row)
        elif kind == INTEGER:
            values.append(int(row[0]))
        else:
            values.append(row[0])
    return values


def _decoded(data: Array, spans: Ints) -> list[Any]:
    text = b",".join([data[start:stop].tobytes() for start, stop in spans.tolist()])
    return list(json.loads(f"[{text.decode(errors='replace')}]"))

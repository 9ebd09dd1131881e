"""One block of a JSON array, scanned into columns."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.io.arrow import to_arrow
from fastmetrics.io.batch import Values
from fastmetrics.io.json import kernels
from fastmetrics.io.json.kernels import ABSENT, FULL, MAX_DEPTH, TEXT, Fields, Found
from fastmetrics.io.memory import as_values
from fastmetrics.io.numbers import HARD, INTEGER
from fastmetrics.io.spans import text_at


class Field(NamedTuple):
    keys: Sequence[str]  # its spellings
    width: int = 1  # of a list of numbers; 0 gives any value's JSON text


class Scanned(NamedTuple):
    columns: dict[str, Values]  # by role, for the fields that occur
    status: int
    rows: int
    used: int  # bytes
    failed_at: int
    too_deep: bool


def new_stack() -> Array:
    return np.zeros(MAX_DEPTH + 1, np.uint8)


def scan(data: Array, wanted: Mapping[str, Field]) -> Scanned:
    """Scan `data`, which starts at a record and ends in a zero byte."""
    keys = {form: i for i, field in reversed(list(enumerate(wanted.values()))) for form in _forms(field.keys)}
    names = np.array(list(keys), f"S{max(map(len, keys)) + 1}").view(np.uint8).reshape(len(keys), -1)
    widths = np.array([field.width for field in wanted.values()])
    stack, result = new_stack(), np.zeros(4, np.int64)
    for guess in (min(len(data), 8 << 20) // max(48, 4 * int(widths.max())), None):
        room = 1 + (int(np.count_nonzero(data == kernels.OPEN_OBJECT)) if guess is None else guess)
        fields = Fields(names, np.array(list(keys.values())), widths, (np.cumsum(widths) - widths) * room)
        found = Found(
            np.zeros((len(wanted), room), np.uint8),
            np.empty((len(wanted), room, 2), np.int32),
            np.empty(widths.sum() * room),
        )
        kernels.scan_records(data, fields, np.zeros((32, 3), np.int64), stack, found, result)
        status, rows, used, failed_at = result.tolist()
        if status != FULL:
            break
    columns = {}
    for i, (role, field) in enumerate(wanted.items()):
        if found.kinds[i, :rows].any():
            numbers = found.numbers[fields.offsets[i] :][: rows * field.width].reshape(rows, field.width)
            columns[role] = _column(data, found.kinds[i, :rows], found.spans[i, :rows], numbers)
    return Scanned(columns, status, rows, used, failed_at, bool(stack[-1]))


def _forms(keys: Sequence[str]) -> list[bytes]:
    """Each key as the kernel compares it: in UTF-8, and escaped as `json.dump` writes it."""
    forms = [form for key in keys for form in (key, json.dumps(key)[1:-1])]
    return [form.encode().lower().translate(None, b" _-") for form in forms]


def _column(data: Array, kinds: Array, spans: Ints, numbers: Array) -> Values:
    present, most = kinds != ABSENT, kinds.max()
    if not numbers.shape[1] or (most == TEXT and (kinds[present] == TEXT).all()):
        quotes = int(numbers.shape[1] > 0)
        return text_at(data, spans[:, 0] + quotes, spans[:, 1] - quotes, present)
    rest = np.flatnonzero(kinds >= HARD)
    decoded, listed = _decoded(data, spans[rest]), numbers.shape[1] > 1
    if most > HARD or any(isinstance(value, int) for value in decoded):  # such an integer is too long for a float
        values = [
            None if kind == ABSENT or kind >= HARD else row if listed else int(row[0]) if kind == INTEGER else row[0]
            for kind, row in zip(kinds.tolist(), numbers.tolist(), strict=True)
        ]
        for row, value in zip(rest, decoded, strict=True):
            values[row] = value
        return as_values(values)
    if decoded:
        numbers[rest] = [[float(str(item)) for item in (value if listed else [value])] for value in decoded]
    if not (whole := present.all()):
        numbers[~present] = np.nan if listed else 0
    if listed:
        return numbers
    column = numbers[:, 0].astype(np.int64 if most == INTEGER else np.float64, copy=False)
    return column if whole else to_arrow(column, present)


def _decoded(data: Array, spans: Ints) -> list[Any]:
    text = b",".join([data[start:stop].tobytes() for start, stop in spans.tolist()])
    return list(json.loads(f"[{text.decode(errors='replace')}]"))

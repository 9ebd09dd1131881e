"""The fast path: lines that all have their cells, with numbers read straight to floats, a block on each thread."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.io.arrow import to_numpy
from fastmetrics.io.batch import Request, Values
from fastmetrics.io.csv.layout import Layout
from fastmetrics.io.numbers import DECIMAL, HARD, INTEGER, byte, read_number
from fastmetrics.io.spans import text_at

BLOCK = 2 << 20
_WORDS = HARD + 1  # the kind of a cell that is no number
_LF, _CR, _SPACE, _QUOTE, _MINUS = b'\n\r "-'


class Cells(NamedTuple):
    """Consecutive rows."""

    columns: dict[str, Values]  # by role
    captions: Callable[[], pa.Array]  # the first column, where that is not wanted


class _Plan(NamedTuple):
    """For each of the file's columns. Its cell of row i goes to the slot `first + i * step`."""

    first: Ints  # −1 if it is not kept
    step: Ints
    allowed: Ints  # the highest kind that is still read as a number
    kind: Ints  # the highest kind met


def blocks(file: Any, layout: Layout) -> Iterator[tuple[int, Array]]:
    """Each block's place in the file, and its whole lines. It is empty if a line is longer than that."""
    rest = file.read(1 << 16)
    if not (above := re.match(rb"(?:\xef\xbb\xbf)?(?:[^\r\n]*+\r?\n){%d}" % layout.skip, rest)):
        yield 0, np.empty(0, np.uint8)
        return
    offset, rest = above.end(), rest[above.end() :]
    while True:
        block = np.empty(len(rest) + BLOCK + 1, np.uint8)
        block[: len(rest)] = np.frombuffer(rest, np.uint8)
        size = len(rest) + file.readinto(block[len(rest) : -1])
        if size < len(block) - 1:
            block[size] = _LF
            yield offset, block[: size + 1]
            return
        end = _line_start(block, size)
        rest = block[end:size].tobytes()
        yield offset, block[:end]
        if not end:
            return
        offset += end


@kernel
def _line_start(data: Array, at: int) -> int:
    while at and data[at - 1] != _LF:
        at -= 1
    return at


def scan(block: Array, layout: Layout, request: Request) -> Cells | None:
    """None if the block is not plain: then the general reader can say what is wrong, if anything is."""
    if not len(block) or (block.max() > 127 and not _is_utf8(block)):
        return None
    room, slots = min(int(np.count_nonzero(block == _LF)), len(block) // layout.width), 0
    plan = _Plan(np.full(layout.width, -1), *np.ones((3, layout.width), np.int64))
    for role, places in layout.found.items():
        plan.first[places], plan.step[places] = slots + np.arange(len(places)), len(places)
        plan.allowed[places] = HARD if request.columns[role].numeric and not layout.decimal_commas else INTEGER
        slots += room * len(places)
    plan.kind[plan.first < 0] = _WORDS
    if plan.first[0] < 0:
        plan.first[0], slots = slots, slots + room
    numbers, spans = np.empty(slots), np.empty((slots, 2), np.int32)
    if (rows := _scan_lines(block, ord(layout.separator), room, plan, numbers, spans)) < 0:
        return None

    def own(values: Array, place: int) -> Array:
        return values[plan.first[place] :: plan.step[place]][:rows]

    def text(place: int) -> pa.Array:
        starts, stops = own(spans, place).T
        return trimmed(text_at(block, starts, stops, stops > starts))

    def column(role: str, places: list[int]) -> Values:
        if not request.columns[role].numeric or plan.kind[places].tolist() == [INTEGER]:
            parts = [text(i) if plan.kind[i] == _WORDS else own(numbers, i).astype(np.int64) for i in places]
        else:
            part, kind = (
                slice(plan.first[places[0]], plan.first[places[0]] + rows * len(places)),
                plan.kind[places].max(),
            )
            if kind < HARD or (kind == HARD and _round_hard(block, numbers[part], spans[part])):
                return numbers[part].reshape(rows, len(places)) if len(places) > 1 else numbers[part]
            parts = list(map(text, places))
        return parts if len(parts) > 1 else parts[0]

    return Cells({role: column(role, places) for role, places in layout.found.items()}, lambda: text(0))


def trimmed(cells: pa.Array) -> pa.Array:
    has_space = np.frombuffer(cells.buffers()[2] or b"", np.uint8).min(initial=255) <= _SPACE
    return pc.ascii_trim_whitespace(cells) if has_space else cells


def _is_utf8(block: Array) -> bool:
    try:
        return bool(str(block.data, "utf-8"))
    except UnicodeDecodeError:
        return False


def _round_hard(block: Array, numbers: Floats, spans: Ints) -> bool:
    """Fill in the numbers that the kernel left. False if one may be an integer that a float cannot hold."""
    hard = np.flatnonzero(np.isnan(numbers))
    numbers[hard] = to_numpy(text_at(block, *spans[hard].T).cast(pa.float64()))
    return bool((np.abs(numbers[hard]) < 2**53).all())


@helper
def _ends_cell(code: int, separator: int) -> bool:
    return (code == separator) | (code == _LF) | (code == _CR)


@helper
def _text_cell(data: Array, at: int, separator: int) -> tuple[int, int, int]:
    """The start and stop of a cell's text, and the cell's end: −1 if its quotes are empty or hold a line end."""
    start = at
    if byte(data, at) != _QUOTE:
        while not _ends_cell(byte(data, at), separator):
            at += 1
        return start, at, at
    at += 1
    while not _ends_cell(byte(data, at), _QUOTE):
        at += 1
    return start + 1, at, at + 1 if byte(data, at) == _QUOTE and at > start + 1 else -1


@kernel
def _scan_lines(data: Array, separator: int, room: int, plan: _Plan, numbers: Floats, spans: Ints) -> int:
    """The number of rows in `data`, which ends a line; −1 if one is ragged or blank, or has unusual quotes."""
    at = rows = 0
    while at < len(data):
        if byte(data, at) == _LF or (byte(data, at) == _CR and byte(data, at + 1) == _LF):
            at += 1
            continue
        if rows == room:
            return -1
        filled = False
        for c in range(len(plan.first)):
            start, stop, value, kind = at, -1, 0.0, plan.kind[c]
            if kind != _WORDS:
                stop, value, found = read_number(data, at)
                stop = stop if stop >= 0 and _ends_cell(byte(data, stop), separator) else -1
                if found == INTEGER and not value and byte(data, at) == _MINUS:
                    value, found = -0.0, DECIMAL
                if stop < 0 or found > kind:
                    plan.kind[c] = found if stop >= 0 and found <= plan.allowed[c] else _WORDS
                value = np.nan if found == HARD else value
            at = stop
            if stop < 0:
                start, stop, at = _text_cell(data, start, separator)
                if at < 0:
                    return -1
            filled |= (stop > start) & (byte(data, start) > _SPACE)
            if plan.first[c] >= 0:
                slot = np.uint64(plan.first[c] + rows * plan.step[c])
                numbers[slot], spans[slot, 0], spans[slot, 1] = value, start, stop
            last = c == len(plan.first) - 1
            at += last and byte(data, at) == _CR
            if byte(data, at) != (_LF if last else separator):
                return -1
            at += 1
        if not filled:
            return -1
        rows += 1
    return rows

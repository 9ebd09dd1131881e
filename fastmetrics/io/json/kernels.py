"""The JSON grammar. It is Python's: RFC 8259 with NaN and Infinity.

`data` ends in a zero byte, which no rule accepts, so no loop needs to look for the end.
A position of −1 − p means that the grammar fails at byte p.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.intrinsics import address, load_word
from fastmetrics.core.kernel import helper, kernel, shared_helper
from fastmetrics.io.numbers import HARD, INTEGER, byte, read_number

ABSENT, TEXT, OTHER = 0, 4, 5  # kinds of value, beside those of numbers; TEXT has no escapes
CLOSED, FULL, STUCK = range(3)  # why a scan stops
MAX_DEPTH = 256
QUOTE, COMMA, COLON, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b'",:\\[]{}'

_WORDS = np.frombuffer(b"null\0true\0false\0NaN\0Infinity\0-Infinity\0", np.uint8)
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.array([int(chr(c), 16) if c in b"0123456789abcdefABCDEF" else -1 for c in range(256)], np.int8)


_FILLERS, (_UPPER_A, _UPPER_Z) = tuple(b" _-"), b"AZ"


class Fields(NamedTuple):
    """The wanted keys."""

    names: Array  # (spellings, bytes), padded with zeros
    owners: Ints  # the field of each spelling
    widths: Ints  # 1 for a number, or the length of a list of numbers, or 0 to keep the text
    offsets: Ints  # where each one's values start in `Found.numbers`


class Found(NamedTuple):
    kinds: Array  # (fields, records)
    spans: Ints  # (fields, records, 2): of the values that are not in `numbers`
    numbers: Floats


@helper
def space(data: Array, at: int) -> int:
    while byte(data, at) <= 32 and 0x100002600 >> byte(data, at) & 1:
        at += 1
    return at


@helper
def escape(data: Array, at: int) -> tuple[int, int]:
    """The position after the escape whose backslash is at `at`, and its character."""
    if byte(data, at + 1) != 117:
        character = np.int64(_ESCAPES[byte(data, at + 1)])
        return at + 2 if character else -2 - at, int(character)
    character = np.int64(0)
    for i in range(at + 2, at + 6):
        if _HEX[byte(data, i)] < 0:
            return -1 - i, 0
        character = 16 * character + _HEX[byte(data, i)]
    return at + 6, int(character)


@helper
def _is_plain(word: np.uint64) -> bool:
    """Whether none of eight bytes is a quote, a backslash or a control character."""
    ones = np.uint64(0x0101010101010101)
    quotes, slashes = word ^ ones * np.uint64(QUOTE), word ^ ones * np.uint64(BACKSLASH)
    under = (quotes - ones) & ~quotes | (slashes - ones) & ~slashes | (word - ones * np.uint64(32)) & ~word
    return not under & ones * np.uint64(128)


@helper
def string(data: Array, at: int) -> tuple[int, bool]:
    """The position after a string, and whether it is free of escapes."""
    if byte(data, at) != QUOTE:
        return -1 - at, False
    at, plain = at + 1, True
    while at >= 0 and byte(data, at) != QUOTE:
        if at + 8 <= len(data) and _is_plain(load_word(address(data, at))):
            at += 8
            continue
        if byte(data, at) == BACKSLASH:
            at, plain = escape(data, at)[0], False
        else:
            at = at + 1 if byte(data, at) >= 32 else -1 - at
    return at + (at >= 0), plain


@helper
def _word(data: Array, at: int) -> int:
    """The position after a word such as `null`."""
    furthest, start = at, 0
    while start < len(_WORDS):
        size = 0
        while _WORDS[start + size] and _WORDS[start + size] == byte(data, at + size):
            size += 1
        if not _WORDS[start + size]:
            return at + size
        furthest = max(furthest, at + size)
        while _WORDS[start]:
            start += 1
        start += 1
    return -1 - furthest


@helper
def after_colon(data: Array, at: int) -> int:
    if at < 0:
        return at
    at = space(data, at)
    return space(data, at + 1) if byte(data, at) == COLON else -1 - at


@shared_helper
def skip(data: Array, at: int, stack: Array) -> int:
    """The position after any value. Too deep a one fails at its bracket, leaving `stack[-1]` set."""
    depth = 0
    while True:
        if depth and stack[depth - 1] == CLOSE_OBJECT:
            at = after_colon(data, string(data, at)[0])
            if at < 0:
                return at
        first = byte(data, at)
        if first | 32 == OPEN_OBJECT:  # either bracket
            stack[depth] = first + 2
            if depth == MAX_DEPTH:
                return -1 - at
            at = space(data, at + 1)
            if byte(data, at) != first + 2:
                depth += 1
                continue
            at += 1
        elif first == QUOTE:
            at = string(data, at)[0]
        elif 48 <= byte(data, at + (first == 45)) <= 57:
            at = read_number(data, at)[0]
        else:
            at = _word(data, at)
        while at >= 0 and depth:
            at = space(data, at)
            if byte(data, at) == COMMA:
                at = space(data, at + 1)
                break
            at = at + 1 if byte(data, at) == stack[depth - 1] else -1 - at
            depth -= 1
        if at < 0 or not depth:
            return at


@kernel
def skip_value(data: Array, stack: Array) -> int:
    return skip(data, 0, stack)


@helper
def is_key(data: Array, at: int, name: Array) -> bool:
    """Whether the valid string at `at` spells `name`, perhaps with escapes."""
    at, size = at + 1, 0
    while byte(data, at) != QUOTE:
        at, character = escape(data, at) if byte(data, at) == BACKSLASH else (at + 1, byte(data, at))
        if not name[size] or name[size] != character:
            return False
        size += 1
    return not name[size]


@helper
def _spells(data: Array, at: int, name: Array) -> bool:
    """As `is_key`, but for the case of ASCII letters, spaces, `_` and `-`. An escape past ASCII stays as it is."""
    at, size = at + 1, 0
    while byte(data, at) != QUOTE:
        after, character = escape(data, at) if byte(data, at) == BACKSLASH else (at + 1, byte(data, at))
        if byte(data, at) == BACKSLASH and not 0 <= character < 128:
            after, character = at + 1, BACKSLASH
        at = after
        if character in _FILLERS:
            continue
        if not name[size] or name[size] != (character | 32 if _UPPER_A <= character <= _UPPER_Z else character):
            return False
        size += 1
    return not name[size]


@helper
def _field(data: Array, at: int, fields: Fields) -> int:
    """Which wanted key the valid string at `at` is; −1 for none."""
    for spelling in range(len(fields.names)):
        if _spells(data, at, fields.names[spelling]):
            return int(fields.owners[spelling])
    return -1


@helper
def _repeats(data: Array, at: int, earlier: int, size: int) -> bool:
    """Whether the `size` bytes at `at` are those at `earlier`."""
    if not size or at + size + 8 > len(data):
        return False
    here, there = address(data, at), address(data, earlier)
    if size < 8:
        return not (load_word(here) ^ load_word(there)) << np.uint64(64 - 8 * size)
    difference = load_word(here + size - 8) ^ load_word(there + size - 8)
    for i in range(0, size - 8, 8):
        difference |= load_word(here + i) ^ load_word(there + i)
    return not difference


@helper
def _numbers(data: Array, at: int, out: Floats) -> tuple[int, int]:
    """Fill `out` from one number, or a list of just that many. The position is negative for anything else."""
    listed, kind = len(out) > 1, INTEGER
    for i in range(len(out)):
        if listed:
            if byte(data, at) != (COMMA if i else OPEN_LIST):
                return -1, OTHER
            at = space(data, at + 1)
        at, out[i], own = read_number(data, at)
        if at < 0:
            return -1, OTHER
        kind = max(kind, own)
        at = space(data, at)
    return (at + listed if not listed or byte(data, at) == CLOSE_LIST else -1), kind


@helper
def _record(data: Array, at: int, row: int, fields: Fields, leads: Ints, stack: Array, found: Found) -> int:
    """Records mostly repeat the text that leads up to each value. `leads` has its last start, size and field."""
    place = 0
    while True:
        lead = leads[np.uint64(min(place, len(leads) - 1))]
        if _repeats(data, at, lead[0], lead[1]):
            start = space(data, at + lead[1])
        else:
            mark = space(data, at)
            if place and byte(data, mark) == CLOSE_OBJECT:
                return mark + 1
            if byte(data, mark) != (COMMA if place else OPEN_OBJECT):
                return -1 - mark
            key = space(data, mark + 1)
            if not place and byte(data, key) == CLOSE_OBJECT:
                return key + 1
            start = after_colon(data, string(data, key)[0])
            if start < 0:
                return start
            lead[0], lead[1], lead[2] = at, start - at, _field(data, key, fields)
        field, place = lead[2], place + 1
        at, kind = -1, OTHER
        if field >= 0 and fields.widths[field]:
            first = fields.offsets[field] + row * fields.widths[field]
            at, kind = _numbers(data, start, found.numbers[first : first + fields.widths[field]])
            if at < 0 and byte(data, start) == QUOTE:
                at, plain = string(data, start)
                kind = TEXT if plain else OTHER
        if at < 0:
            at, kind = skip(data, start, stack), ABSENT if byte(data, start) == 110 else OTHER
        if at < 0:
            return at
        if field >= 0:
            found.kinds[field, row] = kind
            if kind >= HARD:
                found.spans[field, row, 0], found.spans[field, row, 1] = start, at


@kernel
def scan_records(data: Array, fields: Fields, leads: Ints, stack: Array, found: Found, result: Ints) -> None:
    """Read records, each with the comma or bracket after it.

    `result` gets why the scan stopped, the records read, the bytes that they took, and where the grammar failed.
    """
    used = 0
    for row in range(found.kinds.shape[1]):
        at = _record(data, used, row, fields, leads, stack, found)
        if at >= 0:
            at = space(data, at)
            at = at if byte(data, at) == COMMA or byte(data, at) == CLOSE_LIST else -1 - at
        if at < 0:
            result[0], result[1], result[2], result[3] = STUCK, row, used, -1 - at
            return
        used = at + 1
        if byte(data, at) == CLOSE_LIST:
            result[0], result[1], result[2] = CLOSED, row + 1, used
            return
    result[0] = FULL

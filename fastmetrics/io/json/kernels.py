"""The JSON grammar. It is Python's: RFC 8259 with NaN and Infinity.

`data` ends in a zero byte, which no rule accepts, so no loop needs to look for the end.
Each rule takes the position `at` where its text starts, and returns the position after it.
A position of −1 − p means that the grammar fails at byte p.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.intrinsics import address, load_word
from fastmetrics.core.kernel import helper, kernel, shared_helper
from fastmetrics.io.numbers import CASE_BIT, HARD, INTEGER, MINUS, NINE, ZERO, byte, read_number

# Kinds of value. With those of numbers, they ascend: ABSENT < INTEGER < DECIMAL < HARD < TEXT < OTHER.
ABSENT = 0  # a missing key, or null
TEXT = 4  # a string without escapes
OTHER = 5

CLOSED, FULL, STUCK = range(3)  # why a scan stops: the array ends, the output has no more room, the grammar fails
MAX_DEPTH = 256
QUOTE, COMMA, COLON, BACKSLASH, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b'",:\\[]{}'
_SPACE, _UPPER_A, _UPPER_Z, _LOWER_N, _LOWER_U = b" AZnu"  # all bytes under a space are control characters
_FIRST_PAST_ASCII = 128
_OPEN_TO_CLOSE = CLOSE_LIST - OPEN_LIST  # the same distance for braces
_WHITE_SPACE_BITS = sum(1 << code for code in b" \t\n\r")
_FILLERS = tuple(b" _-")  # these make no difference to a key

_LITERALS = np.frombuffer(b"null\0true\0false\0NaN\0Infinity\0-Infinity\0", np.uint8)
_ESCAPES = np.zeros(256, np.uint8)  # what each byte stands for after a backslash; 0 if it may not follow one
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.array([int(chr(c), 16) if c in b"0123456789abcdefABCDEF" else -1 for c in range(256)], np.int8)

_UNWANTED = -1  # in place of a field
_LEAD_START, _LEAD_SIZE, _LEAD_FIELD = range(3)  # the columns of `leads`: see `_record`


class Fields(NamedTuple):
    """The wanted keys."""

    names: Array  # (spellings, bytes), each ending in at least one zero
    field_of_name: Ints  # (spellings,)
    widths: Ints  # (fields,): 1 for a number, or the length of a list of numbers, or 0 to keep the text
    offsets: Ints  # (fields,): where each one's values start in `Output.numbers`


class Output(NamedTuple):
    """The values of the wanted keys."""

    kinds: Array  # (fields, records), ABSENT at first
    spans: Ints  # (fields, records, 2): the start and stop in `data`, only for kinds from HARD up
    numbers: Floats  # flat: a (records, width) block for each field


def new_leads() -> Ints:
    """Room for the leads of a record's first 32 members."""
    return np.zeros((32, 3), np.int64)


@helper
def space(data: Array, at: int) -> int:
    """The position after any white space."""
    while byte(data, at) <= _SPACE and (_WHITE_SPACE_BITS >> byte(data, at)) & 1:
        at += 1
    return at


@helper
def escape(data: Array, at: int) -> tuple[int, int]:
    """The position after the escape whose backslash is at `at`, and its character."""
    letter_at = at + 1
    if byte(data, letter_at) != _LOWER_U:
        character = np.int64(_ESCAPES[byte(data, letter_at)])
        if not character:
            return -1 - letter_at, 0
        return at + 2, int(character)
    character = np.int64(0)
    for i in range(at + 2, at + 6):  # the four digits of \uXXXX
        if _HEX[byte(data, i)] < 0:
            return -1 - i, 0
        character = 16 * character + _HEX[byte(data, i)]
    return at + 6, int(character)


@helper
def _is_plain(word: np.uint64) -> bool:
    """Whether none of eight bytes is a quote, a backslash or a control character.

    All bytes are tested at once, without a branch. For n ≤ 128, `(x - n * ones) & ~x` has the top bit of some byte
    set just if a byte of x is under n. XOR turns the bytes that equal a character into 0, which is under 1.
    """
    ones = np.uint64(0x0101010101010101)
    top_bits = np.uint64(0x8080808080808080)
    zero_at_quotes = word ^ (ones * np.uint64(QUOTE))
    zero_at_backslashes = word ^ (ones * np.uint64(BACKSLASH))
    quotes = (zero_at_quotes - ones) & ~zero_at_quotes
    backslashes = (zero_at_backslashes - ones) & ~zero_at_backslashes
    controls = (word - ones * np.uint64(_SPACE)) & ~word
    return not ((quotes | backslashes | controls) & top_bits)


@helper
def string(data: Array, at: int) -> tuple[int, bool]:
    """The position after a string, and whether it is free of escapes."""
    if byte(data, at) != QUOTE:
        return -1 - at, False
    at += 1
    plain = True
    while at >= 0 and byte(data, at) != QUOTE:
        if at + 8 <= len(data) and _is_plain(load_word(address(data, at))):
            at += 8
            continue
        if byte(data, at) == BACKSLASH:
            at = escape(data, at)[0]
            plain = False
        elif byte(data, at) >= _SPACE:
            at += 1
        else:
            at = -1 - at
    if at >= 0:
        at += 1  # the closing quote
    return at, plain


@helper
def _literal(data: Array, at: int) -> int:
    """The position after one of `_LITERALS`. It fails where the longest partial match ends."""
    furthest = at
    start = 0
    while start < len(_LITERALS):
        size = 0
        while _LITERALS[start + size] and _LITERALS[start + size] == byte(data, at + size):
            size += 1
        if not _LITERALS[start + size]:
            return at + size
        furthest = max(furthest, at + size)
        while _LITERALS[start]:
            start += 1
        start += 1
    return -1 - furthest


@helper
def after_colon(data: Array, at: int) -> int:
    """The start of the value whose key ends at `at`. A failure is passed on."""
    if at < 0:
        return at
    at = space(data, at)
    return space(data, at + 1) if byte(data, at) == COLON else -1 - at


@shared_helper
def skip(data: Array, at: int, stack: Array) -> int:
    """The position after any value.

    `stack` (MAX_DEPTH + 1,) holds the closing bracket that each open list or object waits for.
    Too deep a value fails at its bracket, leaving `stack[-1]` set.
    """
    depth = 0
    while True:
        if depth and stack[depth - 1] == CLOSE_OBJECT:  # in an object, a key comes first
            at = after_colon(data, string(data, at)[0])
            if at < 0:
                return at
        first = byte(data, at)
        if (first | CASE_BIT) == OPEN_OBJECT:  # or OPEN_LIST, which differs only in that bit
            closing = first + _OPEN_TO_CLOSE
            stack[depth] = closing
            if depth == MAX_DEPTH:
                return -1 - at
            at = space(data, at + 1)
            if byte(data, at) != closing:
                depth += 1
                continue
            at += 1
        elif first == QUOTE:
            at = string(data, at)[0]
        elif ZERO <= byte(data, at + (first == MINUS)) <= NINE:  # steps over a sign without a branch
            at = read_number(data, at)[0]
        else:
            at = _literal(data, at)
        # A value has ended. Close brackets until a comma announces the next one.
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
def _character(data: Array, at: int) -> tuple[int, int]:
    """The position after one byte or escape in a string, and what it stands for."""
    if byte(data, at) == BACKSLASH:
        return escape(data, at)
    return at + 1, byte(data, at)


@helper
def is_key(data: Array, at: int, name: Array) -> bool:
    """Whether the valid string at `at` spells `name`, perhaps with escapes. `name` ends in a zero."""
    at += 1
    matched = 0
    while byte(data, at) != QUOTE:
        at, character = _character(data, at)
        if not name[matched] or name[matched] != character:
            return False
        matched += 1
    return not name[matched]


@helper
def _is_key_loosely(data: Array, at: int, name: Array) -> bool:
    """As `is_key`, but for the case of ASCII letters, spaces, `_` and `-`. An escape past ASCII stays as it is."""
    at += 1
    matched = 0
    while byte(data, at) != QUOTE:
        after, character = _character(data, at)
        if byte(data, at) == BACKSLASH and not 0 <= character < _FIRST_PAST_ASCII:
            after = at + 1
            character = BACKSLASH
        at = after
        if character in _FILLERS:
            continue
        if _UPPER_A <= character <= _UPPER_Z:
            character |= CASE_BIT
        if not name[matched] or name[matched] != character:
            return False
        matched += 1
    return not name[matched]


@helper
def _field(data: Array, at: int, fields: Fields) -> int:
    """Which wanted key the valid string at `at` is, or `_UNWANTED`."""
    for spelling in range(len(fields.names)):
        if _is_key_loosely(data, at, fields.names[spelling]):
            return int(fields.field_of_name[spelling])
    return _UNWANTED


@helper
def _repeats(data: Array, at: int, earlier: int, size: int) -> bool:
    """Whether the `size` bytes at `at` are those at `earlier`. False too near the end to load whole words."""
    if not size or at + size + 8 > len(data):
        return False
    here, there = address(data, at), address(data, earlier)
    if size < 8:
        excess_bits = np.uint64(64 - 8 * size)
        return not ((load_word(here) ^ load_word(there)) << excess_bits)
    difference = load_word(here + size - 8) ^ load_word(there + size - 8)  # the last word may overlap the others
    for i in range(0, size - 8, 8):
        difference |= load_word(here + i) ^ load_word(there + i)
    return not difference


@helper
def _numbers(data: Array, at: int, out: Floats) -> tuple[int, int]:
    """Fill `out` from one number, or a list of just that many.

    Returns the position after it, or −1 for any other value; and the highest kind among the numbers.
    """
    is_list = len(out) > 1
    highest_kind = INTEGER
    for i in range(len(out)):
        if is_list:
            if byte(data, at) != (COMMA if i else OPEN_LIST):
                return -1, OTHER
            at = space(data, at + 1)
        at, out[i], kind = read_number(data, at)
        if at < 0:
            return -1, OTHER
        highest_kind = max(highest_kind, kind)
        at = space(data, at)
    if is_list:
        at = at + 1 if byte(data, at) == CLOSE_LIST else -1
    return at, highest_kind


@helper
def _record(data: Array, at: int, row: int, fields: Fields, leads: Ints, stack: Array, out: Output) -> int:
    """The position after an object, whose wanted values go to `row` of `out`.

    A lead is the text from the end of one value to the start of the next, such as `, "score": `. Records mostly
    repeat their leads, so one that equals the last at its place needs no parsing. `leads` (places, 3) has that
    one's start, size and field; a size of 0 means none yet. Members past the last place share it.
    """
    member = 0
    while True:
        lead = leads[np.uint64(min(member, len(leads) - 1))]
        if _repeats(data, at, lead[_LEAD_START], lead[_LEAD_SIZE]):
            start = space(data, at + lead[_LEAD_SIZE])
        else:
            mark = space(data, at)
            if member and byte(data, mark) == CLOSE_OBJECT:
                return mark + 1
            if byte(data, mark) != (COMMA if member else OPEN_OBJECT):
                return -1 - mark
            key = space(data, mark + 1)
            if not member and byte(data, key) == CLOSE_OBJECT:
                return key + 1
            start = after_colon(data, string(data, key)[0])
            if start < 0:
                return start
            lead[_LEAD_FIELD] = _field(data, key, fields)
            lead[_LEAD_START] = at
            lead[_LEAD_SIZE] = start - at
        field = lead[_LEAD_FIELD]
        is_wanted = field >= 0
        member += 1

        # Try the value as numbers, then as a string, then as anything. `at` is negative until one of them fits.
        at = -1
        kind = OTHER
        if is_wanted and fields.widths[field]:
            first = fields.offsets[field] + row * fields.widths[field]
            at, kind = _numbers(data, start, out.numbers[first : first + fields.widths[field]])
            if at < 0 and byte(data, start) == QUOTE:
                at, plain = string(data, start)
                kind = TEXT if plain else OTHER
        if at < 0:
            at = skip(data, start, stack)
            kind = ABSENT if byte(data, start) == _LOWER_N else OTHER  # only null starts so
        if at < 0:
            return at
        if is_wanted:
            out.kinds[field, row] = kind
            if kind >= HARD:
                out.spans[field, row, 0] = start
                out.spans[field, row, 1] = at


@kernel
def scan_records(data: Array, fields: Fields, leads: Ints, stack: Array, out: Output) -> tuple[int, int, int, int]:
    """Read records, each with the comma or bracket after it.

    Returns why the scan stopped, the records read, the bytes that they took, and where the grammar failed if it did.
    """
    room = out.kinds.shape[1]
    used = 0
    for row in range(room):
        at = _record(data, used, row, fields, leads, stack, out)
        if at >= 0:
            at = space(data, at)
            if byte(data, at) != COMMA and byte(data, at) != CLOSE_LIST:
                at = -1 - at
        if at < 0:
            return STUCK, row, used, -1 - at
        used = at + 1
        if byte(data, at) == CLOSE_LIST:
            return CLOSED, row + 1, used, 0
    return FULL, room, used, 0

"""COCO's run-length encoding (RLE), from JSON text to edges and back. Runs are of pixels off and on in turn.

A compressed run is a signed LEB128 number with five bits to a character, the lowest first. From the fourth run on,
that number is the change from the run two before. A position in the text is negative once reading has failed.
"""

import numpy as np

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.kernel import helper, kernel, shared_helper
from fastmetrics.detection.mask_kernels import CORRUPT, FINE, MAX_PIXELS, NOT_A_MASK, POLYGONS, Masks
from fastmetrics.io.json import kernels as json
from fastmetrics.io.numbers import byte, read_number

_ZERO = ord("0")  # the character of code 0. A code has six bits:
_PAYLOAD = 0b011111
_SIGN = 0b010000  # in a number's last character
_MORE = 0b100000  # another character follows
_BITS = 5
MAX_CHARACTERS = 7  # for 32 bits
_PLAIN_RUNS = 3
_SIZE_KEY = np.frombuffer(b"size\0", np.uint8)
_COUNTS_KEY = np.frombuffer(b"counts\0", np.uint8)


@shared_helper
def _next_number(text: Array, at: int) -> tuple[int, float]:
    """The position of the mark after the number that follows a bracket or comma, and that number."""
    at, value, _ = read_number(text, json.space(text, at + 1))
    if at >= 0:
        at = json.space(text, at)
    return at, value


@helper
def _listed_runs(text: Array, at: int, edges: Ints, count: int) -> tuple[int, int]:
    """Append the edges of the list at `at`. Returns the new count, and the runs' sum: negative if one is corrupt."""
    position = 0
    while byte(text, at) != json.CLOSE_LIST:
        at, run = _next_number(text, at)
        if at < 0 or not 0 <= run <= MAX_PIXELS or run != int(run) or position > MAX_PIXELS:
            return count, -1
        position += int(run)
        edges[count] = position
        count += 1
    return count, position


@helper
def _packed_runs(text: Array, at: int, edges: Ints, count: int) -> tuple[int, int, int]:
    """Append the edges of the string at `at`.

    Returns the position after it, the new count, and the runs' sum: negative if the text is corrupt.
    """
    at += 1
    first_change = count + _PLAIN_RUNS
    position = 0
    run_before_last = 0
    last_run = 0
    sign_bits = 0  # negative once any run or position has been
    while True:
        code = byte(text, at) - _ZERO
        if np.uint64(code) < _MORE:  # most numbers are one character
            run = (code ^ _SIGN) - _SIGN  # extends the sign
            at += 1
        elif byte(text, at) == json.QUOTE:
            return at + 1, count, position if sign_bits >= 0 else -1
        else:
            run = 0
            shift = 0
            code = _MORE
            while code & _MORE:
                if byte(text, at) == json.BACKSLASH:
                    at, code = json.escape(text, at)
                else:
                    code = byte(text, at)
                    at += 1
                code -= _ZERO
                if not 0 <= code <= (_MORE | _PAYLOAD) or shift >= MAX_CHARACTERS * _BITS:
                    return -1, count, -1
                run |= (code & _PAYLOAD) << shift
                shift += _BITS
            run -= (code & _SIGN) << (shift - _BITS + 1)  # a sign bit weighs minus what it added
        if count >= first_change:
            run += run_before_last
        run_before_last = last_run
        last_run = run
        position += run
        sign_bits |= run | position
        edges[np.uint64(count)] = position
        count += 1


@kernel
def read_runs(text: Array, offsets: Ints, stack: Array, out: Masks, faults: Array) -> None:
    """Decode each JSON text that is an RLE. Any other gets no edges, and a fault; polygons get POLYGONS."""
    for i in range(len(faults)):
        at = json.space(text, offsets[i])
        stop = offsets[i + 1]
        first = out.starts[i]
        count = first
        size_at = -1
        pixels = -1
        is_polygons = at < stop and byte(text, at) == json.OPEN_LIST
        faults[i] = POLYGONS if is_polygons else NOT_A_MASK

        while 0 <= at < stop and (byte(text, at) == json.OPEN_OBJECT or byte(text, at) == json.COMMA):
            key_at = json.space(text, at + 1)
            value_at = json.after_colon(text, json.string(text, key_at)[0])
            if not 0 <= value_at < stop:
                break
            is_counts = json.is_key(text, key_at, _COUNTS_KEY)
            if is_counts:
                faults[i] = CORRUPT  # until the runs prove to fill the size
            if is_counts and byte(text, value_at) == json.QUOTE:
                at, count, pixels = _packed_runs(text, value_at, out.edges, first)
            else:
                at = json.skip(text, value_at, stack)
                is_list = 0 <= at <= stop and byte(text, value_at) == json.OPEN_LIST
                if is_list and json.is_key(text, key_at, _SIZE_KEY):
                    size_at = value_at
                if is_list and is_counts:
                    count, pixels = _listed_runs(text, value_at, out.edges, first)
            if at >= 0:
                at = json.space(text, at)

        out.starts[i + 1] = first
        if faults[i] != CORRUPT or pixels < 0:
            continue
        if size_at < 0 or not 0 <= at < stop:
            faults[i] = NOT_A_MASK
            continue
        at, height = _next_number(text, size_at)
        at, width = _next_number(text, max(at, size_at))
        if at >= 0 and min(height, width) >= 1 and pixels == height * width and pixels <= MAX_PIXELS:
            faults[i] = FINE
            out.starts[i + 1] = count - (count - first) % 2  # a last run of pixels that are off has no edge
            out.sizes[i, 0], out.sizes[i, 1] = int(height), int(width)


@kernel
def pack_runs(runs: Ints, text: Array) -> int:
    """Write the compressed `runs` into `text`. Returns its length."""
    length = 0
    for i in range(len(runs)):
        value = runs[i]
        if i >= _PLAIN_RUNS:
            value -= runs[i - 2]
        has_more = True
        while has_more:
            code = value & _PAYLOAD
            value >>= _BITS
            sign_extension = -1 if code & _SIGN else 0
            has_more = value != sign_extension
            if has_more:
                code |= _MORE
            text[length] = _ZERO + code
            length += 1
    return length

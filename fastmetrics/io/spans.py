"""Stretches of bytes as a column of text."""

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.io.arrow import is_ascii, text_array, text_from_bytes


def text_at(data: Array, starts: Ints, stops: Ints, valid: Bools | None = None) -> pa.Array:
    """What is not `valid` is null, wherever its span points."""
    sizes = stops - starts
    if valid is not None:
        sizes *= valid  # a mask would be slower
    offsets = np.zeros(len(starts) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    text = np.empty(offsets[-1], np.uint8)
    gather(data, np.ascontiguousarray(starts, np.int32), offsets, text)
    return text_from_bytes(offsets, text, valid)


def text_of(values: Array) -> pa.Array:
    """NumPy's text. Where it is ASCII of a fixed width, no string is made."""
    # A character takes four bytes, and `text_at` counts characters in an int32.
    if len(values) > 100 and values.dtype.kind == "U" and 0 < values.nbytes < 4 * 2**31:
        codes = np.ascontiguousarray(values).view(np.uint32)
        if is_ascii(codes):
            starts = np.arange(0, len(codes), values.itemsize // 4)
            return text_at(codes.astype(np.uint8), starts, starts + np.strings.str_len(values))
    return text_array(values.tolist())


@kernel
def gather(data: Array, starts: Ints, offsets: Ints, out: Array) -> None:
    """Fill each `out[offsets[i]:offsets[i + 1]]` from `data`, starting at `starts[i]`."""
    for i in range(len(starts)):
        source, target = starts[i], offsets[i]
        for j in range(offsets[i + 1] - target):
            out[np.uint64(target + j)] = data[np.uint64(source + j)]

"""Stretches of bytes as a column of text."""

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.io.arrow import text_array, text_from_bytes


def text_at(data: Array, starts: Ints, stops: Ints, valid: Bools | None = None) -> pa.Array:
    """What is not `valid` is null, wherever its span points."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    np.cumsum(stops - starts if valid is None else (stops - starts) * valid, out=offsets[1:])
    gather(data, np.ascontiguousarray(starts, np.int32), offsets, text := np.empty(offsets[-1], np.uint8))
    return text_from_bytes(offsets, text, valid)


def text_of(values: Array) -> pa.Array:
    """NumPy's text. Where it is ASCII of a fixed width, no string is made."""
    if len(values) > 100 and values.dtype.kind == "U" and 0 < values.nbytes < 2**33:
        codes = np.ascontiguousarray(values).view(np.uint32)
        if codes.max() < 128:
            starts = np.arange(0, len(codes), values.itemsize // 4)
            return text_at(codes.astype(np.uint8), starts, starts + np.strings.str_len(values))
    return text_array(values.tolist())


@kernel
def gather(data: Array, starts: Ints, offsets: Ints, out: Array) -> None:
    for i in range(len(starts)):
        source, target = starts[i], offsets[i]
        for j in range(offsets[i + 1] - target):
            out[np.uint64(target + j)] = data[np.uint64(source + j)]

"""Stretches of a file's bytes as a column of text."""

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.io.arrow import text_from_bytes


def text_at(data: Array, starts: Ints, stops: Ints, valid: Bools | None = None) -> pa.Array:
    """What is not `valid` is null, wherever its span points."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    np.cumsum(stops - starts if valid is None else (stops - starts) * valid, out=offsets[1:])
    gather(data, np.ascontiguousarray(starts, np.int32), offsets, text := np.empty(offsets[-1], np.uint8))
    return text_from_bytes(offsets, text, valid)


@kernel
def gather(data: Array, starts: Ints, offsets: Ints, out: Array) -> None:
    for i in range(len(starts)):
        source, target = starts[i], offsets[i]
        for j in range(offsets[i + 1] - target):
            out[np.uint64(target + j)] = data[np.uint64(source + j)]

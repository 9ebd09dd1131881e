"""Each value's place among the distinct values."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.intrinsics import address, prefetch
from fastmetrics.core.kernel import kernel
from fastmetrics.ranking.order import stable_order
from fastmetrics.ranking.ties import hashed


class Ranks(NamedTuple):
    dense: Ints  # int32, from 0
    sizes: Ints  # of each rank's tie


def ranks_of(values: Array, threads: int = 1) -> Ranks:
    """Of float32, float64 or int64 values without NaN."""
    if len(values) > 1 << 14 and (few := hashed(values)):
        slots, keys, counts = few
        used, table = np.flatnonzero(counts), np.zeros(len(keys), np.int32)
        table[used] = np.unique(keys[used], return_inverse=True)[1]  # which also joins −0 and 0
        return Ranks(table.take(slots), np.bincount(table[used], counts[used]).astype(np.int64))
    order = values.argsort() if len(values) <= 1 << 14 else stable_order(values, threads)
    dense, sizes = np.empty(len(values), np.int32), np.empty(len(values), np.int64)
    return Ranks(dense, sizes[: _number(values, order, dense, sizes)])


@kernel
def _number(values: Array, order: Ints, dense: Ints, sizes: Ints) -> int:
    rank, start, last = 0, 0, values[order[0]]
    for i in range(len(order)):
        later = order[min(i + 32, len(order) - 1)]
        prefetch(address(values, later))
        prefetch(address(dense, later))
        value = values[np.uint64(order[i])]
        rank, start = (rank + 1, i) if value != last else (rank, start)
        dense[np.uint64(order[i])], sizes[rank], last = rank, i + 1 - start, value
    return rank + 1

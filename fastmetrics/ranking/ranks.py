"""Each value's place among the distinct values."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.intrinsics import address, prefetch
from fastmetrics.core.kernel import kernel
from fastmetrics.ranking.order import stable_order
from fastmetrics.ranking.ties import ValueTable, hashed

_FEW_ROWS = 1 << 14  # for which NumPy's argsort is the quickest
_AHEAD = 32  # rows, to prefetch


class Ranks(NamedTuple):
    dense: Ints  # int32, from 0
    sizes: Ints  # of each rank's tie


def ranks_of(values: Array, threads: int = 1) -> Ranks:
    """Of float32, float64 or int64 values without NaN."""
    if len(values) <= _FEW_ROWS:
        order = values.argsort()
    elif table := hashed(values):
        return _ranks_from_table(table)
    else:
        order = stable_order(values, threads)
    dense = np.empty(len(values), np.int32)
    sizes = np.empty(len(values), np.int64)
    count = _number(values, order, dense, sizes)
    return Ranks(dense, sizes[:count])


def _ranks_from_table(table: ValueTable) -> Ranks:
    """Only the distinct values are sorted."""
    used = np.flatnonzero(table.counts)
    slot_ranks = np.zeros(len(table.values), np.int32)
    slot_ranks[used] = np.unique(table.values[used], return_inverse=True)[1]  # which also joins −0 and 0
    sizes = np.bincount(slot_ranks[used], table.counts[used]).astype(np.int64)
    return Ranks(slot_ranks.take(table.slots), sizes)


@kernel
def _number(values: Array, order: Ints, dense: Ints, sizes: Ints) -> int:
    """Write each row's rank and each rank's size, given the `order` that sorts `values`. Returns how many ranks."""
    rank = tie_start = 0
    previous = values[order[0]]
    for i in range(len(order)):
        later = order[min(i + _AHEAD, len(order) - 1)]
        prefetch(address(values, later))
        prefetch(address(dense, later))
        row = np.uint64(order[i])
        value = values[row]
        if value != previous:
            rank += 1
            tie_start = i
        dense[row] = rank
        sizes[rank] = i + 1 - tie_start
        previous = value
    return rank + 1

"""A short cut for heavily tied scores: count each distinct one, and sort only those."""

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.ranking.runs import Rows

_SLOTS = 1 << 15


def collapse_ties(flags: Bools, scores: Array) -> tuple[Bools, Rows] | None:
    """One weighted row for each distinct (flag, score); None unless that leaves far fewer rows."""
    bits = scores.view(f"u{scores.itemsize}")
    keys, counts = np.zeros(_SLOTS, bits.dtype), np.zeros((_SLOTS, 2), np.int32)
    if not _count(flags, bits, min(len(flags) // 16, _SLOTS // 3), keys, counts):
        return None
    cells = np.flatnonzero(counts.reshape(-1) != 0)
    return cells % 2 == 1, {"score": keys[cells // 2].view(scores.dtype), "weight": counts.reshape(-1)[cells] * 1.0}


@kernel
def _count(flags: Bools, bits: Array, room: int, keys: Array, counts: Ints) -> bool:
    for i in range(len(bits)):
        slot = np.uint64(bits[i]) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(49)
        while keys[slot] != bits[i]:
            if not counts[slot, 0] | counts[slot, 1]:
                keys[slot] = bits[i]
                room -= 1
                if room < 0:
                    return False
            else:
                slot = (slot + np.uint64(1)) & np.uint64(_SLOTS - 1)
        counts[slot, np.uint8(flags[i])] += 1
    return True

"""A short cut for heavily tied scores: count each distinct one, and sort only those."""

from typing import Any

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.core.rows import Rows

_SLOTS = 1 << 15


def collapse_ties(flags: Bools, scores: Array) -> tuple[Bools, Rows] | None:
    """One weighted row for each distinct (flag, score); None unless that leaves far fewer rows."""
    bits = scores.view(f"u{scores.itemsize}")
    keys, counts = np.zeros(_SLOTS, bits.dtype), np.zeros((_SLOTS, 2), np.int32)
    if not _count(flags, bits, min(len(flags) // 16, _SLOTS // 3), keys, counts):
        return None
    cells = np.flatnonzero(counts.reshape(-1) != 0)
    return cells % 2 == 1, {"score": keys[cells // 2].view(scores.dtype), "weight": counts.reshape(-1)[cells] * 1.0}


def hashed(values: Array) -> tuple[Ints, Array, Ints] | None:
    """Each value's slot in a small table, and each slot's value and count; None if the values do not fit."""
    bits = values.view(f"u{values.itemsize}")
    keys, counts, slots = np.zeros(_SLOTS, bits.dtype), np.zeros((_SLOTS, 2), np.int32), np.empty(len(bits), np.int16)
    return (slots, keys.view(values.dtype), counts[:, 0]) if _place(bits, keys, counts, slots) else None


@helper
def _slot(key: Any, keys: Array, counts: Ints) -> tuple[np.uint64, bool]:
    """Where `key` is kept, and whether it was new."""
    slot = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(49)
    while keys[slot] != key:
        if not counts[slot, 0] | counts[slot, 1]:
            keys[slot] = key
            return slot, True
        slot = (slot + np.uint64(1)) & np.uint64(_SLOTS - 1)
    return slot, False


@kernel
def _count(flags: Bools, bits: Array, room: int, keys: Array, counts: Ints) -> bool:
    for i in range(len(bits)):
        slot, new = _slot(bits[i], keys, counts)
        if new:
            room -= 1
            if room < 0:
                return False
        counts[slot, np.uint8(flags[i])] += 1
    return True


@kernel
def _place(bits: Array, keys: Array, counts: Ints, slots: Ints) -> bool:
    room = _SLOTS // 2
    for i in range(len(bits)):
        slot, new = _slot(bits[i], keys, counts)
        room -= new
        if not room:
            return False
        counts[slot, 0] += 1
        slots[i] = slot
    return True

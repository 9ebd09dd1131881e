"""A short cut for heavily tied scores: count each distinct one, and sort only those.

The counting is done in a hash table of the scores' bits, with linear probing. A slot is free while its counts are 0.
"""

from typing import Any, NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.core.rows import Rows

_SLOT_BITS = 15  # so that a slot's number fits an int16
_SLOTS = 1 << _SLOT_BITS
_GOLDEN = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, for Fibonacci hashing


def collapse_ties(flags: Bools, scores: Array) -> tuple[Bools, Rows] | None:
    """One weighted row for each distinct (flag, score); None unless that leaves far fewer rows."""
    bits = scores.view(f"u{scores.itemsize}")
    keys = np.zeros(_SLOTS, bits.dtype)
    counts = np.zeros((_SLOTS, 2), np.int32)  # by slot and flag
    most_keys = min(len(flags) // 16, _SLOTS // 3)  # past a third, probing gets slow
    if not _count(flags, bits, most_keys, keys, counts):
        return None
    used = np.flatnonzero(counts.reshape(-1) != 0)
    slots, sides = used // 2, used % 2
    weights = counts.reshape(-1)[used].astype(np.float64)
    return sides == 1, {"score": keys[slots].view(scores.dtype), "weight": weights}


class ValueTable(NamedTuple):
    slots: Ints  # of each row
    values: Array  # of each slot
    counts: Ints  # of each slot; 0 if it is free


def hashed(values: Array) -> ValueTable | None:
    """The distinct values in a small table; None if they do not fit."""
    bits = values.view(f"u{values.itemsize}")
    keys = np.zeros(_SLOTS, bits.dtype)
    counts = np.zeros((_SLOTS, 2), np.int32)
    slots = np.empty(len(bits), np.int16)
    if not _place(bits, keys, counts, slots):
        return None
    return ValueTable(slots, keys.view(values.dtype), counts[:, 0])


@helper
def _slot(key: Any, keys: Array, counts: Ints) -> tuple[np.uint64, bool]:
    """Where `key` is kept, and whether it was new."""
    slot = (np.uint64(key) * np.uint64(_GOLDEN)) >> np.uint64(64 - _SLOT_BITS)
    while keys[slot] != key:
        if (counts[slot, 0] | counts[slot, 1]) == 0:
            keys[slot] = key
            return slot, True
        slot = (slot + np.uint64(1)) & np.uint64(_SLOTS - 1)
    return slot, False


@kernel
def _count(flags: Bools, bits: Array, room: int, keys: Array, counts: Ints) -> bool:
    """Count each (key, flag). Gives up, with False, past `room` distinct keys."""
    for i in range(len(bits)):
        slot, is_new = _slot(bits[i], keys, counts)
        if is_new:
            room -= 1
            if room < 0:
                return False
        counts[slot, np.uint8(flags[i])] += 1
    return True


@kernel
def _place(bits: Array, keys: Array, counts: Ints, slots: Ints) -> bool:
    """Count each key, and note each row's slot. Gives up, with False, when the table is half full."""
    room = _SLOTS // 2
    for i in range(len(bits)):
        slot, is_new = _slot(bits[i], keys, counts)
        room -= is_new
        if room == 0:
            return False
        counts[slot, 0] += 1
        slots[i] = slot
    return True

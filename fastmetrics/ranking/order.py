"""Sorting at the speed of NumPy's vectorised sort, which its argsort is far from."""

from collections.abc import Sequence

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.core.threads import ordered_map, run_all

_WORTH_A_THREAD = 1 << 16  # rows
_LONGEST_SORT = 1 << 25  # rows, so that Ctrl-C need not wait long
_SHORT = 24  # rows, for insertion sort


def sort_in_place(arrays: Sequence[Array], threads: int) -> None:
    """Sort each array. A long one is split at its median until every thread has a share."""
    total = sum(map(len, arrays))
    if total < 2 * _WORTH_A_THREAD:
        for array in arrays:
            array.sort()
        return
    arrays = [array for array in arrays if not _put_in_order(array)]
    longest = min(max(1.3 * total / threads, _WORTH_A_THREAD), _LONGEST_SORT)

    def halves(array: Array) -> list[Array]:
        array.partition(len(array) // 2)
        return [array[: len(array) // 2], array[len(array) // 2 :]]

    while long := [array for array in arrays if len(array) > longest]:
        arrays = [array for array in arrays if len(array) <= longest]
        arrays += [half for pair in ordered_map(halves, long, threads) for half in pair]
    run_all(np.ndarray.sort, sorted(arrays, key=len, reverse=True), threads)


def _put_in_order(array: Array) -> bool:
    """Sort `array` if it ascends or descends already, as a dump of ranked scores does."""
    head = array[:64]
    if (head[1:] >= head[:-1]).all() and (array[1:] >= array[:-1]).all():
        return True
    if descends := bool((head[1:] <= head[:-1]).all() and (array[1:] <= array[:-1]).all()):
        array[:] = array[::-1]
    return descends


def stable_order(values: Array, threads: int = 1) -> Ints:
    """`np.argsort(values, kind="stable")`, for float32, float64 or signed integers without NaN.

    Each row's number rides in the low bits of its key. Where a key must lose bits to make room,
    the rows that it no longer tells apart are put in order afterwards.
    """
    if len(values) < 256:
        return np.argsort(values, kind="stable")
    bits = values.view(f"i{values.itemsize}")
    floor = int(np.iinfo(bits.dtype).min) if values.dtype.kind == "f" else 0
    low, high = (int(bits[end]) for end in (values.argmin(), values.argmax()))
    low, high = (floor - key if floor and key < 0 else key for key in (low, high))
    room = (len(values) - 1).bit_length()
    lost = max((high - low).bit_length() + room - 63, 0)
    packed = np.empty(len(values), np.int64)
    _pack(bits, floor, low, lost, room, packed)
    sort_in_place([packed], threads)
    if lost:
        crowds = np.empty((len(values) // _SHORT + 1, 2), np.int64)
        for start, stop in crowds[: _untangle(packed, room, values, crowds)].tolist():
            rows = packed[start:stop] & ((1 << room) - 1)
            packed[start:stop] = rows[stable_order(values[rows], threads)]
    packed &= (1 << room) - 1
    return packed


@kernel
def _pack(bits: Ints, floor: int, low: int, lost: int, room: int, packed: Ints) -> None:
    """A negative float's key is `floor − bits`, which orders as the float does and equates −0 with 0."""
    for i in range(len(bits)):
        key = floor - bits[i] if floor != 0 and bits[i] < 0 else np.int64(bits[i])
        packed[i] = np.int64(np.uint64(key - low) >> np.uint64(lost)) << room | i


@helper
def _insertion_sort(packed: Ints, mask: int, values: Array) -> None:
    for i in range(1, len(packed)):
        moving, j = packed[i], i
        while j and values[packed[j - 1] & mask] > values[moving & mask]:
            packed[j] = packed[j - 1]
            j -= 1
        packed[j] = moving


@kernel
def _untangle(packed: Ints, room: int, values: Array, crowds: Ints) -> int:
    """Sort short stretches of equal keys by value. List the long ones that need it, and return their number."""
    mask, start, count = (1 << room) - 1, 0, 0
    for stop in range(1, len(packed) + 1):
        if stop < len(packed) and packed[stop] >> room == packed[start] >> room:
            continue
        if stop - start > _SHORT:
            first, mixed = values[packed[start] & mask], False
            for i in range(start + 1, stop):
                mixed |= values[packed[i] & mask] != first
            crowds[count, 0], crowds[count, 1] = start, stop
            count += mixed
        elif stop - start > 1:
            _insertion_sort(packed[start:stop], mask, values)
        start = stop
    return count


@kernel
def split(flags: Bools, values: Array, out: Array, flagged: int, other: int) -> None:
    """Copy the flagged values to `out` from `flagged` on, and the rest from `other` on."""
    for i in range(len(flags)):
        out[np.uint64(flagged if flags[i] else other)] = values[i]
        flagged += flags[i]
        other += not flags[i]


def grouped_order(keys: Ints, order: Ints | None = None) -> Ints:
    """`order` (by default every row), rearranged stably by small integer keys."""
    order = np.arange(len(keys)) if order is None else order
    low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, 0)
    if high - low > 8 * len(order):
        return order[stable_order(keys[order])]
    out = np.empty_like(order)
    _counting_sort(keys, order, low, np.zeros(high - low + 2, np.int64), out)
    return out


def members(codes: Ints, count: int) -> list[Ints]:
    """The rows that have each code under `count`."""
    return np.split(grouped_order(codes), np.bincount(codes, minlength=count).cumsum())[:count]


@kernel
def _counting_sort(keys: Ints, order: Ints, low: int, cursors: Ints, out: Ints) -> None:
    for row in order:
        cursors[np.uint64(keys[np.uint64(row)] - low + 1)] += 1
    for key in range(1, len(cursors)):
        cursors[key] += cursors[key - 1]
    for row in order:
        own = np.uint64(keys[np.uint64(row)] - low)
        out[np.uint64(cursors[own])] = row
        cursors[own] += 1


def distinct(ordered: Array) -> Array:
    """The different values of a sorted array."""
    return ordered[np.append(ordered[1:] != ordered[:-1], True)] if len(ordered) else ordered


def equal_pairs(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """The indices i and j of every `left[i] == right[j]`."""
    order = stable_order(right)
    starts, stops = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    counts = stops - starts
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(np.arange(len(left)), counts), order[np.repeat(starts, counts) + within]

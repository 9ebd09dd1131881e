"""Sorting at the speed of NumPy's vectorised sort, which its argsort is far from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.core.threads import ordered_map, run_all

_WORTH_A_THREAD = 1 << 16  # rows
_LONGEST_SORT = 1 << 25  # rows, so that Ctrl-C need not wait long
_SHORT = 24  # rows, for insertion sort
_UNEVEN = 1.3  # how far a piece may exceed a thread's share before halving it pays


def sort_in_place(arrays: Sequence[Array], threads: int) -> None:
    """Sort each array. A long one is split at its median until every thread has a share."""
    total = sum(map(len, arrays))
    if total < 2 * _WORTH_A_THREAD:
        for array in arrays:
            array.sort()
        return
    arrays = [array for array in arrays if not _put_in_order(array)]
    longest = min(max(_UNEVEN * total / threads, _WORTH_A_THREAD), _LONGEST_SORT)

    def halves(array: Array) -> list[Array]:
        array.partition(len(array) // 2)
        return [array[: len(array) // 2], array[len(array) // 2 :]]

    while long := [array for array in arrays if len(array) > longest]:
        arrays = [array for array in arrays if len(array) <= longest]
        arrays += [half for pair in ordered_map(halves, long, threads) for half in pair]
    run_all(np.ndarray.sort, sorted(arrays, key=len, reverse=True), threads)


def _put_in_order(array: Array) -> bool:
    """Sort `array` if it ascends or descends already, as a dump of ranked scores does. Returns whether it did."""
    head = array[:64]  # which settles it for shuffled rows
    if (head[1:] >= head[:-1]).all() and (array[1:] >= array[:-1]).all():
        return True
    if (head[1:] <= head[:-1]).all() and (array[1:] <= array[:-1]).all():
        array[:] = array[::-1]
        return True
    return False


class _Packing(NamedTuple):
    """How a value and its row's number share the 63 bits of a positive int64."""

    float_floor: int  # the bits of −0.0 as a signed integer; 0 if the values are integers
    lowest_key: int  # is subtracted from every key
    lost_bits: int  # are dropped from the low end of every key
    row_bits: int


def stable_order(values: Array, threads: int = 1) -> Ints:
    """`np.argsort(values, kind="stable")`, for float32, float64 or signed integers without NaN.

    Each value becomes an integer key, with its row's number in the low bits, and a plain sort does the rest. Where a
    key must lose bits to make room, the rows that it no longer tells apart are put in order afterwards.
    """
    if len(values) < 256:
        return np.argsort(values, kind="stable")
    bits = values.view(f"i{values.itemsize}")
    packing = _packing(values, bits)
    row_mask = (1 << packing.row_bits) - 1
    packed = np.empty(len(values), np.int64)
    _pack(bits, *packing, packed)
    sort_in_place([packed], threads)
    if packing.lost_bits:
        unsorted = np.empty((len(values) // _SHORT + 1, 2), np.int64)
        count = _untangle(packed, packing.row_bits, values, unsorted)
        for start, stop in unsorted[:count].tolist():
            rows = packed[start:stop] & row_mask
            packed[start:stop] = rows[stable_order(values[rows], threads)]  # they span less, so fewer bits are lost
    packed &= row_mask
    return packed


def _packing(values: Array, bits: Ints) -> _Packing:
    float_floor = int(np.iinfo(bits.dtype).min) if values.dtype.kind == "f" else 0
    ends = int(bits[values.argmin()]), int(bits[values.argmax()])
    lowest_key, highest_key = (float_floor - end if float_floor and end < 0 else end for end in ends)  # as in `_pack`
    key_bits = (highest_key - lowest_key).bit_length()
    row_bits = (len(values) - 1).bit_length()
    return _Packing(float_floor, lowest_key, max(key_bits + row_bits - 63, 0), row_bits)


@kernel
def _pack(bits: Ints, float_floor: int, lowest_key: int, lost_bits: int, row_bits: int, packed: Ints) -> None:
    """A negative float's key is `float_floor − bits`, which orders as the float does and equates −0 with 0."""
    for i in range(len(bits)):
        key = float_floor - bits[i] if float_floor != 0 and bits[i] < 0 else np.int64(bits[i])
        shortened = np.int64(np.uint64(key - lowest_key) >> np.uint64(lost_bits))
        packed[i] = (shortened << row_bits) | i


@helper
def _insertion_sort(packed: Ints, row_mask: int, values: Array) -> None:
    for i in range(1, len(packed)):
        moving = packed[i]
        j = i
        while j > 0 and values[packed[j - 1] & row_mask] > values[moving & row_mask]:
            packed[j] = packed[j - 1]
            j -= 1
        packed[j] = moving


@kernel
def _untangle(packed: Ints, row_bits: int, values: Array, unsorted: Ints) -> int:
    """Sort short stretches of equal keys by value.

    Each long one whose values differ gets a row (start, stop) of `unsorted`. Returns the number of those.
    """
    row_mask = (1 << row_bits) - 1
    start = count = 0
    for stop in range(1, len(packed) + 1):
        if stop < len(packed) and (packed[stop] >> row_bits) == (packed[start] >> row_bits):
            continue
        if stop - start > _SHORT:
            first = values[packed[start] & row_mask]
            differ = False
            for i in range(start + 1, stop):
                differ |= values[packed[i] & row_mask] != first
            if differ:
                unsorted[count, 0], unsorted[count, 1] = start, stop
                count += 1
        elif stop - start > 1:
            _insertion_sort(packed[start:stop], row_mask, values)
        start = stop
    return count


@kernel
def split(flags: Bools, values: Array, out: Array, next_flagged: int, next_other: int) -> None:
    """Copy the flagged values to `out` from `next_flagged` on, and the rest from `next_other` on."""
    for i in range(len(flags)):  # branch-free, since the flags cannot be predicted
        out[np.uint64(next_flagged if flags[i] else next_other)] = values[i]
        next_flagged += flags[i]
        next_other += not flags[i]


def grouped_order(keys: Ints, order: Ints | None = None) -> Ints:
    """`order` (by default every row), rearranged stably by small integer keys."""
    order = np.arange(len(keys)) if order is None else order
    low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, 0)
    if high - low > 8 * len(order):  # too sparse to count
        return order[stable_order(keys[order])]
    out = np.empty_like(order)
    _counting_sort(keys, order, low, np.zeros(high - low + 2, np.int64), out)
    return out


def members(codes: Ints, count: int) -> list[Ints]:
    """The rows that have each code under `count`."""
    return np.split(grouped_order(codes), np.bincount(codes, minlength=count).cumsum())[:count]


@kernel
def _counting_sort(keys: Ints, order: Ints, low: int, cursors: Ints, out: Ints) -> None:
    """`cursors` starts as zeros: one for each key from `low` to the highest, and one more."""
    for row in order:
        cursors[np.uint64(keys[np.uint64(row)] - low + 1)] += 1
    for key in range(1, len(cursors)):
        cursors[key] += cursors[key - 1]
    for row in order:
        bucket = np.uint64(keys[np.uint64(row)] - low)
        out[np.uint64(cursors[bucket])] = row
        cursors[bucket] += 1


def distinct(ordered: Array) -> Array:
    """The different values of a sorted array."""
    return ordered[np.append(ordered[1:] != ordered[:-1], True)] if len(ordered) else ordered


def equal_pairs(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """The indices i and j of every `left[i] == right[j]`."""
    order = stable_order(right)
    ordered = right[order]
    starts = ordered.searchsorted(left, "left")
    counts = ordered.searchsorted(left, "right") - starts
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)  # 0, 1 … for each i
    return np.repeat(np.arange(len(left)), counts), order[np.repeat(starts, counts) + within]


def least(values: Floats, count: int) -> Ints:
    """The places of the `count` least values, and of those that tie with them."""
    if len(values) <= count:
        return np.arange(len(values))
    return np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])

"""Dense integer codes for text keys. Arrow's dictionary encoding cannot be continued across batches."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.intrinsics import address, load_word
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.io.arrow import text_buffers, text_from_bytes, validity

ABSENT = -1
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, as in Fibonacci hashing
_SLOTS_IN_CACHE = 1 << 17  # half a megabyte


class _Table(NamedTuple):
    """A hash table with linear probing, at most half full."""

    slots: Ints  # a power of two of them; each holds a code or ABSENT
    offsets: Ints  # key i is data[offsets[i]:offsets[i + 1]]
    data: Array


class Codebook:
    """Numbers keys from 0, in order of first appearance. A code never changes."""

    def __init__(self, keys: pa.Array | None = None) -> None:
        self._table = _Table(np.full(2, ABSENT, np.int32), np.zeros(1, np.int64), np.empty(0, np.uint8))
        self._count = 0
        if keys is not None:
            self.add(keys)

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> pa.Array:
        return text_from_bytes(self._table.offsets[: self._count + 1], self._table.data)

    def find(self, keys: pa.Array) -> Ints:
        """Each key's code; `ABSENT` for a null or an unknown key."""
        if not self._count:
            return np.full(len(keys), ABSENT, np.int32)
        return self._look_up(keys, add=False)

    def add(self, keys: pa.Array) -> Ints:
        """As `find`, but unknown keys are given new codes."""
        if not len(keys):
            return np.empty(0, np.int32)
        offsets, _ = text_buffers(keys)
        self._reserve(self._count + len(keys), self._table.offsets[self._count] + offsets[-1] - offsets[0])
        return self._look_up(keys, add=True)

    def _look_up(self, keys: pa.Array, add: bool) -> Ints:
        codes = np.empty(len(keys), np.int32)
        self._count = _encode(self._table, self._count, *text_buffers(keys), validity(keys), add, codes)
        return codes

    def _reserve(self, count: int, size: int) -> None:
        """Make room for `count` keys of `size` bytes in all."""
        slots, offsets, data = self._table
        if size > len(data):
            self._table = _Table(slots, offsets, np.concatenate([data, np.empty(size, np.uint8)]))
        if count >= len(offsets):
            room = 1 << count.bit_length()
            # A key that meets a taken slot costs a mispredicted branch, so a table is sparse while it fits the cache.
            slot_count = max(2 * room, min(32 * room, _SLOTS_IN_CACHE))
            grown = Codebook()
            grown._table = _Table(
                np.full(slot_count, ABSENT, np.int32), np.zeros(room + 1, np.int64), np.empty_like(self._table.data)
            )
            if self._count:
                grown._look_up(self.keys, add=True)
            self._table = grown._table


@helper
def _word(data: Array, at: int, size: int) -> np.uint64:
    """Up to eight of the `size` bytes at `at`, little-endian and padded with zeros."""
    if at + 8 <= len(data):
        excess_bits = np.uint64(8 * max(8 - size, 0))
        return np.uint64((load_word(address(data, at)) << excess_bits) >> excess_bits)
    word = np.uint64(0)
    for k in range(size):
        word |= np.uint64(data[at + k]) << np.uint64(8 * k)
    return word


@helper
def _same(a: Array, i: int, b: Array, j: int, size: int) -> bool:
    """Whether the `size` bytes at `a[i]` are those at `b[j]`."""
    difference = np.uint64(0)
    for k in range(0, size, 8):
        difference |= _word(a, i + k, size - k) ^ _word(b, j + k, size - k)
    return not difference


@helper
def _digest(data: Array, start: int, size: int) -> np.uint64:
    """A multiply-xorshift hash, a word at a time. It must never change: see `digests`."""
    digest = np.uint64(size)
    for k in range(0, size, 8):
        digest = (digest ^ _word(data, start + k, size - k)) * _MIXER
        digest ^= digest >> np.uint64(32)
    return np.uint64(digest * _MIXER)


@helper
def _hash(data: Array, start: int, size: int) -> np.int64:
    """The digest's top 31 bits, which are the best mixed, and fit an int32."""
    return np.int64(_digest(data, start, size) >> np.uint64(33))


def digests(keys: pa.Array) -> Array:
    """64 bits for each key, and 1 for a null. Baselines store sums of these, so they must never change."""
    out = np.empty(len(keys), np.uint64)
    _digest_rows(*text_buffers(keys), validity(keys), out)
    return out


@kernel
def _digest_rows(offsets: Ints, data: Array, valid: Bools, out: Array) -> None:
    for i in range(len(out)):
        out[i] = _digest(data, offsets[i], offsets[i + 1] - offsets[i]) if valid[i] else np.uint64(1)


def hashes(keys: pa.Array, rows: Ints) -> Ints:
    """A number for each of `rows` that is equal for equal keys, and not negative. A null has its row."""
    out = np.empty(len(rows), np.int32)
    _hash_rows(*text_buffers(keys), validity(keys), rows, out)
    return out


@kernel
def _hash_rows(offsets: Ints, data: Array, valid: Bools, rows: Ints, out: Ints) -> None:
    for i, row in enumerate(rows):
        out[i] = _hash(data, offsets[row], offsets[row + 1] - offsets[row]) if valid[row] else row


@kernel
def _encode(table: _Table, count: int, offsets: Ints, data: Array, valid: Bools, add: bool, codes: Ints) -> int:
    """Fill in `codes`, and return the number of keys now in the table."""
    slots, starts, known = table
    mask = len(slots) - 1
    for i in range(len(codes)):
        if not valid[i]:
            codes[i] = ABSENT
            continue
        start, size = offsets[i], offsets[i + 1] - offsets[i]
        slot = _hash(data, start, size) & mask
        while slots[slot] != ABSENT:
            code = slots[slot]
            if starts[code + 1] - starts[code] == size and _same(known, starts[code], data, start, size):
                break
            slot = (slot + 1) & mask
        if slots[slot] == ABSENT and add:
            slots[slot] = count
            for k in range(size):
                known[starts[count] + k] = data[start + k]
            starts[count + 1] = starts[count] + size
            count += 1
        codes[i] = slots[slot]
    return count


class Index:
    """Finds the places of keys that may repeat. Such a key gives its first place, or else `if_repeated`."""

    def __init__(self, keys: pa.Array, *, if_repeated: int | None = None) -> None:
        self._book = Codebook()
        codes = self._book.add(keys)
        self._places = np.full(len(self._book) + 1, ABSENT, np.int32)  # by code; ABSENT indexes the extra last one
        self._places[codes[::-1]] = np.arange(len(keys))[::-1]  # backwards, as the last write stays
        self._places[ABSENT] = ABSENT
        if if_repeated is not None:
            counts = np.bincount(codes[codes != ABSENT])
            self._places[np.flatnonzero(counts > 1)] = if_repeated

    def find(self, keys: pa.Array) -> Ints:
        return self._places[self._book.find(keys)]

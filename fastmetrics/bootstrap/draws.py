"""How often each unit counts in each replicate.

A weight is a Poisson(1) draw that follows from the seed, the replicate's number and the unit's key alone. So two runs
on one evaluation set draw the same samples, on any machine. Stored reports rely on that: the draws must never change.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.core.options import Options
from fastmetrics.io.arrow import validity
from fastmetrics.io.codebook import ABSENT, Codebook, digests
from fastmetrics.io.request import Column

type Weights = Array
"""uint8 (units, replicates). Kernels put the replicates in the lanes of their vectors."""

UNIT = "unit"  # the name of a column of units
ROW_ID = "row id"  # the role of the column that names rows
ROW_UNITS = 4093  # rows are dealt into so many units: by their ids, or else in turn. A prime suits any periodic order
DRAWS_PER_HASH = 4  # of 16 bits each
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Units(NamedTuple):
    """What was sampled, and so is resampled."""

    noun: str
    keys: Array  # uint64

    @classmethod
    def named(cls, noun: str, names: pa.Array) -> Self:
        """A unit for each name. One that is null goes by its place."""
        return cls(noun, np.where(validity(names), digests(names), np.arange(len(names), dtype=np.uint64)))

    @classmethod
    def of_rows(cls, noun: str = "rows") -> Self:
        return cls(noun, np.arange(ROW_UNITS, dtype=np.uint64))

    @classmethod
    def sharing(cls, noun: str, names: pa.Array, own_keys: Array) -> tuple[Self, Ints]:
        """The units of rows that may share a name, and each row's. One without a name goes by its `own_keys`."""
        book = Codebook()
        codes = book.add(names)
        nameless = np.flatnonzero(codes == ABSENT)
        codes[nameless] = len(book) + np.arange(len(nameless))
        return cls(noun, np.append(digests(book.keys), own_keys[nameless].astype(np.uint64))), codes

    def weights(self, seed: int, replicates: range) -> Weights:
        """`replicates` starts at a multiple of `DRAWS_PER_HASH`."""
        weights = np.empty((len(self.keys), len(replicates)), np.uint8)
        _draw(self.keys, np.uint64(seed), replicates.start // DRAWS_PER_HASH, _POISSON, weights)
        return weights


def units_of_rows(first: int, ids: pa.Array) -> Ints:
    """A shard's own units for rows from its number `first`. Those that go by their id come after the others."""
    in_turn = (np.arange(len(ids)) + first) % ROW_UNITS
    if ids.null_count == len(ids):
        return in_turn.astype(np.int32)
    by_id = ROW_UNITS + (digests(ids) % np.uint64(ROW_UNITS)).astype(np.int64)
    return np.where(validity(ids), by_id, in_turn).astype(np.int32)


def units_of_shard(first: int) -> Ints:
    """The table from a shard's own units to those of the whole input, in which it starts at row `first`."""
    units = np.arange(ROW_UNITS, dtype=np.int32)
    return np.append((units + first % ROW_UNITS) % ROW_UNITS, units)


def id_column(options: Options) -> dict[str, Column]:
    """What to request from a source whose rows are resampled."""
    return {ROW_ID: Column("id", required=False, option="")} if options.bootstrap else {}


def _poisson_table() -> Array:
    """The draw for each 16-bit number: the inverse of the distribution function."""
    shares = np.cumsum([math.exp(-1) / math.factorial(count) for count in range(12)])
    return np.searchsorted(shares, (np.arange(2**16) + 0.5) / 2**16).astype(np.uint8)


_POISSON = _poisson_table()


@helper
def _mixed(word: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def _draw(keys: Array, seed: np.uint64, first_hash: int, table: Array, out: Array) -> None:
    for unit in range(len(keys)):
        stream = _mixed(keys[unit] + _mixed(seed + _GOLDEN))
        weights = out[unit]
        for start in range(0, len(weights), DRAWS_PER_HASH):
            bits = _mixed(stream + np.uint64(first_hash + start // DRAWS_PER_HASH + 1) * _GOLDEN)
            for lane in range(start, min(start + DRAWS_PER_HASH, len(weights))):
                weights[lane] = table[bits & np.uint64(0xFFFF)]
                bits >>= np.uint64(16)

"""A digest of what a report was measured on: its truth, labels and identities, and never the model's outputs."""

import hashlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array
from fastmetrics.core.kernel import kernel
from fastmetrics.io.arrow import to_numpy
from fastmetrics.io.codebook import digests

type Facts = tuple[str, Sequence[Any]]
"""The name of a part of an evaluation set, and columns of some of its rows: text, numbers or vectors."""

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def digest_of(facts: Iterable[Facts]) -> str:
    """Equal for the same rows in any order, however they are stored or split. Baselines hold these."""
    sums: dict[str, int] = {}
    for part, columns in facts:
        sums[part] = (sums.get(part, 0) + int(row_digests(columns).sum())) % 2**64
    return hashlib.sha256(repr(sorted(sums.items())).encode()).hexdigest()[:16]


def row_digests(columns: Sequence[Any]) -> Array:
    rows = np.zeros(len(columns[0]), np.uint64)
    for words in itertools.chain.from_iterable(map(_words, columns)):
        _mix_in(np.ascontiguousarray(words), rows)
    return rows


def _words(column: Array | pa.Array) -> list[Array]:
    """A column of text, numbers or vectors, as columns of integers. Numbers count as far as float32 holds them."""
    if isinstance(column, pa.DictionaryArray):  # as the text that it stands for
        return [digests(column.dictionary)[to_numpy(column.indices)]]
    if isinstance(column, pa.Array):
        return [digests(column)]
    with np.errstate(over="ignore"):
        numbers = np.nan_to_num(column.astype(np.float32) + np.float32(0), nan=-np.inf, neginf=-np.inf)
    return list(numbers.reshape(len(numbers), -1).view(np.uint32).T) if len(numbers) else []


@kernel
def _mix_in(words: Array, rows: Array) -> None:
    for i in range(len(rows)):
        row = (rows[i] + np.uint64(words[i]) + np.uint64(1)) * _MIXER
        rows[i] = row ^ (row >> np.uint64(29))

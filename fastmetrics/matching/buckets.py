"""Rows collected in any order, and read back by ranges of a small integer key. Past a budget they spill."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Ints
from fastmetrics.core.backlog import shallow_copy
from fastmetrics.core.rows import Rows
from fastmetrics.io.spill import Sliceable, SpillArea, held
from fastmetrics.io.state import Record
from fastmetrics.ranking.order import grouped_order

_SPILLED_ROWS = 1 << 20  # per run


class KeyedRun(NamedTuple):
    """Rows by ascending key, in the order of arrival within a key."""

    keys: Ints  # distinct
    starts: Ints
    rows: Mapping[str, Sliceable]

    @classmethod
    def of(cls, keys: Ints, rows: Rows) -> Self:
        """A sorted copy of `rows`."""
        order = grouped_order(keys)
        keys = keys.take(order)
        starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])[: len(keys) + 1]
        return cls(keys[starts[:-1]], starts, {name: column.take(order, axis=0) for name, column in rows.items()})

    def in_memory(self) -> Self:
        return self._replace(rows={name: held(column, 0, len(column)) for name, column in self.rows.items()})

    def records(self) -> Iterator[Record]:
        yield "run", list(self.rows)
        yield from {"keys": self.keys, "starts": self.starts}.items()
        yield from ((name, column[:]) for name, column in self.rows.items())

    @classmethod
    def from_records(cls, records: Iterator[Record]) -> Iterator[Self]:
        for _, names in records:
            yield cls(next(records)[1], next(records)[1], dict(next(records) for _ in names))


class Buckets:
    def __init__(self, budget: float, disk: SpillArea) -> None:
        self._budget, self._disk = budget, disk
        self._parked: list[KeyedRun] = []
        self._held: list[KeyedRun] = []
        self._size = 0

    @property
    def runs(self) -> list[KeyedRun]:
        return self._parked + self._held

    def copy(self) -> Self:
        twin = shallow_copy(self)
        twin._parked, twin._held = self._parked.copy(), self._held.copy()
        return twin

    def add(self, run: KeyedRun) -> None:
        if not len(run.keys):
            return
        self._held.append(run)
        self._size += 12 * len(run.keys) + sum(column[:].nbytes for column in run.rows.values())
        if self._size > self._budget:
            # Merging first keeps the runs few, so that reading a range stays cheap for shuffled input.
            for keys in key_ranges(key_sizes(self._held), _SPILLED_ROWS):
                merged = KeyedRun.of(*read(self._held, keys))
                self._parked.append(merged._replace(rows={n: self._disk.park(c[:]) for n, c in merged.rows.items()}))
            self._held, self._size = [], 0


def key_sizes(runs: Sequence[KeyedRun], count: int = 0) -> Ints:
    """The number of rows of each key."""
    sizes = np.zeros(max([count, *(run.keys[-1] + 1 for run in runs)]), np.int64)
    for run in runs:
        sizes[run.keys] += np.diff(run.starts)
    return sizes


def key_ranges(sizes: Ints, rows: int) -> Iterator[range]:
    """Consecutive ranges of keys with about so many rows, leaving out those with none. A key is never split."""
    ends = np.cumsum(sizes)
    start = int(ends.searchsorted(1))
    while start < len(sizes):
        before = ends[start] - sizes[start]
        stop = max(int(ends.searchsorted(before + rows, "right")), start + 1)
        if ends[stop - 1] > before:
            yield range(start, stop)
        start = stop


def read(runs: Iterable[KeyedRun], keys: range) -> tuple[Ints, Rows]:
    """The keys and rows in a range, run after run."""
    parts = []
    for run in runs:
        if run.keys[0] < keys.stop and run.keys[-1] >= keys.start:
            first, last = run.keys.searchsorted([keys.start, keys.stop])
            parts.append((run, run.keys[first:last], run.starts[first : last + 1]))
    if not parts:
        return np.empty(0, np.int32), {}
    total, rows = sum(starts[-1] - starts[0] for *_, starts in parts), {}
    for name, example in parts[0][0].rows.items():
        kind = np.result_type(*(run.rows[name].dtype for run, *_ in parts))
        rows[name], at = np.empty((total, *example[:0].shape[1:]), kind), 0
        for run, _, starts in parts:
            rows[name][at : at + starts[-1] - starts[0]] = run.rows[name][starts[0] : starts[-1]]
            at += starts[-1] - starts[0]
    sizes = np.concatenate([starts[1:] - starts[:-1] for *_, starts in parts])
    return np.repeat(np.concatenate([own for _, own, _ in parts]), sizes), rows

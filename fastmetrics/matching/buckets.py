"""Rows collected in any order, and read back by ranges of a small integer key. Past a budget they spill."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Ints
from fastmetrics.core.rows import Rows
from fastmetrics.io.spill import Room, Sliceable, held
from fastmetrics.ranking.order import grouped_order

_MERGED_ROWS = 1 << 18  # per run
_ROWS_PER_PART = 1 << 18
_BYTES_PER_KEY = 12  # an int32 key and an int64 start


class KeyedRun(NamedTuple):
    """Rows by ascending key, in the order of arrival within a key."""

    keys: Ints  # distinct
    starts: Ints  # of each key's rows, and lastly their number
    rows: Mapping[str, Sliceable]

    @classmethod
    def of(cls, keys: Ints, rows: Rows) -> Self:
        """A sorted copy of `rows`."""
        order = grouped_order(keys)
        keys = keys.take(order)
        changes = np.flatnonzero(keys[1:] != keys[:-1]) + 1
        starts = np.concatenate([[0], changes, [len(keys)]]) if len(keys) else np.zeros(1, np.int64)
        return cls(keys[starts[:-1]], starts, {name: column.take(order, axis=0) for name, column in rows.items()})

    def in_memory(self) -> Self:
        return self._replace(rows={name: held(column, 0, len(column)) for name, column in self.rows.items()})


@dataclass
class Buckets:
    earlier: list[KeyedRun] = field(default_factory=list)  # merged, and perhaps on disk
    recent: list[KeyedRun] = field(default_factory=list)  # as they came
    size: int = 0  # of those, in bytes

    @property
    def runs(self) -> list[KeyedRun]:
        return self.earlier + self.recent

    def add(self, run: KeyedRun, room: Room) -> None:
        if not len(run.keys):
            return
        self.recent.append(run)
        self.size += _BYTES_PER_KEY * len(run.keys) + sum(column[:].nbytes for column in run.rows.values())
        if self.size > room.size:
            for merged in _merged(self.recent):
                parked = {name: room.disk.park(column[:]) for name, column in merged.rows.items()}
                self.earlier.append(merged._replace(rows=parked))
            self.recent = []
            self.size = 0

    def all_merged(self) -> Self:
        return type(self)([*self.earlier, *_merged(self.recent)])


def _merged(runs: Sequence[KeyedRun]) -> Iterator[KeyedRun]:
    """Few runs whose keys do not overlap. So a range is cheap to read from disk, even for shuffled input."""
    for keys in key_ranges(key_sizes(runs), _MERGED_ROWS):
        yield KeyedRun.of(*read(runs, keys))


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


def parts_of(runs: Iterable[KeyedRun], key: int) -> Iterator[Rows]:
    """The rows of one key, as `read` orders them, a part at a time."""
    for run in runs:
        place = run.keys.searchsorted(key)
        if place < len(run.keys) and run.keys[place] == key:
            stop = run.starts[place + 1]
            for start in range(run.starts[place], stop, _ROWS_PER_PART):
                yield {name: column[start : min(start + _ROWS_PER_PART, stop)] for name, column in run.rows.items()}


class _Stretch(NamedTuple):
    """A run's share of a range of keys."""

    run: KeyedRun
    keys: Ints
    starts: Ints


def read(runs: Iterable[KeyedRun], keys: range) -> tuple[Ints, Rows]:
    """The keys and rows in a range, run after run."""
    stretches = []
    for run in runs:
        if run.keys[0] < keys.stop and run.keys[-1] >= keys.start:
            first, last = run.keys.searchsorted([keys.start, keys.stop])
            stretches.append(_Stretch(run, run.keys[first:last], run.starts[first : last + 1]))
    if not stretches:
        return np.empty(0, np.int32), {}
    sizes = np.concatenate([stretch.starts[1:] - stretch.starts[:-1] for stretch in stretches])
    row_keys = np.repeat(np.concatenate([stretch.keys for stretch in stretches]), sizes)
    rows = {}
    for name, example in stretches[0].run.rows.items():
        dtype = np.result_type(*(stretch.run.rows[name].dtype for stretch in stretches))
        rows[name] = np.empty((len(row_keys), *example[:0].shape[1:]), dtype)
        filled = 0
        for run, _, starts in stretches:  # one at a time, since each range on disk holds a file descriptor
            part = run.rows[name][starts[0] : starts[-1]]
            rows[name][filled : filled + len(part)] = part
            filled += len(part)
    return row_keys, rows

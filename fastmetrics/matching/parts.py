"""Checked predictions by item, as an evaluator holds them: here, or on the workers that read them."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.cluster import Cluster, Future
from fastmetrics.core.arrays import Array
from fastmetrics.core.backlog import Backlog
from fastmetrics.core.rows import Rows
from fastmetrics.matching.buckets import Buckets, KeyedRun, read


class Read(NamedTuple):
    """What a worker holds."""

    runs: list[KeyedRun]
    counts: Counter[str]


class Collected(NamedTuple):
    buckets: Buckets
    backlog: Backlog[Rows]
    counts: Counter[str]

    def copy(self) -> Self:
        return type(self)(self.buckets.copy(), self.backlog.copy(), self.counts.copy())

    def runs(self) -> list[KeyedRun]:
        return self.buckets.runs + [run for run in map(by_item, self.backlog.rest()) if len(run.keys)]


def by_item(rows: Rows) -> KeyedRun:
    return KeyedRun.of(rows["item"], {name: _narrowed(column) for name, column in rows.items() if name != "item"})


def _narrowed(column: Array) -> Array:
    """As float32 where that loses nothing, as with most models' outputs."""
    with np.errstate(over="ignore"):
        if column.dtype != np.float64 or (column[:8].astype(np.float32) != column[:8]).any():
            return column
        return narrow if ((narrow := column.astype(np.float32)) == column).all() else column


class Remote(NamedTuple):
    cluster: Cluster
    future: Future  # of a `Read`
    counts: Counter[str]
    items: range  # from its first to its last

    @classmethod
    def of(cls, cluster: Cluster, futures: list[Future]) -> Iterator[Self]:
        """Waits for the reading, so that bad input shows at once."""
        summaries = cluster.results([cluster.submit(_summary, future) for future in futures])
        return (cls(cluster, future, *summary) for future, summary in zip(futures, summaries, strict=True))

    def runs(self) -> list[KeyedRun]:
        runs: list[KeyedRun] = self.cluster.client.gather(self.future).runs
        return runs


type Part = Collected | Remote


def shares(part: Part, ranges: list[range], cluster: Cluster) -> list[list[KeyedRun] | Future]:
    """A part's runs in each range of items, as the arguments of tasks on `cluster`."""
    if isinstance(part, Collected) or part.cluster.client is not cluster.client:
        found = Read(part.runs(), part.counts)
        return [_within(found, items) for items in ranges]
    first, stop = part.items.start, part.items.stop
    return [
        cluster.submit(_within, part.future, own) if first < own.stop and own.start < stop else [] for own in ranges
    ]


def _summary(found: Read) -> tuple[Counter[str], range]:
    runs, counts = found
    ends = [int(run.keys[end]) for run in runs for end in (0, -1)]
    return counts, range(min(ends, default=0), max(ends, default=-1) + 1)


def _within(found: Read, items: range) -> list[KeyedRun]:
    keys, rows = read(found.runs, items)
    return [KeyedRun.of(keys, rows)] if len(keys) else []

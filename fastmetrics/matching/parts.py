"""Checked predictions by item, as an evaluator holds them: here, or on the workers that read them."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fastmetrics.cluster import Cluster, Future
from fastmetrics.core.arrays import Array
from fastmetrics.core.backlog import Backlog
from fastmetrics.matching.buckets import Buckets, KeyedRun, read
from fastmetrics.ranking.runs import Rows

_Read: TypeAlias = tuple[list[KeyedRun], Counter[str]]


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
    future: Future  # of runs and counts
    counts: Counter[str]
    items: range  # from its first to its last

    @classmethod
    def of(cls, cluster: Cluster, futures: list[Future]) -> Iterator[Self]:
        """Waits for the reading, so that bad input shows at once."""
        summaries = cluster.client.gather([cluster.submit(_summary, future) for future in futures])
        return (cls(cluster, future, *summary) for future, summary in zip(futures, summaries, strict=True))

    def runs(self) -> list[KeyedRun]:
        runs: list[KeyedRun] = self.cluster.client.gather(self.future)[0]
        return runs


Part: TypeAlias = Collected | Remote


def share(part: Part, items: range, cluster: Cluster) -> list[KeyedRun] | Future:
    """The runs of some of a part's items, as the argument of a task on `cluster`."""
    if isinstance(part, Collected) or part.cluster.client is not cluster.client:
        return _within((part.runs(), part.counts), items)
    meet = part.items.start < items.stop and items.start < part.items.stop
    return cluster.submit(_within, part.future, items) if meet else []


def _summary(found: _Read) -> tuple[Counter[str], range]:
    runs, counts = found
    ends = [int(run.keys[end]) for run in runs for end in (0, -1)]
    return counts, range(min(ends, default=0), max(ends, default=-1) + 1)


def _within(found: _Read, items: range) -> list[KeyedRun]:
    keys, rows = read(found[0], items)
    return [KeyedRun.of(keys, rows)] if len(keys) else []

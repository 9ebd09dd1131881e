"""Checked predictions by item, as an evaluator holds them: here, or on the workers that read them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.rows import Rows
from fastmetrics.engine.cluster import Cluster, Future
from fastmetrics.engine.state import State
from fastmetrics.matching.buckets import Buckets, KeyedRun, read


@dataclass(kw_only=True)
class Predictions(State):
    buckets: Buckets = field(default_factory=Buckets)
    stored: int = 0  # rows in those; one prediction may take several

    def runs(self) -> list[KeyedRun]:
        return self.buckets.runs

    def shares(self, ranges: list[range], cluster: Cluster) -> list[list[KeyedRun] | Future]:
        """The runs in each range of items, as the arguments of tasks on `cluster`."""
        runs = self.runs()
        return [_within(runs, items) for items in ranges]


def by_item(rows: Rows) -> KeyedRun:
    return KeyedRun.of(rows["item"], {name: _narrowed(column) for name, column in rows.items() if name != "item"})


def _narrowed(column: Array) -> Array:
    """As float32 where that loses nothing, as with most models' outputs. The first few values often rule it out."""
    with np.errstate(over="ignore"):
        if column.dtype != np.float64 or (column[:8].astype(np.float32) != column[:8]).any():
            return column
        narrow = column.astype(np.float32)
    return narrow if (narrow == column).all() else column


class _Summary(NamedTuple):
    rows: int
    dropped: int
    events: Counter[str]
    items: range


@dataclass(kw_only=True)
class RemotePredictions(Predictions):
    """Its counts are here, and its rows on a worker. It is never saved or extended."""

    cluster: Cluster
    future: Future  # of the `Predictions`
    items: range  # from its first to its last

    @classmethod
    def of(cls, cluster: Cluster, futures: list[Future]) -> Iterator[Self]:
        """Waits for the reading, so that bad input shows at once."""
        summaries = cluster.results([cluster.submit(_summary, future) for future in futures])
        for future, summary in zip(futures, summaries, strict=True):
            yield cls(cluster=cluster, future=future, **summary._asdict())

    def runs(self) -> list[KeyedRun]:
        state: Predictions = self.cluster.client.gather(self.future)
        return state.runs()

    def shares(self, ranges: list[range], cluster: Cluster) -> list[list[KeyedRun] | Future]:
        if self.cluster.client is not cluster.client:
            return super().shares(ranges, cluster)
        overlapping = (self.items.start < items.stop and items.start < self.items.stop for items in ranges)
        return [
            cluster.submit(_share, self.future, items) if overlaps else []
            for items, overlaps in zip(ranges, overlapping, strict=True)
        ]


def _summary(state: Predictions) -> _Summary:
    ends = [int(run.keys[end]) for run in state.runs() for end in (0, -1)]
    return _Summary(state.rows, state.dropped, state.events, range(min(ends, default=0), max(ends, default=-1) + 1))


def _share(state: Predictions, items: range) -> list[KeyedRun]:
    return _within(state.runs(), items)


def _within(runs: list[KeyedRun], items: range) -> list[KeyedRun]:
    keys, rows = read(runs, items)
    return [KeyedRun.of(keys, rows)] if len(keys) else []

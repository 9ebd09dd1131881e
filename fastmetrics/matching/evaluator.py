"""The base of every task that holds the truth, collects predictions, and matches them when asked.

A later prediction with a higher score changes what earlier ones match, so nothing is matched before `compute`.
"""

import dataclasses
import itertools
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.core.arrays import Ints
from fastmetrics.core.options import Options
from fastmetrics.core.rows import Rows, joined
from fastmetrics.core.threads import ordered_map
from fastmetrics.engine.backlog import Columns
from fastmetrics.engine.cluster import divided
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.inputs import Input
from fastmetrics.matching.buckets import Buckets, KeyedRun, key_ranges, key_sizes, read
from fastmetrics.matching.item_pass import ItemPass
from fastmetrics.matching.state import Predictions, RemotePredictions, by_item
from fastmetrics.ranking.order import distinct

_SHARE_IN_MEMORY = 0.4  # of the budget; matching needs the rest
_ROWS_PER_JOB = 1 << 16
_ROWS_PER_SHARD = 1 << 40  # more than any has
_ROWS_PER_TASK = 1 << 24  # what a worker matches at a time
_PIECE_BYTES = 1 << 30  # and what it reads


class _Prepared(NamedTuple):
    items: range
    sizes: Ints  # each one's stored rows
    result: Any  # of `ItemPass.prepare`


class Finished[PassT](NamedTuple):
    item_pass: PassT
    sizes: Ints  # each item's stored rows
    counts: Counter[str]  # "predictions", "dropped", and the reader's events


class MatchingEvaluator[OptionsT: Options, TruthT, PassT: ItemPass](Evaluator[OptionsT, TruthT, Predictions]):
    """Its reader gives the columns item, label, score and shape. An item is an image or a video."""

    streamed = Input(None, "predictions", 1)
    fixed_name = "ground truth"
    _items: int
    _numbered = False  # whether predictions must remember their place in the input

    @abstractmethod
    def _new_pass(self) -> PassT: ...

    def _block_bytes(self) -> int:
        return 1 << 20

    def _absorb(self, state: Predictions, blocks: Iterable[Columns]) -> None:
        def counted() -> Iterator[Rows]:
            for block in blocks:
                first = state.stored
                state.stored += len(block["item"])
                yield block | {"order": np.arange(first, state.stored)} if self._numbered else block

        for run in ordered_map(by_item, counted(), self.options.thread_count):
            state.buckets.add(run, self._room(_SHARE_IN_MEMORY))

    def _compacted(self, state: Predictions) -> Predictions:
        buckets = Buckets(recent=state.runs()) if isinstance(state, RemotePredictions) else state.buckets
        return Predictions(rows=state.rows, dropped=state.dropped, events=state.events, buckets=buckets.all_merged())

    def _run_pass(self, states: list[Predictions]) -> Finished[PassT]:
        """Show all predictions to a new pass."""
        counts = Counter[str]()
        for state in states:
            counts.update(state.events, predictions=state.kept, dropped=state.dropped)
        item_pass = self._new_pass()
        if self.options.cluster is None:
            ranges = self._prepared([state.runs() for state in states], item_pass)
        else:
            ranges = self._prepared_on_workers(states, counts["predictions"])
        sizes = np.zeros(self._items, np.int64)
        for prepared in ranges:
            sizes[prepared.items.start : prepared.items.stop] = prepared.sizes
            item_pass.add(prepared.result)
        return Finished(item_pass, sizes, counts)

    def _prepared(self, shards: Sequence[list[KeyedRun]], item_pass: ItemPass) -> Iterator[_Prepared]:
        """What `item_pass` makes of one range of items after another."""
        sizes = key_sizes([run for runs in shards for run in runs])

        def prepare(items: range) -> _Prepared:
            parts = []
            for shard, runs in enumerate(shards):
                keys, rows = read(runs, items)
                if len(keys):
                    rows["item"] = keys
                    if self._numbered:
                        rows["order"] += shard * _ROWS_PER_SHARD
                    parts.append(rows)
            rows = parts[0] if len(parts) == 1 else joined(parts)
            for name in ("score", "shape"):
                rows[name] = rows[name].astype(np.float64, copy=False)
            return _Prepared(items, sizes[items.start : items.stop], item_pass.prepare(rows, items))

        return ordered_map(prepare, key_ranges(sizes, _ROWS_PER_JOB), self.options.thread_count)

    # On a cluster, predictions stay with the workers that read them.

    def _states_from_workers(self, given: Input) -> list[Predictions]:
        cluster = self._cluster
        pieces = divided(given, cluster.slots, _PIECE_BYTES)
        return list(RemotePredictions.of(cluster, cluster.spread(self._hold_piece, self._as_bytes([]), zip(pieces))))

    @classmethod
    def _hold_piece(cls, empty: bytes, piece: Input) -> Predictions:
        [state] = cls._on_worker(empty).update(piece)._states()
        return dataclasses.replace(state, buckets=Buckets([run.in_memory() for run in state.runs()]))

    def _prepared_on_workers(self, states: list[Predictions], predictions: int) -> Iterator[_Prepared]:
        """Each task gets a range of items, and fetches their predictions from the workers that read them."""
        cluster = self._cluster
        tasks = max(cluster.slots, predictions // _ROWS_PER_TASK)
        edges = distinct(np.arange(tasks + 1) * self._items // tasks).tolist()
        ranges = list(itertools.starmap(range, itertools.pairwise(edges)))
        jobs = zip(*(state.shares(ranges, cluster) for state in states), strict=True)
        futures = deque(cluster.spread(self._prepare_range, self._as_bytes([]), jobs))
        while futures:
            yield from cluster.results([futures.popleft()])[0]

    @classmethod
    def _prepare_range(cls, empty: bytes, *shards: list[KeyedRun]) -> list[_Prepared]:
        evaluator = cls._on_worker(empty)
        return list(evaluator._prepared(shards, evaluator._new_pass()))

"""The base of every task that holds the truth, collects predictions, and matches them when asked.

A later prediction with a higher score changes what earlier ones match, so nothing is matched before `compute`.
"""

import itertools
from abc import abstractmethod
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastmetrics.cluster import divided
from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.backlog import Backlog
from fastmetrics.core.options import Options, Source
from fastmetrics.core.progress import Progress
from fastmetrics.core.rows import Rows, joined, size_of
from fastmetrics.core.threads import ordered_map
from fastmetrics.evaluator import Evaluator
from fastmetrics.io.batch import Batch
from fastmetrics.io.spill import SpillArea
from fastmetrics.io.state import Record
from fastmetrics.matching.buckets import Buckets, KeyedRun, key_ranges, key_sizes, read
from fastmetrics.matching.parts import Collected, Part, Read, Remote, by_item, shares
from fastmetrics.matching.survey import Survey
from fastmetrics.ranking.order import distinct
from fastmetrics.ranking.scores import as_floats

type _Prepared = tuple[range, Ints, Any]  # items, how many predictions each has, and the survey's findings
_ROWS_PER_JOB = 1 << 16
_ROWS_PER_SHARD = 1 << 40  # more than any has
_ROWS_PER_TASK, _PIECE_BYTES = 1 << 24, 1 << 30  # what a worker holds at a time


def scored(batch: Batch, rows: Rows, usable: Bools | None, missing: str, counts: Counter[str]) -> Rows:
    """`rows` with the batch's scores, less those that are not `usable` or whose score is missing and may be."""
    rows["score"] = as_floats(batch, "score", missing).astype(np.float64, copy=False)
    if missing != "drop":
        return rows
    kept = ~np.isnan(rows["score"]) & (True if usable is None else usable)
    counts["dropped"] += len(kept) - int(kept.sum())
    return {name: column[kept] for name, column in rows.items()}


class MatchingEvaluator[OptionsT: Options, SurveyT: Survey](Evaluator[OptionsT, Part]):
    fixed_side = "ground truth"
    _items: int
    _numbered = False  # whether predictions must remember their place in the input

    @abstractmethod
    def _new_survey(self) -> SurveyT: ...

    @abstractmethod
    def _batches(self, source: Source) -> Iterator[Batch]: ...

    @abstractmethod
    def _checked(self, batch: Batch) -> tuple[Rows, Counter[str]]:
        """The columns item, label, score and shape, and counts of anything notable. This runs on the pool."""

    def _empty(self, of_memory: float = 0.4) -> Collected:
        buckets = Buckets(of_memory * self.options.memory_bytes, SpillArea(self.options.temp_dir))
        return Collected(buckets, Backlog(size_of, joined, 1 << 20), Counter())

    def _extend(self, part: Part | None, source: Source, progress: Progress) -> Collected:
        buckets, backlog, counts = part = part.copy() if isinstance(part, Collected) else self._empty()
        threads = self.options.thread_count

        def checked() -> Iterator[Rows]:
            for done, (rows, notable) in ordered_map(
                lambda b: (b.done, self._checked(b)), self._batches(source), threads
            ):
                if self._numbered:
                    rows["order"] = np.arange(len(rows["item"])) + counts["predictions"]
                counts.update(notable, predictions=len(rows["item"]))
                progress.advance(len(rows["item"]), done)
                yield rows

        for run in ordered_map(by_item, backlog.feed(checked()), threads):
            buckets.add(run)
        return part

    def _dump(self, part: Part) -> Iterator[Record]:
        yield "counts", dict(part.counts)
        for run in part.runs():
            yield from run.records()

    def _load(self, records: Iterator[Record]) -> Collected:
        part = self._empty(0.02)  # many states may be loaded to be merged
        part.counts.update(next(records)[1])
        for run in KeyedRun.from_records(records):
            part.buckets.add(run)
        return part

    def _read_on_workers(self, source: Source) -> list[Part]:
        cluster, pieces = self._cluster, divided(source, self._cluster.slots, _PIECE_BYTES)
        return list(Remote.of(cluster, cluster.spread(self._read_piece, self._empty_state(), zip(pieces))))

    @classmethod
    def _read_piece(cls, empty: bytes, piece: Source) -> Read:
        [part] = cls._on_worker(empty).update(piece)._parts()
        return Read([run.in_memory() for run in part.runs()], part.counts)

    def _survey(self, parts: list[Part]) -> tuple[SurveyT, Ints, Counter[str]]:
        """The finished survey of all predictions, each item's number of them, and the counts of their checks."""
        survey, sizes = self._new_survey(), np.zeros(self._items, np.int64)
        counts = sum((part.counts for part in parts), Counter[str]())
        if self.options.cluster is None:
            ranges = self._prepared([part.runs() for part in parts], survey)
        else:
            ranges = self._prepared_on_workers(parts, counts["predictions"])
        for items, own_sizes, prepared in ranges:
            sizes[items.start : items.stop] = own_sizes
            survey.add(prepared)
        return survey, sizes, counts

    def _prepared(self, shards: Sequence[list[KeyedRun]], survey: Survey) -> Iterator[_Prepared]:
        """What `survey` makes of one range of items after another."""
        sizes = key_sizes([run for runs in shards for run in runs])

        def work(items: range) -> _Prepared:
            found = []
            for index, runs in enumerate(shards):
                keys, rows = read(runs, items)
                if len(keys):
                    numbers = {"order": rows["order"] + index * _ROWS_PER_SHARD} if self._numbered else {}
                    found.append(rows | {"item": keys} | numbers)
            rows = found[0] if len(found) == 1 else joined(found)
            rows |= {name: rows[name].astype(np.float64, copy=False) for name in ("score", "shape")}
            return items, sizes[items.start : items.stop], survey.prepare(rows, items)

        return ordered_map(work, key_ranges(sizes, _ROWS_PER_JOB), self.options.thread_count)

    def _prepared_on_workers(self, parts: list[Part], predictions: int) -> Iterator[_Prepared]:
        """Each task gets a range of items, and fetches their predictions from the workers that read them."""
        cluster, tasks = self._cluster, max(self._cluster.slots, predictions // _ROWS_PER_TASK)
        edges = distinct(np.arange(tasks + 1) * self._items // tasks).tolist()
        ranges = list(itertools.starmap(range, itertools.pairwise(edges)))
        jobs = zip(*(shares(part, ranges, cluster) for part in parts), strict=True)
        futures = deque(cluster.spread(self._prepare_range, self._empty_state(), jobs))
        while futures:
            yield from cluster.results([futures.popleft()])[0]

    @classmethod
    def _prepare_range(cls, empty: bytes, *shards: list[KeyedRun]) -> list[_Prepared]:
        evaluator = cls._on_worker(empty)
        return list(evaluator._prepared(shards, evaluator._new_survey()))

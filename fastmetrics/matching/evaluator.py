"""The base of every task that holds the truth, collects predictions, and matches them when asked.

A later prediction with a higher score changes what earlier ones match, so nothing is matched before `compute`.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.backlog import Backlog
from fastmetrics.core.options import Source
from fastmetrics.core.progress import Progress
from fastmetrics.core.threads import ordered_map
from fastmetrics.evaluator import Evaluator, OptionsT
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.spill import SpillArea
from fastmetrics.io.state import Record
from fastmetrics.matching.accumulate import Accumulation
from fastmetrics.matching.buckets import Buckets, KeyedRun, key_ranges, key_sizes, read
from fastmetrics.matching.match import Geometry, match
from fastmetrics.matching.rules import Objects, Rules
from fastmetrics.ranking.runs import Rows, joined, size_of
from fastmetrics.ranking.scores import checked_scores

T = TypeVar("T")
_ROWS_PER_JOB = 1 << 16


class Collected(NamedTuple):
    buckets: Buckets
    backlog: Backlog[Rows]
    counts: Counter[str]

    def runs(self) -> list[KeyedRun]:
        return self.buckets.runs + [run for run in map(_by_item, self.backlog.rest()) if len(run.keys)]


def _by_item(rows: Rows) -> KeyedRun:
    return KeyedRun.of(rows["item"], {name: _narrowed(column) for name, column in rows.items() if name != "item"})


def _narrowed(column: Array) -> Array:
    """As float32 where that loses nothing, as with most models' outputs."""
    with np.errstate(over="ignore"):
        if column.dtype != np.float64 or (column[:8].astype(np.float32) != column[:8]).any():
            return column
        return narrow if ((narrow := column.astype(np.float32)) == column).all() else column


def scored(batch: Batch, rows: Rows, usable: Bools | None, missing: str, counts: Counter[str]) -> Rows:
    """`rows` with the batch's scores, less those that are not `usable` or whose score is missing and may be."""
    scores = columns.numbers(batch, "score") if missing == "drop" else checked_scores(batch, "score")
    rows["score"] = scores.astype(np.float64, copy=False)
    if missing != "drop":
        return rows
    kept = ~np.isnan(rows["score"]) & (True if usable is None else usable)
    counts["dropped"] += len(kept) - int(kept.sum())
    return {name: column[kept] for name, column in rows.items()}


class MatchingEvaluator(Evaluator[OptionsT, Collected]):
    fixed_side = "ground truth"

    @property
    def _numbered(self) -> bool:
        """Whether predictions must remember their place in the input."""
        return False

    @abstractmethod
    def _batches(self, source: Source) -> Iterator[Batch]: ...

    @abstractmethod
    def _checked(self, batch: Batch) -> tuple[Rows, Counter[str]]:
        """The columns item, label, score and shape, and counts of anything notable. This runs on the pool."""

    def _empty(self, share: float = 0.4) -> Collected:
        buckets = Buckets(share * self.options.memory_bytes, SpillArea(self.options.temp_dir))
        return Collected(buckets, Backlog(size_of, joined, 1 << 20), Counter())

    def _extend(self, part: Collected | None, source: Source, progress: Progress) -> Collected:
        buckets, backlog, counts = part = Collected(*(own.copy() for own in part)) if part else self._empty()  # type: ignore[arg-type]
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

        for run in ordered_map(_by_item, backlog.feed(checked()), threads):
            buckets.add(run)
        return part

    def _dump(self, part: Collected) -> Iterator[Record]:
        yield "counts", dict(part.counts)
        for run in part.runs():
            yield from run.records()

    def _load(self, records: Iterator[Record]) -> Collected:
        part = self._empty(0.02)  # many states may be loaded to be merged
        part.counts.update(next(records)[1])
        for run in KeyedRun.from_records(records):
            part.buckets.add(run)
        return part

    def _each_range(self, parts: list[Collected], function: Callable[[Rows, range], T]) -> Iterator[T]:
        """Apply `function` to the predictions of one range of items after another."""
        shards = [part.runs() for part in parts]

        def work(items: range) -> T:
            found = []
            for index, runs in enumerate(shards):
                keys, rows = read(runs, items)
                if len(keys):
                    found.append(
                        rows | {"item": keys} | ({"order": rows["order"] + (index << 40)} if self._numbered else {})
                    )
            rows = found[0] if len(found) == 1 else joined(found)
            return function(
                rows | {name: rows[name].astype(np.float64, copy=False) for name in ("score", "shape")}, items
            )

        sizes = key_sizes([run for runs in shards for run in runs])
        return ordered_map(work, key_ranges(sizes, _ROWS_PER_JOB), self.options.thread_count)

    def _counts(self, parts: list[Collected]) -> Counter[str]:
        return sum((part.counts for part in parts), Counter())

    def _sizes(self, parts: list[Collected], items: int) -> Ints:
        """Each item's number of predictions."""
        return key_sizes([run for part in parts for run in part.runs()], items)

    def _matched(
        self,
        parts: list[Collected],
        objects: Objects,
        classes: int,
        views: Mapping[str, Ints | None],
        rules: Rules,
        geometry: Geometry,
        observers: Sequence[Any] = (),
    ) -> tuple[dict[str, Accumulation], Counter[str]]:
        """Match everything once, and collect the outcome for each view: all items, or each item's slice.

        `observers` are shown the matches too, through `prepare` and `add` as an `Accumulation` is.
        """
        budget, disk = 0.3 * self.options.memory_bytes / len(views), SpillArea(self.options.temp_dir)
        tallies = {view: Accumulation(objects, classes, slices, rules, budget, disk) for view, slices in views.items()}
        observers = [*tallies.values(), *observers]

        def work(rows: Rows, items: range) -> tuple[list[Any], Counter[str]]:
            matched = match(rows, items, objects, rules, geometry)
            return [tally.prepare(matched) for tally in observers], matched.counts

        counts: Counter[str] = Counter()
        for prepared, notable in self._each_range(parts, work):
            counts.update(notable)
            for tally, runs in zip(observers, prepared, strict=True):
                tally.add(runs)
        return tallies, counts

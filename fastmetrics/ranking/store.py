"""Collects scored rows, and spills them as sorted runs when they outgrow the memory budget."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Self

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.backlog import shallow_copy
from fastmetrics.core.options import Options
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.spill import Sliceable, SpillArea
from fastmetrics.io.state import Record
from fastmetrics.ranking.runs import Ranking, Run, rank

type Translation = Ints | Callable[[Ints], Ints]

_SAVED_ROWS = 1 << 23  # per record of a state file


class Chunk(NamedTuple):
    """Rows that take part in one or more rankings."""

    positive: Bools  # (rankings, rows)
    score: Array  # (rankings, rows)
    payload: Rows

    @property
    def cost(self) -> int:
        """Bytes at the peak of sorting: the chunk itself, its sorted copy, and for a payload the order."""
        per_row = self.score.itemsize + sum(column.itemsize for column in self.payload.values())
        return self.score.size * (3 * per_row + 9 if self.payload else 2 * per_row + 1)


class ScoreStore:
    def __init__(self, options: Options, share: float = 0.7) -> None:
        self._threads, self._budget = options.thread_count, share * options.memory_bytes
        self._disk = SpillArea(options.temp_dir)
        self._chunks: list[Chunk] = []
        self._cost = 0
        self._sorted: list[list[Ranking]] = []

    def copy(self) -> Self:
        twin = shallow_copy(self)
        twin._chunks, twin._sorted = self._chunks.copy(), self._sorted.copy()
        return twin

    def add(self, chunk: Chunk) -> None:
        """Take over `chunk`, whose arrays must not change afterwards."""
        if self._chunks and not chunk.score.size:
            return
        self._chunks.append(chunk)
        self._cost += chunk.cost
        if self._cost > self._budget:
            self._sorted.append(
                [_mapped(ranking, lambda _, column: self._disk.park(column[:])) for ranking in self._sort()]
            )
            self._chunks, self._cost = [], 0

    def rankings(self) -> list[Ranking]:
        groups = self._sorted + [list(self._sort())] * bool(self._chunks)
        return [Ranking.union(runs) for runs in zip(*groups, strict=True)]

    def _sort(self) -> Iterator[Ranking]:
        count = len(self._chunks[0].score) if self._chunks else 0

        def one(k: int) -> Ranking:
            chunks = [(chunk.positive[k], {"score": chunk.score[k], **chunk.payload}) for chunk in self._chunks]
            return rank(chunks, max(self._threads // count, 1))

        return ordered_map(one, range(count), self._threads)

    def records(self) -> Iterator[Record]:
        """The runs, cut to a size that is read back in little memory."""
        for k, ranking in enumerate(self.rankings()):
            for side, runs in enumerate(ranking):
                for run in runs:
                    for start in range(0, max(len(run["score"]), 1), _SAVED_ROWS):
                        yield "run", {"ranking": k, "side": side, "columns": list(run)}
                        yield from ((name, column[start : start + _SAVED_ROWS]) for name, column in run.items())

    def load(self, records: Iterator[Record]) -> None:
        """Read what `records` gave. Little stays in memory, since many states may be loaded to be merged."""
        rankings: list[Ranking] = []
        size = 0
        for _, about in records:
            run: dict[str, Sliceable] = {}
            for name in about["columns"]:
                _, column = next(records)
                size += column.nbytes
                run[name] = column if size < self._budget / 64 else self._disk.park(column)
            if about["ranking"] == len(rankings):
                rankings.append(Ranking([], []))
            rankings[about["ranking"]][about["side"]].append(run)
        self._sorted += [rankings] * bool(rankings)


class _Recoded:
    def __init__(self, column: Sliceable, table: Translation) -> None:
        self._column, self._translate = column, table if callable(table) else table.take
        self.dtype = self[:0].dtype

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, rows: slice) -> Array:
        return self._translate(self._column[rows])


def recoded(ranking: Ranking, tables: Mapping[str, Translation]) -> Ranking:
    """`ranking` with the codes in some payload columns translated as they are read."""
    return _mapped(ranking, lambda name, column: _Recoded(column, tables[name]) if name in tables else column)


def _mapped(ranking: Ranking, change: Callable[[str, Sliceable], Sliceable]) -> Ranking:
    def runs(side: Iterable[Run]) -> list[Run]:
        return [{name: change(name, column) for name, column in run.items()} for run in side]

    return Ranking(runs(ranking.positives), runs(ranking.negatives))

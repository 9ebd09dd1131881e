"""Collects scored rows, and spills them as sorted runs when they outgrow the memory budget."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.spill import Room, Sliceable
from fastmetrics.ranking.runs import Ranking, Run, rank

type Translation = Ints | Callable[[Ints], Ints]

USUAL_SHARE = 0.7  # of the memory budget, for a task's one store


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


@dataclass
class ScoreStore:
    chunks: list[Chunk] = field(default_factory=list)  # not yet sorted
    cost: int = 0  # of those
    sorted: list[list[Ranking]] = field(default_factory=list)  # for each earlier lot of chunks, its rankings

    def add(self, chunk: Chunk, room: Room) -> None:
        """Take over `chunk`, whose arrays must not change afterwards."""
        if self.chunks and not chunk.score.size:
            return
        self.chunks.append(chunk)
        self.cost += chunk.cost
        if self.cost > room.size:
            rankings = self._sort(room.threads)
            self.sorted.append([_mapped(ranking, lambda _, column: room.disk.park(column[:])) for ranking in rankings])
            self.chunks = []
            self.cost = 0

    def all_sorted(self, threads: int) -> Self:
        """The same rows in a store without chunks."""
        if not self.chunks:
            return self
        return type(self)(sorted=[*self.sorted, list(self._sort(threads))])

    def rankings(self, threads: int) -> list[Ranking]:
        lots = self.all_sorted(threads).sorted
        return [Ranking.union(parts) for parts in zip(*lots, strict=True)]

    def _sort(self, threads: int) -> Iterator[Ranking]:
        count = len(self.chunks[0].score)

        def ranking(k: int) -> Ranking:
            chunks = [(chunk.positive[k], {"score": chunk.score[k], **chunk.payload}) for chunk in self.chunks]
            return rank(chunks, max(threads // count, 1))

        return ordered_map(ranking, range(count), threads)


class _Recoded:
    def __init__(self, column: Sliceable, table: Translation) -> None:
        self._column = column
        self._translate = table if callable(table) else table.take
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

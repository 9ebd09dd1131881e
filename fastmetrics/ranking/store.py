"""Collects scored rows, and spills them as sorted runs when they outgrow the memory budget."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.rows import Rows, joined
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.spill import Room, Sliceable, held
from fastmetrics.ranking.runs import Ranking, Run, rank

type Translation = Ints | Callable[[Ints], Ints]

USUAL_SHARE = 0.7  # of the memory budget, for a task's one store
_WIDE = 256  # rankings
_POOLED_AT_ONCE = 1 << 19  # scores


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


class WideLot(NamedTuple):
    """As a `Chunk`, perhaps on disk."""

    positive: Sliceable
    score: Sliceable
    payload: Mapping[str, Sliceable]

    @classmethod
    def joining(cls, chunks: Sequence[Chunk], keep: Callable[[Iterable[Array]], Sliceable]) -> Self:
        """`keep` makes one array from consecutive ranges of it."""
        blocks = [slice(start, start + _WIDE) for start in range(0, len(chunks[0].score), _WIDE)]
        return cls(
            keep(np.hstack([chunk.positive[block] for chunk in chunks]) for block in blocks),
            keep(np.hstack([chunk.score[block] for chunk in chunks]) for block in blocks),
            {name: keep([column]) for name, column in joined([chunk.payload for chunk in chunks]).items()},
        )

    def chunk(self, rankings: slice) -> Chunk:
        positive, score = (held(column, rankings.start, rankings.stop) for column in (self.positive, self.score))
        return Chunk(positive, score, {name: held(column, 0, len(column)) for name, column in self.payload.items()})


@dataclass
class ScoreStore:
    """With many rankings, a run for each in each lot would be tiny. So a wide store sorts them as they are read."""

    chunks: list[Chunk] = field(default_factory=list)  # not yet sorted
    cost: int = 0  # of those
    sorted: list[list[Ranking]] = field(default_factory=list)  # for each earlier lot of chunks, its rankings
    wide: list[WideLot] = field(default_factory=list)

    def add(self, chunk: Chunk, room: Room) -> None:
        """Take over `chunk`, whose arrays must not change afterwards."""
        if self.chunks and not chunk.score.size:
            return
        self.chunks.append(chunk)
        self.cost += chunk.cost
        if self.cost <= room.size:
            return
        if self.is_wide:
            self.wide.append(WideLot.joining(self.chunks, room.disk.park_parts))
        else:
            rankings = _sort(self.chunks, room.threads)
            self.sorted.append([_mapped(ranking, lambda _, column: room.disk.park(column[:])) for ranking in rankings])
        self.chunks = []
        self.cost = 0

    @property
    def count(self) -> int:
        """Of rankings."""
        counts = [len(lot.score) for lot in self._unsorted(most=1)] + [len(lot) for lot in self.sorted[:1]]
        return max(counts, default=0)

    @property
    def is_wide(self) -> bool:
        return self.count >= _WIDE

    def all_sorted(self, threads: int) -> Self:
        """The same rows in a store without chunks."""
        if not self.chunks:
            return self
        if self.is_wide:
            lot = WideLot.joining(self.chunks, lambda parts: np.concatenate(list(parts)))
            return type(self)(sorted=self.sorted, wide=[*self.wide, lot])
        return type(self)(sorted=[*self.sorted, list(_sort(self.chunks, threads))])

    def rankings(self, threads: int) -> list[Ranking]:
        """Of a store that is not wide."""
        lots = self.all_sorted(threads).sorted
        return [Ranking.union(parts) for parts in zip(*lots, strict=True)]

    def wide_rankings(self, room: Room) -> Iterator[Ranking]:
        """One after another. Each lot is read for as many at a time as `room` holds."""
        lots = self._unsorted()
        cost = sum(lot.chunk(slice(0, 1)).cost for lot in lots)  # of one ranking
        step = min(max(int(room.size // max(cost, 1)), 1), _WIDE - 1)
        for start in range(0, self.count, step):
            some = slice(start, start + step)
            narrow = ScoreStore(sorted=[lot[some] for lot in self.sorted])
            own_room = room._replace(disk=room.disk.another())  # which is freed with these rankings
            for lot in lots:
                narrow.add(lot.chunk(some), own_room)
            yield from narrow.rankings(room.threads)

    def pooled(self, room: Room) -> Ranking:
        """All rankings of a wide store as one."""
        flat = ScoreStore()
        for lot in self._unsorted():
            step = max(_POOLED_AT_ONCE // max(lot.score[:1].size, 1), 1)
            for start in range(0, self.count, step):
                positive, score, payload = lot.chunk(slice(start, start + step))
                repeated = {name: np.tile(column, len(score)) for name, column in payload.items()}
                flat.add(Chunk(positive.reshape(1, -1), score.reshape(1, -1), repeated), room)
        return Ranking.union([*flat.rankings(room.threads), *(ranking for lot in self.sorted for ranking in lot)])

    def _unsorted(self, most: int | None = None) -> list[WideLot]:
        return [*self.wide[:most], *(WideLot(*chunk) for chunk in self.chunks[:most])]


def _sort(chunks: Sequence[Chunk], threads: int) -> Iterator[Ranking]:
    count = len(chunks[0].score)

    def ranking(k: int) -> Ranking:
        parts = [(chunk.positive[k], {"score": chunk.score[k], **chunk.payload}) for chunk in chunks]
        return rank(parts, max(threads // count, 1))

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

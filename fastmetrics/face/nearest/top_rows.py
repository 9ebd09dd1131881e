"""Each probe's best K rows so far."""

from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.search.exact import Pairs

NO_ROW = -1


class TopRows(NamedTuple):
    """A heap for each probe, with its worst entry first. Of two equal scores, the later row is worse."""

    score: Floats  # (probes, K); −inf where there is no row yet
    row: Ints

    @classmethod
    def empty(cls, probes: int, k: int) -> Self:
        return cls(np.full((probes, k), -np.inf), np.full((probes, k), NO_ROW, np.int64))

    @property
    def cuts(self) -> Floats:
        return self.score[:, 0].copy()

    def copy(self) -> Self:
        return type(self)(self.score.copy(), self.row.copy())

    def add(self, pairs: Pairs) -> None:
        _add(self, pairs)

    def best_first(self) -> Self:
        """A sorted copy, whose rows are no heaps."""
        ordered = self.copy()
        _sort(ordered)
        return ordered


@helper
def _worse(score: float, row: int, other_score: float, other_row: int) -> bool:
    return (score < other_score) | ((score == other_score) & (row > other_row))


@helper
def _replace_worst(scores: Floats, rows: Ints, size: int, score: float, row: int) -> None:
    place, child = 0, 1
    while child < size:
        if child + 1 < size:
            child += _worse(scores[child + 1], rows[child + 1], scores[child], rows[child])
        if not _worse(scores[child], rows[child], score, row):
            break
        scores[place], rows[place] = scores[child], rows[child]
        place, child = child, 2 * child + 1
    scores[place], rows[place] = score, row


@kernel
def _add(top: TopRows, pairs: Pairs) -> None:
    for i in range(len(pairs.score)):
        scores, rows = top.score[pairs.probe[i]], top.row[pairs.probe[i]]
        if _worse(scores[0], rows[0], pairs.score[i], pairs.row[i]):
            _replace_worst(scores, rows, len(rows), pairs.score[i], pairs.row[i])


@kernel
def _sort(top: TopRows) -> None:
    for probe in range(len(top.row)):
        scores, rows = top.score[probe], top.row[probe]
        for last in range(len(rows) - 1, 0, -1):
            score, row = scores[last], rows[last]
            scores[last], rows[last] = scores[0], rows[0]
            _replace_worst(scores, rows, last, score, row)

"""What is kept of the pairs: all genuine scores, and the highest impostor scores."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fastmetrics.core.arrays import Bools
from fastmetrics.core.rows import Rows
from fastmetrics.ranking.order import least
from fastmetrics.ranking.runs import Ranking
from fastmetrics.ranking.store import ScoreStore
from fastmetrics.search.exact import Pairs

NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


@dataclass
class PairScores:
    """Scores have a payload of each slice role, and with `bootstrap` of their people.

    `PairGroups` says what the codes of slices stand for.
    """

    rows_done: int = 0  # each of these has met every later row
    pairs_done: int = 0
    genuine: ScoreStore = field(default_factory=ScoreStore)
    impostors: ScoreStore = field(default_factory=ScoreStore)
    candidates: list[Rows] = field(default_factory=list)  # impostors that the floor may yet rise past
    lowest_genuine: Pairs = NO_PAIRS
    highest_impostors: Pairs = NO_PAIRS

    def ranking(self, threads: int) -> Ranking:
        return Ranking(self.genuine.rankings(threads)[0].positives, self.impostors.rankings(threads)[0].negatives)

    def consider_genuine(self, pairs: Pairs, most: int) -> None:
        self.lowest_genuine = _lowest(self.lowest_genuine, pairs, 1, most)

    def consider_impostors(self, pairs: Pairs, most: int) -> None:
        self.highest_impostors = _lowest(self.highest_impostors, pairs, -1, most)

    @classmethod
    def union(cls, shares: Sequence[Self], most: int) -> Self:
        """Of finished shares of one triangle, whose stores are sorted."""
        united = cls()
        for share in shares:
            united.genuine.sorted += share.genuine.sorted
            united.impostors.sorted += share.impostors.sorted
            united.consider_genuine(share.lowest_genuine, most)
            united.consider_impostors(share.highest_impostors, most)
        return united


def may_join(held: Pairs, pairs: Pairs, sign: int, most: int) -> Bools:
    """Which of `pairs` would come before the last of `held`, in the order of `_lowest`."""
    if len(held.score) < most:
        return np.ones(len(pairs.score), bool)
    probe, row, score = (column[-1] for column in held)
    is_before = sign * pairs.score < sign * score
    tied = np.flatnonzero(pairs.score == score)
    is_before[tied] = (pairs.probe[tied] < probe) | ((pairs.probe[tied] == probe) & (pairs.row[tied] < row))
    return np.asarray(is_before)


def _lowest(held: Pairs, pairs: Pairs, sign: int, most: int) -> Pairs:
    """The `most` of both whose score times `sign` is lowest, in that order and then by their rows."""
    pairs = pairs.take(np.flatnonzero(may_join(held, pairs, sign, most)))
    if not len(pairs.score):
        return held
    both = Pairs.join(held, pairs.take(least(sign * pairs.score, most)))
    return both.take(np.lexsort([both.row, both.probe, sign * both.score])[:most])

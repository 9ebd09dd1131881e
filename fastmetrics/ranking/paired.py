"""DeLong's test of two scores of the same rows, in bounded memory.

A row's placement is the share of the other side that it is rightly ordered with. Its mean is the AUC,
and the variance of the difference of two AUCs follows from each row's difference of placements.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.options import Options
from fastmetrics.core.rows import Rows
from fastmetrics.io.spill import Room
from fastmetrics.ranking.places import places
from fastmetrics.ranking.runs import Ranking, Run, stripes
from fastmetrics.ranking.store import USUAL_SHARE, Chunk, ScoreStore


class Comparison(NamedTuple):
    difference: float  # the first AUC minus the second
    variance: float


def compare(ranking: Ranking, column: str, options: Options) -> Comparison:
    """Compare a ranking with the one by its payload `column`. Each side must have rows."""
    second = ScoreStore()
    room = Room.of(options, USUAL_SHARE)
    for side, rows, placements in _placements(ranking, column, options.thread_count):
        flags = np.full((1, len(placements)), side == 0)
        second.add(Chunk(flags, np.array(rows[column][None]), {"placement": placements}), room)
    sums, squares = [0.0, 0.0], [0.0, 0.0]
    for side, rows, placements in _placements(second.rankings(room.threads)[0], "placement", options.thread_count):
        differences = rows["placement"] - placements
        sums[side] += float(differences.sum())
        squares[side] += float(np.square(differences).sum())
    sizes = ranking.sizes()
    spreads = (
        (square / size - (total / size) ** 2) / (size - 1) if size > 1 else math.nan
        for total, square, size in zip(sums, squares, sizes, strict=True)
    )
    return Comparison(sums[0] / sizes[0], max(sum(spreads), 0))


def _placements(ranking: Ranking, payload: str, threads: int) -> Iterator[tuple[int, Rows, Floats]]:
    sizes = ranking.sizes()
    unseen = sizes.copy()
    for stripe in stripes(ranking, threads, [payload]):
        unseen = [count - len(rows["score"]) for count, rows in zip(unseen, stripe, strict=True)]
        for side, rows in enumerate(stripe):
            if not len(scores := rows["score"]):
                continue
            others = stripe[1 - side]["score"]
            twice_below = 2 * unseen[1 - side] + places(others, scores) + places(others, scores, "right")
            for end in {scores[0], scores[-1]}:  # these ties may reach into other stripes
                twice_below[scores == end] = sum(_twice_below(run, end) for run in ranking[1 - side])
            share = twice_below / (2 * sizes[1 - side])
            yield side, rows, 1 - share if side else share


def _twice_below(run: Run, score: Any) -> int:
    scores = run["score"][:]
    return int(scores.searchsorted(score) + scores.searchsorted(score, "right"))

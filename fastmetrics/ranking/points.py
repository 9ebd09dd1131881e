"""The whole ROC of a ranking, a stretch at a time; and how many rows lie above given scores."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.ranking.places import places
from fastmetrics.ranking.runs import STRIPE_ROWS, Ranking, Run, Stripe, stripes


class Points(NamedTuple):
    """The rows of each side with at least each score, by descending score."""

    score: Floats
    tp: Ints
    fp: Ints


def stretches(ordered: Iterable[Stripe]) -> Iterator[Points]:
    """A point for each distinct score, after one at infinity. Consecutive stretches share one point."""
    held = Points(np.array([np.inf]), np.zeros(1, np.int64), np.zeros(1, np.int64))  # the last may yet grow by a tie
    for positives, negatives in ordered:
        size = len(held.score) + len(positives["score"]) + len(negatives["score"])
        points = Points(np.empty(size), np.empty(size, np.int64), np.empty(size, np.int64))
        for column, start in zip(points, held, strict=True):
            column[: len(start)] = start
        last = _merge(positives["score"], negatives["score"], len(held.score) - 1, points)
        if last > 1:
            yield Points(*(column[:last] for column in points))
        held = Points(*(column[max(last - 1, 0) : last + 1] for column in points))
    yield held


@kernel
def _merge(positives: Array, negatives: Array, k: int, out: Points) -> int:
    """Continue from point `k`, and return the last."""
    i, j = len(positives), len(negatives)
    score, tp, fp = out.score[k], out.tp[k], out.fp[k]
    while i or j:
        positive = not j or (i > 0 and positives[np.uint64(i - 1)] >= negatives[np.uint64(j - 1)])
        value = positives[np.uint64(i - 1)] if positive else negatives[np.uint64(j - 1)]
        i, j, tp, fp = i - positive, j - (not positive), tp + positive, fp + (not positive)
        k += value != score or not k
        score = out.score[np.uint64(k)] = value
        out.tp[np.uint64(k)], out.fp[np.uint64(k)] = tp, fp
    return k


def count_above(runs: Iterable[Run], cuts: Floats, column: str | None = None, groups: int = 1) -> Ints:
    """(groups, cuts + 1): each group's rows with a score above each cut, and lastly all its rows."""
    order = np.argsort(cuts, kind="stable")  # which is quick where they descend
    between = np.zeros((groups, len(cuts) + 1), np.int64)
    for run in runs:
        for start in range(0, len(run["score"]), STRIPE_ROWS):
            scores = run["score"][start : start + STRIPE_ROWS]
            sizes = np.diff(
                places(scores.astype(float, copy=False), cuts[order], "right"), prepend=0, append=len(scores)
            )
            if column is None:
                between[0] += sizes
            else:
                np.add.at(
                    between, (run[column][start : start + STRIPE_ROWS], np.repeat(np.arange(len(sizes)), sizes)), 1
                )
    from_top = between[:, ::-1].cumsum(axis=1)[:, ::-1]
    return from_top[:, np.append(np.argsort(order, kind="stable") + 1, 0)]


def highest(runs: list[Run], depths: Ints) -> Floats:
    """The scores at `depths` from the top, counting from 0; −inf past the end."""
    scores, seen = np.full(len(depths), -np.inf), 0
    for _, rows in stripes(Ranking([], runs)):
        here = (depths >= seen) & (depths < seen + len(rows["score"]))
        scores[here] = rows["score"][seen - depths[here] - 1]
        seen += len(rows["score"])
        if seen > depths.max(initial=0):
            break
    return scores

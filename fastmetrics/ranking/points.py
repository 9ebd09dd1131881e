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
    # Two points are held back: the last, which may yet grow by a tie, and the one that the next stretch shares.
    held = Points(np.array([np.inf]), np.zeros(1, np.int64), np.zeros(1, np.int64))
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
def _merge(positives: Array, negatives: Array, point: int, out: Points) -> int:
    """Merge two ascending arrays from the top, continuing from `point` of `out`. Returns the last point written."""
    i, j = len(positives), len(negatives)
    score, tp, fp = out.score[point], out.tp[point], out.fp[point]
    while i or j:  # the body adds flags, since a branch on the side could not be predicted
        is_positive = not j or (i > 0 and positives[np.uint64(i - 1)] >= negatives[np.uint64(j - 1)])
        value = positives[np.uint64(i - 1)] if is_positive else negatives[np.uint64(j - 1)]
        i -= is_positive
        j -= not is_positive
        tp += is_positive
        fp += not is_positive
        point += value != score or point == 0  # point 0 stays empty, even where a score is infinite
        score = value
        out.score[np.uint64(point)] = value
        out.tp[np.uint64(point)] = tp
        out.fp[np.uint64(point)] = fp
    return point


def count_above(runs: Iterable[Run], cuts: Floats, column: str | None = None, groups: int = 1) -> Ints:
    """(groups, cuts + 1): each group's rows with a score above each cut, and lastly all its rows."""
    order = np.argsort(cuts, kind="stable")  # which is quick where they descend
    ascending = cuts[order]
    histogram = np.zeros((groups, len(cuts) + 1), np.int64)  # bin b has the scores that are above just b cuts
    for run in runs:
        for start in range(0, len(run["score"]), STRIPE_ROWS):
            part = slice(start, start + STRIPE_ROWS)
            scores = run["score"][part].astype(float, copy=False)
            bin_sizes = np.diff(places(scores, ascending, "right"), prepend=0, append=len(scores))
            if column is None:
                histogram[0] += bin_sizes
            else:
                bins = np.repeat(np.arange(len(bin_sizes)), bin_sizes)
                np.add.at(histogram, (run[column][part], bins), 1)
    from_bin_up = histogram[:, ::-1].cumsum(axis=1)[:, ::-1]
    bin_above_cut = np.argsort(order, kind="stable") + 1
    return from_bin_up[:, np.append(bin_above_cut, 0)]


def highest(runs: list[Run], depths: Ints) -> Floats:
    """The scores at `depths` from the top, counting from 0; −inf past the end."""
    scores = np.full(len(depths), -np.inf)
    above = 0
    for _, rows in stripes(Ranking([], runs)):
        in_stripe = (depths >= above) & (depths < above + len(rows["score"]))
        scores[in_stripe] = rows["score"][::-1][depths[in_stripe] - above]
        above += len(rows["score"])
        if above > depths.max(initial=0):
            break
    return scores

"""True and false positives at each threshold: the points of ROC, PR and DET curves."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.ranking.order import distinct
from fastmetrics.ranking.places import places
from fastmetrics.ranking.runs import Ranking, Stripe


class Curve(NamedTuple):
    """The weight of each side with score ≥ threshold, by descending threshold."""

    threshold: Array
    tp: Floats
    fp: Floats
    thinned: bool


class Tracer:
    """Takes the stripes of one ranking, and keeps a point for each distinct score.

    Past `limit` points it keeps the scores at fixed places in each side's order, so that the choice does
    not depend on the stripes. The points that remain are exact.
    """

    def __init__(self, ranking: Ranking, limit: int | None = None) -> None:
        self._limit = np.inf if limit is None else limit
        self._marks = [_marks(size, limit // 4) if limit else np.empty(0, int) for size in ranking.sizes()]
        self._rows, self._weight = [0, 0], [0.0, 0.0]
        self._distinct, self._lowest, self._thinned = 0, None, False
        self._points: list[tuple[Array, Array, Floats, Floats]] = []  # threshold, whether fixed, tp, fp

    def add(self, stripe: Stripe) -> None:
        scores = [side["score"] for side in stripe]
        fixed = []
        for marks, seen, side in zip(self._marks, self._rows, scores, strict=True):
            here = marks[slice(*marks.searchsorted([seen, seen + len(side)]))]
            fixed.append(side[len(side) - 1 - (here - seen)])
        for last, is_fixed, *_ in self._points[-1:]:
            if is_fixed[0] and any(last[0] in side[-1:] for side in scores):  # its tie continues here
                fixed.append(last[:1])
        thresholds = chosen = distinct(np.sort(np.concatenate(fixed)))
        if not self._thinned and (every := self._every_score(scores)) is not None:
            thresholds = distinct(np.sort(np.concatenate([every, chosen]))) if len(chosen) else every
        weights = [self._weight_from(side, rows, thresholds) for side, rows in enumerate(stripe)]
        if len(thresholds):
            is_fixed = np.zeros(len(thresholds), bool)
            is_fixed[places(thresholds, chosen)] = True
            self._points.append((thresholds, is_fixed, weights[0], weights[1]))

    def _every_score(self, scores: list[Array]) -> Array | None:
        """The stripe's distinct scores, while the curve has room for them."""
        self._thinned = any(np.count_nonzero(side[1:] != side[:-1]) > self._limit for side in scores)
        if self._thinned:
            return None
        every = distinct(np.sort(np.concatenate([distinct(side) for side in scores])))
        self._distinct += len(every) - int(every[-1] == self._lowest)
        self._lowest, self._thinned = every[0], self._distinct > self._limit
        return None if self._thinned else every

    def _weight_from(self, side: int, rows: Rows, thresholds: Array) -> Floats:
        count, before = len(rows["score"]), self._weight[side]
        passed = count - places(rows["score"], thresholds)
        self._rows[side] += count
        if "weight" not in rows:
            self._weight[side] += count
            return np.asarray(before + passed)
        running = before + np.append(0, np.cumsum(rows["weight"][::-1], dtype=np.longdouble))
        self._weight[side] = running[-1]
        return np.asarray(running[passed], np.float64)

    def curve(self) -> Curve:
        columns = zip(*self._points, strict=True)
        threshold, is_fixed, tp, fp = (np.concatenate([part[::-1] for part in column]) for column in columns)
        kept = np.append(threshold[1:] != threshold[:-1], True) & (is_fixed | (not self._thinned))
        threshold, tp, fp = threshold[kept], tp[kept], fp[kept]
        moves = np.diff(tp + fp, prepend=0) > 0  # rows of no weight make no point
        return Curve(threshold[moves], tp[moves], fp[moves], self._thinned)


def _marks(size: int, count: int) -> Ints:
    """Places from the top: evenly spaced, and more densely at the start, for logarithmic axes."""
    if size <= count:
        return np.arange(size)
    spaced = np.concatenate([np.linspace(1, size, max(count, 2)), np.geomspace(1, size, count)])
    return distinct(np.sort(spaced.round().astype(np.int64) - 1))

"""True and false positives at each threshold: the points of ROC, PR and DET curves."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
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


class _StripePoints(NamedTuple):
    """By ascending threshold."""

    threshold: Array
    is_landmark: Bools
    tp: Floats
    fp: Floats


class CurveBuilder:
    """Takes the stripes of one ranking, and keeps a point for each distinct score.

    Past `limit` points it keeps only the landmarks: the scores at fixed depths in each side's order, so that the
    choice does not depend on the stripes. The points that remain are exact.
    """

    def __init__(self, ranking: Ranking, limit: int | None = None) -> None:
        self._limit = np.inf if limit is None else limit
        # Two sides, with two spacings each, share the limit.
        self._depths = [_landmark_depths(size, limit // 4) if limit else np.empty(0, int) for size in ranking.sizes()]
        self._rows_above = [0, 0]  # of each side, in the stripes so far
        self._weight_above = [0.0, 0.0]
        self._distinct_scores = 0
        self._lowest_score = None
        self._thinned = False
        self._points: list[_StripePoints] = []

    def add(self, stripe: Stripe) -> None:
        scores = [side["score"] for side in stripe]
        landmarks = self._landmarks(scores)
        thresholds = landmarks
        if not self._thinned and (every_score := self._every_score(scores)) is not None:
            thresholds = _union([every_score, landmarks]) if len(landmarks) else every_score
        tp = self._pass_side(0, stripe.positives, thresholds)
        fp = self._pass_side(1, stripe.negatives, thresholds)
        if len(thresholds):
            is_landmark = np.zeros(len(thresholds), bool)
            is_landmark[places(thresholds, landmarks)] = True
            self._points.append(_StripePoints(thresholds, is_landmark, tp, fp))

    def _landmarks(self, scores: list[Array]) -> Array:
        """The landmarks among a stripe's scores, ascending."""
        landmarks = []
        for depths, above, side in zip(self._depths, self._rows_above, scores, strict=True):
            first, last = depths.searchsorted([above, above + len(side)])
            depths_in_stripe = depths[first:last] - above
            landmarks.append(side[len(side) - 1 - depths_in_stripe])
        if self._points and self._points[-1].is_landmark[0]:
            previous = self._points[-1].threshold[:1]
            tie_continues = any(previous[0] in side[-1:] for side in scores)
            if tie_continues:
                landmarks.append(previous)
        return _union(landmarks)

    def _every_score(self, scores: list[Array]) -> Array | None:
        """The stripe's distinct scores, while the curve has room for them."""
        self._thinned = any(np.count_nonzero(side[1:] != side[:-1]) > self._limit for side in scores)
        if self._thinned:
            return None
        every_score = _union([distinct(side) for side in scores])
        tie_continues = every_score[-1] == self._lowest_score
        self._distinct_scores += len(every_score) - int(tie_continues)
        self._lowest_score = every_score[0]
        self._thinned = self._distinct_scores > self._limit
        return None if self._thinned else every_score

    def _pass_side(self, side: int, rows: Rows, thresholds: Array) -> Floats:
        """Move past one side of a stripe. Returns that side's whole weight at or above each threshold."""
        count = len(rows["score"])
        weight_above = self._weight_above[side]
        passed = count - places(rows["score"], thresholds)
        self._rows_above[side] += count
        if "weight" not in rows:
            self._weight_above[side] += count
            return np.asarray(weight_above + passed)
        running = weight_above + np.append(0, np.cumsum(rows["weight"][::-1], dtype=np.longdouble))
        self._weight_above[side] = running[-1]
        return np.asarray(running[passed], np.float64)

    def curve(self) -> Curve:
        columns = zip(*self._points, strict=True)
        threshold, is_landmark, tp, fp = (np.concatenate([part[::-1] for part in column]) for column in columns)
        kept = np.append(threshold[1:] != threshold[:-1], True)  # a tie over several stripes is whole in the last
        if self._thinned:
            kept &= is_landmark
        threshold, tp, fp = threshold[kept], tp[kept], fp[kept]
        moves = np.diff(tp + fp, prepend=0) > 0  # rows of no weight make no point
        return Curve(threshold[moves], tp[moves], fp[moves], self._thinned)


def _union(parts: list[Array]) -> Array:
    return distinct(np.sort(np.concatenate(parts)))


def _landmark_depths(size: int, count: int) -> Ints:
    """Places from the top: `count` evenly spaced, and as many more crowded at the start, for logarithmic axes."""
    if size <= count:
        return np.arange(size)
    spaced = np.concatenate([np.linspace(1, size, max(count, 2)), np.geomspace(1, size, count)])
    return distinct(np.sort(spaced.round().astype(np.int64) - 1))

"""ActivityNet's curve of average recall against the average number of proposals per video."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.core.rows import Rows
from fastmetrics.matching.match import best_first
from fastmetrics.ranking.order import grouped_order, members
from fastmetrics.report.slices import ratio
from fastmetrics.temporal.segments import first_hits
from fastmetrics.temporal.truth import Segments

_NEVER = 2**31 - 1


class FirstHits:
    """The pass that finds, for each object and threshold, the first of its video's proposals that recalls it."""

    def __init__(self, objects: Segments, thresholds: Floats) -> None:
        self.objects = objects
        self.thresholds = thresholds
        self.places = np.full((len(objects.item), len(thresholds)), _NEVER, np.int32)

    def prepare(self, rows: Rows, items: range) -> tuple[slice, Ints]:
        sizes = np.bincount(rows["item"] - items.start, minlength=len(items))
        ranked = rows["shape"].take(grouped_order(rows["item"], best_first(rows, sizes)), axis=0)
        here = slice(*self.objects.item.searchsorted([items.start, items.stop]))
        videos = self.objects.item[here] - items.start
        places = np.full_like(self.places[here], _NEVER)
        first_hits(ranked, np.append(0, sizes.cumsum()), videos, self.objects.times[here], self.thresholds, places)
        return here, places

    def add(self, prepared: tuple[slice, Ints]) -> None:
        here, places = prepared
        self.places[here] = places


class Curve(NamedTuple):
    average_number: Floats
    recall: Floats  # (points, thresholds)


class Recalls(NamedTuple):
    video: Ints  # each object's
    places: Ints  # (objects, thresholds): how many of its video's proposals come before the first that recalls it
    proposals: Ints  # of each video
    copies: Ints  # how many times each video counts

    def split(self, slices: Ints, count: int) -> Iterator[Self]:
        """One for each of the first `count` slices of the videos, which are numbered anew."""
        numbers = np.empty(len(slices), int)
        for videos, objects in zip(members(slices, count), members(slices[self.video], count), strict=True):
            numbers[videos] = np.arange(len(videos))
            yield type(self)(
                numbers[self.video[objects]], self.places[objects], self.proposals[videos], self.copies[videos]
            )

    def curve(self, most: int | None, shares: Floats, *, per_video: bool) -> Curve:
        """At `shares` of `most` proposals a video. Every video keeps the same fraction of its own."""
        objects = np.bincount(self.video, minlength=len(self.proposals))
        videos = self.copies[objects > 0].sum()
        proposals = self.proposals @ self.copies
        shape = len(shares), self.places.shape[1]
        if not videos or not proposals:
            return Curve(np.zeros(len(shares)), np.full(shape, 0.0 if videos else np.nan))

        budget = proposals if most is None else most * videos
        useful = np.where(objects > 0, self.proposals, 0)
        kept = np.minimum(useful * (budget / proposals), self.proposals).astype(np.int64)
        total_kept = max(kept @ self.copies, 1)
        fractions = shares * (budget / total_kept)

        weights = self.copies[self.video] / (objects[self.video] * videos if per_video else 1)
        newly_recalled = np.zeros((shape[0] + 1, shape[1]))  # the last row is for objects that no point recalls
        _tally(self.places, kept[self.video], fractions, weights, newly_recalled)
        recall = newly_recalled.cumsum(axis=0)[:-1] / (1 if per_video else weights.sum())
        return Curve(fractions * (total_kept / videos), recall)

    def shares(self, most: int | None, *, per_video: bool) -> Floats:
        """About what each video adds to the area under the curve: an object counts from the point that recalls it."""
        objects = np.bincount(self.video, minlength=len(self.proposals))
        videos = np.count_nonzero(objects)
        share_kept = 1 if most is None else min(most * videos / max(self.proposals.sum(), 1), 1)
        kept = np.maximum(self.proposals * share_kept, 1)
        recalled = (1 - (self.places + 1.0) / kept[self.video, None]).clip(min=0).mean(axis=1)
        return ratio(
            np.bincount(self.video, recalled, len(objects)), objects * videos if per_video else len(self.video)
        )


@kernel
def _tally(places: Ints, kept: Ints, fractions: Floats, weights: Floats, recalled: Floats) -> None:
    """Add each object's weight at the first point that uses the proposal which recalls it."""
    for j in range(len(places)):
        if not weights[j]:
            continue
        point = 0
        for t in range(places.shape[1]):  # places rise with the threshold
            if places[j, t] >= kept[j]:
                break
            while point < len(fractions) and int(kept[j] * fractions[point]) <= places[j, t]:
                point += 1
            recalled[point, t] += weights[j]

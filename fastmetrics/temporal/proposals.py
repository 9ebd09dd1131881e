"""Proposals: how many actions are recalled by so many unlabelled segments per video?"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.core.options import Source, takes
from fastmetrics.core.rows import Rows
from fastmetrics.io.arrow import make_table
from fastmetrics.matching.match import best_first
from fastmetrics.matching.parts import Part
from fastmetrics.ranking.order import grouped_order, members
from fastmetrics.report.report import Report, spell
from fastmetrics.report.slices import ratio, slice_table
from fastmetrics.temporal.detection import ACTIVITYNET
from fastmetrics.temporal.options import ProposalsOptions
from fastmetrics.temporal.segments import first_hits
from fastmetrics.temporal.videos import SegmentEvaluator, read_truth

_NEVER = 2**31 - 1
_USUAL_NUMBERS = 1, 5, 10, 50, 100


class _Found(NamedTuple):
    owners: Ints  # each object's video
    places: Ints  # (objects, thresholds): how many of its video's proposals come before the first that recalls it
    sizes: Ints  # each video's proposals

    def split(self, slices: Ints, count: int) -> Iterator[Self]:
        """One for each of the first `count` slices of the videos, which are numbered anew."""
        numbers = np.empty(len(slices), int)
        for videos, objects in zip(members(slices, count), members(slices[self.owners], count), strict=True):
            numbers[videos] = np.arange(len(videos))
            yield type(self)(numbers[self.owners[objects]], self.places[objects], self.sizes[videos])


class _FirstHits:
    """The survey that fills in `_Found.places`."""

    def __init__(self, owners: Ints, segments: Floats, thresholds: Floats) -> None:
        self.owners, self._segments, self.thresholds = owners, segments, thresholds
        self.places = np.full((len(owners), len(thresholds)), _NEVER, np.int32)

    def prepare(self, rows: Rows, items: range) -> tuple[slice, Ints]:
        sizes = np.bincount(rows["item"] - items.start, minlength=len(items))
        ranked = rows["shape"].take(grouped_order(rows["item"], best_first(rows, sizes)), axis=0)
        here = slice(*self.owners.searchsorted([items.start, items.stop]))
        owners, places = self.owners[here] - items.start, np.full_like(self.places[here], _NEVER)
        first_hits(ranked, np.append(0, sizes.cumsum()), owners, self._segments[here], self.thresholds, places)
        return here, places

    def add(self, prepared: tuple[slice, Ints]) -> None:
        self.places[prepared[0]] = prepared[1]


class ProposalsEvaluator(SegmentEvaluator[ProposalsOptions, _FirstHits]):
    """Holds the truth, while proposals stream through `update` in any order."""

    task = "proposals"
    options_type = ProposalsOptions

    @takes(ProposalsOptions)
    def __init__(self, truth: Source, options: ProposalsOptions) -> None:
        self._begin(options, read_truth(truth, options))

    def _new_survey(self) -> _FirstHits:
        thresholds = np.array(self.options.iou) if self.options.iou else ACTIVITYNET.thresholds
        return _FirstHits(self._fixed["item"][self._is_object], self._fixed["shape"][self._is_object], thresholds)

    def _report(self, parts: list[Part]) -> Report:
        options, (hits, sizes, seen) = self.options, self._survey(parts)
        counts, notes = self._summary(seen, sizes > 0)
        found, thresholds = _Found(hits.owners, hits.places, sizes), hits.thresholds
        metrics, curve = self._figures(found, thresholds)
        tables = {"ar_an": make_table(curve)}
        for column, (values, slices) in self._slices.items():
            each = [self._figures(own, thresholds)[0] for own in found.split(slices, len(values))]
            tables[f"by_{column}"] = slice_table(
                column, values, {name: np.array([own[name] for own in each]) for name in metrics}
            )
        pooled = "pooled over objects" if options.average == "instance" else "averaged per video"
        notes.insert(0, f"Recall is {pooled}, then averaged over {len(thresholds)} thresholds. `auc` is a fraction.")
        return Report("proposals", options.defining(), metrics, counts, tables, notes)

    def _figures(self, found: _Found, thresholds: Floats) -> tuple[dict[str, float], dict[str, Floats]]:
        most, per_video = max(self.options.max_proposals, default=None), self.options.average == "video"
        number, recall = _curve(found, most, np.arange(1, 101) / 100, per_video)
        average = recall.mean(axis=1)
        metrics = {"auc": float(ratio(np.trapezoid(average, number), number[-1])) if number[-1] else float(average[-1])}
        for k in sorted({*self.options.max_proposals, *(k for k in _USUAL_NUMBERS if k <= (most or k))}):
            metrics[f"ar@{k}"] = float(_curve(found, k, np.ones(1), per_video)[1].mean())
        by_threshold = {f"recall@{spell(float(t))}": recall[:, i] for i, t in enumerate(thresholds)}
        metrics |= {"ar": float(average[-1])} | {name: float(values[-1]) for name, values in by_threshold.items()}
        return metrics, {"average_number": number, "average_recall": average} | by_threshold


def _curve(found: _Found, most: int | None, shares: Floats, per_video: bool) -> tuple[Floats, Floats]:
    """ActivityNet's curve at `shares` of `most` proposals a video: its numbers, and each threshold's recall."""
    objects = np.bincount(found.owners, minlength=len(found.sizes))
    videos, proposals = np.count_nonzero(objects), found.sizes.sum()
    if not videos or not proposals:
        return np.zeros(len(shares)), np.full((len(shares), found.places.shape[1]), 0.0 if videos else np.nan)
    budget = proposals if most is None else most * videos
    kept = np.minimum(found.sizes * (objects > 0) * (budget / proposals), found.sizes).astype(np.int64)
    fractions = shares * (budget / max(kept.sum(), 1))
    weights = 1 / (objects[found.owners] * videos) if per_video else np.ones(len(found.owners))
    recalled = np.zeros((len(shares) + 1, found.places.shape[1]))
    _tally(found.places, kept[found.owners], fractions, weights, recalled)
    return fractions * (max(kept.sum(), 1) / videos), recalled.cumsum(axis=0)[:-1] / (1 if per_video else len(weights))


@kernel
def _tally(places: Ints, kept: Ints, fractions: Floats, weights: Floats, recalled: Floats) -> None:
    """Add each object's weight at the first point that uses the proposal which recalls it."""
    for j in range(len(places)):
        point = 0
        for t in range(places.shape[1]):  # places rise with the threshold
            if places[j, t] >= kept[j]:
                break
            while point < len(fractions) and int(kept[j] * fractions[point]) <= places[j, t]:
                point += 1
            recalled[point, t] += weights[j]


@takes(ProposalsOptions)
def evaluate_proposals(truth: Source, predictions: Source, options: ProposalsOptions) -> Report:
    """ActivityNet's curve of average recall against the average number of proposals, and its area.

    The inputs are as for `evaluate_temporal`, but need no labels. docs/temporal.md defines every figure.

    >>> truth = {"video": ["v", "v"], "start": [0, 20], "end": [10, 30]}
    >>> evaluate_proposals(truth, truth | {"score": [0.9, 0.8]})["ar@1"]
    0.5
    """
    return ProposalsEvaluator(truth, **options.shared_with(ProposalsOptions)).evaluate(predictions)

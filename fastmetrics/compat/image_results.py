"""The entries of `evalImgs`, and the curves that a list of them gives."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.compat.params import Params
from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.detection.evaluator import CocoArrays
from fastmetrics.detection.protocols.coco import PROTOCOL
from fastmetrics.matching import accumulate_kernels as kernels
from fastmetrics.matching.accumulate import trace_curves
from fastmetrics.matching.match_kernels import HIT, IGNORED, MISS
from fastmetrics.ranking.order import grouped_order, stable_order


class Layout(NamedTuple):
    """Objects and predictions by cell, which is an image and a class. A cell's predictions descend by score."""

    keys: list[tuple[Any, Any]]
    object_starts: Ints
    object_ids: list[Any]
    starts: Ints
    ids: list[Any]
    scores: Floats


class Outcome(NamedTuple):
    """The matches of all cells in one range of area."""

    layout: Layout
    area_range: Any
    cap: int
    ignored: Bools  # of each object
    matches: Ints  # (predictions, thresholds): an object, or −1
    states: Array

    def entry(self, cell: int) -> dict[str, Any]:
        """As pycocotools's `evaluateImg` gives it."""
        layout = self.layout
        start = layout.starts[cell]
        rows = slice(start, min(layout.starts[cell + 1], start + self.cap))
        first, last = layout.object_starts[cell : cell + 2]
        order = self.ignored[first:last].argsort(kind="stable")
        ids, object_ids = layout.ids[rows], layout.object_ids[first:last]
        matches = self.matches[rows].T
        true_matches = np.zeros((len(matches), last - first))
        predicted_matches = np.zeros(matches.shape)
        for threshold, row in zip(*np.nonzero(matches >= 0), strict=True):
            place = matches[threshold, row] - first
            predicted_matches[threshold, row] = object_ids[place]
            true_matches[threshold, place] = ids[row]
        return {
            "image_id": layout.keys[cell][0],
            "category_id": layout.keys[cell][1],
            "aRng": self.area_range,
            "maxDet": self.cap,
            "dtIds": ids,
            "gtIds": [object_ids[place] for place in order],
            "dtMatches": predicted_matches,
            "gtMatches": true_matches[:, order],
            "dtScores": layout.scores[rows].tolist(),
            "gtIgnore": self.ignored[first:last][order].astype(int),
            "dtIgnore": self.states[rows].T == IGNORED,
        }


class Entry(dict[str, Any]):
    """A dict that fills itself when it is first looked at. Most never are. NumPy would unpack any other mapping."""

    __slots__ = "cell", "outcome"
    cell: int
    outcome: Outcome | None  # None once it is filled

    def fill(self) -> None:
        if self.outcome is not None:
            dict.update(self, self.outcome.entry(self.cell))
            self.outcome = None

    def __bool__(self) -> bool:
        return self.outcome is not None or len(self) > 0

    def __reduce__(self) -> tuple[Any, ...]:
        return (dict, (dict(self),)) if self.outcome is None else (_unfilled, (self.outcome, self.cell))


def _unfilled(outcome: Outcome, cell: int) -> Entry:
    entry = Entry()
    entry.outcome, entry.cell = outcome, cell
    return entry


def _after_filling(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any, **keywords: Any) -> Any:
        for argument in args:
            if isinstance(argument, Entry):
                argument.fill()
        return method(*args, **keywords)

    return call


for _name in vars(dict).keys() - {"__new__", "__init__", "__getattribute__", "__class_getitem__", "fromkeys"}:
    if callable(getattr(dict, _name)):
        setattr(Entry, _name, _after_filling(getattr(dict, _name)))


class _Rows(NamedTuple):
    """What a list of entries says."""

    objects: Ints  # of each entry: those that count
    counts: Ints  # of each entry's predictions
    scores: Floats
    states: Array  # (predictions, thresholds)


def accumulated(entries: Sequence[Any], evaluated: Params, wanted: Params, recalls: Floats) -> CocoArrays:
    """`entries` go by the classes, ranges and images of `evaluated`. `recalls` ascend from 0."""
    shape = len(evaluated.classes), len(evaluated.areaRng), len(evaluated.imgIds)
    if len(entries) != np.prod(shape):
        raise InputError(
            f"evalImgs has {len(entries):,} entries, but `_paramsEval` says classes × ranges × images = {shape}."
        )
    grid = np.fromiter(entries, object, len(entries)).reshape(shape)
    classes = _places(wanted.classes, evaluated.classes, "catIds")
    images = _places(wanted.imgIds, evaluated.imgIds, "imgIds")
    ranges = _places(list(map(tuple, wanted.areaRng)), list(map(tuple, evaluated.areaRng)), "areaRng")
    thresholds = np.array(wanted.iouThrs, float)
    rules = PROTOCOL.rules._replace(thresholds=thresholds, recalls=recalls, caps=np.unique(wanted.maxDets))

    curves, objects = [], []
    for area in ranges:
        chosen = grid[:, area][np.ix_(classes, images)]
        is_there = np.array([entry is not None for entry in chosen.flat], bool).reshape(chosen.shape)
        label = np.nonzero(is_there)[0].astype(np.int32)
        rows = _rows_of(chosen[is_there].tolist(), len(thresholds))
        objects.append(np.bincount(label, rows.objects, len(classes)).astype(np.int64)[:, None])
        ranked = _ranked(rows, label, len(classes), rules.caps)
        curves.append(trace_curves(ranked, objects[-1], rules, 0.0, len(rules.caps)))
    counted = np.hstack(objects)
    hits, precision, scores = (np.hstack(parts) for parts in list(zip(*curves, strict=True))[:3])
    return CocoArrays.of(counted, precision, hits / np.maximum(counted, 1)[..., None, None], scores)


def _places(wanted: Sequence[Any], known: Sequence[Any], name: str) -> Ints:
    places = {value: place for place, value in enumerate(known)}
    if not places.keys() >= set(wanted):
        raise InputError(f"{name} has values that were not evaluated. Set them before evaluate().")
    return np.array([places[value] for value in wanted], int)


def _rows_of(entries: list[Any], thresholds: int) -> _Rows:
    outcomes = [getattr(entry, "outcome", None) for entry in entries]
    if entries and None not in outcomes:
        return _rows_of_unfilled(outcomes, np.array([entry.cell for entry in entries]))
    nothing = np.empty((thresholds, 0))
    is_matched = np.hstack([nothing, *(entry["dtMatches"] for entry in entries)]) != 0
    is_ignored = np.hstack([nothing, *(entry["dtIgnore"] for entry in entries)]) != 0
    return _Rows(
        objects=np.array([len(entry["gtIgnore"]) - np.count_nonzero(entry["gtIgnore"]) for entry in entries], int),
        counts=np.array([len(entry["dtScores"]) for entry in entries], int),
        scores=np.array([score for entry in entries for score in entry["dtScores"]], float),
        states=np.select([is_ignored, is_matched], [IGNORED, HIT], MISS).T.astype(np.uint8),
    )


def _rows_of_unfilled(outcomes: list[Any], cells: Ints) -> _Rows:
    """The cells of all distinct outcomes are laid end to end, and each entry's is taken from those."""
    _, firsts, which = np.unique(list(map(id, outcomes)), return_index=True, return_inverse=True)
    distinct: list[Outcome] = [outcomes[first] for first in firsts]
    layouts = [outcome.layout for outcome in distinct]
    cells = cells + np.cumsum([0, *(len(layout.keys) for layout in layouts)])[which]

    object_counts = np.concatenate([np.diff(layout.object_starts) for layout in layouts])
    counts_so_far = np.append(0, np.cumsum(~np.concatenate([outcome.ignored for outcome in distinct])))
    objects = np.diff(counts_so_far[np.append(0, object_counts.cumsum())])

    sizes = np.concatenate([np.diff(layout.starts) for layout in layouts])
    counts = np.minimum(sizes[cells], np.array([outcome.cap for outcome in distinct])[which])
    rows = np.repeat((sizes.cumsum() - sizes)[cells], counts) + _places_within(counts)
    scores = np.concatenate([layout.scores for layout in layouts])
    states = np.concatenate([outcome.states for outcome in distinct])
    return _Rows(objects[cells], counts, scores[rows], states.take(rows, axis=0))


def _places_within(counts: Ints) -> Ints:
    return np.asarray(np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts))


def _ranked(rows: _Rows, label_of_entry: Ints, classes: int, caps: Ints) -> kernels.Predictions | None:
    first_cap = caps.searchsorted(_places_within(rows.counts), "right").astype(np.int32)
    kept = np.flatnonzero(first_cap < len(caps))
    if not len(kept):
        return None
    label, cost = np.repeat(label_of_entry, rows.counts)[kept], -rows.scores[kept]
    return kernels.Predictions(
        order=grouped_order(label, stable_order(cost)),
        starts=label.searchsorted(np.arange(classes + 1)),
        cost=cost,
        code=(first_cap[kept] << kernels.FIRST_CAP_SHIFT) | kernels.HAS_STATES,
        state_row=kept.astype(np.int32),
        states=np.ascontiguousarray(rows.states[:, None]),
        copies=kernels.ONE_EACH,
    )

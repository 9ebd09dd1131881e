"""From matched predictions to the precision and recall of each class, overall or within slices."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics.bootstrap.draws import Weights
from fastmetrics.bootstrap.sums import weighted_sums
from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.spill import Room
from fastmetrics.matching import accumulate_kernels as kernels
from fastmetrics.matching.buckets import Buckets, KeyedRun, key_ranges, key_sizes, parts_of, read
from fastmetrics.matching.collapse import collapsed
from fastmetrics.matching.match import Matched
from fastmetrics.matching.rules import Objects, Rules
from fastmetrics.matching.weighted import add_shares, weighted_curves
from fastmetrics.matching.whole_curves import WHOLE_CURVE_RULES, Sample, whole_curves
from fastmetrics.ranking.order import distinct, grouped_order, stable_order
from fastmetrics.report.slices import ratio

_ROWS_PER_JOB = 1 << 16
_BYTES_PER_ROW = 40  # while its class is sorted
_CURVE_POINTS_PER_ROW = 16  # that cost about as much as one prediction
_CELLS_PER_ROW = 16  # results in replicates that take about as much memory as one
_MOST_POINTS = 1 << 21  # in the table of curves, if it has every recall
_NO_ITEMS = np.empty(0, np.int32)


class CurvePoints(NamedTuple):
    """Of the precision envelopes in the first range, with the last cap. The first three are places."""

    label: Ints
    threshold: Ints
    recall: Ints
    precision: Floats
    score: Floats


class ClassResults(NamedTuple):
    """A row for each class, or for each (slice, class) that has objects. NaN where there are none."""

    slice: Ints
    label: Ints
    objects: Ints  # (rows, ranges)
    ap: Floats  # (rows, ranges, thresholds), with the last cap
    recall: Floats  # (rows, ranges, caps, thresholds)
    operating: Floats  # as in `kernels.Curves`
    precision: Floats  # (rows, ranges, caps, thresholds, recalls); empty unless all are asked for
    scores: Floats
    points: CurvePoints | None = None  # for the table of curves
    miss_rates: Floats | None = None  # (rows, points), under the rule "trapezoid"


class _Measures(NamedTuple):
    """The last fields of `ClassResults`, for a range of its rows."""

    ap: Floats
    recall: Floats
    operating: Floats
    precision: Floats
    scores: Floats
    miss_rates: Floats
    points: CurvePoints


class Prepared(NamedTuple):
    rows: KeyedRun
    states: KeyedRun
    score_range: tuple[float, float]


class Accumulation:
    """Collects matches by class. Given each item's slice, a class in a slice counts as a class of its own.

    A key names a class, or a (slice, class). Predictions are stored by the place of theirs among the keys in use.
    """

    def __init__(
        self, objects: Objects, classes: int, slices: Ints | None, rules: Rules, room: Room, *, by_item: bool = False
    ) -> None:
        """With `by_item`, each prediction's item is kept, for resampling."""
        self._by_item = by_item
        self._truth = objects
        self._classes = classes
        self._slices = slices
        self._rules = rules
        object_keys = self._keys_of(objects.item, objects.label)
        self._keys = np.arange(classes) if slices is None else distinct(np.sort(object_keys))
        self._places = places = self._keys.searchsorted(object_keys)  # each object's
        by_range = [np.bincount(places[~ignored], minlength=len(self._keys)) for ignored in objects.ignored.T]
        self._objects = np.stack(by_range, axis=1)  # (keys, ranges): how many count
        self._score_range = 1.0, 0.0  # as WIDER FACE starts it
        self._rows = Buckets()
        self._states = Buckets()
        self._room = room._replace(size=room.size / 2)  # for each of the two
        self._most_rows = max(int(room.size // _BYTES_PER_ROW), 4 * _ROWS_PER_JOB)  # to sort, over all threads

    def _keys_of(self, item: Ints, label: Ints) -> Ints:
        return label if self._slices is None else self._slices[item].astype(np.int64) * self._classes + label

    def prepare(self, matched: Matched) -> Prepared:
        """The part of `add` that may run on any thread."""
        rows = {"cost": -matched.rows["score"], "code": matched.code}
        if self._rules.ties == "input":
            rows["order"] = matched.rows["order"]
        if self._by_item:
            rows["item"] = matched.rows["item"].astype(np.int32, copy=False)
        places = matched.rows["label"]
        known = places < self._classes
        if self._slices is not None:
            keys = self._keys_of(matched.rows["item"], places)
            places = self._keys.searchsorted(keys).astype(np.int32)
            known &= np.append(self._keys, -1)[places] == keys  # where there is no object there is no state either
        if not known.all():
            places = places[known]
            rows = {name: column[known] for name, column in rows.items()}
        has_states = (rows["code"] & kernels.HAS_STATES) != 0
        states = KeyedRun.of(places[has_states], {"states": matched.states})
        return Prepared(KeyedRun.of(places, rows), states, matched.score_range)

    def add(self, prepared: Prepared) -> None:
        self._rows.add(prepared.rows, self._room)
        self._states.add(prepared.states, self._room)
        lows, highs = zip(self._score_range, prepared.score_range, strict=True)
        self._score_range = min(lows), max(highs)

    def remove_objects(self, labels: Ints) -> None:
        """Take one object away for each of `labels`."""
        self._objects = self._objects - np.bincount(labels, minlength=self._classes)[:, None]

    def results(self, threshold: float, threads: int, *, every_curve: bool = False) -> ClassResults:
        """`threshold` is the score of the operating point. With `every_curve`, all caps are traced and all is kept."""
        curve_points = self._objects.shape[1] * len(self._rules.thresholds) * len(self._rules.recalls)
        sizes = key_sizes(self._rows.runs, len(self._keys))
        work = sizes + curve_points // _CURVE_POINTS_PER_ROW + 1
        jobs = list(key_ranges(work, _ROWS_PER_JOB)) or [range(0)]
        threads = max(min(threads, self._most_rows // int(work.max(initial=1))), 1)  # huge classes go one at a time
        parts = ordered_map(
            lambda keys: self._measure(keys, int(sizes[keys.start : keys.stop].sum()), threshold, every_curve),
            jobs,
            threads,
        )
        *columns, points = zip(*parts, strict=True)
        ap, recall, operating, precision, scores, miss_rates = map(np.concatenate, columns)
        all_points = CurvePoints(*map(np.concatenate, zip(*points, strict=True)))
        slices, labels = np.divmod(self._keys, max(self._classes, 1))
        curves = precision, scores, all_points, miss_rates if self._rules.ap == "trapezoid" else None
        return ClassResults(slices, labels, self._objects, ap, recall, operating, *curves)

    def _measure(self, keys: range, rows: int, threshold: float, every_curve: bool) -> _Measures:
        objects = self._objects[keys.start : keys.stop]
        traced_caps = len(self._rules.caps) if every_curve else 1
        predictions = self._in_order(keys, rows, threshold)
        curves = trace_curves(predictions, objects, self._rules, threshold, traced_caps)
        ap = curves.precision[:, :, -1].mean(axis=-1) if self._rules.ap == "grid" else curves.area[:, None]
        miss_rates = np.empty((len(keys), 0))
        if self._rules.ap in WHOLE_CURVE_RULES:
            weights = np.ones((len(self._truth.starts) - 1, 1), np.uint8)
            sample = self._sample(keys, objects[..., None].astype(float), weights)
            items = np.zeros(rows, np.int32)  # all weigh the same
            ap, miss_rates = (own[..., 0] for own in whole_curves(predictions, items, sample, self._rules))
        kept_ranges = slice(None if every_curve else 0)
        return _Measures(
            ap=np.where(objects[..., None] > 0, ap, np.nan),
            recall=ratio(curves.hits, objects[..., None, None]),
            operating=curves.operating,
            precision=curves.precision[:, kept_ranges].copy(),
            scores=curves.scores[:, kept_ranges].copy(),
            miss_rates=miss_rates,
            points=self._points(keys, curves),
        )

    def _sample(self, keys: range, objects: Floats, weights: Weights) -> Sample:
        items = np.arange(len(weights))
        slices = np.zeros_like(items) if self._slices is None else self._slices
        images = weighted_sums(weights, items, np.ones(len(items), bool), slices, int(slices.max()) + 1)
        return Sample(weights, objects, images[self._keys[keys.start : keys.stop] // self._classes], self._score_range)

    @functools.cached_property
    def _keeps_only_steps(self) -> bool:
        """Whether the classes are too many for a point at every recall."""
        return (
            int(np.count_nonzero(self._objects[:, 0])) * len(self._rules.thresholds) * len(self._rules.recalls)
            > _MOST_POINTS
        )

    def _points(self, keys: range, curves: kernels.Curves) -> CurvePoints:
        """Of the classes that have objects. Slices have no table."""
        precision, scores = curves.precision[:, 0, -1], curves.scores[:, 0, -1]
        kept = np.zeros(precision.shape, bool)
        if self._slices is None:
            kept[self._objects[keys.start : keys.stop, 0] > 0] = True
        if self._slices is None and self._keeps_only_steps:
            kept[..., :-1] &= precision[..., :-1] != precision[..., 1:]
        label, threshold, recall = np.nonzero(kept)
        places = (label + keys.start).astype(np.int32), threshold.astype(np.int16), recall.astype(np.int32)
        return CurvePoints(*places, precision[kept], scores[kept])

    def replicated(self, weights: Weights) -> Iterator[ClassResults]:
        """The results of a range of keys at a time, with a last axis of replicates, and without curves."""
        rules, lanes = self._rules, weights.shape[1]
        cells = self._objects.shape[1] * len(rules.caps) * len(rules.thresholds) * lanes  # of each key
        work = key_sizes(self._rows.runs, len(self._keys)) + cells // _CELLS_PER_ROW + 1
        by_key = grouped_order(self._places)
        starts = self._places[by_key].searchsorted(np.arange(len(self._keys) + 1))
        for keys in key_ranges(work, _ROWS_PER_JOB):
            own = by_key[starts[keys.start] : starts[keys.stop]]
            items, places = self._truth.item[own], self._places[own] - keys.start
            by_range = [
                weighted_sums(weights, items, ~ignored, places, len(keys)) for ignored in self._truth.ignored[own].T
            ]
            objects = np.stack(by_range, axis=1)
            ranked = self._ranked(keys)
            is_whole = rules.ap in WHOLE_CURVE_RULES
            ap, recall = weighted_curves(*ranked, objects, weights, rules._replace(ap="area") if is_whole else rules)
            slices, labels = np.divmod(self._keys[keys.start : keys.stop], max(self._classes, 1))
            results = ClassResults(slices, labels, objects, ap, recall, *np.empty((3, 0)))
            if is_whole:
                ap, miss_rates = whole_curves(*ranked, self._sample(keys, objects, weights), rules)
                results = results._replace(ap=ap, miss_rates=miss_rates if rules.ap == "trapezoid" else None)
            yield results

    def shares(self) -> Floats:
        """What each item adds to mAP. They sum to the mAP without an envelope."""
        objects = self._objects[:, 0]
        thresholds = len(self._rules.thresholds)
        scales = np.nan_to_num(ratio(1, objects * thresholds * np.count_nonzero(objects)))
        shares = np.zeros(len(self._truth.starts) - 1)
        for keys in key_ranges(key_sizes(self._rows.runs), _ROWS_PER_JOB):
            predictions, items = self._ranked(keys)
            if predictions is not None:
                add_shares(predictions, items, scales[keys.start : keys.stop], np.empty((4, thresholds)), shares)
        return shares

    def _in_order(self, keys: range, rows: int, threshold: float) -> kernels.Predictions | None:
        """A class that is too large to sort has its runs of plain misses collapsed."""
        if len(keys) > 1 or rows <= self._most_rows or self._rules.ap in WHOLE_CURVE_RULES:
            return self._ranked(keys)[0]
        return collapsed(functools.partial(parts_of, self._rows.runs, keys.start), self._states_of(keys), threshold)

    def _states_of(self, keys: range) -> Array:
        return read(self._states.runs, keys)[1].get("states", np.empty((0, 0, 0), np.uint8))

    def _ranked(self, keys: range) -> tuple[kernels.Predictions | None, Ints]:
        """The predictions of a range of keys, if there are any; and their items, if those are kept."""
        places, rows = read(self._rows.runs, keys)
        if not len(places):
            return None, _NO_ITEMS
        if len(keys) == 1:
            starts = np.array([0, len(places)])
            del places  # one class may be huge, and needs no grouping
            order = _by_score(rows)
        else:
            starts = np.append(0, np.cumsum(np.bincount(places - keys.start, minlength=len(keys))))
            order = grouped_order(places, _by_score(rows))
        state_row = rows["code"] & kernels.HAS_STATES
        np.cumsum(state_row, out=state_row)
        state_row -= 1
        predictions = kernels.Predictions(
            order, starts, rows["cost"], rows["code"], state_row, self._states_of(keys), kernels.ONE_EACH
        )
        return predictions, rows.get("item", _NO_ITEMS)


def _by_score(rows: Rows) -> Ints:
    """The best first. Equal scores go by their place in the input where that is kept, and else stay by item."""
    if "order" not in rows:
        return stable_order(rows["cost"])
    order = stable_order(rows["order"])
    return order[stable_order(rows["cost"][order])]


def trace_curves(
    predictions: kernels.Predictions | None, objects: Ints, rules: Rules, threshold: float, traced_caps: int
) -> kernels.Curves:
    classes, ranges = objects.shape
    thresholds = len(rules.thresholds)
    curve_shape = classes, ranges, traced_caps, thresholds, len(rules.recalls)
    curves = kernels.Curves(
        hits=np.zeros((classes, ranges, len(rules.caps), thresholds), np.int64),
        precision=np.zeros(curve_shape),
        scores=np.zeros(curve_shape),
        area=np.zeros((classes, thresholds)),
        operating=np.zeros((classes, 4)),
    )
    if predictions is None:
        return curves
    scratch = kernels.Scratch(
        plain_misses=np.zeros((ranges, traced_caps), np.int64),
        misses=np.zeros((ranges, traced_caps, thresholds), np.int64),
        reached=np.ones((ranges, traced_caps, thresholds), np.int64),
        trace=np.empty((0, 0) if rules.ap == "grid" else (thresholds, objects[:, 0].max())),
    )
    plan = kernels.Plan(rules.recalls, rules.epsilon, envelope=rules.ap != "hits", threshold=threshold)
    kernels.accumulate(predictions, objects, plan, scratch, curves)

    # Recall 0 is reached at a class's best prediction, whether or not that hits.
    is_predicted = np.diff(predictions.starts) > 0
    best = predictions.order[predictions.starts[:-1][is_predicted]]
    curves.scores[is_predicted, ..., 0] = -predictions.cost[best, None, None, None]
    return curves

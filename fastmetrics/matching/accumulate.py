"""From matched predictions to the precision and recall of each class, overall or within slices."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.spill import SpillArea
from fastmetrics.matching import accumulate_kernels as kernels
from fastmetrics.matching.buckets import Buckets, KeyedRun, key_ranges, key_sizes, read
from fastmetrics.matching.match import Matched
from fastmetrics.matching.rules import Objects, Rules
from fastmetrics.ranking.order import distinct, grouped_order, stable_order
from fastmetrics.report.slices import ratio

_ROWS_PER_JOB = 1 << 16


class ClassResults(NamedTuple):
    """A row for each class, or for each (slice, class) that has objects. NaN where there are none."""

    slice: Ints
    label: Ints
    objects: Ints  # (rows, ranges)
    ap: Floats  # (rows, ranges, thresholds), with the last cap
    recall: Floats  # (rows, ranges, caps, thresholds)
    operating: Floats  # as in `kernels.Curves`
    precision: Floats  # (rows, ranges, caps, thresholds, recalls); cut down unless all are asked for
    scores: Floats


class Accumulation:
    """Collects matches by class. Given each item's slice, a class in a slice counts as a class of its own."""

    def __init__(
        self, objects: Objects, classes: int, slices: Ints | None, rules: Rules, budget: float, disk: SpillArea
    ) -> None:
        self._classes, self._slices, self._rules = classes, slices, rules
        own = self._keys_of(objects.item, objects.label)
        self._keys = np.arange(classes) if slices is None else distinct(np.sort(own))
        places = self._keys.searchsorted(own)
        self._objects = np.stack(
            [np.bincount(places[~flags], minlength=len(self._keys)) for flags in objects.ignored.T], 1
        )
        self._rows, self._states = Buckets(budget / 2, disk), Buckets(budget / 2, disk)

    def _keys_of(self, item: Ints, label: Ints) -> Ints:
        return label if self._slices is None else self._slices[item].astype(np.int64) * self._classes + label

    def prepare(self, matched: Matched) -> tuple[KeyedRun, KeyedRun]:
        """The part of `add` that may run on any thread."""
        rows = {"cost": -matched.rows["score"], "code": matched.code}
        rows |= {"order": matched.rows["order"]} if self._rules.ties == "input" else {}
        places, states = matched.rows["label"], matched.states
        known = places < self._classes
        if self._slices is not None:
            keys = self._keys_of(matched.rows["item"], places)
            places = self._keys.searchsorted(keys).astype(np.int32)
            known &= np.append(self._keys, -1)[places] == keys  # where there is no object there is no state either
        if not known.all():
            places, rows = places[known], {name: column[known] for name, column in rows.items()}
        return KeyedRun.of(places, rows), KeyedRun.of(places[rows["code"] & 1 == 1], {"states": states})

    def add(self, runs: tuple[KeyedRun, KeyedRun]) -> None:
        self._rows.add(runs[0])
        self._states.add(runs[1])

    def forgive(self, labels: Ints) -> None:
        """Take one object away for each of `labels`."""
        self._objects = self._objects - np.bincount(labels, minlength=self._classes)[:, None]

    def results(self, threshold: float, threads: int, *, every_curve: bool = False) -> ClassResults:
        rules, ranges = self._rules, self._objects.shape[1]
        curve_cells = ranges * len(rules.thresholds) * len(rules.recalls)
        work = key_sizes(self._rows.runs, len(self._keys)) + curve_cells // 16 + 1
        jobs = list(key_ranges(work, _ROWS_PER_JOB)) or [range(0)]
        threads = max(min(threads, (1 << 25) // int(work.max(initial=1))), 1)  # huge classes go one at a time
        parts = ordered_map(lambda keys: self._measure(keys, threshold, every_curve), jobs, threads)
        columns = map(np.concatenate, zip(*parts, strict=True))
        return ClassResults(*np.divmod(self._keys, max(self._classes, 1)), self._objects, *columns)

    def _measure(self, keys: range, threshold: float, every_curve: bool) -> tuple[Array, ...]:
        rules, objects = self._rules, self._objects[keys.start : keys.stop]
        (classes, ranges), steps, caps = objects.shape, len(rules.thresholds), len(rules.caps)
        traced = ranges, caps if every_curve else 1, steps
        out = kernels.Curves(
            np.zeros((classes, ranges, caps, steps), np.int64),
            np.zeros((classes, *traced, len(rules.recalls))),
            np.zeros((classes, *traced, len(rules.recalls))),
            np.zeros((classes, steps)),
            np.zeros((classes, 4)),
        )
        if (rows := self._ranked(keys)) is not None:
            trace = np.empty((0, 0) if rules.ap == "grid" else (steps, objects[:, 0].max()))
            scratch = kernels.Scratch(
                np.zeros(traced[:2], np.int64), np.zeros(traced, np.int64), np.ones(traced, np.int64), trace
            )
            kernels.accumulate(
                rows, objects, kernels.Plan(rules.recalls, rules.epsilon, rules.ap != "hits", threshold), scratch, out
            )
            predicted = np.diff(rows.starts) > 0
            out.scores[predicted, ..., 0] = -rows.cost[rows.order[rows.starts[:-1][predicted]], None, None, None]
        ap = out.precision[:, :, -1].mean(axis=-1) if rules.ap == "grid" else out.area[:, None]
        kept = slice(None) if every_curve else slice(int(self._slices is None))
        return (
            np.where(objects[..., None] > 0, ap, np.nan),
            ratio(out.hits, objects[..., None, None]),
            out.operating,
            out.precision[:, kept].copy(),
            out.scores[:, kept].copy(),
        )

    def _ranked(self, keys: range) -> kernels.Predictions | None:
        places, rows = read(self._rows.runs, keys)
        if not len(places):
            return None
        starts = (
            np.append(0, np.cumsum(np.bincount(places - keys.start))) if len(keys) > 1 else np.array([0, len(places)])
        )
        starts = np.append(starts, np.full(len(keys) + 1 - len(starts), len(places)))
        places = places if len(keys) > 1 else places[:0].copy()  # one class may be huge, and needs no grouping
        if "order" in rows:
            order = stable_order(rows["order"])
            order = order[stable_order(rows["cost"][order])]
        else:
            order = stable_order(rows["cost"])
        order = grouped_order(places, order) if len(keys) > 1 else order
        states = read(self._states.runs, keys)[1].get("states", np.empty((0, 0, 0), np.uint8))
        state_row = rows["code"] & 1
        np.cumsum(state_row, out=state_row)
        state_row -= 1
        return kernels.Predictions(order, starts, rows["cost"], rows["code"], state_row, states)

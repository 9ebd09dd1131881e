"""Why is mAP low? Each error's kind and the mAP that it costs, after TIDE (Bolya et al., 2020)."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.truth import Truth
from fastmetrics.detection.worst_boxes import boxes_table, of_the_worst
from fastmetrics.io.arrow import make_table, take, text_array
from fastmetrics.io.spill import Room
from fastmetrics.matching.accumulate import Accumulation, Prepared
from fastmetrics.matching.accumulate_kernels import EXCUSED_SHIFT, HAS_STATES
from fastmetrics.matching.match import Matched, find_candidates, whole_items
from fastmetrics.matching.match_kernels import HIT, MISS
from fastmetrics.matching.rules import NO_CAP, Objects, Rules
from fastmetrics.ranking.order import stable_order

LEAST_OVERLAP = 0.1  # a smaller one is no overlap
KINDS = ("class", "localisation", "both", "duplicate", "background", "missed")
CLASS, LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(6)
_NONE = -1  # in place of a kind or an object
_WORST_IMAGES = 100
_NO_BOXES: Rows = {
    "item": np.empty(0, np.int32),
    "label": np.empty(0, np.int32),
    "score": np.empty(0),
    "shape": np.empty((0, 4)),
    "is_hit": np.empty(0, bool),
}


class Breakdown(NamedTuple):
    """What the analysis adds to a report."""

    metrics: dict[str, float]
    counts: dict[str, int]
    tables: dict[str, pa.Table]


class _Diagnosis(NamedTuple):
    """What the analysis makes of the predictions of some images."""

    runs: list[Prepared]  # for each kind, the predictions with those errors fixed
    kind_counts: Ints
    explained: Ints  # the objects that are hit, or aimed at by a class or localisation error
    # The rest is of the predictions at or above the score threshold.
    confusion: Counter[tuple[int, int]]  # by true and predicted label
    items: Ints
    is_hit: Bools
    boxes: Rows  # of the worst images; none of other shapes


class _Closest(NamedTuple):
    """For each prediction, the object that it overlaps most among some, and by how much."""

    object: Ints  # or _NONE
    overlap: Floats


class ErrorAnalysis:
    """Looks at matches at the lowest IoU threshold, over all sizes."""

    def __init__(self, objects: Objects, truth: Truth, rules: Rules, options: DetectionOptions) -> None:
        class_count = len(truth.classes.ids)
        self._truth = truth
        self._objects = objects._replace(ignored=objects.ignored[:, :1])
        self._is_counted = ~objects.ignored[:, 0]
        self._class_count = class_count
        self._background = class_count  # its label in the table of confusion
        self._options = options
        self._threshold = np.nextafter(rules.thresholds[0], 2) if rules.strict else rules.thresholds[0]

        one_curve = rules._replace(thresholds=rules.thresholds[:1], caps=np.array([NO_CAP]))
        room = Room.of(options, 0.03)
        self._fixed_tallies = [Accumulation(self._objects, class_count, None, one_curve, room) for _ in KINDS]
        self._kind_counts = np.zeros(len(KINDS), np.int64)
        self._confusion = Counter[tuple[int, int]]()
        self._is_explained = ~self._is_counted
        self._by_image = np.zeros((len(objects.starts) - 1, 2), np.int64)  # false and true positives
        self._objects_per_image = np.bincount(objects.item[self._is_counted], minlength=len(self._by_image))
        self._boxes = _NO_BOXES

    def prepare(self, matched: Matched) -> _Diagnosis:
        counts, is_hit = hits_and_misses(matched, self._class_count)
        rows, is_hit = {name: column[counts] for name, column in matched.rows.items()}, is_hit[counts]
        kinds, aims = self._diagnose(rows, matched)
        kinds[is_hit] = _NONE
        aims[is_hit] = _NONE
        could_hit = _best_aiming_at_free_objects(aims, rows["score"], matched.taken)
        aimed_labels = np.append(self._objects.label, _NONE)[aims].astype(np.int32)

        # To fix a kind, those of its errors that could hit do so, and its others go. No prediction is of MISSED.
        runs = []
        for kind, tally in enumerate(self._fixed_tallies):
            is_mended = could_hit & (kinds == kind)
            is_kept = could_hit | (kinds != kind)
            mended_rows = rows | {"label": np.where(is_mended, aimed_labels, rows["label"])}
            runs.append(tally.prepare(_as_matched(matched, mended_rows, is_hit | is_mended, is_kept)))

        is_confused = could_hit & (kinds == CLASS)
        true_labels = np.select([is_hit, is_confused], [rows["label"], aimed_labels], self._background)
        is_confident = rows["score"] >= self._options.threshold
        label_pairs = zip(true_labels[is_confident].tolist(), rows["label"][is_confident].tolist(), strict=True)
        return _Diagnosis(
            runs=runs,
            kind_counts=np.bincount(kinds[~is_hit], minlength=len(KINDS)),
            explained=np.append(matched.taken, aims[aims != _NONE]),
            confusion=Counter(label_pairs),
            items=rows["item"][is_confident],
            is_hit=is_hit[is_confident],
            boxes=self._worst_boxes(rows | {"is_hit": is_hit}, is_confident),
        )

    def _worst_boxes(self, rows: Rows, is_confident: Bools) -> Rows:
        if self._options.iou_type != "bbox":
            return _NO_BOXES
        return of_the_worst({name: rows[name][is_confident] for name in _NO_BOXES}, self._objects_per_image)

    def _diagnose(self, rows: Rows, matched: Matched) -> tuple[Ints, Ints]:
        """Each prediction's kind of error, were it a miss; and the object aimed at by one of class or localisation."""
        same_class, other_class = self._closest_objects(rows, matched)
        conditions = {  # the first that holds counts
            LOCALISATION: (same_class.object != _NONE) & (same_class.overlap < self._threshold),
            CLASS: other_class.overlap >= self._threshold,
            DUPLICATE: same_class.object != _NONE,
            BOTH: other_class.object != _NONE,
        }
        kinds = np.select(list(conditions.values()), list(conditions), BACKGROUND)
        aims = np.select([kinds == LOCALISATION, kinds == CLASS], [same_class.object, other_class.object], _NONE)
        return kinds, aims

    def _closest_objects(self, rows: Rows, matched: Matched) -> tuple[_Closest, _Closest]:
        """Among the counted objects of each prediction's class, and among those of other classes."""
        count = len(rows["item"])
        cells = whole_items(rows["item"], self._objects)
        least = min(LEAST_OVERLAP, self._threshold)
        candidates = find_candidates(count, lambda out: matched.geometry.overlaps(rows, cells, least, out))
        predictions = np.repeat(np.arange(count), np.diff(candidates.starts))
        objects = candidates.object[: len(predictions)]
        overlaps = candidates.overlap[: len(predictions)]

        # Of several writes to one place the last stays. In this order that is the highest overlap, the first of equals.
        rising = np.flatnonzero(self._is_counted[objects])[::-1]
        rising = rising[stable_order(overlaps[rising])]
        is_same_class = self._objects.label[objects[rising]] == rows["label"][predictions[rising]]

        def closest(pairs: Ints) -> _Closest:
            best = _Closest(np.full(count, _NONE), np.zeros(count))
            best.object[predictions[pairs]] = objects[pairs]
            best.overlap[predictions[pairs]] = overlaps[pairs]
            return best

        return closest(rising[is_same_class]), closest(rising[~is_same_class])

    def add(self, diagnosis: _Diagnosis) -> None:
        for tally, runs in zip(self._fixed_tallies, diagnosis.runs, strict=True):
            tally.add(runs)
        self._kind_counts += diagnosis.kind_counts
        self._confusion.update(diagnosis.confusion)
        self._is_explained[diagnosis.explained] = True
        np.add.at(self._by_image, (diagnosis.items, diagnosis.is_hit.astype(int)), 1)
        boxes = {name: np.concatenate([own, diagnosis.boxes[name]]) for name, own in self._boxes.items()}
        self._boxes = of_the_worst(boxes, self._objects_per_image)

    def breakdown(self, image_ids: pa.Array, class_names: pa.Array) -> Breakdown:
        """Call it once, after the last `add`."""
        missed_labels = self._objects.label[~self._is_explained]
        self._kind_counts[MISSED] = len(missed_labels)
        unfixed_map = self._mean_ap(self._fixed_tallies[MISSED])
        self._fixed_tallies[MISSED].remove_objects(missed_labels)
        costs = np.array([self._mean_ap(tally) - unfixed_map for tally in self._fixed_tallies])
        return Breakdown(
            metrics={f"cost_{kind}": float(cost) for kind, cost in zip(KINDS, costs, strict=True)},
            counts={f"errors_{kind}": int(count) for kind, count in zip(KINDS, self._kind_counts, strict=True)},
            tables={
                "errors": make_table({"error": text_array(KINDS), "count": self._kind_counts, "map_cost": costs}),
                "confusion": self._confusion_table(class_names),
                **self._worst_images(image_ids),
            },
        )

    def _mean_ap(self, tally: Accumulation) -> float:
        ap = tally.results(np.inf, self._options.thread_count).ap[:, 0, 0]
        defined = ap[~np.isnan(ap)]
        return float(defined.mean()) if len(defined) else np.nan

    def _confusion_table(self, class_names: pa.Array) -> pa.Table:
        """An object that no prediction stands for counts as predicted to be background."""
        unmet = np.bincount(self._objects.label[self._is_counted], minlength=self._class_count)
        for (true_label, _), count in self._confusion.items():
            if true_label != self._background:
                unmet[true_label] -= count
        confusion = {(label, self._background): count for label, count in enumerate(unmet.tolist()) if count}
        confusion |= self._confusion

        pairs = sorted(confusion)
        true_labels, predicted_labels = np.array(pairs, int).reshape(-1, 2).T
        names = pa.concat_arrays([class_names, text_array(["(background)"])])
        return make_table(
            {
                "truth": take(names, true_labels),
                "prediction": take(names, predicted_labels),
                "count": np.array([confusion[pair] for pair in pairs], int),
            }
        )

    def _worst_images(self, image_ids: pa.Array) -> dict[str, pa.Table]:
        fp, tp = self._by_image.T
        fn = self._objects_per_image - tp
        errors = fp + fn
        worst = stable_order(-errors)[: min(np.count_nonzero(errors), _WORST_IMAGES)]
        counts = {"image_id": take(image_ids, worst), "tp": tp[worst], "fp": fp[worst], "fn": fn[worst]}
        tables = {"worst_images": make_table(counts)}
        if self._options.iou_type == "bbox":
            are_corners = self._options.chosen_protocol.inclusive_corners
            tables["worst_boxes"] = boxes_table(self._boxes, self._truth, worst, are_corners=are_corners)
        return tables


def hits_and_misses(matched: Matched, class_count: int) -> tuple[Bools, Bools]:
    """Which predictions are not ignored, and which hit: at the lowest threshold, over all sizes."""
    states = np.full(len(matched.code), MISS, np.uint8)
    states[np.flatnonzero(matched.code & HAS_STATES)] = matched.states[:, 0, 0]
    is_hit = states == HIT
    is_excused = (matched.code & (1 << EXCUSED_SHIFT)) != 0
    has_known_class = matched.rows["label"] < class_count
    return is_hit | ((states == MISS) & ~is_excused & has_known_class), is_hit


def _best_aiming_at_free_objects(aims: Ints, scores: Floats, taken: Ints) -> Bools:
    """Of the errors that aim at an object which nothing hit, the best scored could have been its hit."""
    aiming = np.flatnonzero((aims != _NONE) & ~np.isin(aims, taken))
    best_first = aiming[stable_order(-scores[aiming])]
    _, first_of_each_object = np.unique(aims[best_first], return_index=True)
    could_hit = np.zeros(len(aims), bool)
    could_hit[best_first[first_of_each_object]] = True
    return could_hit


def _as_matched(matched: Matched, rows: Rows, is_hit: Bools, is_kept: Bools) -> Matched:
    """The kept `rows` as matches in one range and at one threshold. Only a hit has a state."""
    is_hit = is_hit[is_kept]
    return matched._replace(
        rows={name: column[is_kept] for name, column in rows.items()},
        code=is_hit.astype(np.int32),
        states=np.full((is_hit.sum(), 1, 1), HIT, np.uint8),
    )

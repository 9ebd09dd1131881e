"""pycocotools's steps for each image and class, done for all of them at once.

A cell is one image and class. Frameworks ask for millions of them, one call each, so a call only looks its answer up.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastmetrics.compat import mask
from fastmetrics.compat.image_results import Layout, Outcome
from fastmetrics.compat.params import ANY_CLASS, Params
from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.detection.protocols.coco import PROTOCOL
from fastmetrics.detection.shapes.keypoints import People, offer_keypoints
from fastmetrics.matching.match import find_candidates
from fastmetrics.matching.match_kernels import IGNORED, Candidates, Cells, name_best_free
from fastmetrics.matching.rules import Objects

type Key = tuple[Any, Any]
type ByCell = Mapping[Key, list[dict[str, Any]]]


class Scene:
    """The objects and predictions that `_prepare` chose."""

    def __init__(self, gts: ByCell, dts: ByCell, params: Params) -> None:
        self.gts, self.dts = gts, dts
        self._params = params
        if not params.useCats:
            gts, dts = _by_image(gts, params), _by_image(dts, params)
        keys = list(dict.fromkeys([*filter(gts.get, gts), *filter(dts.get, dts)]))
        self.cells = dict(zip(keys, itertools.count()))
        self._objects, object_counts = _flattened(gts, keys)
        predictions, counts = _flattened(dts, keys)

        scores = _column(predictions, "score")
        if np.isnan(scores).any():
            raise InputError("A result's score is NaN. Leave it out.")
        cell = np.repeat(np.arange(len(keys)), counts)
        is_under_cap = np.arange(len(cell)) - _starts(counts)[cell] < params.maxDets[-1]
        order = np.lexsort([-scores, cell])[is_under_cap]
        self._predictions = [predictions[row] for row in order.tolist()]
        self._cell = cell[is_under_cap]
        self._crowd = np.array([bool(each.get("iscrowd")) for each in self._objects], bool)
        self._layout = Layout(
            keys=keys,
            object_starts=_starts(object_counts),
            object_ids=[each["id"] for each in self._objects],
            starts=_starts(np.minimum(counts, params.maxDets[-1])),
            ids=[each["id"] for each in self._predictions],
            scores=scores[order],
        )
        self._object_counts = object_counts
        self._contested = np.flatnonzero(object_counts * counts).tolist()  # the cells that have both

    @functools.cached_property
    def overlaps(self) -> dict[Key, Floats]:
        """(predictions, objects), for each cell that has both."""
        if not self._contested:
            return {}
        layout = self._layout
        rows = np.flatnonzero(self._object_counts[self._cell])
        first, last = (layout.object_starts[self._cell[rows] + end].astype(np.int32) for end in (0, 1))
        predictions = [self._predictions[row] for row in rows.tolist()]
        flat = self._compared(predictions, Cells(first, first, last)).overlap
        overlaps, start = {}, 0
        for cell in self._contested:
            height, width = layout.starts[cell + 1] - layout.starts[cell], self._object_counts[cell]
            overlaps[layout.keys[cell]] = flat[start : start + height * width].reshape(height, width)
            start += height * width
        return overlaps

    def _compared(self, predictions: list[dict[str, Any]], cells: Cells) -> Candidates:
        if self._params.iouType != "keypoints":
            is_box = self._params.iouType == "bbox"
            key, compare = ("bbox", mask.box_pairs) if is_box else ("segmentation", mask.mask_pairs)
            return compare(
                [each[key] for each in predictions], [each[key] for each in self._objects], self._crowd, cells
            )
        sigmas = np.array(self._params.kpt_oks_sigmas, float)
        points, true_points = (_points(records, len(sigmas)) for records in (predictions, self._objects))
        people = People(true_points, _column(self._objects, "bbox").reshape(len(true_points), 4), _areas(self._objects))
        return find_candidates(len(points), lambda out: offer_keypoints(points, people, sigmas, cells, 0.0, out))

    def outcomes(self, ious: Mapping[Key, Any], area_ranges: Sequence[Any], cap: int) -> list[Outcome]:
        """The matches in each of `area_ranges`, by the overlaps that the caller has in `ious`."""
        thresholds = np.minimum(np.array(self._params.iouThrs, float), PROTOCOL.highest_threshold)
        is_flagged = np.array([bool(each["ignore"]) for each in self._objects], bool)
        ignored = is_flagged[:, None] | _outside(_areas(self._objects), area_ranges)
        unused = np.empty(0, np.int32)
        objects = Objects(unused, unused, unused, ignored, self._crowd)
        shape = len(self._predictions), len(area_ranges), len(thresholds)
        states, matches = np.empty(shape, np.uint8), np.empty(shape, np.int32)
        taken = np.zeros((len(ignored), *shape[1:]), bool)
        name_best_free(self._candidates(ious), thresholds, objects, taken, states, matches)
        states[(matches < 0) & _outside(_areas(self._predictions), area_ranges)[..., None]] = IGNORED
        return [
            Outcome(self._layout, ends, cap, ignored[:, index], matches[:, index], states[:, index])
            for index, ends in enumerate(area_ranges)
        ]

    def _candidates(self, ious: Mapping[Key, Any]) -> Candidates:
        layout = self._layout
        counts = self._object_counts[self._cell]
        starts = _starts(counts)
        matrices = [np.ravel(ious[layout.keys[cell]]) for cell in self._contested]
        overlaps = np.concatenate([np.empty(0), *matrices], dtype=float)
        if len(overlaps) != starts[-1]:
            raise InputError("`ious` must have a row for each prediction, up to maxDets, and a column for each object.")
        objects = np.arange(starts[-1]) + np.repeat(layout.object_starts[self._cell] - starts[:-1], counts)
        return Candidates(starts, objects.astype(np.int32), overlaps)


def _by_image(by_cell: ByCell, params: Params) -> ByCell:
    places = {class_id: place for place, class_id in enumerate(params.catIds)}
    merged: dict[Key, list[dict[str, Any]]] = {}
    for key in sorted((key for key in by_cell if key[1] in places), key=lambda key: places[key[1]]):
        merged.setdefault((key[0], ANY_CLASS), []).extend(by_cell[key])
    return merged


def _flattened(by_cell: ByCell, keys: list[Key]) -> tuple[list[dict[str, Any]], Ints]:
    lists = list(map(by_cell.get, keys, itertools.repeat([])))
    return list(itertools.chain.from_iterable(lists)), np.fromiter(map(len, lists), np.int64, len(lists))


def _column(records: list[dict[str, Any]], key: str) -> Floats:
    return np.array([record[key] for record in records], float)


def _areas(records: list[dict[str, Any]]) -> Floats:
    return np.array([each["area"] if "area" in each else each["bbox"][2] * each["bbox"][3] for each in records], float)


def _points(records: list[dict[str, Any]], count: int) -> Floats:
    flat = [record["keypoints"] for record in records]
    if any(np.size(own) != 3 * count for own in flat) or not np.isfinite(points := np.array(flat, float)).all():
        raise InputError(f"Each record needs {count} finite keypoints, as many as `kpt_oks_sigmas` has.")
    return points.reshape(len(records), count, 3)


def _starts(counts: Ints) -> Ints:
    return np.concatenate([[0], counts]).cumsum()


def _outside(areas: Floats, area_ranges: Sequence[Any]) -> Array:
    low, high = np.array(area_ranges, float).T
    return np.asarray((areas[:, None] < low) | (areas[:, None] > high))

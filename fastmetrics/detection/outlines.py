"""Masks and keypoints are too large to keep, so each prediction meets the truth as it arrives.

What is kept is a row for each object that it overlaps, or one row if there is none. The row's shape is
(a digest, whether it is the prediction's first row, the object or −1, the overlap).
"""

import copy
from collections import Counter
from typing import Any, Self

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.core.rows import Rows
from fastmetrics.detection import keypoints, masks
from fastmetrics.detection.errors import BACKGROUND
from fastmetrics.detection.geometry import BoxGeometry
from fastmetrics.detection.mask_kernels import Masks, offer_masks
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import rules_of
from fastmetrics.io.batch import Batch
from fastmetrics.matching.match import find_candidates, whole_items
from fastmetrics.matching.match_kernels import Candidates, Cells, locate, offer


class OutlineGeometry(BoxGeometry):
    def __init__(self, truth: dict[str, Any], options: DetectionOptions) -> None:
        super().__init__(truth, options)
        self._options, self._links = options, np.empty((0, 4))
        self._least = min(rules_of(options).thresholds[0], BACKGROUND if options.errors else 1)
        if options.iou_type == "segm":
            self._masks = Masks(*(truth[f"mask_{name}"] for name in Masks._fields))
            if len(self.kept) < len(self._masks.sizes):
                self._masks = masks.taken([self._masks], self.kept)
            self._image_sizes = np.nan_to_num(truth["image_size"][:, ::-1]).astype(np.int64)
            self._extents = masks.extents_of(self._masks)
        else:
            self._people = keypoints.People(truth["keypoints"], truth["shape"], truth["area"])

    def arrivals(self, batch: Batch, rows: Rows, usable: Bools, counts: Counter[str]) -> Rows:
        """`rows` has each prediction's item, label and score, and its area or NaN."""
        if self._options.errors:  # which also look at other classes
            cells = whole_items(rows["item"], self.objects)
        else:
            locate(rows["item"], rows["label"], self.objects, cells := Cells(*np.empty((3, len(batch)), np.int32)))
        if self._options.iou_type == "segm":
            found = masks.read_masks(batch, self._image_sizes.take(rows["item"], axis=0))
            area, _, digest = extents = masks.extents_of(found)
            near = find_candidates(
                len(area),
                lambda out: offer_masks(
                    found, extents, self._masks, self._extents, self.objects.crowd, cells, self._least, out
                ),
            )
        else:
            sigmas = np.array(self._options.keypoint_sigmas)
            points, boxes, digest = (
                keypoints.read_keypoints(batch, len(sigmas)),
                np.empty((len(batch), 4)),
                np.empty(len(batch)),
            )
            keypoints.measure_keypoints(points, boxes, digest)
            area = boxes[:, 2] * boxes[:, 3]
            near = find_candidates(
                len(area), lambda out: keypoints.offer_keypoints(points, self._people, sigmas, cells, self._least, out)
            )
        rows["area"] = np.where(np.isnan(rows["area"]), area, rows["area"])
        sizes = np.diff(near.starts)
        owners = np.repeat(np.arange(len(sizes)), np.maximum(sizes, 1))
        shape, linked = np.zeros((len(owners), 4)), np.flatnonzero(sizes[owners])
        shape[:, 0], shape[:, 1], shape[:, 2] = digest[owners], np.diff(owners, prepend=-1), -1
        shape[linked, 2], shape[linked, 3] = near.object[: near.starts[-1]], near.overlap[: near.starts[-1]]
        if not usable.all():
            shape, owners = shape[usable[owners]], owners[usable[owners]]
        counts["predictions"] -= len(owners) - int(usable.sum())  # the further rows are no predictions
        return {name: shape if name == "shape" else column[owners] for name, column in rows.items()}

    def gathered(self, rows: Rows) -> tuple[Rows, Self]:
        twin, firsts = copy.copy(self), np.flatnonzero(rows["shape"][:, 1])
        twin._links = rows["shape"]
        return {name: column[firsts] for name, column in rows.items()} | {"link": firsts}, twin

    def overlaps(self, rows: Rows, cells: Cells, least: float, out: Candidates) -> None:
        _offer_links(rows["link"], self._links, cells, least, out)


@kernel
def _offer_links(firsts: Ints, links: Floats, cells: Cells, least: float, out: Candidates) -> None:
    count = 0
    for i in range(len(firsts)):
        for k in range(firsts[i], len(links)):
            if k > firsts[i] and links[k, 1]:
                break
            if cells.first[i] <= links[k, 2] < cells.last[i] and links[k, 3] >= least:
                count = offer(out, count, int(links[k, 2]), links[k, 3])
        out.starts[i + 1] = count

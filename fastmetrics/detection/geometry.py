"""What each protocol makes of boxes: which objects it ignores, and which predictions it excuses."""

from typing import Any, Self

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.core.rows import Rows
from fastmetrics.detection.boxes import offer_boxes
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.matching.match_kernels import Candidates, Cells
from fastmetrics.matching.rules import Objects


class BoxGeometry:
    def __init__(self, truth: dict[str, Any], options: DetectionOptions) -> None:
        self._truth, self._pixels, self._lvis = truth, options.is_voc, options.protocol == "lvis"
        self.sizes = {} if truth["about"]["unit_square"] else options.sizes
        self._ranges = np.array([(-np.inf, np.inf) if options.is_voc else (0, 1e10), *self.sizes.values()], float)
        ignored, crowd, kept = truth["iscrowd"], np.zeros_like(truth["iscrowd"]), slice(None)
        if options.is_voc:
            ignored = ignored | (truth["difficult"] & (not options.keep_difficult))
        elif self._lvis:
            ignored, kept = truth["ignore"], truth["area"] > 0
        else:
            ignored, crowd = ignored | truth.get("unlabelled", False), ignored
        by_range = ignored[:, None] | (self._outside(truth["area"])[:, None] >> np.arange(len(self._ranges)) & 1 == 1)
        self.kept = np.arange(len(ignored))[kept]
        item, self._boxes = truth["item"][kept], truth["shape"][kept]
        starts = item.searchsorted(np.arange(len(truth["image_id"]) + 1))
        self.objects = Objects(starts, item, truth["label"][kept], by_range[kept], crowd[kept])

    def _outside(self, area: Floats) -> Ints:
        bits = np.zeros(len(area), np.int32)
        _mark_outside(area, self._ranges, bits)
        return bits

    def gathered(self, rows: Rows) -> tuple[Rows, Self]:
        return rows, self

    def overlaps(self, rows: Rows, cells: Cells, least: float, out: Candidates) -> None:
        offer_boxes(rows["shape"], self._boxes, self.objects.crowd, self._pixels, cells, least, out)

    def excused(self, rows: Rows) -> Ints:
        bits = self._outside(_areas(rows))
        if self._lvis:
            bits[self._listed(rows, "not_exhaustive_category_ids")] = (1 << len(self._ranges)) - 1
        return bits

    def evaluated(self, rows: Rows, cells: Cells) -> Bools | bool:
        """LVIS judges a class in an image only where it is known to be there or not."""
        if not self._lvis:
            return True
        known = (cells.last > cells.first) | self._listed(rows, "neg_category_ids")
        return np.asarray(known & (_areas(rows) > 0))

    def _listed(self, rows: Rows, name: str) -> Bools:
        keys = rows["item"].astype(np.int64) * (len(self._truth["class_id"]) + 1) + rows["label"]
        listed = self._truth[name]
        return np.asarray(listed.take(listed.searchsorted(keys), mode="clip") == keys) if len(listed) else keys < 0


def _areas(rows: Rows) -> Floats:
    return np.asarray(rows["area"] if "area" in rows else rows["shape"][:, 2] * rows["shape"][:, 3], np.float64)


@kernel
def _mark_outside(areas: Floats, ranges: Floats, bits: Ints) -> None:
    for a in range(len(ranges)):
        low, high = ranges[a, 0], ranges[a, 1]
        for i in range(len(areas)):
            bits[i] |= ((areas[i] < low) | (areas[i] > high)) << a

"""What each protocol makes of boxes: which objects it ignores, and which predictions it excuses."""

from typing import Any

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.detection.boxes import offer_boxes
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.matching.match_kernels import Candidates, Cells
from fastmetrics.matching.rules import Objects
from fastmetrics.ranking.runs import Rows


class BoxGeometry:
    def __init__(self, truth: dict[str, Any], options: DetectionOptions) -> None:
        self._truth, self._pixels, self._lvis = truth, options.is_voc, options.protocol == "lvis"
        self.sizes = {} if truth["about"]["unit_square"] else options.sizes
        self._ranges = [] if options.is_voc else [(0, 1e10), *self.sizes.values()]
        ignored, crowd, kept = truth["iscrowd"], np.zeros_like(truth["iscrowd"]), slice(None)
        if options.is_voc:
            ignored = ignored | (truth["difficult"] & (not options.keep_difficult))
        elif self._lvis:
            ignored, kept = truth["ignore"], truth["area"] > 0
        else:
            crowd = ignored
        by_range = np.stack([ignored | outside for outside in self._outside(truth["area"])] or [ignored], axis=1)
        item, self._boxes = truth["item"][kept], truth["shape"][kept]
        starts = item.searchsorted(np.arange(len(truth["image_id"]) + 1))
        self.objects = Objects(starts, item, truth["label"][kept], by_range[kept], crowd[kept])

    def _outside(self, area: Floats) -> list[Bools]:
        return [(area < low) | (area > high) for low, high in self._ranges]

    def overlaps(self, rows: Rows, cells: Cells, least: float, out: Candidates) -> None:
        offer_boxes(rows["shape"], self._boxes, self.objects.crowd, self._pixels, cells, least, out)

    def excused(self, rows: Rows) -> Ints:
        bits = np.zeros(len(rows["item"]), np.int32)
        for place, outside in enumerate(self._outside(rows["shape"][:, 2] * rows["shape"][:, 3])):
            bits |= outside * np.int32(1 << place)
        if self._lvis:
            bits[self._listed(rows, "not_exhaustive_category_ids")] = (1 << len(self._ranges)) - 1
        return bits

    def evaluated(self, rows: Rows, cells: Cells) -> Bools | bool:
        """LVIS judges a class in an image only where it is known to be there or not."""
        if not self._lvis:
            return True
        known = (cells.last > cells.first) | self._listed(rows, "neg_category_ids")
        return np.asarray(known & (rows["shape"][:, 2] * rows["shape"][:, 3] > 0))

    def _listed(self, rows: Rows, name: str) -> Bools:
        keys = rows["item"].astype(np.int64) * (len(self._truth["class_id"]) + 1) + rows["label"]
        listed = self._truth[name]
        return np.asarray(listed.take(listed.searchsorted(keys), mode="clip") == keys) if len(listed) else keys < 0

"""Boxes, by their IoU. They are small enough to store as they are."""

from typing import Self

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.rows import Rows
from fastmetrics.detection.boxes import box_areas, offer_boxes, stated_or
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.section_boxes import predicted_areas
from fastmetrics.detection.shapes import Annotations, Shape, Targets
from fastmetrics.detection.truth import Truth
from fastmetrics.io.batch import Batch
from fastmetrics.matching.match_kernels import Candidates, Cells


def _complete_truth(truth: Truth, annotations: Annotations, options: DetectionOptions) -> Truth:
    return truth.with_objects(area=stated_or(truth.objects.area, box_areas(truth.objects.box)))


class _BoxComparer:
    def __init__(self, truth: Truth, targets: Targets, options: DetectionOptions) -> None:
        is_subset = len(targets.rows) < len(truth.objects.box)
        self._true_boxes = truth.objects.box[targets.rows] if is_subset else truth.objects.box
        self._crowd = targets.objects.crowd
        self._pixels = options.chosen_protocol.inclusive_corners
        self._stores_area = bool(options.prediction_area)  # otherwise the box gives it

    def stored(self, batch: Batch, rows: Rows, boxes: Floats) -> Rows:
        if self._stores_area:
            return rows | {"shape": boxes, "area": predicted_areas(batch, boxes)}
        return rows | {"shape": boxes}

    def gathered(self, rows: Rows) -> tuple[Rows, Self]:
        return rows, self

    def areas(self, rows: Rows) -> Floats:
        return np.asarray(rows["area"], np.float64) if self._stores_area else box_areas(rows["shape"])

    def overlaps(self, rows: Rows, cells: Cells, least: float, out: Candidates) -> None:
        offer_boxes(rows["shape"], self._true_boxes, self._crowd, self._pixels, cells, least, out)


SHAPE = Shape(column=None, complete_truth=_complete_truth, comparer=_BoxComparer)

"""Boxes, by their IoU. They are small enough to store as they are."""

import copy
from typing import Self

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.errors import InputError
from fastmetrics.core.rows import Rows
from fastmetrics.detection.boxes import box_areas, offer_boxes, stated_or
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.section_boxes import clipped, image_side, predicted_areas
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


class _ClippingComparer(_BoxComparer):
    """An image's size may come with its predictions, so each keeps it, and the truth is cut when they are gathered."""

    def __init__(self, truth: Truth, targets: Targets, options: DetectionOptions) -> None:
        super().__init__(truth, targets, options)
        self._sizes = truth.images.sizes
        self._items = targets.objects.item

    def stored(self, batch: Batch, rows: Rows, boxes: Floats) -> Rows:
        sizes = self._sizes[rows["item"]]
        if "width" in batch:
            sizes = stated_or(sizes, np.stack([image_side(batch, "width"), image_side(batch, "height")], axis=1))
        if (is_unsized := np.isnan(sizes).any(axis=1)).any():
            problem = "boxes are cut to their image, whose size is unknown. Give a table of `images`."
            raise batch.error("image_id", is_unsized.argmax(), problem)
        return rows | {"shape": clipped(boxes, sizes), "size": sizes}

    def gathered(self, rows: Rows) -> tuple[Rows, Self]:
        sizes = np.full(self._sizes.shape, np.inf)
        sizes[rows["item"]] = rows["size"]
        if (sizes[rows["item"]] != rows["size"]).any():
            raise InputError("predictions: they give one image two sizes. Make them agree.")
        cut = copy.copy(self)
        cut._true_boxes = clipped(self._true_boxes, sizes[self._items])
        return rows, cut


def _comparer(truth: Truth, targets: Targets, options: DetectionOptions) -> _BoxComparer:
    return (_ClippingComparer if options.chosen_protocol.clips_boxes else _BoxComparer)(truth, targets, options)


SHAPE = Shape(column=None, complete_truth=_complete_truth, comparer=_comparer)

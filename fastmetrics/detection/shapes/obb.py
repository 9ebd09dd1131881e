"""Oriented boxes, by the IoU of their quadrilaterals. `Truth.shape_arrays` holds their corners under "obb"."""

import dataclasses

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.detection import vectors
from fastmetrics.detection.boxes import LARGEST, stated_or
from fastmetrics.detection.links import Comparison, LinkComparer
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.quadrilaterals import Quadrilaterals, overlapping
from fastmetrics.detection.shapes import Annotations, Shape, ShapeColumn, Targets
from fastmetrics.detection.truth import Truth
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.matching.match_kernels import Cells

_ROLE = "obb"
_CORNER_SIDES = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]]) / 2  # each corner's x and y, in widths and heights


def _read_corners(batch: Batch, options: DetectionOptions) -> Floats:
    """(rows, 8)"""
    numbers = columns.vectors(batch, _ROLE).astype(np.float64, copy=False)
    if numbers.shape[1] not in (0, 8, 5 if options.angle else 8):
        problem = f"has {numbers.shape[1]} numbers. Give four corners; or centre, size and angle, and set `angle`."
        raise batch.error(_ROLE, 0, problem)
    vectors.require_finite(batch, _ROLE, numbers if numbers.shape[1] else np.full((len(batch), 1), np.nan))
    if (is_huge := np.abs(numbers) > LARGEST).any():
        raise batch.error(_ROLE, is_huge.any(axis=1).argmax(), "the box is absurdly large. Fix it.")
    if numbers.shape[1] == 8:
        return numbers
    if (is_negative := np.minimum(numbers[:, 2], numbers[:, 3]) < 0).any():
        raise batch.error(_ROLE, is_negative.argmax(), "the box has a negative size. Fix it.")
    direction, unit = str(options.angle).split("-")
    radians = (np.pi / 180 if unit == "degrees" else 1.0) * (1 if direction == "clockwise" else -1)
    corners = np.empty((len(numbers), 8))
    _turn_boxes(np.ascontiguousarray(numbers), radians, corners)
    return corners


@kernel
def _turn_boxes(boxes: Floats, radians: float, corners: Floats) -> None:
    """From centres, sizes and angles. One unit of those is so many `radians`, clockwise on the screen."""
    for i in range(len(boxes)):
        cosine, sine = np.cos(boxes[i, 4] * radians), np.sin(boxes[i, 4] * radians)
        for corner in range(4):
            along, across = boxes[i, 2] * _CORNER_SIDES[0, corner], boxes[i, 3] * _CORNER_SIDES[1, corner]
            corners[i, 2 * corner] = boxes[i, 0] + along * cosine - across * sine
            corners[i, 2 * corner + 1] = boxes[i, 1] + along * sine + across * cosine


def _complete_truth(truth: Truth, annotations: Annotations, options: DetectionOptions) -> Truth:
    parts = [_read_corners(batch, options) for batch in annotations.batches]
    corners = np.concatenate([np.empty((0, 8)), *parts])[annotations.order]
    truth = truth.with_objects(area=stated_or(truth.objects.area, Quadrilaterals.of(corners).area))
    return dataclasses.replace(truth, shape_arrays={_ROLE: corners})


def _comparer(truth: Truth, targets: Targets, options: DetectionOptions) -> LinkComparer:
    true = Quadrilaterals.of(truth.shape_arrays[_ROLE][targets.rows])

    def compare(batch: Batch, items: Ints, cells: Cells, least: float) -> Comparison:
        corners = _read_corners(batch, options)
        predicted = Quadrilaterals.of(corners)
        candidates = overlapping(predicted, true, targets.objects.crowd, cells, least)
        return Comparison(predicted.area, vectors.digests(corners), candidates)

    return LinkComparer.of(compare, targets, options)


def _are_absent(batch: Batch, options: DetectionOptions) -> Bools:
    numbers = columns.vectors(batch, _ROLE)
    return vectors.are_not_finite(numbers) if numbers.shape[1] else np.ones(len(batch), bool)


SHAPE = Shape(
    column=ShapeColumn(role=_ROLE, width=lambda options: 5 if options.angle else 8, are_absent=_are_absent),
    complete_truth=_complete_truth,
    comparer=_comparer,
    facts=lambda truth: truth.shape_arrays,
    options=("obb", "angle"),
    takes_box=False,
)

"""Boxes: their formats, their checks and their overlap."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmetrics.core.arrays import Array, Bools, Floats
from fastmetrics.core.errors import OptionError
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.memory import as_values, plain_batch
from fastmetrics.matching.match_kernels import Candidates, Cells, offer

LARGEST = 1e100  # so that no area overflows
FINE, ABSENT, HUGE, NEGATIVE = range(4)  # a box's fault. To tolerate one is to tolerate those before it


def read_boxes(batch: Batch, role: str, box_format: str, tolerated: int = FINE) -> tuple[Floats, Bools | None]:
    """The boxes as they are written, and which are usable: None if all are. One with a tolerated fault becomes NaN."""
    boxes = columns.vectors(batch, role, width=4).astype(np.float64, copy=False)
    faults = np.empty(len(boxes), np.uint8)
    _find_faults(boxes, box_format == "xyxy", faults)
    if not faults.any():
        return boxes, None

    refused = faults > tolerated
    if refused.any():
        row = int(refused.argmax())
        raise batch.error(role, row, _problem(boxes, faults, row, box_format))
    usable = faults == FINE
    return np.where(usable[:, None], boxes, np.nan), usable


def _problem(boxes: Floats, faults: Array, row: int, box_format: str) -> str:
    if faults[row] == NEGATIVE:
        return f"the box {boxes[row].tolist()} has a negative size as {box_format}. Fix it, or check `box_format`."
    if faults[row] == HUGE:
        return f"the box {boxes[row].tolist()} is infinite or absurdly large. {columns.DROP_HINT}"
    if (faults == ABSENT).all():
        return "the box is missing, or holds a NaN. If the records hold masks or keypoints, set `iou_type`."
    return f"the box is missing, or holds a NaN. {columns.DROP_HINT}"


@kernel
def _find_faults(boxes: Floats, corners: bool, faults: Array) -> None:
    for i in range(len(boxes)):
        x, y, third, fourth = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        reach = abs(x) + abs(y) + abs(third) + abs(fourth)
        is_negative = ((third < x) | (fourth < y)) if corners else ((third < 0) | (fourth < 0))
        fault = NEGATIVE if is_negative else FINE
        if reach > LARGEST:
            fault = HUGE
        if np.isnan(reach):
            fault = ABSENT
        faults[i] = fault


def are_fractions(boxes: Floats) -> bool:
    """Whether all boxes lie within about a pixel of the origin, as fractions of their images would."""
    if not len(boxes) or (boxes[0] > 1.5).any():
        return False
    values = boxes[~np.isnan(boxes)]
    return bool((values <= 1.5).all() and (values % 1).any())


def converted(boxes: Floats, box_format: str, *, corners: bool) -> Floats:
    """As xyxy if `corners`, and otherwise as xywh. Boxes that are so already stay bit for bit."""
    if box_format == ("xyxy" if corners else "xywh"):
        return boxes
    start = boxes[:, :2]
    if box_format == "xyxy":
        return np.hstack([start, boxes[:, 2:] - start])
    size = boxes[:, 2:]
    if box_format != "xywh":  # it gives the centre
        start = start - size / 2
    return np.hstack([start, start + size if corners else size])


def box_areas(boxes: Floats) -> Floats:
    """Of boxes as xywh."""
    return np.asarray(boxes[:, 2] * boxes[:, 3])


def stated_or(stated: Floats, otherwise: Floats) -> Floats:
    """`stated`, with `otherwise` in place of each NaN."""
    return np.where(np.isnan(stated), otherwise, stated)


@helper
def _iou(a: Floats, b: Floats, pixels: bool, crowd: bool) -> float:
    """As pycocotools computes it from xywh; with `pixels`, as VOC does from corners that are part of the box.

    If `b` is a crowd, it is the share of `a` that `b` covers.
    """
    if pixels:
        width = min(a[2], b[2]) - max(a[0], b[0]) + 1
        height = min(a[3], b[3]) - max(a[1], b[1]) + 1
        area_a = (a[2] - a[0] + 1) * (a[3] - a[1] + 1)
        area_b = (b[2] - b[0] + 1) * (b[3] - b[1] + 1)
    else:
        width = min(a[2] + a[0], b[2] + b[0]) - max(a[0], b[0])
        height = min(a[3] + a[1], b[3] + b[1]) - max(a[1], b[1])
        area_a = a[2] * a[3]
        area_b = b[2] * b[3]
    if min(width, height) <= 0:
        return 0.0
    return overlap_ratio(width * height, area_a, area_b, crowd)


@helper
def overlap_ratio(shared: float, predicted_area: float, true_area: float, crowd: bool) -> float:
    """Intersection over union; for a crowd, over the prediction's area."""
    union = predicted_area if crowd else predicted_area + true_area - shared
    return shared / union


@kernel
def offer_boxes(
    boxes: Floats, true_boxes: Floats, crowd: Bools, pixels: bool, cells: Cells, least: float, out: Candidates
) -> None:
    """Offer each object in a box's cell that it overlaps by `least` or more."""
    count = 0
    for i in range(len(boxes)):
        for j in range(cells.first[i], cells.last[i]):
            index = np.uint64(j)  # an unsigned index needs no test for wrapping around
            overlap = _iou(boxes[i], true_boxes[index], pixels, crowd[index])
            if overlap >= least:
                count = offer(out, count, j, overlap)
        out.starts[i + 1] = count


@kernel
def _all_pairs(first: Floats, second: Floats, pixels: bool, out: Floats) -> None:
    for i in range(len(first)):
        for j in range(len(second)):
            out[i, j] = _iou(first[i], second[j], pixels, False)


def box_iou(
    a: ArrayLike, b: ArrayLike, *, box_format: Literal["xywh", "xyxy", "cxcywh"], pixels: bool = False
) -> NDArray[np.float64]:
    """The IoU of each box in `a` with each in `b`. With `pixels`, both corners are inside a box, as in VOC.

    >>> box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [50, 50, 10, 10]], box_format="xywh").tolist()
    [[0.5, 0.0]]
    """
    if box_format not in ("xywh", "xyxy", "cxcywh"):
        raise OptionError(f"box_format: {box_format!r} is not valid. Choose from xywh, xyxy, cxcywh.")
    first = converted(_checked_argument("a", a, box_format), box_format, corners=pixels)
    second = converted(_checked_argument("b", b, box_format), box_format, corners=pixels)
    overlaps = np.empty((len(first), len(second)))
    _all_pairs(first, second, pixels, overlaps)
    return overlaps


def _checked_argument(name: str, given: ArrayLike, box_format: str) -> Floats:
    values = as_values(given)
    if not len(values):
        return np.empty((0, 4))
    is_one_box = getattr(values, "shape", None) == (4,) and values.dtype != object
    if is_one_box:
        values = values[None]
    boxes, _ = read_boxes(plain_batch({name: values}), name, box_format)
    return boxes

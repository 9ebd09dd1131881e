"""Boxes: their formats, their checks and their overlap."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.core.arrays import Bools, Floats
from fastmetrics.core.errors import OptionError
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.memory import as_values, plain_batch
from fastmetrics.matching.match_kernels import Candidates, Cells, offer

LARGEST = 1e100  # so that no area overflows


def read_boxes(batch: Batch, role: str, box_format: str, missing: str) -> tuple[Floats, Bools | None]:
    """The boxes as they are written, and which are usable: None if all are.

    With `missing="absent"`, a box may be absent, as beside a mask, but not faulty.
    """
    boxes = columns.vectors(batch, role, width=4).astype(np.float64, copy=False)
    faults = np.empty(len(boxes), np.uint8)
    _find_faults(boxes, box_format == "xyxy", faults)
    if not faults.any():
        return boxes, None
    hint = columns.DROP_HINT if (faults != 1).any() else "If the records hold masks or keypoints, set `iou_type`."
    # Where only an option tells the format, a negative size more likely shows that the option is wrong.
    droppable = {"error": 0, "absent": 1, "drop": 2 if role == "bbox" else 3}[missing]
    for row in np.flatnonzero(faults > droppable)[:1]:
        problem = {
            1: f"the box is missing, or holds a NaN. {hint}",
            2: f"the box {boxes[row].tolist()} is infinite or absurdly large. {columns.DROP_HINT}",
            3: f"the box {boxes[row].tolist()} has a negative size as {box_format}. Fix it, or check `box_format`.",
        }
        raise batch.error(role, row, problem[faults[row]])
    return np.where(faults[:, None] == 0, boxes, np.nan), faults == 0


@kernel
def _find_faults(boxes: Floats, corners: bool, faults: Bools) -> None:
    for i in range(len(boxes)):
        a, b, c, d = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        reach = abs(a) + abs(b) + abs(c) + abs(d)
        negative = (c < a) | (d < b) if corners else (c < 0) | (d < 0)
        faults[i] = 1 if np.isnan(reach) else 2 if reach > LARGEST else 3 * negative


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
    start, second = boxes[:, :2], boxes[:, 2:]
    if box_format == "xyxy":
        return np.hstack([start, second - start])
    start = start if box_format == "xywh" else start - second / 2
    return np.hstack([start, start + second if corners else second])


@helper
def _iou(a: Floats, b: Floats, pixels: bool, crowd: bool) -> float:
    """As pycocotools computes it from xywh; with `pixels`, as VOC does from corners that are part of the box."""
    if pixels:
        width, height = min(a[2], b[2]) - max(a[0], b[0]) + 1, min(a[3], b[3]) - max(a[1], b[1]) + 1
        own, other = (a[2] - a[0] + 1) * (a[3] - a[1] + 1), (b[2] - b[0] + 1) * (b[3] - b[1] + 1)
    else:
        width = min(a[2] + a[0], b[2] + b[0]) - max(a[0], b[0])
        height = min(a[3] + a[1], b[3] + b[1]) - max(a[1], b[1])
        own, other = a[2] * a[3], b[2] * b[3]
    if min(width, height) <= 0:
        return 0.0
    return float(width * height / (own if crowd else own + other - width * height))


@kernel
def offer_boxes(
    boxes: Floats, truth: Floats, crowd: Bools, pixels: bool, cells: Cells, least: float, out: Candidates
) -> None:
    count = 0
    for i in range(len(boxes)):
        for j in range(cells.first[i], cells.last[i]):
            overlap = _iou(boxes[i], truth[np.uint64(j)], pixels, crowd[np.uint64(j)])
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
) -> Floats:
    """The IoU of each box in `a` with each in `b`. With `pixels`, both corners are inside a box, as in VOC.

    >>> box_iou([[0, 0, 10, 10]], [[0, 0, 10, 5], [50, 50, 10, 10]], box_format="xywh").tolist()
    [[0.5, 0.0]]
    """
    if box_format not in ("xywh", "xyxy", "cxcywh"):
        raise OptionError(f"box_format: {box_format!r} is not valid. Choose from xywh, xyxy, cxcywh.")
    sides = []
    for name, given in (("a", a), ("b", b)):
        values = as_values(given)
        values = values[None] if getattr(values, "shape", None) == (4,) and values.dtype != object else values
        boxes = (
            read_boxes(plain_batch({name: values}), name, box_format, "error")[0] if len(values) else np.empty((0, 4))
        )
        sides.append(converted(boxes, box_format, corners=pixels))
    out = np.empty((len(sides[0]), len(sides[1])))
    _all_pairs(sides[0], sides[1], pixels, out)
    return out

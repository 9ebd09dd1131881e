"""Keypoints, and COCO's object keypoint similarity (OKS)."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Bools, Floats
from fastmetrics.core.kernel import kernel
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.matching.match_kernels import Candidates, Cells, offer

ROLE = "keypoints"


class People(NamedTuple):
    points: Floats  # (objects, keypoints, 3): x, y and visibility
    box: Floats
    area: Floats


def are_absent(batch: Batch, count: int) -> Bools:
    """The rows whose keypoints are null, NaN or infinite."""
    return ~np.isfinite(_points(batch, count).sum(axis=1))


def read_keypoints(batch: Batch, count: int) -> Floats:
    points = _points(batch, count)
    if not np.isfinite(points.sum()):
        row = np.argmin(np.isfinite(points.sum(axis=1)))
        raise batch.error(ROLE, row, f"is missing, NaN or infinite. {columns.DROP_HINT}")
    return points.reshape(len(points), count, 3)


def _points(batch: Batch, count: int) -> Floats:
    values = batch.columns[ROLE]
    flat = batch.with_column(ROLE, values.reshape(len(values), -1)) if getattr(values, "ndim", 0) == 3 else batch
    try:
        return columns.vectors(flat, ROLE, width=3 * count).astype(np.float64, copy=False)
    except ValueError as error:
        raise type(error)(
            f"{error} That is three for each of {count} keypoints; for another number, set `sigmas`."
        ) from None


@kernel
def measure_keypoints(points: Floats, boxes: Floats, digests: Floats) -> None:
    """The box around all of each row's points, and a number that is equal for equal rows."""
    for i in range(len(points)):
        left = right = points[i, 0, 0]
        top = bottom = points[i, 0, 1]
        digest = 0.0
        for k in range(points.shape[1]):
            x, y = points[i, k, 0], points[i, k, 1]
            left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
            digest += x * (1.1 + k) + y * np.pi * (k + 1) ** 2
        boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3], digests[i] = left, top, right - left, bottom - top, digest


@kernel
def offer_keypoints(points: Floats, truth: People, sigmas: Floats, cells: Cells, least: float, out: Candidates) -> None:
    """An object with no labelled keypoint is measured by the distance to its box, grown by its own size each way."""
    count = 0
    for i in range(len(points)):
        for j in range(cells.first[i], cells.last[i]):
            known, (x, y, width, height), total, labelled = truth.points[j], truth.box[j], 0.0, 0
            for k in range(len(sigmas)):
                labelled += known[k, 2] > 0
            for k in range(len(sigmas)):
                u, v = points[i, k, 0], points[i, k, 1]
                dx = u - known[k, 0] if labelled else max(0.0, x - width - u) + max(0.0, u - (x + width * 2))
                dy = v - known[k, 1] if labelled else max(0.0, y - height - v) + max(0.0, v - (y + height * 2))
                squared, spread, area = dx * dx + dy * dy, (sigmas[k] * 2) ** 2, truth.area[j] + 2.0**-52
                near = squared < 120 * spread * area or not least  # further off, it adds nothing
                if (known[k, 2] > 0 or not labelled) and near:
                    total += np.exp(-(squared / spread / area / 2))
            if total / (labelled or len(sigmas)) >= least:
                count = offer(out, count, j, total / (labelled or len(sigmas)))
        out.starts[i + 1] = count

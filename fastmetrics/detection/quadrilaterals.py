"""The overlap of quadrilaterals, by Sutherland and Hodgman's clipping of one to the other.

The one that clips must be convex, so one that is not is cut into two triangles, whose signed parts add up.
"""

from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Bools, Floats
from fastmetrics.core.kernel import helper, kernel, shared_helper
from fastmetrics.detection.boxes import overlap_ratio
from fastmetrics.matching.match import find_candidates
from fastmetrics.matching.match_kernels import Candidates, Cells, offer

_SLACK = 1 + 1e-9  # so that rounding never takes a bound under the area
_MOST_POINTS = 64  # each of four edges can at most double the four


class Quadrilaterals(NamedTuple):
    points: Floats  # (rows, 4, 2), in the order that makes the signed area positive
    area: Floats
    bounds: Floats  # (rows, 4) as xyxy

    @classmethod
    def of(cls, corners: Floats) -> Self:
        shapes = cls(corners.reshape(-1, 4, 2).copy(), np.empty(len(corners)), np.empty((len(corners), 4)))
        _measure(shapes)
        return shapes


def overlapping(
    predicted: Quadrilaterals, true: Quadrilaterals, crowd: Bools, cells: Cells, least: float
) -> Candidates:
    """The objects in each prediction's cell that it overlaps by `least` or more."""
    scratch = np.empty((2, _MOST_POINTS, 2))
    return find_candidates(len(predicted.area), lambda out: _offer(predicted, true, crowd, cells, least, scratch, out))


@helper
def _turn(points: Floats, a: int, b: int, x: float, y: float) -> float:
    """Twice the signed area of two of `points` and a third."""
    return float(
        (points[b, 0] - points[a, 0]) * (y - points[a, 1]) - (points[b, 1] - points[a, 1]) * (x - points[a, 0])
    )


@helper
def _signed_area(points: Floats, count: int) -> float:
    total = 0.0
    for i in range(2, count):
        total += _turn(points, 0, i - 1, points[i, 0], points[i, 1])
    return total / 2


@kernel
def _measure(shapes: Quadrilaterals) -> None:
    for i in range(len(shapes.area)):
        points = shapes.points[i]
        area = _signed_area(points, 4)
        shapes.area[i] = abs(area)
        for axis in range(2):
            if area < 0:
                points[1, axis], points[3, axis] = points[3, axis], points[1, axis]
            four = points[0, axis], points[1, axis], points[2, axis], points[3, axis]
            shapes.bounds[i, axis], shapes.bounds[i, axis + 2] = min(four), max(four)


@shared_helper
def _area_inside(subject: Floats, clip: Floats, corners: tuple[int, int, int, int], scratch: Floats) -> float:
    """Of `subject`, within the convex polygon of these `corners` of `clip`. A triangle repeats its last."""
    points, kept = scratch[0], scratch[1]
    count = 4
    for i in range(count):
        points[i, 0], points[i, 1] = subject[i, 0], subject[i, 1]
    for edge in range(4):
        start, end = corners[edge], corners[(edge + 1) % 4]
        size = 0
        for i in range(count):
            j = i + 1 if i + 1 < count else 0
            here = _turn(clip, start, end, points[i, 0], points[i, 1])
            there = _turn(clip, start, end, points[j, 0], points[j, 1])
            if here >= 0:
                kept[size, 0], kept[size, 1] = points[i, 0], points[i, 1]
                size += 1
            if (here > 0 and there < 0) or (here < 0 and there > 0):
                for axis in range(2):
                    kept[size, axis] = points[i, axis] + (points[j, axis] - points[i, axis]) * here / (here - there)
                size += 1
        points, kept, count = kept, points, size
    return _signed_area(points, count)


@helper
def _shared_area(subject: Floats, clip: Floats, scratch: Floats) -> float:
    is_convex = True
    for i in range(4):
        is_convex &= _turn(clip, i, (i + 1) % 4, clip[(i + 2) % 4, 0], clip[(i + 2) % 4, 1]) >= 0
    if is_convex:
        return _area_inside(subject, clip, (0, 1, 2, 3), scratch)
    total = 0.0
    for i in range(1, 3):
        turn = _turn(clip, 0, i, clip[i + 1, 0], clip[i + 1, 1])
        if turn > 0:
            total += _area_inside(subject, clip, (0, i, i + 1, i + 1), scratch)
        elif turn < 0:
            total -= _area_inside(subject, clip, (0, i + 1, i, i), scratch)
    return total


@kernel
def _offer(
    predicted: Quadrilaterals,
    true: Quadrilaterals,
    crowd: Bools,
    cells: Cells,
    least: float,
    scratch: Floats,
    out: Candidates,
) -> None:
    count = 0
    for i in range(len(predicted.area)):
        area, own = predicted.area[i], predicted.bounds[i]
        for j in range(cells.first[i], cells.last[i]):
            width = min(own[2], true.bounds[j, 2]) - max(own[0], true.bounds[j, 0])
            height = min(own[3], true.bounds[j, 3]) - max(own[1], true.bounds[j, 1])
            most_shared = min(area, true.area[j])
            overlap = 0.0
            do_meet = min(width, height, most_shared) > 0
            bound = min(width * height, most_shared) * _SLACK
            if do_meet and overlap_ratio(bound, area, true.area[j], crowd[j]) >= least:
                shared = min(max(_shared_area(predicted.points[i], true.points[j], scratch), 0.0), most_shared)
                overlap = overlap_ratio(shared, area, true.area[j], crowd[j])
            if overlap >= least:
                count = offer(out, count, j, overlap)
        out.starts[i + 1] = count

"""Keypoints, by COCO's object keypoint similarity (OKS). `Truth.shape_arrays` holds them under "keypoints"."""

import dataclasses
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.detection import vectors
from fastmetrics.detection.boxes import box_areas, stated_or
from fastmetrics.detection.links import Comparison, LinkComparer
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.shapes import COCO_AREA_RANGES, Annotations, Shape, ShapeColumn, Targets
from fastmetrics.detection.truth import Truth
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.matching.match import find_candidates
from fastmetrics.matching.match_kernels import Candidates, Cells, offer

_ROLE = "keypoints"
_COUNT_ROLE = "num_keypoints"
# Divided in two steps, which rounds them as pycocotools does.
_COCO_SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 100 / 10
_AREA_EPSILON = 2.0**-52  # pycocotools adds it, so as never to divide by 0
# A keypoint adds exp(−r / 2) for r = distance² / (variance · area). Past this r that is under 1e-26, which is lost
# in the rounding of any sum large enough to pass a threshold.
_NEGLIGIBLE_RATIO = 120


class People(NamedTuple):
    points: Floats  # (objects, keypoints, 3): x, y and visibility
    box: Floats  # (objects, 4) as xywh
    area: Floats


def sigmas_of(options: DetectionOptions) -> Floats:
    return np.array(options.sigmas or _COCO_SIGMAS)


def _flat_points(batch: Batch, options: DetectionOptions) -> Floats:
    """(rows, 3 · keypoints), unchecked."""
    count = len(sigmas_of(options))
    try:
        return vectors.read_vectors(batch, _ROLE, 3 * count)
    except ValueError as error:
        hint = f"That is three for each of {count} keypoints; for another number, set `sigmas`."
        raise type(error)(f"{error} {hint}") from None


def _read_points(batch: Batch, options: DetectionOptions) -> Floats:
    """(rows, keypoints, 3)"""
    flat = _flat_points(batch, options)
    vectors.require_finite(batch, _ROLE, flat)
    return flat.reshape(len(flat), flat.shape[1] // 3, 3)


def _are_unlabelled(batch: Batch, points: Floats) -> Bools:
    labelled = (points[..., 2] > 0).sum(axis=1)
    if _COUNT_ROLE in batch:
        labelled = stated_or(columns.numbers(batch, _COUNT_ROLE), labelled)
    return np.asarray(labelled == 0)


def _complete_truth(truth: Truth, annotations: Annotations, options: DetectionOptions) -> Truth:
    point_parts = [np.empty((0, len(sigmas_of(options)), 3))]
    unlabelled_parts = [np.empty(0, bool)]
    for batch in annotations.batches:
        point_parts.append(_read_points(batch, options))
        unlabelled_parts.append(_are_unlabelled(batch, point_parts[-1]))
    points = np.concatenate(point_parts)[annotations.order]
    unlabelled = np.concatenate(unlabelled_parts)[annotations.order]

    boxes = truth.objects.box
    area = stated_or(truth.objects.area, box_areas(boxes))
    lacks_scale = np.isnan(area) | (unlabelled & np.isnan(boxes[:, 0]))
    if lacks_scale.any():
        row = annotations.order[lacks_scale.argmax()]
        raise InputError(
            f"truth, record {row}: keypoints need the object's `area` and `bbox` for their scale. Add them."
        )
    truth = truth.with_objects(area=area, unlabelled=unlabelled)
    return dataclasses.replace(truth, shape_arrays={"keypoints": points})


def _comparer(truth: Truth, targets: Targets, options: DetectionOptions) -> LinkComparer:
    rows = targets.rows
    people = People(truth.shape_arrays["keypoints"][rows], truth.objects.box[rows], truth.objects.area[rows])
    sigmas = sigmas_of(options)

    def compare(batch: Batch, items: Ints, cells: Cells, least: float) -> Comparison:
        points = _read_points(batch, options)
        areas = np.empty(len(points))
        digests = np.empty(len(points))
        _measure_keypoints(points, areas, digests)
        candidates = find_candidates(
            len(points), lambda out: offer_keypoints(points, people, sigmas, cells, least, out)
        )
        return Comparison(areas, digests, candidates)

    return LinkComparer.of(compare, targets, options)


@kernel
def _measure_keypoints(points: Floats, areas: Floats, digests: Floats) -> None:
    """The area of the box around all of each row's points, and a number that is equal for equal rows."""
    for i in range(len(points)):
        left = right = points[i, 0, 0]
        top = bottom = points[i, 0, 1]
        digest = 0.0
        for k in range(points.shape[1]):
            x, y = points[i, k, 0], points[i, k, 1]
            left, right = min(left, x), max(right, x)
            top, bottom = min(top, y), max(bottom, y)
            digest += x * (1.1 + k) + y * np.pi * (k + 1) ** 2  # any weights would do, but states store the sum
        areas[i] = (right - left) * (bottom - top)
        digests[i] = digest


@helper
def _similarity(points: Floats, true_points: Floats, box: Floats, area: float, sigmas: Floats, exact: bool) -> float:
    """The mean of exp(−distance² / (2 · area · (2σ)²)) over the object's labelled keypoints. Points are (keypoints, 3).

    If none is labelled, all count, by their distance to the object's box grown by its size each way.
    Unless `exact`, negligible terms are skipped.
    """
    x, y, width, height = box
    labelled = 0
    for k in range(len(sigmas)):
        labelled += true_points[k, 2] > 0

    total = 0.0
    for k in range(len(sigmas)):
        u, v = points[k, 0], points[k, 1]
        if labelled:
            dx = u - true_points[k, 0]
            dy = v - true_points[k, 1]
        else:
            dx = max(0.0, x - width - u) + max(0.0, u - (x + width * 2))
            dy = max(0.0, y - height - v) + max(0.0, v - (y + height * 2))
        squared_distance = dx * dx + dy * dy
        variance = (sigmas[k] * 2) ** 2
        is_near = squared_distance < _NEGLIGIBLE_RATIO * variance * area or exact
        if (true_points[k, 2] > 0 or not labelled) and is_near:
            total += np.exp(-(squared_distance / variance / area / 2))
    return total / (labelled or len(sigmas))


@kernel
def offer_keypoints(
    points: Floats, people: People, sigmas: Floats, cells: Cells, least: float, out: Candidates
) -> None:
    count = 0
    for i in range(len(points)):
        for j in range(cells.first[i], cells.last[i]):
            area = people.area[j] + _AREA_EPSILON
            similarity = _similarity(points[i], people.points[j], people.box[j], area, sigmas, least == 0)
            if similarity >= least:
                count = offer(out, count, j, similarity)
        out.starts[i + 1] = count


SHAPE = Shape(
    column=ShapeColumn(
        role=_ROLE,
        width=lambda options: 3 * len(sigmas_of(options)),
        are_absent=lambda batch, options: vectors.are_not_finite(_flat_points(batch, options)),
        companions=(_COUNT_ROLE,),
    ),
    complete_truth=_complete_truth,
    comparer=_comparer,
    facts=lambda truth: truth.shape_arrays,
    options=("keypoints", "sigmas"),
    area_ranges={name: COCO_AREA_RANGES[name] for name in ("medium", "large")},  # small people have no keypoints
    caps=(20,),
    recall_thresholds=(0.5, 0.75),
)

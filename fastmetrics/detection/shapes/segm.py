"""Masks, by their IoU. `Truth.shape_arrays` holds the fields of `Masks`."""

import dataclasses
from typing import Any

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.threads import ordered_map
from fastmetrics.detection import masks
from fastmetrics.detection.boxes import stated_or
from fastmetrics.detection.links import Comparison, LinkComparer
from fastmetrics.detection.mask_kernels import Masks
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.shapes import Annotations, Shape, ShapeColumn, Targets
from fastmetrics.detection.truth import Truth
from fastmetrics.io.batch import Batch
from fastmetrics.io.memory import as_values
from fastmetrics.matching.match_kernels import Cells


def _complete_truth(truth: Truth, annotations: Annotations, options: DetectionOptions) -> Truth:
    """The masks also give the areas and the image sizes that are not stated."""
    objects = truth.objects
    true_masks = _read_in_order(truth, annotations, options.thread_count)

    widths_and_heights = true_masks.sizes[:, ::-1]
    image_sizes = truth.images.sizes.copy()
    image_sizes[objects.item] = widths_and_heights
    differs = (image_sizes[objects.item] != widths_and_heights).any(axis=1)
    if differs.any():
        row = annotations.order[differs.argmax()]
        raise InputError(f"truth, record {row}: its mask differs in size from another of the same image. Resize it.")

    if np.isnan(objects.area).any():
        truth = truth.with_objects(area=stated_or(objects.area, masks.extents_of(true_masks).area))
    images = truth.images._replace(sizes=image_sizes)
    return dataclasses.replace(truth, images=images, shape_arrays=true_masks._asdict())


def _read_in_order(truth: Truth, annotations: Annotations, threads: int) -> Masks:
    item_of_row = np.empty_like(truth.objects.item)
    item_of_row[annotations.order] = truth.objects.item
    sizes = _mask_sizes(truth.images.sizes)[item_of_row]
    ends = np.cumsum([len(batch) for batch in annotations.batches])
    jobs = zip(annotations.batches, np.split(sizes, ends[:-1]), strict=False)
    parts = list(ordered_map(lambda job: masks.read_masks(*job), jobs, threads))
    return masks.taken(parts, annotations.order)


def _mask_sizes(image_sizes: Floats) -> Ints:
    """Each image's height and width, or zeros."""
    return np.nan_to_num(image_sizes[:, ::-1]).astype(np.int64)


def _comparer(truth: Truth, targets: Targets, options: DetectionOptions) -> LinkComparer:
    true_masks = Masks(**truth.shape_arrays)
    if len(targets.rows) < len(true_masks.sizes):
        true_masks = masks.taken([true_masks], targets.rows)
    true_extents = masks.extents_of(true_masks)
    sizes = _mask_sizes(truth.images.sizes)

    def compare(batch: Batch, items: Ints, cells: Cells, least: float) -> Comparison:
        predicted = masks.read_masks(batch, sizes.take(items, axis=0))
        extents = masks.extents_of(predicted)
        crowd = targets.objects.crowd
        candidates = masks.overlapping(predicted, extents, true_masks, true_extents, crowd, cells, least)
        return Comparison(extents.area, extents.digest, candidates)

    return LinkComparer.of(compare, targets, options)


def _facts(truth: Truth) -> dict[str, Array]:
    true_masks = Masks(**truth.shape_arrays)
    running_sums = np.append(0, true_masks.edges.cumsum(dtype=np.int64))
    edge_sums = np.diff(running_sums[true_masks.starts])
    return {"masks": edge_sums % 2**24}  # facts count only as far as float32 holds them


def as_texts(given: Any) -> Array:
    """One image's masks, in any form, as an array of JSON texts."""
    each_mask = given if isinstance(given, list) else as_values(given)
    return np.array([masks.as_text(mask) for mask in each_mask], object)


SHAPE = Shape(
    column=ShapeColumn(
        role=masks.ROLE,
        width=lambda options: 0,
        are_absent=lambda batch, options: masks.are_absent(batch),
        per_image_key="masks",
        copied=as_texts,
    ),
    complete_truth=_complete_truth,
    comparer=_comparer,
    facts=_facts,
    options=("segmentation",),
    needs_image_sizes=True,
)

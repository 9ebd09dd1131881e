"""Shapes that are a fixed count of numbers in one column."""

import dataclasses
from collections.abc import Callable

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.detection.boxes import stated_or
from fastmetrics.detection.links import Comparison, LinkComparer
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.shapes import Annotations, Shape, ShapeColumn, Targets
from fastmetrics.detection.truth import Truth
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.matching.match_kernels import Candidates, Cells

_MOST_OVERLAP = 1 + 1e-9  # with room for rounding
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio: odd, so multiplying by it loses no bit


def read_vectors(batch: Batch, role: str, width: int) -> Floats:
    """(rows, width) as float64, with NaN for a null. A row may also be given as a matrix."""
    values = batch.columns[role]
    if getattr(values, "ndim", 0) == 3:
        batch = batch.with_column(role, values.reshape(len(values), -1))
    return columns.vectors(batch, role, width=width).astype(np.float64, copy=False)


def are_not_finite(vectors: Floats) -> Bools:
    return np.asarray(~np.isfinite(vectors.sum(axis=1)))


def require_finite(batch: Batch, role: str, vectors: Floats) -> None:
    if not np.isfinite(vectors.sum()):
        row = int(are_not_finite(vectors).argmax())
        raise batch.error(role, row, f"is missing, NaN or infinite. {columns.DROP_HINT}")


def vector_shape(
    column: str, width: int, *, area: Callable[[Floats], Floats], overlap: Callable[[Floats, Floats, Bools], Floats]
) -> Shape:
    """The shape of a `column` with `width` numbers in each row, from two NumPy functions.

    `area(shapes)` takes (n, width) and gives (n,). `overlap(predicted, true, crowd)` takes n pairs, as two such
    arrays and whether each object is a crowd, and gives each pair's overlap from 0 to 1.
    """

    def read(batch: Batch) -> Floats:
        shapes = read_vectors(batch, column, width)
        require_finite(batch, column, shapes)
        return shapes

    def complete_truth(truth: Truth, annotations: Annotations, options: DetectionOptions) -> Truth:
        shapes = np.concatenate([np.empty((0, width)), *map(read, annotations.batches)])[annotations.order]
        truth = truth.with_objects(area=stated_or(truth.objects.area, area(shapes)))
        return dataclasses.replace(truth, shape_arrays={column: shapes})

    def comparer(truth: Truth, targets: Targets, options: DetectionOptions) -> LinkComparer:
        true_shapes = truth.shape_arrays[column][targets.rows]

        def compare(batch: Batch, items: Ints, cells: Cells, least: float) -> Comparison:
            shapes = read(batch)
            predictions, objects = _pairs(cells)
            overlaps = overlap(shapes[predictions], true_shapes[objects], targets.objects.crowd[objects])
            is_valid = (overlaps >= 0) & (overlaps <= _MOST_OVERLAP)
            if not is_valid.all():
                pair = int(is_valid.argmin())
                problem = f"its overlap with an object is {overlaps[pair]}, and not from 0 to 1. Check both shapes."
                raise batch.error(column, predictions[pair], problem)
            passes = overlaps >= least
            starts = predictions[passes].searchsorted(np.arange(len(shapes) + 1))
            return Comparison(area(shapes), digests(shapes), Candidates(starts, objects[passes], overlaps[passes]))

        return LinkComparer.of(compare, targets, options)

    return Shape(
        column=ShapeColumn(
            role=column,
            width=lambda options: width,
            are_absent=lambda batch, options: are_not_finite(read_vectors(batch, column, width)),
        ),
        complete_truth=complete_truth,
        comparer=comparer,
        facts=lambda truth: truth.shape_arrays,
    )


def _pairs(cells: Cells) -> tuple[Ints, Ints]:
    """Every prediction beside every object of its cell."""
    counts = cells.last - cells.first
    predictions = np.repeat(np.arange(len(counts)), counts)
    first_pairs = counts.cumsum() - counts
    places_in_cell = np.arange(len(predictions)) - first_pairs[predictions]
    return predictions, cells.first[predictions] + places_in_cell


def digests(vectors: Floats) -> Floats:
    """A multiplicative hash of each row, cut to the 53 bits that a float holds."""
    digests = np.empty(len(vectors))
    _digest(np.ascontiguousarray(vectors).view(np.uint64), digests)
    return digests


@kernel
def _digest(bits: Array, digests: Floats) -> None:
    for i in range(len(digests)):
        digest = np.uint64(0)
        for word in bits[i]:
            digest = (digest ^ word) * _MIXER
            digest ^= digest >> np.uint64(32)
        digests[i] = digest >> np.uint64(11)

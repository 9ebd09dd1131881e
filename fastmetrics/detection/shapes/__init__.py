"""What is compared. Each module here is a value of `iou_type`, and has a `SHAPE`.

For a shape that is a few numbers, `detection.vectors.vector_shape` builds the value from two NumPy functions.
"""

import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.truth import Truth
from fastmetrics.io.batch import Batch
from fastmetrics.io.memory import as_values
from fastmetrics.matching.match_kernels import Candidates, Cells
from fastmetrics.matching.rules import Objects

COCO_AREA_RANGES: Mapping[str, tuple[float, float]] = {
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, 1e10),
}


class Annotations(NamedTuple):
    """The rows that the truth's objects come from."""

    batches: Sequence[Batch]
    order: Ints  # each object's row, counted through all batches


class Targets(NamedTuple):
    """The objects that the protocol lets predictions meet."""

    objects: Objects
    rows: Ints  # where each is in `Truth.objects`


class Comparer(typing.Protocol):
    """Stores predictions, and later tells how they overlap the targets."""

    def stored(self, batch: Batch, rows: Rows, boxes: Floats) -> Rows:
        """One or more rows for each of `rows`, which have the columns item, label and score.

        It adds at least the column "shape": a matrix of float64, whose rows are equal where the shapes are.
        """

    def gathered(self, rows: Rows) -> tuple[Rows, Self]:
        """A row for each prediction among the stored `rows`, and the comparer that knows the rest."""

    def areas(self, rows: Rows) -> Floats:
        """Of gathered rows, as float64."""

    def overlaps(self, rows: Rows, cells: Cells, least: float, out: Candidates) -> None:
        """Offer each target in a gathered row's cell that it overlaps by `least` or more."""


def copied_array(values: Any) -> Array:
    return np.array(as_values(values))


@dataclass(frozen=True, kw_only=True)
class ShapeColumn:
    """The column that holds a shape other than the box."""

    role: str
    """Also the column's name, unless `Shape.options` has an option of that name to pick another."""

    width: Callable[[DetectionOptions], int]
    """How many numbers a JSON record lists. With 0, the column holds the value's JSON text."""

    are_absent: Callable[[Batch, DetectionOptions], Bools]
    """The rows that lack their shape, which missing="drop" leaves out."""

    companions: tuple[str, ...] = ()
    """Optional columns of the truth that the shape reads too."""

    per_image_key: str | None = None
    """What a dict of one image's objects may call the column."""

    copied: Callable[[Any], Array] = copied_array
    """That dict's value as a new array, with a row for each object."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    column: ShapeColumn | None
    """None if the shape is the box. Beside another shape a box is optional, and serves for the area."""

    complete_truth: Callable[[Truth, Annotations, DetectionOptions], Truth]
    """Add the objects' shapes as `shape_arrays`, and give an area to each object whose area is still NaN."""

    comparer: Callable[[Truth, Targets, DetectionOptions], Comparer]

    facts: Callable[[Truth], dict[str, Array]] = lambda truth: {}
    """By name, a number or vector for each object that changes with its shape. They identify an evaluation set."""

    options: tuple[str, ...] = ()
    """The options that only this shape reads."""

    needs_image_sizes: bool = False

    takes_box: bool = True
    """Whether a box beside the shape is read."""

    area_ranges: Mapping[str, tuple[float, float]] = field(default_factory=lambda: COCO_AREA_RANGES)
    """The default of the option, where the protocol has such ranges."""

    caps: tuple[int, ...] | None = None
    """Predictions kept per image and class, in place of the protocol's default."""

    recall_thresholds: tuple[float, ...] = ()
    """The thresholds at which the report gives the average recall too."""

    @property
    def needs_box(self) -> bool:
        return self.column is None

    def droppable(self, batch: Batch, options: DetectionOptions) -> Bools:
        """The rows to leave out unchecked, for want of their shape. A box is judged later, once its format is known."""
        if self.column is None or options.missing != "drop" or not len(batch):
            return np.zeros(len(batch), bool)
        return self.column.are_absent(batch, options)

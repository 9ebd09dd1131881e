"""The ground truth, read and checked. Every field is of a kind that a state file can hold."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Floats, Ints

FLAGS = ("iscrowd", "ignore", "difficult")  # a protocol says which of them it honours


class TrueImages(NamedTuple):
    """A row for each image, in the order of the ids. An image's row is called its item."""

    ids: pa.Array
    files: pa.Array  # null where unknown
    sizes: Floats  # (images, 2): width and height; NaN where unknown, or where nothing needs them
    slices: dict[str, pa.Array]  # each image's value in each `by` column


class TrueClasses(NamedTuple):
    """A row for each class, in the order of the ids. A class's row is called its label."""

    ids: pa.Array
    names: pa.Array  # the id, where there is no name
    declared: bool  # the truth lists its classes, so a prediction can have no other
    prediction_names: list[str]  # what the predictions' class numbers stand for; empty if they need no translation


class TrueObjects(NamedTuple):
    """A row for each object, by image and then class. Within those they keep the order of the input."""

    item: Ints  # int32
    label: Ints  # int32
    box: Floats  # (objects, 4) as xywh, or as xyxy under `Protocol.inclusive_corners`; NaN where there is none
    area: Floats
    iscrowd: Bools
    ignore: Bools
    difficult: Bools
    unlabelled: Bools  # its shape marks nothing, as with a person who has no labelled keypoint, so it is ignored


@dataclass(frozen=True, kw_only=True)
class Truth:
    images: TrueImages
    classes: TrueClasses
    objects: TrueObjects
    shape_arrays: dict[str, Array]  # what only the shape understands, such as the masks
    protocol_arrays: dict[str, Array]  # what only the protocol understands, such as LVIS's lists
    tells_box_format: bool  # it had no need of `box_format`, so a lone one is meant for the predictions
    unit_square: bool  # its boxes are YOLO's and no image has a size, so every image counts as 1 × 1
    dropped: int  # rows left out under missing="drop"
    has_id_zero: bool  # an annotation has the id 0, which pycocotools mishandles
    all_images: TrueImages | None = None  # if `images` are only a subset

    def with_objects(self, **columns: Array) -> Self:
        return replace(self, objects=self.objects._replace(**columns))

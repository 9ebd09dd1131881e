"""The boxes of a section: how their format is settled, and how they become pixels."""

import dataclasses

import numpy as np
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.errors import OptionError
from fastmetrics.detection.boxes import ABSENT, FINE, HUGE, NEGATIVE, box_areas, converted, read_boxes, stated_or
from fastmetrics.detection.mask_kernels import MAX_PIXELS
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.sections import BoxColumn, Section
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array, to_numpy
from fastmetrics.io.batch import Batch

_SURELY_NO_FRACTION = 2  # a YOLO box may reach past its image, but not this far


def given_format(side: int, options: DetectionOptions) -> str | None:
    """What `box_format` says of one input."""
    if not options.box_format:
        return None
    return options.box_format[min(side, len(options.box_format) - 1)]


def format_of_boxes(section: Section, side: int, options: DetectionOptions, *, option_unused: bool = False) -> str:
    """`option_unused` says that the other input had no need of a lone `box_format`, so it must be meant for this."""
    if section.boxes is None:
        return "yolo" if section.in_fractions else "xywh"
    settled = section.boxes.format
    given = given_format(side, options)
    if settled is None:
        if given is None:
            raise OptionError(
                f"{section.origin}: nothing tells the format of its boxes, and a wrong guess would give a plausible "
                "mAP. Set `box_format` to xywh, xyxy, cxcywh or yolo."
            )
        return given

    given_for_each = len(options.box_format or ()) == 2
    if given is None or given == settled or not (given_for_each or option_unused):
        return settled
    if not section.boxes.overridable:
        fix = "Leave it out."
    elif given_for_each:
        return given
    else:
        fix = "To override a COCO file, give two: the truth's and the predictions'."
    raise OptionError(f"box_format: it is {given}, but the boxes of {section.origin} are {settled}. {fix}")


def located_boxes(
    section: Section, box_format: str, items: Ints, image_sizes: Floats, options: DetectionOptions
) -> tuple[Floats, Bools | None]:
    """The boxes in pixels, in the form that the protocol computes with, and which rows are usable: None if all are."""
    if section.boxes is None:
        return np.full((len(section), 4), np.nan), None
    role = section.boxes.role
    boxes, usable = read_boxes(section, role, box_format, _tolerated_fault(section.boxes, options))
    if box_format == "yolo":
        boxes = _in_pixels(section, role, boxes, image_sizes[items])
    boxes = converted(boxes, box_format, corners=options.chosen_protocol.inclusive_corners)
    return boxes, usable if options.chosen_shape.needs_box else None


def predicted_areas(batch: Batch, boxes: Floats) -> Floats:
    """As stated, or else that of the box; NaN where there is neither."""
    if "area" in batch:
        return stated_or(columns.numbers(batch, "area"), box_areas(boxes))
    return box_areas(boxes)


def _tolerated_fault(boxes: BoxColumn, options: DetectionOptions) -> int:
    if not options.chosen_shape.needs_box:
        return ABSENT
    if options.missing != "drop":
        return FINE
    # Where only an option tells the format, a negative size more likely shows that the option is wrong.
    return HUGE if boxes.format is None else NEGATIVE


def _in_pixels(batch: Batch, role: str, fractions: Floats, sizes: Floats, rows: Ints | None = None) -> Floats:
    """`fractions` are of x and y in turn. `rows` says which row of the batch each is of, if not its own."""
    located = batch if rows is None else batch.renumbered(rows)
    too_large = np.abs(fractions).max(axis=1) > _SURELY_NO_FRACTION
    if too_large.any():
        row = int(too_large.argmax())
        raise located.error(
            role, row, f"{fractions[row].tolist()} is not in fractions of the image. Check `box_format`."
        )
    unsized = ~(sizes > 0).all(axis=1)
    if unsized.any():
        row = int(unsized.argmax())
        raise located.error(role, row, "a YOLO box needs its image's width and height. Give a table of `images`.")
    return np.asarray(fractions * np.tile(sizes, fractions.shape[1] // 2))


def with_outlines_in_pixels(section: Section, sizes: Floats, options: DetectionOptions) -> Section:
    """For a section that is `in_fractions`. `sizes` has each row's image's."""
    role = options.chosen_shape.options[0]
    lists = section.columns[role]
    counts = to_numpy(pc.list_value_length(lists))
    rows = np.repeat(np.arange(len(counts)), counts)
    fractions = columns.numbers(section.renumbered(rows).with_column(role, lists.flatten()), role).reshape(-1, 2)
    points = _in_pixels(section, role, fractions.astype(float), sizes[rows[::2]], rows[::2]).ravel()
    if role == "obb":
        outlines = points.reshape(-1, 8)
    else:
        outlines = text_array([f"[{polygon.tolist()}]" for polygon in np.split(points, counts.cumsum()[:-1])])
    return dataclasses.replace(section, columns=section.columns | {role: outlines})


def clipped(boxes: Floats, sizes: Floats) -> Floats:
    """Boxes as xywh, cut to their images as CrowdHuman does: the near corner stays a pixel short of the far edge."""
    near = np.clip(boxes[:, :2], 0, sizes - 1)
    far = np.clip(boxes[:, :2] + boxes[:, 2:], 0, sizes)
    return np.hstack([near, far - near])


def image_side(batch: Batch, role: str) -> Floats:
    """In pixels. Some tools write 0 where they do not know it."""
    pixels = columns.numbers(batch, role)
    is_impossible = (pixels < 0) | (pixels > MAX_PIXELS)
    if is_impossible.any():
        row = int(is_impossible.argmax())
        raise batch.error(role, row, f"no image has a {role} of {pixels[row]:g}. Give its size in pixels.")
    return np.where(pixels == 0, np.nan, pixels)

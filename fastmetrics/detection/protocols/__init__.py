"""How predictions are judged. Each module here is a value of `protocol`, and has a `PROTOCOL`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.sections import Section
from fastmetrics.detection.truth import Truth
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile
from fastmetrics.matching.match_kernels import Cells
from fastmetrics.matching.rules import NO_CAP, Rules


class Listing(NamedTuple):
    """The rows in which the truth lists its images, or its classes."""

    batches: list[Batch]
    places: list[Ints]  # for each batch, each row's item or label


@dataclass(frozen=True, kw_only=True)
class Protocol:
    family: str
    """What messages call it, such as "VOC"."""

    rules: Rules
    """Of matching and of AP, with the defaults of `iou` and `max_dets`."""

    ignored_flags: tuple[str, ...]
    """Those of `truth.FLAGS` that make an object neither a hit nor a miss. The others are discarded."""

    has_crowds: bool = False
    """An `iscrowd` object takes any number of predictions, and overlaps each by the share of it that it covers."""

    has_area_ranges: bool = False

    inclusive_corners: bool = False
    """Both corners are pixels of a box, which makes it one wider and one higher."""

    highest_threshold: float = 1.0
    """A higher `iou` counts as this one, unless `strict` is set."""

    refused_shapes: tuple[str, ...] = ()
    """The values of `iou_type` that it does not define."""

    usual_shape: str = "bbox"
    """The default of `iou_type`."""

    clips_boxes: bool = False
    """Both sides' boxes are cut to their image."""

    first_object_wins: bool = False
    """Of two free objects that overlap a prediction equally."""

    settings: tuple[str, ...] = ()
    """Flags of the truth's objects. Each gets figures of its own, in which the other objects are ignored."""

    options: tuple[str, ...] = ()
    """The options that only this protocol reads."""

    read_files: Callable[[list[InputFile], int, DetectionOptions], Iterator[Section] | None] | None = None
    """The sections of one side's files, if those are in its own format."""

    more_truth: Callable[[list[Section], DetectionOptions], list[Section]] | None = None
    """Rewrites the truth's sections, before anything is made of them."""

    image_columns: tuple[str, ...] = ()
    class_columns: tuple[str, ...] = ()
    """What `read_arrays` needs of the truth's images and classes. They may be absent."""

    read_arrays: Callable[[Truth, Listing, Listing, DetectionOptions], dict[str, Array]] | None = None
    """Makes `Truth.protocol_arrays`, from the listings of the images and of the classes."""

    tie_order: Callable[[Truth], Ints] | None = None
    """Each image's place among equal scores, where the rules' `ties` are by input."""

    kept_objects: Callable[[Truth], Bools] | None = None
    """The objects that exist for it. Unlike an ignored object, another absorbs no prediction. By default all."""

    evaluated: Callable[[Truth, Rows, Cells, Floats], Bools] | None = None
    """The predictions that it looks at, given their rows, cells and areas. By default all."""

    excused: Callable[[Truth, Rows], Bools] | None = None
    """The predictions that are ignored if they hit nothing. By default none."""

    class_groups: Mapping[str, Callable[[Truth], Bools]] = field(default_factory=dict)
    """By name, what picks each set of classes that gets a `map_<name>`."""

    @property
    def caps_whole_images(self) -> bool:
        """Whether `max_dets` is one cap per image, and not caps per image and class."""
        return self.rules.item_cap != NO_CAP


def rules_of(options: DetectionOptions) -> Rules:
    """The protocol's rules, as the shape and the options change them."""
    protocol = options.chosen_protocol
    rules = protocol.rules._replace(strict=options.strict or protocol.rules.strict)
    if options.iou:
        highest = 1.0 if options.strict else protocol.highest_threshold
        rules = rules._replace(thresholds=np.minimum(options.iou, highest))
    if caps := options.max_dets or options.chosen_shape.caps:
        if protocol.caps_whole_images:
            return rules._replace(item_cap=caps[-1])
        return rules._replace(caps=np.array(caps))
    return rules

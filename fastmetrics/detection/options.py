"""The options of detection."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from fastmetrics.core.declaring import Count, Many, ManyOrNone, ManyPaths, Rate, Source, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import Options
from fastmetrics.detection.registry import protocol_named, protocol_names, shape_named, shape_names

if TYPE_CHECKING:
    from fastmetrics.detection.protocols import Protocol
    from fastmetrics.detection.shapes import Shape


@options_class
class DetectionOptions(Options):
    table_by = "class"
    sizes_of_set = (("images",), ("objects", "objects_ignored"))

    protocol: str = option("coco", "The rules of matching and of AP.", choices=protocol_names)
    iou_type: str = option(
        "bbox", "The shape that is compared; segm is a mask, obb an oriented box.", choices=shape_names
    )
    iou: ManyOrNone[Rate] = option(None, "An IoU threshold. Default: 0.5 to 0.95 by 0.05; for VOC 0.5.")
    strict: bool = option(False, "An overlap must exceed the threshold, not just reach it.")
    max_dets: ManyOrNone[Count] = option(
        None, "A cap per image and class; for LVIS per image. Default: 1, 10, 100; LVIS 300; VOC none."
    )
    area_ranges: ManyOrNone[str] = option(
        None, "A range of object areas, such as tiny=0:256. Default: COCO's small, medium and large."
    )
    threshold: float = option(0.5, "The score from which a detection counts for TP, FP, precision and recall.")
    errors: bool = option(False, "Also break the errors down, with the mAP that each kind costs.", adds_figures=True)
    sigmas: ManyOrNone[Annotated[float, Meta(gt=0)]] = option(None, "Each keypoint's spread. Default: COCO's 17.")
    box_format: ManyOrNone[Literal["xywh", "xyxy", "cxcywh", "yolo"]] = option(
        None, "Where the format or columns do not tell: one for both inputs, or the truth's and the predictions'."
    )
    score_place: Literal["second", "last"] | None = option(
        None, "Where per-image text has its score. Default: second; YOLO text must say."
    )
    names: ManyPaths = option((), "A data.yaml or file of class names: one, or the truth's and the predictions'.")
    images: Source = option(None, "A table of all images, with width, height or columns to slice by.", defining=False)
    allow_unknown_classes: bool = option(False, "Count and leave out classes that the truth does not declare.")
    renumber: Literal["none", "minus1", "plus1", "coco80to91", "coco91to80"] | None = option(
        None, "How to turn the predictions' class numbers into the truth's."
    )
    match_images: Literal["id", "file_name", "stem"] | None = option(
        None, "What a prediction's image is given by. Default: the one way that fits."
    )
    match_classes: Literal["id", "name"] | None = option(
        None, "What a prediction's class is given by. Default: the one way that fits."
    )
    keep_difficult: bool = option(False, "Under VOC, treat difficult objects as any other.")
    image_id: Many[str] = option(("image_id",), "The image column: one name, or the truth's and the predictions'.")
    category_id: Many[str] = option(("category_id",), "The class column.")
    bbox: Many[str] = option(("bbox",), "The box column, or four joined by commas: x1,y1,x2,y2.")
    score: str = option("score", "The score column.")
    segmentation: Many[str] = option(("segmentation",), "The mask column.")
    keypoints: Many[str] = option(("keypoints",), "The keypoints column.")
    obb: Many[str] = option(("obb",), "The column of oriented boxes, or several joined by commas.")
    angle: (
        Literal["clockwise-radians", "clockwise-degrees", "anticlockwise-radians", "anticlockwise-degrees"] | None
    ) = option(None, "For oriented boxes as centre, size and angle: how that turns on the screen.")
    subset: Source = option(None, "Only these images: a text file with one on each line, or a list.", defining=False)
    image_labels: Source = option(None, "Open Images' table of verified classes in each image.", defining=False)
    hierarchy: Source = option(None, "Open Images' JSON tree of classes.", defining=False)
    prediction_area: str | None = option(None, "A column of the predictions' areas. Default: that of the box.")

    def __post_init__(self) -> None:
        given: object = self.area_ranges
        if isinstance(given, Mapping):
            spelt = [f"{name}={':'.join(map(str, ends))}" for name, ends in given.items()]
            object.__setattr__(self, "area_ranges", spelt)
        super().__post_init__()
        for name in ("iou", "max_dets"):
            self._sort_distinct(name, 1000)

        protocol = self.chosen_protocol
        if self.iou_type == "bbox":
            object.__setattr__(self, "iou_type", protocol.usual_shape)
        if protocol.caps_whole_images and len(self.max_dets or ()) > 1:
            raise OptionError(f"max_dets: {protocol.family} has one cap, per image.")
        if self.iou_type in protocol.refused_shapes:
            raise OptionError(f"iou_type: the {self.protocol} protocol has no {self.iou_type}. Use protocol='coco'.")
        if self.area_ranges and not protocol.has_area_ranges:
            raise OptionError(f"area_ranges: the {protocol.family} protocols have none. Use protocol='coco'.")
        if len(self.named_area_ranges) > 15 or len(self.box_format or ()) > 2 or len(self.names) > 2:
            raise OptionError("Give at most 15 area_ranges, and at most two of box_format and of names.")

    def refuse_idle(self) -> None:
        super().refuse_idle()
        shape = self.chosen_shape
        protocol = self.chosen_protocol
        self._only_with("iou_type='keypoints'", "keypoints" in shape.options, "sigmas", "keypoints")
        self._only_with("iou_type='segm'", "segmentation" in shape.options, "segmentation")
        self._only_with("iou_type='obb'", "obb" in shape.options, "obb", "angle")
        self._only_with("protocol='openimages'", "hierarchy" in protocol.options, "image_labels", "hierarchy")
        self._only_with("a VOC protocol", "difficult" in protocol.ignored_flags, "keep_difficult")
        self._only_with(f"ranges of area, which {protocol.family} lacks", protocol.has_area_ranges, "prediction_area")
        if self.match_classes == "id":
            self._only_with("class ids, which `names` turns into names", not self.names, "match_classes")

    @property
    def chosen_shape(self) -> "Shape":
        return shape_named(self.iou_type)

    @property
    def chosen_protocol(self) -> "Protocol":
        return protocol_named(self.protocol)

    @property
    def named_area_ranges(self) -> dict[str, tuple[float, float]]:
        """The ranges of area that get figures of their own, closed at both ends."""
        if self.area_ranges is not None:
            return dict(map(_parsed_range, self.area_ranges))
        if self.chosen_protocol.has_area_ranges:
            return dict(self.chosen_shape.area_ranges)
        return {}


def _parsed_range(text: str) -> tuple[str, tuple[float, float]]:
    number = r"(inf|\d+\.?\d*(?:e[-+]?\d+)?)"
    match = re.fullmatch(rf"(\w+)={number}:{number}", text)
    if not match or float(match[2]) > float(match[3]):
        raise OptionError(f"area_ranges: {text!r} is not valid. Write it like tiny=0:256.")
    return match[1], (float(match[2]), float(match[3]))

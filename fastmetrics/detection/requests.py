"""The columns that detection asks for, and how the format of the boxes is settled."""

from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import per_options
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.io.batch import Batch
from fastmetrics.io.request import Column, Request

TRUTH, PREDICTIONS = 0, 1

type Section = tuple[str, Batch]
"""A batch of "annotations", of "images", of "categories", or of "more images" that only add to those of the boxes."""

FILE_ROLE = "from file"  # marks a batch whose image ids are file names
LISTED_ROLE = "by its own list:"  # before a role, marks a batch whose ids have been turned into the truth's

# A box's role is "bbox", or where its format is known "bbox:<format>:<how it is known>".
COCO_BOX, VOC_BOX, YOLO_BOX = "bbox:xywh:coco", "bbox:xyxy:voc", "bbox:yolo:yaml"
_SPELLINGS = {
    "xyxy": ["x1,y1,x2,y2", "x0,y0,x1,y1", "xmin,ymin,xmax,ymax", "x_min,y_min,x_max,y_max", "left,top,right,bottom"],
    "xywh": ["x,y,w,h", "x,y,width,height", "left,top,width,height"],
    "cxcywh": ["cx,cy,w,h", "cx,cy,width,height"],
}
LVIS_LISTS = "neg_category_ids", "not_exhaustive_category_ids"


def _optional(*names: str) -> dict[str, Column]:
    return {name: Column(name, required=False) for name in names}


def _besides_the_box(options: DetectionOptions, side: int) -> dict[str, Column]:
    ids = {role: Column(options.column(role, side)) for role in ("image_id", "category_id")}
    if options.iou_type != "bbox":
        ids[options.shape_role] = Column(options.column(options.shape_role, side))
    if side:
        return (
            ids
            | {"score": Column(options.score, numeric=True)}
            | ({"area": Column(options.prediction_area)} if options.prediction_area else {})
        )
    return ids | _optional(
        "area", "iscrowd", "ignore", "difficult", *["num_keypoints"] * (options.iou_type == "keypoints")
    )


@per_options
def table_request(options: DetectionOptions, side: int) -> Request:
    name = options.column("bbox", side)
    boxes = {
        f"bbox:{box_format}:{spelling}": Column(spelling, vector=True, required=False, numeric=True)
        for box_format, spellings in _SPELLINGS.items()
        for spelling in spellings
        if name in ("bbox", spelling)
    }
    if name == "bbox" or not boxes:
        boxes = {"bbox": Column(name, vector=True, required=False, numeric=True)} | boxes
    slices = {} if side else {f"by:{column}": Column(column, required=False) for column in options.by}
    return Request.of(
        _besides_the_box(options, side) | boxes | slices, options, None, boxes if options.iou_type == "bbox" else ()
    )


@per_options
def coco_request(options: DetectionOptions, side: int) -> Request:
    """A COCO file keeps its own keys, whatever the other input's columns are called."""
    standard = _besides_the_box(
        DetectionOptions(score=options.score, iou_type=options.iou_type, prediction_area=options.prediction_area), side
    )
    standard |= {"area": standard["area"]._replace(required=False)} if "area" in standard else {}
    standard |= {} if side else _optional("id")
    return Request(standard | {COCO_BOX: Column("bbox", vector=True, required=options.iou_type == "bbox")})


def image_request(options: DetectionOptions, name: str) -> Request:
    columns = {"image_id": Column(name)} | _optional("width", "height", "file_name")
    columns |= _optional(*LVIS_LISTS) if options.protocol == "lvis" else {}
    columns |= {f"by:{column}": Column(column, required=False) for column in options.by}
    return Request.of(columns, options, "image_id")


def box_role(batch: Batch) -> str:
    """Empty if the batch has no boxes, which masks and keypoints can do without."""
    return next((role for role in batch.request.columns if role.startswith("bbox") and role in batch), "")


def format_of_boxes(batch: Batch, side: int, options: DetectionOptions, *, option_unused: bool = False) -> str:
    """`option_unused` says that the other input had no need of a lone `box_format`, so it must be meant for this."""
    role, given = box_role(batch), options.box_format or ()
    if not role:
        return "xywh"
    if role == "bbox":
        if not given:
            raise OptionError(
                f"{batch.origin}: nothing tells the format of its boxes, and a wrong guess would give a plausible mAP. "
                "Set `box_format` to xywh, xyxy, cxcywh or yolo."
            )
        return given[min(side, len(given) - 1)]
    settled = role.split(":")[1]
    meant = given[side] if len(given) == 2 else given[0] if given and option_unused else settled
    if meant != settled and not (role == COCO_BOX and len(given) == 2):
        fix = (
            "To override a COCO file, give two: the truth's and the predictions'."
            if role == COCO_BOX
            else "Leave it out."
        )
        raise OptionError(f"box_format: it is {meant}, but the boxes of {batch.origin} are {settled}. {fix}")
    return meant

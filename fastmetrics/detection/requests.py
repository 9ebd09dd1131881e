"""The columns that detection asks for, and which of them hold a batch's boxes."""

from collections.abc import Callable

from fastmetrics.core.options import per_options
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.sections import PREDICTIONS, TRUTH, BoxColumn, Section
from fastmetrics.detection.truth import FLAGS
from fastmetrics.io.batch import Batch
from fastmetrics.io.request import Column, Request
from fastmetrics.report.slices import slice_columns

_SPELLINGS = {
    "xyxy": ["x1,y1,x2,y2", "x0,y0,x1,y1", "xmin,ymin,xmax,ymax", "x_min,y_min,x_max,y_max", "left,top,right,bottom"],
    "xywh": ["x,y,w,h", "x,y,width,height", "left,top,width,height"],
    "cxcywh": ["cx,cy,w,h", "cx,cy,width,height"],
}
# Four columns whose names settle the format. Each spelling needs a role of its own.
_SPELT_BOXES = {
    spelling: BoxColumn(f"bbox:{spelling}", box_format)
    for box_format, spellings in _SPELLINGS.items()
    for spelling in spellings
}
_PLAIN_BOX = BoxColumn()
_TABLE_BOXES = (_PLAIN_BOX, *_SPELT_BOXES.values())  # the first that a table has counts
_COCO_BOX = BoxColumn(format="xywh", overridable=True)


@per_options
def table_request(options: DetectionOptions, side: int) -> Request:
    def column_name(role: str) -> str:
        has_option = role in ("image_id", "category_id", *options.chosen_shape.options)
        return options.column(role, side) if has_option else role

    boxes = _box_columns(options.column("bbox", side)) if options.chosen_shape.takes_box else {}
    wanted = _besides_the_box(options, side, column_name) | boxes
    if side == TRUTH:
        wanted |= _optional_slices(options)
    one_of = boxes if options.chosen_shape.needs_box else ()
    return Request.of(wanted, options, None, one_of)


def table_section(batch: Batch) -> Section:
    """The annotations in a batch that answers `table_request`."""
    boxes = next((boxes for boxes in _TABLE_BOXES if boxes.role in batch), None)
    return Section.of(batch, boxes=boxes)


@per_options
def coco_request(options: DetectionOptions, side: int) -> Request:
    """A COCO file keeps its keys, whatever the other input's columns are called."""
    wanted = _besides_the_box(options, side, lambda role: role)
    if "area" in wanted:
        wanted["area"] = wanted["area"]._replace(required=False)
    if side == TRUTH:
        wanted |= _optional("id")
    if options.chosen_shape.takes_box:
        wanted[_COCO_BOX.role] = Column("bbox", vector=True, required=options.chosen_shape.needs_box)
    return Request(wanted)


def coco_section(batch: Batch, file_lists: tuple[Section, ...] = ()) -> Section:
    """The annotations in a batch that answers `coco_request`."""
    boxes = _COCO_BOX if _COCO_BOX.role in batch else None
    return Section.of(batch, boxes=boxes, file_lists=file_lists)


def image_request(options: DetectionOptions, side: int, id_column: str) -> Request:
    """Of the images that predictions list, only the names matter."""
    wanted = {"image_id": Column(id_column)} | _optional("file_name")
    if side == TRUTH:
        wanted |= _optional("width", "height", *options.chosen_protocol.image_columns)
        wanted |= _optional_slices(options)
    return Request.of(wanted, options, "image_id")


def class_request(options: DetectionOptions) -> Request:
    return Request({"id": Column("id")} | _optional("name", *options.chosen_protocol.class_columns))


def _besides_the_box(options: DetectionOptions, side: int, column_name: Callable[[str], str]) -> dict[str, Column]:
    shape_column = options.chosen_shape.column
    wanted = {role: Column(column_name(role)) for role in ("image_id", "category_id")}
    if shape_column and shape_column.role in options.chosen_shape.options:
        wanted[shape_column.role] = Column(column_name(shape_column.role), vector=shape_column.width(options) > 0)
    elif shape_column:
        wanted[shape_column.role] = Column(shape_column.role, vector=True, option="")

    if side == PREDICTIONS:
        wanted["score"] = Column(options.score, numeric=True)
        if options.prediction_area:
            wanted["area"] = Column(options.prediction_area)
    else:
        wanted |= _optional("area", *FLAGS)
        wanted |= {name: Column(name, option="") for name in options.chosen_protocol.settings}
        if shape_column:
            wanted |= _optional(*shape_column.companions)
    return wanted


def _box_columns(name: str) -> dict[str, Column]:
    """By role, the columns that may hold the boxes when the option `bbox` is `name`."""
    if name == "bbox":
        names = {_PLAIN_BOX.role: name} | {boxes.role: spelling for spelling, boxes in _SPELT_BOXES.items()}
    else:
        names = {_SPELT_BOXES.get(name, _PLAIN_BOX).role: name}
    box = Column("", vector=True, required=False, numeric=True, option="bbox")
    return {role: box._replace(name=column) for role, column in names.items()}


def _optional(*names: str) -> dict[str, Column]:
    return {name: Column(name, required=False) for name in names}


def _optional_slices(options: DetectionOptions) -> dict[str, Column]:
    """An image's attribute may stand with the image or with its objects, so neither must have it."""
    return {role: column._replace(required=False) for role, column in slice_columns(options.by).items()}

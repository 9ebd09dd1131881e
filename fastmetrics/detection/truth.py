"""Reading the ground truth into arrays that a state file can hold."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source
from fastmetrics.core.rows import Rows, joined
from fastmetrics.core.threads import ordered_map
from fastmetrics.detection import keypoints, masks
from fastmetrics.detection.boxes import are_fractions, converted, read_boxes
from fastmetrics.detection.catalogue import Classes, Images, id_kind
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import LVIS_LISTS, TRUTH, YOLO_BOX, box_role, format_of_boxes, image_request
from fastmetrics.detection.sources import sections
from fastmetrics.detection.yolo import read_names
from fastmetrics.io import columns
from fastmetrics.io.arrow import TEXT, take, text_array, to_arrow, to_numpy, validity
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.sources import batches
from fastmetrics.matching.attributes import attribute
from fastmetrics.ranking.order import grouped_order
from fastmetrics.report.slices import natural_order


def read_truth(source: Source, options: DetectionOptions) -> dict[str, Any]:
    found: dict[str, list[Batch]] = defaultdict(list)
    if options.images is not None:
        found["images"] += batches(options.images, image_request(options, options.column("image_id", TRUTH)), "images")
    listings, dropped = [], 0
    for kind, batch in sections(source, TRUTH, options):
        if kind in ("images", "more images"):
            listings.append(batch)
        if kind == "annotations" and (empty := _empty_rows(batch)).any():
            found["more images"].append(batch.filtered(empty))
            batch = batch.filtered(~empty)
        if kind == "annotations" and (absent := lacking_outlines(batch, options)).any():
            found["more images"].append(batch.filtered(absent))
            batch, dropped = batch.filtered(~absent), dropped + int(absent.sum())
        found[kind] += [batch] * bool(len(batch))
    _refuse_repeats(listings)

    needs_sizes = options.iou_type == "segm" or "yolo" in (options.box_format or ())
    needs_sizes |= any(box_role(batch) == YOLO_BOX for batch in found["annotations"])
    fixed, images = _images(found, options, needs_sizes=needs_sizes)
    about, classes = _classes(found, options)
    unsized = bool(np.isnan(fixed["image_size"]).all())
    formats = {format_of_boxes(batch, TRUTH, options) for batch in found["annotations"]}
    about |= {
        "image_kind": fixed.pop("image_kind"),
        "settled": all(box_role(batch) != "bbox" for batch in found["annotations"]),
        # IoU does not change when an image is stretched, so YOLO boxes can do without sizes; areas cannot.
        "unit_square": unsized and formats == {"yolo"} and not options.is_voc,
    }
    if about["unit_square"]:
        fixed["image_size"][:] = 1
    tally = Counter[str]()
    objects = [_objects(batch, images, classes, tally, fixed["image_size"], options) for batch in found["annotations"]]
    rows = joined([_NO_OBJECTS, *objects])
    images.check(tally)
    if options.is_voc and are_fractions(rows["shape"]):
        raise InputError(
            "truth: its boxes are fractions of the image, to which VOC's rule would add a whole pixel. "
            "Give them in pixels, or use protocol='coco'."
        )
    about["dropped"] = dropped + sum(map(len, found["annotations"])) - len(rows["item"])
    if any(_has_id_zero(batch) for batch in found["annotations"]):
        about["id_zero"] = True
    order = grouped_order(rows["item"], grouped_order(rows["label"]))
    fixed |= {name: column[order] for name, column in rows.items()}
    if options.iou_type != "bbox":
        fixed |= _outlines(found["annotations"], rows["item"], order, fixed, options)
    fixed |= {"class_id": classes.ids, "class_name": classes.names}
    if options.protocol == "lvis":
        fixed |= _federation(found, images, classes)
    return {"about": about} | fixed


def _empty_rows(batch: Batch) -> Array:
    """Rows with neither a class nor a box, which say that an image has no objects."""
    values = batch.columns["category_id"]
    if not box_role(batch) or (isinstance(values, np.ndarray) and values.dtype.kind in "iu"):
        return np.zeros(len(batch), bool)
    unlabelled = ~validity(columns.keys(batch, "category_id"))
    return (
        unlabelled & np.isnan(columns.vectors(batch, box_role(batch), width=4)).all(axis=1)
        if unlabelled.any()
        else unlabelled
    )


def lacking_outlines(batch: Batch, options: DetectionOptions) -> Bools:
    """The rows to drop, where that is allowed, for want of their mask or keypoints."""
    if options.missing != "drop" or options.iou_type == "bbox" or not len(batch):
        return np.zeros(len(batch), bool)
    if options.iou_type == "segm":
        return masks.are_absent(batch)
    return keypoints.are_absent(batch, len(options.keypoint_sigmas))


def _refuse_repeats(listings: list[Batch]) -> None:
    """An image that the truth lists twice would have its objects twice."""
    book = Codebook()
    for batch in listings:
        keys, before = columns.keys(batch, "image_id"), len(book)
        codes = book.add(keys)
        for row in np.flatnonzero((codes != ABSENT) & (codes != before + np.arange(len(codes))))[:1]:
            raise batch.error("image_id", row, f"the image {keys[row].as_py()!r} is listed twice. List it once.")


def _has_id_zero(batch: Batch) -> bool:
    ids = batch.columns.get("id")
    return isinstance(ids, np.ndarray) and ids.dtype.kind in "iu" and not ids.all()


def _in_order(batches: list[Batch], role: str) -> tuple[pa.Array, str]:
    """The distinct ids, sorted as pycocotools sorts them, and how they are stored."""
    book, kind = Codebook(), id_kind(batches[0], role) if batches else ""
    for batch in batches:
        book.add(complete_categories(batch, role).keys)
    return take(
        book.keys, to_numpy(pc.sort_indices(book.keys)).astype(int) if kind == "text" else natural_order(book.keys)
    ), kind


def _images(
    found: dict[str, list[Batch]], options: DetectionOptions, *, needs_sizes: bool
) -> tuple[dict[str, Any], Images]:
    listing = found["images"] or found["more images"] + found["annotations"]
    if not listing:
        raise InputError("truth: it has no image. Check the input.")
    ids, kind = _in_order(listing, "image_id")
    plain = Images(ids, pa.nulls(len(ids), TEXT), "id")
    files = attribute(
        found["images"], "file_name", [plain.find(batch, Counter()) for batch in found["images"]], len(ids)
    )
    images = Images(ids, files, own=True)
    described = found["images"] + found["more images"] + found["annotations"] * bool(options.by)
    places = [images.find(batch, Counter()) for batch in described]
    fixed = {"image_id": ids, "image_file": files, "image_kind": kind, "image_size": np.full((len(ids), 2), np.nan)}
    for batch, own in zip(described, places, strict=True):
        if needs_sizes and "width" in batch and "height" in batch:
            fixed["image_size"][own] = np.stack([columns.numbers(batch, side) for side in ("width", "height")], axis=1)
    for column in options.by:
        if not any(f"by:{column}" in batch for batch in described):
            raise InputError(f"truth: no image has the attribute {column!r}. Check `by`, or give a table of `images`.")
        fixed[f"by:{column}"] = attribute(described, f"by:{column}", places, len(ids))
    return fixed, images


def _classes(found: dict[str, list[Batch]], options: DetectionOptions) -> tuple[dict[str, Any], Classes]:
    files = [read_names(path, options.encoding) for path in options.names]
    ids, kind = (
        _in_order(found["categories"], "id") if found["categories"] else _in_order(found["annotations"], "category_id")
    )
    names, declared = ids, bool(found["categories"])
    if declared:
        places = [Codebook(ids).find(columns.keys(batch, "id")) for batch in found["categories"]]
        names = pc.coalesce(attribute(found["categories"], "name", places, len(ids)), ids)
    elif files and all(key.isdecimal() for key in ids.to_pylist()):
        ids, names, declared = to_arrow(np.arange(len(files[0]))).cast(TEXT), text_array(files[0]), True
        files = files * (files[0] != files[-1])  # the same numbers on both sides need no translation
    about = {"class_kind": kind, "declared": declared, "prediction_names": files[-1] if files else []}
    return about, Classes(ids, names, declared=declared, options=options)


_NO_OBJECTS: Rows = {
    **dict.fromkeys(("item", "label"), np.empty(0, np.int32)),
    "shape": np.empty((0, 4)),
    "area": np.empty(0),
    **dict.fromkeys(("iscrowd", "ignore", "difficult"), np.empty(0, bool)),
}


def located_boxes(
    batch: Batch, box_format: str, items: Ints, sizes: Floats, options: DetectionOptions
) -> tuple[Floats, Any]:
    """A batch's boxes in pixels, in the form that the protocol computes with, and which are usable."""
    role = box_role(batch)
    if not role:
        return np.full((len(batch), 4), np.nan), None
    boxes, usable = read_boxes(batch, role, box_format, options.missing if options.iou_type == "bbox" else "absent")
    usable = usable if options.iou_type == "bbox" else None
    if box_format == "yolo":
        for row in np.flatnonzero(np.abs(boxes).max(axis=1) > 2)[:1]:
            raise batch.error(role, row, f"{boxes[row].tolist()} is not in fractions of the image. Check `box_format`.")
        for row in np.flatnonzero(~(sizes[items] > 0).all(axis=1))[:1]:
            raise batch.error(role, row, "a YOLO box needs its image's width and height. Give a table of `images`.")
        boxes = boxes * np.tile(sizes[items], 2)
    return converted(boxes, box_format, corners=options.is_voc), usable


def _objects(
    batch: Batch, images: Images, classes: Classes, tally: Counter[str], sizes: Floats, options: DetectionOptions
) -> Rows:
    items = images.find(batch, tally)
    boxes, usable = located_boxes(batch, format_of_boxes(batch, TRUTH, options), items, sizes, options)
    area = boxes[:, 2] * boxes[:, 3] if options.iou_type != "segm" else np.full(len(batch), np.nan)
    if "area" in batch:
        given = columns.numbers(batch, "area")
        for row in np.flatnonzero(given < 0)[:1]:
            raise batch.error("area", row, f"is {given[row]}, but an area cannot be negative. Fix the row.")
        area = np.where(np.isnan(given), area, given)
    rows = {"item": items, "label": classes.find_true(batch), "shape": boxes, "area": area}
    rows |= {role: columns.flags(batch, role) for role in ("iscrowd", "ignore", "difficult")}
    return rows if usable is None else {name: column[usable] for name, column in rows.items()}


def _outlines(
    annotations: list[Batch], items: Ints, order: Ints, fixed: dict[str, Any], options: DetectionOptions
) -> dict[str, Any]:
    """The objects' masks or keypoints in `order`. They give the boxes, areas and image sizes that are not stated."""
    if options.iou_type == "keypoints":
        count = len(options.keypoint_sigmas)
        points = np.concatenate(
            [np.empty((0, count, 3)), *(keypoints.read_keypoints(batch, count) for batch in annotations)]
        )
        stated = np.concatenate(
            [
                [],
                *(
                    columns.numbers(b, "num_keypoints") if "num_keypoints" in b else np.full(len(b), np.nan)
                    for b in annotations
                ),
            ]
        )
        unlabelled = np.where(np.isnan(stated), (points[..., 2] > 0).sum(axis=1), stated) == 0
        for row in order[np.isnan(fixed["area"]) | (np.isnan(fixed["shape"][:, 0]) & unlabelled[order])][:1]:
            raise InputError(
                f"truth, record {row}: keypoints need the object's `area` and `bbox` for their scale. Add them."
            )
        return {"keypoints": points[order], "unlabelled": unlabelled[order]}
    sizes, ends = (
        np.nan_to_num(fixed["image_size"][items, ::-1]).astype(np.int64),
        np.cumsum(list(map(len, annotations))),
    )
    jobs = zip(annotations, np.split(sizes, ends[:-1]), strict=False)
    found = masks.taken(list(ordered_map(lambda job: masks.read_masks(*job), jobs, options.thread_count)), order)
    fixed["image_size"][fixed["item"]] = found.sizes[:, ::-1]
    for row in order[(fixed["image_size"][fixed["item"]] != found.sizes[:, ::-1]).any(axis=1)][:1]:
        raise InputError(f"truth, record {row}: its mask differs in size from another of the same image. Resize it.")
    area = (
        np.where(np.isnan(fixed["area"]), masks.extents_of(found).area, fixed["area"])
        if np.isnan(fixed["area"]).any()
        else fixed["area"]
    )
    return {f"mask_{name}": column for name, column in found._asdict().items()} | {"area": area}


def _federation(found: dict[str, list[Batch]], images: Images, classes: Classes) -> dict[str, Any]:
    """LVIS's lists for each image, as sorted keys of (image, class); and each class's frequency."""
    book, fixed = Codebook(classes.ids), {}
    for role in LVIS_LISTS:
        keys = []
        for batch in (batch for batch in found["images"] if role in batch):
            lists = columns.as_arrow(
                batch,
                role,
                np.fromiter(batch.columns[role], object)
                if getattr(batch.columns[role], "ndim", 1) > 1
                else batch.columns[role],
            )
            if not columns.is_list(lists.type):
                raise batch.error(role, None, "expected a list of class ids for each image.")
            sizes = np.where(validity(lists), to_numpy(pc.list_value_length(lists)), 0)
            owners = np.repeat(images.find(batch, Counter()).astype(np.int64), sizes)
            labels = book.find(columns.keys(batch.with_column(role, lists.flatten()), role))
            keys.append((owners * (len(book) + 1) + labels)[labels >= 0])
        if not keys:
            raise InputError(f"truth: its images have no {role!r}, which LVIS needs. Use protocol='coco'.")
        fixed[role] = np.sort(np.concatenate(keys))
    places = [book.find(columns.keys(batch, "id")) for batch in found["categories"]]
    return fixed | {"frequency": attribute(found["categories"], "frequency", places, len(book))}

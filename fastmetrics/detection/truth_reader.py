"""Reading and checking the ground truth."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.core.rows import Rows, joined
from fastmetrics.detection.boxes import are_fractions
from fastmetrics.detection.catalogue import ClassFinder, ImageFinder, holds_text_ids
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import Listing
from fastmetrics.detection.requests import image_request
from fastmetrics.detection.section_boxes import format_of_boxes, image_side, located_boxes, with_outlines_in_pixels
from fastmetrics.detection.sections import TRUTH, Content, Section
from fastmetrics.detection.shapes import Annotations
from fastmetrics.detection.sources import sections
from fastmetrics.detection.subset import listed_images
from fastmetrics.detection.truth import FLAGS, TrueClasses, TrueImages, TrueObjects, Truth
from fastmetrics.detection.yolo import read_names
from fastmetrics.io import columns
from fastmetrics.io.arrow import TEXT, take, text_array, to_arrow, to_numpy, validity
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.sources import batches
from fastmetrics.matching.attributes import attribute
from fastmetrics.ranking.order import grouped_order
from fastmetrics.report.slices import crossed, natural_order, parts_of, slice_columns

_NO_OBJECTS: Rows = {
    "item": np.empty(0, np.int32),
    "label": np.empty(0, np.int32),
    "box": np.empty((0, 4)),
    "area": np.empty(0),
    **dict.fromkeys(FLAGS, np.empty(0, bool)),
}


@dataclasses.dataclass
class _Contents:
    """The truth's sections, by what they hold. None is empty."""

    images: list[Section] = dataclasses.field(default_factory=list)
    more_images: list[Section] = dataclasses.field(default_factory=list)
    classes: list[Section] = dataclasses.field(default_factory=list)
    annotations: list[Section] = dataclasses.field(default_factory=list)
    dropped: int = 0  # annotations that lack their shape

    @property
    def told_formats(self) -> set[str | None]:
        """The formats of the boxes, as far as their source tells them."""
        outlines = {"yolo" for section in self.annotations if section.in_fractions}
        return {section.boxes.format for section in self.annotations if section.boxes} | outlines


def read_truth(source: Source, options: DetectionOptions) -> Truth:
    contents = _read_contents(source, options)
    images, image_finder, image_listing = _read_images(contents, options)
    classes, class_listing = _read_classes(contents, options)
    all_images = None
    if options.subset is not None:
        all_images = images._replace(slices={})
        contents = _of_subset(contents, len(images.ids), image_finder, options)
        images, image_finder, image_listing = _read_images(contents, options)

    # IoU does not change when an image is stretched, so YOLO boxes can do without sizes, unless pixels are added.
    formats = {format_of_boxes(section, TRUTH, options) for section in contents.annotations}
    is_unsized = bool(np.isnan(images.sizes).all())
    counts_pixels = options.chosen_protocol.inclusive_corners or options.chosen_shape.needs_image_sizes
    unit_square = is_unsized and formats == {"yolo"} and not counts_pixels
    if unit_square:
        images = images._replace(sizes=np.ones_like(images.sizes))
    contents.annotations = [
        with_outlines_in_pixels(own, images.sizes[image_finder.find(own, Counter())], options)
        if own.in_fractions
        else own
        for own in contents.annotations
    ]

    objects, settings, order = _read_objects(contents.annotations, images, image_finder, classes, options)
    unusable_boxes = sum(map(len, contents.annotations)) - len(order)
    truth = Truth(
        images=images,
        classes=classes,
        objects=objects,
        shape_arrays={},
        protocol_arrays=settings,
        all_images=all_images,
        tells_box_format=None not in contents.told_formats,
        unit_square=unit_square,
        dropped=contents.dropped + unusable_boxes,
        has_id_zero=any(map(_has_id_zero, contents.annotations)),
    )
    truth = options.chosen_shape.complete_truth(truth, Annotations(contents.annotations, order), options)
    if read_arrays := options.chosen_protocol.read_arrays:
        truth = dataclasses.replace(truth, protocol_arrays=read_arrays(truth, image_listing, class_listing, options))
    return truth


def _read_contents(source: Source, options: DetectionOptions) -> _Contents:
    contents = _Contents()
    if options.images is not None:
        request = image_request(options, TRUTH, options.column("image_id", TRUTH))
        for batch in batches(options.images, request, "images"):
            contents.images.append(Section.of(batch, content=Content.IMAGES))

    lists = []
    more_truth = options.chosen_protocol.more_truth
    read = sections(source, TRUTH, options)
    for section in more_truth(list(read), options) if more_truth else read:
        if not len(section):
            continue
        match section.content:
            case Content.ANNOTATIONS:
                _add_annotations(contents, section, options)
            case Content.CLASSES:
                contents.classes.append(section)
            case Content.IMAGES:
                contents.images.append(section)
                lists.append(section)
            case Content.MORE_IMAGES:
                contents.more_images.append(section)
                lists.append(section)
    _refuse_repeats(lists)
    return contents


def _of_subset(contents: _Contents, image_count: int, finder: ImageFinder, options: DetectionOptions) -> _Contents:
    is_listed = np.zeros(image_count, bool)
    for section in listed_images(options):
        is_listed[finder.find(section, Counter())] = True
    if not is_listed.any():
        raise InputError("subset: it lists no image. Check it.")

    def kept(whole: list[Section]) -> list[Section]:
        parts = (section.filtered(is_listed[finder.find(section, Counter())]) for section in whole)
        return list(filter(len, parts))

    images, more_images, annotations = map(kept, (contents.images, contents.more_images, contents.annotations))
    return dataclasses.replace(contents, images=images, more_images=more_images, annotations=annotations)


def _add_annotations(contents: _Contents, section: Section, options: DetectionOptions) -> None:
    """A row that gives no object still tells of its image."""
    is_empty = _empty_rows(section)
    if is_empty.any():
        contents.more_images.append(section.filtered(is_empty))
        section = section.filtered(~is_empty)
    lacks_shape = options.chosen_shape.droppable(section, options)
    if lacks_shape.any():
        contents.more_images.append(section.filtered(lacks_shape))
        contents.dropped += int(lacks_shape.sum())
        section = section.filtered(~lacks_shape)
    if len(section):
        contents.annotations.append(section)


def _empty_rows(section: Section) -> Bools:
    """Rows with neither a class nor a box, which say that an image has no objects."""
    class_ids = section.columns["category_id"]
    cannot_be_null = isinstance(class_ids, np.ndarray) and class_ids.dtype.kind in "iu"
    if section.boxes is None or cannot_be_null:
        return np.zeros(len(section), bool)
    lacks_class = ~validity(columns.keys(section, "category_id"))
    if not lacks_class.any():
        return lacks_class
    lacks_box = np.isnan(columns.vectors(section, section.boxes.role, width=4)).all(axis=1)
    return np.asarray(lacks_class & lacks_box)


def _refuse_repeats(lists: list[Section]) -> None:
    """An image that the truth lists twice would have its objects twice."""
    seen = Codebook()
    for section in lists:
        ids = columns.keys(section, "image_id")
        codes_if_new = len(seen) + np.arange(len(ids))
        codes = seen.add(ids)
        is_repeat = (codes != ABSENT) & (codes != codes_if_new)
        if is_repeat.any():
            row = int(is_repeat.argmax())
            raise section.error("image_id", row, f"the image {ids[row].as_py()!r} is listed twice. List it once.")


def _has_id_zero(batch: Batch) -> bool:
    ids = batch.columns.get("id")
    return isinstance(ids, np.ndarray) and ids.dtype.kind in "iu" and not ids.all()


def _sorted_ids(listing: Sequence[Batch], role: str) -> pa.Array:
    """The distinct ids, sorted as pycocotools sorts them."""
    ids = Codebook()
    for batch in listing:
        ids.add(complete_categories(batch, role).keys)
    if listing and holds_text_ids(listing[0], role):
        return take(ids.keys, to_numpy(pc.sort_indices(ids.keys)).astype(int))
    return take(ids.keys, natural_order(ids.keys))


def _read_images(contents: _Contents, options: DetectionOptions) -> tuple[TrueImages, ImageFinder, Listing]:
    naming = contents.images or contents.more_images + contents.annotations
    if not naming:
        raise InputError("truth: it has no image. Check the input.")
    ids = _sorted_ids(naming, "image_id")
    by_id = ImageFinder(ids, pa.nulls(len(ids), TEXT), "id")
    listing = _image_listing(contents.images, by_id)
    files = attribute(listing.batches, "file_name", listing.places, len(ids))

    finder = ImageFinder(ids, files, for_truth=True)
    describing = contents.images + contents.more_images
    if options.by:
        describing += contents.annotations
    descriptions = _image_listing(describing, finder)
    sizes = np.full((len(ids), 2), np.nan)
    has_yolo_boxes = "yolo" in (options.box_format or ()) or "yolo" in contents.told_formats
    if has_yolo_boxes or options.chosen_shape.needs_image_sizes or options.chosen_protocol.clips_boxes:
        _fill_sizes(descriptions, sizes)
    if not contents.images:
        listing = _image_listing(contents.more_images, finder)
    return TrueImages(ids, files, sizes, _read_slices(descriptions, len(ids), options)), finder, listing


def _image_listing(naming: list[Section], finder: ImageFinder) -> Listing:
    return Listing(list(naming), [finder.find(section, Counter()) for section in naming])


def _fill_sizes(descriptions: Listing, sizes: Floats) -> None:
    for batch, items in zip(descriptions.batches, descriptions.places, strict=True):
        if "width" in batch and "height" in batch:
            sizes[items, 0] = image_side(batch, "width")
            sizes[items, 1] = image_side(batch, "height")


def _read_slices(descriptions: Listing, image_count: int, options: DetectionOptions) -> dict[str, pa.Array]:
    values = {}
    for role, column in slice_columns(options.by).items():
        if not any(role in batch for batch in descriptions.batches):
            raise InputError(
                f"truth: no image has the attribute {column.name!r}. Check `by`, or give a table of `images`."
            )
        values[column.name] = attribute(descriptions.batches, role, descriptions.places, image_count)
    return {column: crossed([values[part] for part in parts_of(column)]) for column in options.by}


def _read_classes(contents: _Contents, options: DetectionOptions) -> tuple[TrueClasses, Listing]:
    name_lists = [read_names(path, options.encoding) for path in options.names]
    prediction_names = name_lists[-1] if name_lists else []
    if contents.classes:
        ids = _sorted_ids(contents.classes, "id")
        labels = Codebook(ids)
        places = [labels.find(columns.keys(section, "id")) for section in contents.classes]
        listing = Listing(list(contents.classes), places)
        names = pc.coalesce(attribute(listing.batches, "name", listing.places, len(ids)), ids)
        return TrueClasses(ids, names, True, prediction_names), listing

    ids = _sorted_ids(contents.annotations, "category_id")
    if not name_lists or not all(key.isdecimal() for key in ids.to_pylist()):
        return TrueClasses(ids, ids, False, prediction_names), Listing([], [])

    true_names = name_lists[0]
    if prediction_names == true_names:  # the same numbers on both sides need no translation
        prediction_names = []
    ids = to_arrow(np.arange(len(true_names))).cast(TEXT)
    return TrueClasses(ids, text_array(true_names), True, prediction_names), Listing([], [])


def _read_objects(
    annotations: list[Section],
    images: TrueImages,
    image_finder: ImageFinder,
    classes: TrueClasses,
    options: DetectionOptions,
) -> tuple[TrueObjects, Rows, Ints]:
    """The objects, with a NaN for each area that is not stated; their settings; and their places among usable rows."""
    protocol = options.chosen_protocol
    class_finder = ClassFinder(classes, options)
    tally = Counter[str]()
    parts = [_NO_OBJECTS | dict.fromkeys(protocol.settings, np.empty(0, bool))]
    for section in annotations:
        items = image_finder.find(section, tally)
        box_format = format_of_boxes(section, TRUTH, options)
        boxes, usable = located_boxes(section, box_format, items, images.sizes, options)
        part = {"item": items, "box": boxes, "area": _stated_areas(section), "label": class_finder.find_true(section)}
        part |= {flag: columns.flags(section, flag) for flag in (*FLAGS, *protocol.settings)}
        if usable is not None:
            part = {name: column[usable] for name, column in part.items()}
        parts.append(part)
    rows = joined(parts)
    image_finder.check(tally)

    if protocol.inclusive_corners and are_fractions(rows["box"]):
        raise InputError(
            f"truth: its boxes are fractions of the image, to which {protocol.family}'s rule would add a whole pixel. "
            "Give them in pixels, or use protocol='coco'."
        )
    # The matcher gives a tie between objects to the last.
    turns = np.arange(len(rows["item"]))[::-1].copy() if protocol.first_object_wins else None
    order = grouped_order(rows["item"], grouped_order(rows["label"], turns))
    ordered = {name: column[order] for name, column in rows.items()}
    settings = {name: ordered.pop(name) for name in protocol.settings}
    return TrueObjects(**ordered, unlabelled=np.zeros(len(order), bool)), settings, order


def _stated_areas(batch: Batch) -> Floats:
    if "area" not in batch:
        return np.full(len(batch), np.nan)
    areas = columns.numbers(batch, "area")
    is_negative = areas < 0
    if is_negative.any():
        row = int(is_negative.argmax())
        raise batch.error("area", row, f"is {areas[row]}, but an area cannot be negative. Fix the row.")
    return areas

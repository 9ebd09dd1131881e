"""Every form of truth and predictions, as sections."""

import copy
import heapq
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source
from fastmetrics.detection import coco_json, folders
from fastmetrics.detection.masks import as_text
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import TRUTH, Section, coco_request, table_request
from fastmetrics.detection.yolo import YAML, DataYaml, label_file
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile, format_of
from fastmetrics.io.listing import files_of
from fastmetrics.io.memory import as_values, plain_batch, record_batch
from fastmetrics.io.request import Request
from fastmetrics.io.sources import batches

_ALIASES = {
    "bbox": "boxes",
    "category_id": "labels",
    "score": "scores",
    "segmentation": "masks",
}  # as torchvision has them
_ITEMS_PER_BATCH = 4096


def sections(source: Source, side: int, options: DetectionOptions) -> Iterator[Section]:
    name, request = ("truth", "predictions")[side], table_request(options, side)
    files = files_of(source)
    if files is None:
        if isinstance(source, Mapping) and "annotations" in source:
            yield from coco_json.from_dataset(source, name, side, options)
        elif _is_table(source, request):
            yield from (("annotations", batch) for batch in batches(source, request, name))
        else:
            yield from _from_objects(source, name, side, request, options)
        return
    files = [path for path in files if path.path.name != "classes.txt"] or files  # labelImg leaves it among YOLO labels
    yield from _from_files(files, name, side, request, options)


def _from_files(
    files: list[InputFile], name: str, side: int, request: Request, options: DetectionOptions
) -> Iterator[Section]:
    """In the files' order, which settles ties. All tables are one stream, so that their columns must agree."""
    place_of = {str(path): place for place, path in enumerate(files)}
    tables: list[InputFile] = []
    others: list[Iterator[tuple[int, Section]]] = []
    for _, group in itertools.groupby(files, format_of):
        paths = list(group)
        if (own := _unless_tables(paths, side, request, options)) is None:
            tables += paths
        else:
            others.append(zip(itertools.repeat(place_of[str(paths[0])]), own))
    table_batches = batches(tables, request, name) if tables else ()
    from_tables = ((place_of[batch.origin], ("annotations", batch)) for batch in table_batches)
    for _, section in heapq.merge(itertools.chain(*others), from_tables, key=lambda placed: placed[0]):
        yield section


def _unless_tables(
    paths: list[InputFile], side: int, request: Request, options: DetectionOptions
) -> Iterator[Section] | None:
    """The sections of files with one extension, if they are in one of detection's own formats."""
    kind = format_of(paths[0])
    if kind == ".json":
        return itertools.chain.from_iterable(coco_json.read_coco(path, side, options) for path in paths)
    if kind == ".xml" and not side:
        return folders.read_voc(paths, options.encoding)
    if kind in YAML and not side:
        return itertools.chain.from_iterable(_from_data_yaml(path, options) for path in paths)
    if kind == ".txt" and side and folders.is_devkit_results(paths):
        return folders.read_devkit_results(paths, options)
    if kind == ".txt" and not request.given_headers() and folders.is_per_image_text(paths, options.encoding):
        unlabelled = () if side else _images_without_labels(paths, options)
        return itertools.chain(folders.read_text(paths, side, options), unlabelled)
    return None


def _from_data_yaml(path: InputFile, options: DetectionOptions) -> Iterator[Section]:
    data = DataYaml.read(path, options.encoding)
    if not (images := data.validation_images(options.encoding)):
        raise InputError(f"{path}: the images of `val` are not there. Fix `path`, or pass the folder of labels.")
    labels = {image: label_file(image) for image in images}
    if not (present := [InputFile(str(label)) for label in labels.values() if label.exists()]):
        raise InputError(f"{path}: no image of `val` has a label file, such as {labels[images[0]]}. Check the folders.")
    names = {"id": np.arange(len(data.names)), "name": text_array(data.names)}
    yield "categories", plain_batch(names)
    yield from folders.read_text(present, TRUTH, options, yolo=True)
    if absent := [InputFile(str(label)) for label in labels.values() if not label.exists()]:
        yield folders.named_images(absent)


def _images_without_labels(paths: list[InputFile], options: DetectionOptions) -> Iterator[Section]:
    """If `names` is the data.yaml of these label files, the other images that it lists."""
    if options.names and format_of(path := InputFile.named(options.names[0])) in YAML:
        images = DataYaml.read(path, options.encoding).validation_images(options.encoding)
        labels = {InputFile(str(label_file(image))).real_location for image in images}
        given = {own.real_location for own in paths}
        if given <= labels and (absent := [InputFile(own) for own in sorted(labels) if not os.path.exists(own)]):
            yield folders.named_images(absent)


def annotations(source: Source, side: int, options: DetectionOptions) -> Iterator[Batch]:
    return (batch for kind, batch in sections(source, side, options) if kind == "annotations")


def _from_objects(source: Any, name: str, side: int, request: Request, options: DetectionOptions) -> Iterator[Section]:
    """Tables, COCO records and per-image dicts, alone or in any nesting of iterables."""
    start = 0
    for kind, items in itertools.groupby(_items(source, request), lambda item: item[0]):
        if kind == "table":
            yield from (("annotations", batch) for batch in batches((item for _, item in items), request, name))
            continue
        # A generator may refill one record, or the box in it.
        may_be_refilled = kind == "record" and not isinstance(source, list | tuple)
        kept = (_snapshot(item) if may_be_refilled else item for _, item in items)
        while group := list(itertools.islice(kept, _ITEMS_PER_BATCH)):
            if kind == "record":
                yield "annotations", record_batch(group, coco_request(options, side), name, start)
            else:
                yield from _per_image(group, request, name)
            start += len(group)


def _snapshot(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value if type(value) in (int, float, str) else copy.deepcopy(value) for key, value in record.items()}


def _items(source: Any, request: Request) -> Iterator[tuple[str, Any]]:
    key, label = (request.columns[role].name for role in ("image_id", "category_id"))
    if _is_table(source, request):
        yield "table", source
    elif isinstance(source, Mapping):
        if source and all(isinstance(value, Mapping) for value in source.values()):
            for image, own in source.items():
                yield from _items({key: image, **own}, request)
        elif "labels" in source and key not in source:
            raise InputError(f"A dict of one image's objects needs its {key!r}. Add it.")
        elif key not in source or not ("labels" in source or _is_single(source[key])):
            yield from [("table", source)] * bool(source)
        elif "labels" not in source and _is_single(source.get(label)):
            yield "record", source
        else:  # copied, since a training loop may reuse its arrays
            given = {
                own.name: (role, source.get(own.name, source.get(_ALIASES.get(role))))
                for role, own in request.columns.items()
            }
            yield "image", {name: _copied(role, value) for name, (role, value) in given.items() if value is not None}
    else:
        for item in source:
            yield from _items(item, request)


def _is_table(source: Any, request: Request) -> bool:
    """Whether `source` plainly holds neither records nor per-image dicts."""
    if isinstance(source, Mapping):
        return getattr(source.get(request.columns["image_id"].name), "ndim", None) == 1 and "labels" not in source
    marks = "__arrow_c_stream__", "__array__", "collect_schema", "encode"
    return not isinstance(source, Iterable) or any(hasattr(source, name) for name in marks)


def _copied(role: str, value: Any) -> Any:
    if role == "segmentation":
        return np.array([as_text(mask) for mask in (value if isinstance(value, list) else as_values(value))], object)
    return np.array(as_values(value))


def _is_single(value: Any) -> bool:
    return isinstance(value, str) or getattr(value, "ndim", None) == 0 or not hasattr(value, "__len__")


def _per_image(images: list[dict[str, Any]], request: Request, name: str) -> Iterator[Section]:
    key, label = (request.columns[role].name for role in ("image_id", "category_id"))
    for image in images:
        image[key] = image[key].reshape(-1)[:1]
    ids = as_values([image[key].item() for image in images])
    yield "more images", Batch({"image_id": ids}, request, name, 0)
    if not (images := [image for image in images if image[label].size]):
        return
    found = request.require(list(dict.fromkeys(itertools.chain(*images))), name)
    sizes = [len(image[label]) for image in images]
    owners, ends = np.repeat(np.arange(len(images)), sizes), np.cumsum(sizes)

    def column(own: str) -> Any:
        parts = []
        for image, size in zip(images, sizes, strict=True):
            values, shape = (
                image.get(own, np.full(size, np.nan)),
                (size, *next(i[own] for i in images if own in i).shape[1:]),
            )
            if values.shape != shape and not (own == key or values.ndim == 0):
                raise InputError(f"{name}, image {image[key].item()!r}: {own!r} has shape {values.shape}, not {shape}.")
            parts.append(np.broadcast_to(values, shape))
        return np.concatenate(parts)

    def place(row: int) -> str:
        return f"image {images[owners[row]][key].item()!r}, box {row - ends[owners[row]] + sizes[owners[row]]}"

    yield "annotations", Batch({role: column(names[0]) for role, names in found.items()}, request, name, 0, place=place)

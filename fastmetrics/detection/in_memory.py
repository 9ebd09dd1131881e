"""Python objects as sections: tables, COCO records and per-image dicts, alone or in any nesting of iterables."""

import copy
import enum
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import per_options
from fastmetrics.detection import coco_json
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import coco_request, coco_section, table_request, table_section
from fastmetrics.detection.sections import Content, Section
from fastmetrics.detection.shapes import copied_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.memory import as_values, record_batch
from fastmetrics.io.request import Request
from fastmetrics.io.sources import batches

_TORCHVISION_KEYS = {"bbox": "boxes", "category_id": "labels", "score": "scores"}
_ENTRIES_PER_BATCH = 4096


class _Form(enum.Enum):
    TABLE = enum.auto()
    RECORD = enum.auto()  # one annotation, as in a COCO file
    IMAGE = enum.auto()  # the arrays of one image


class _ImageKey(NamedTuple):
    """A column, as a dict of one image's arrays has it."""

    name: str
    alias: str | None
    copied: Callable[[Any], Array]


def read_objects(source: Any, name: str, side: int, options: DetectionOptions) -> Iterator[Section]:
    request = table_request(options, side)
    if isinstance(source, Mapping) and "annotations" in source:
        return coco_json.from_dataset(source, name, side, options)
    if _is_table(source, request):
        return map(table_section, batches(source, request, name))
    return _from_entries(source, name, side, options)


def _from_entries(source: Any, name: str, side: int, options: DetectionOptions) -> Iterator[Section]:
    request = table_request(options, side)
    start = 0
    entries = _entries(source, request, _image_keys(options, side))
    for form, alike in itertools.groupby(entries, lambda entry: entry[0]):
        values: Iterator[Any] = (value for _, value in alike)
        if form is _Form.TABLE:
            yield from map(table_section, batches(values, request, name))
            continue
        if form is _Form.RECORD and not isinstance(source, list | tuple):
            values = map(_snapshot, values)  # a generator may refill one record, or the box in it
        while group := list(itertools.islice(values, _ENTRIES_PER_BATCH)):
            if form is _Form.RECORD:
                yield coco_section(record_batch(group, coco_request(options, side), name, start))
            else:
                yield from _from_images(group, request, name)
            start += len(group)


def _snapshot(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value if type(value) in (int, float, str) else copy.deepcopy(value) for key, value in record.items()}


@per_options
def _image_keys(options: DetectionOptions, side: int) -> list[_ImageKey]:
    shape_column = options.chosen_shape.column
    keys = []
    for role, column in table_request(options, side).columns.items():
        if shape_column and role == shape_column.role:
            keys.append(_ImageKey(column.name, shape_column.per_image_key, shape_column.copied))
        else:
            keys.append(_ImageKey(column.name, _TORCHVISION_KEYS.get(role), copied_array))
    return keys


def _entries(source: Any, request: Request, image_keys: list[_ImageKey]) -> Iterator[tuple[_Form, Any]]:
    """The tables, records and images in `source`, each with its form."""
    if _is_table(source, request):
        yield _Form.TABLE, source
    elif not isinstance(source, Mapping):
        for part in source:
            yield from _entries(part, request, image_keys)
    elif all(isinstance(value, Mapping) for value in source.values()):  # by image id, or empty
        id_key = request.columns["image_id"].name
        for image_id, arrays in source.items():
            yield from _entries({id_key: image_id, **arrays}, request, image_keys)
    else:
        form = _form_of(source, request)
        yield form, _copied_image(source, image_keys) if form is _Form.IMAGE else source


def _form_of(source: Mapping[str, Any], request: Request) -> _Form:
    id_key = request.columns["image_id"].name
    if "labels" in source:
        if id_key not in source:
            raise InputError(f"A dict of one image's objects needs its {id_key!r}. Add it.")
        return _Form.IMAGE
    if id_key not in source or not _is_single(source[id_key]):
        return _Form.TABLE
    has_one_class = _is_single(source.get(request.columns["category_id"].name))
    return _Form.RECORD if has_one_class else _Form.IMAGE


def _is_table(source: Any, request: Request) -> bool:
    """Whether `source` plainly holds neither records nor per-image dicts."""
    if isinstance(source, Mapping):
        image_ids = source.get(request.columns["image_id"].name)
        return getattr(image_ids, "ndim", None) == 1 and "labels" not in source
    marks = ("__arrow_c_stream__", "__array__", "collect_schema", "encode")
    return not isinstance(source, Iterable) or any(hasattr(source, mark) for mark in marks)


def _is_single(value: Any) -> bool:
    return isinstance(value, str) or getattr(value, "ndim", None) == 0 or not hasattr(value, "__len__")


def copied_image(source: Mapping[Any, Any], options: DetectionOptions, side: int) -> dict[str, Array]:
    return _copied_image(source, _image_keys(options, side))


def _copied_image(source: Mapping[Any, Any], image_keys: list[_ImageKey]) -> dict[str, Array]:
    """A copy, since a training loop may reuse its arrays."""
    image = {}
    for key in image_keys:
        value = source.get(key.name, source.get(key.alias))
        if value is not None:
            image[key.name] = key.copied(value)
    return image


def _from_images(images: list[dict[str, Array]], request: Request, name: str) -> Iterator[Section]:
    id_key = request.columns["image_id"].name
    class_key = request.columns["category_id"].name
    for image in images:
        image[id_key] = image[id_key].reshape(-1)[:1]
    ids = as_values([image[id_key].item() for image in images])
    yield Section.of(Batch({"image_id": ids}, request, name, 0), content=Content.MORE_IMAGES)

    images = [image for image in images if image[class_key].size]
    if not images:
        return
    keys = list(dict.fromkeys(itertools.chain(*images)))
    counts = [len(image[class_key]) for image in images]

    def column(key: str) -> Array:
        """One value stands for all of an image's rows, and NaN for an array that it lacks."""
        row_shape = next(image[key] for image in images if key in image).shape[1:]
        parts = []
        for image, count in zip(images, counts, strict=True):
            values = image[key] if key in image else np.full(count, np.nan)
            shape = (count, *row_shape)
            if values.shape != shape and key != id_key and values.ndim > 0:
                problem = f"{key!r} has shape {values.shape}, not {shape}."
                raise InputError(f"{name}, image {image[id_key].item()!r}: {problem}")
            parts.append(np.broadcast_to(values, shape))
        return np.concatenate(parts)

    def place(row: int) -> str:
        starts = np.cumsum([0, *counts])
        index = int(starts.searchsorted(row, "right")) - 1
        return f"image {images[index][id_key].item()!r}, box {row - starts[index]}"

    columns = {role: column(names[0]) for role, names in request.require(keys, name).items()}
    yield table_section(Batch(columns, request, name, 0, place=place))

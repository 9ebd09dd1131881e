"""COCO and LVIS files: a list of results, or an object with images, categories and annotations."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from fastmetrics.core.errors import InputError
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import COCO_BOX, Section, coco_request, image_request
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile
from fastmetrics.io.json.columns import Field
from fastmetrics.io.json.stream import JsonStream, open_json
from fastmetrics.io.memory import null_column, record_batch
from fastmetrics.io.request import Column, Request, spellings

_CATEGORY = Request({"id": Column("id"), **{name: Column(name, required=False) for name in ("name", "frequency")}})
_END_OF_LISTS: Section = "no lists", Batch({}, _CATEGORY, "", 0)
_NOUNS = {"annotations": "record", "images": "image", "categories": "category"}


def _lists(options: DetectionOptions, side: int) -> dict[str, Request]:
    """Of the predictions' own lists, only the names matter."""
    return {"images": image_request(DetectionOptions() if side else options, "id"), "categories": _CATEGORY}


def read_coco(path: InputFile, side: int, options: DetectionOptions) -> Iterator[Section]:
    lists, annotations = _lists(options, side), {"annotations": coco_request(options, side)}
    if side:  # its lists must come first, wherever they stand in the file
        yield from _read(path, lists, options)
        yield from _read(path, annotations, options)
        yield _END_OF_LISTS
    else:
        yield from _read(path, lists | annotations, options)


def _read(path: InputFile, requests: Mapping[str, Request], options: DetectionOptions) -> Iterator[Section]:
    with open_json(path, options.encoding, options.thread_count) as stream:
        if stream.peek() != "{":
            if "annotations" in requests:
                yield from _section(stream, "annotations", requests["annotations"], path, options)
            else:
                stream.abandon()
            return
        keys = []
        for key in stream.members():
            if key in keys and key in _NOUNS:
                raise InputError(f"{path}, byte {stream.offset}: {key!r} appears twice. Keep one.")
            keys.append(key)
            if key in requests:
                yield from _section(stream, key, requests[key], path, options)
            elif key != "annotations":
                stream.value()
            elif requests.keys() <= set(keys):
                stream.abandon()
                return
            else:  # too long, perhaps, to hold as one value
                deque(stream.records({"id": Field(["id"])}), 0)
        if "annotations" not in keys:
            raise InputError(f"{path} has no 'annotations'. Pass a COCO or LVIS file, or a list of results.")


def _section(
    stream: JsonStream, key: str, request: Request, path: InputFile, options: DetectionOptions
) -> Iterator[Section]:
    widths = {COCO_BOX: 4, "segmentation": 0, "keypoints": 3 * len(options.keypoint_sigmas)}
    wanted = {
        role: Field([column.name, *spellings(column)], widths.get(role, 1)) for role, column in request.columns.items()
    }
    size, start = path.size(), 0
    for scanned in stream.records(wanted):
        absent = {role: null_column(scanned.rows) for role in request.lacking(scanned.columns)}
        done = stream.offset / size if path.path.suffix.lower() == ".json" else None
        yield key, Batch(scanned.columns | absent, request, str(path), start, done, place=f"{_NOUNS[key]} {{}}".format)
        start += scanned.rows


def from_dataset(dataset: Mapping[str, Any], name: str, side: int, options: DetectionOptions) -> Iterator[Section]:
    """The same, already parsed."""
    for key, request in (_lists(options, side) | {"annotations": coco_request(options, side)}).items():
        if dataset.get(key):
            yield key, record_batch(dataset[key], request, f"{name}, {key}")

"""COCO and LVIS files: a list of results, or an object with images, categories and annotations."""

from collections.abc import Iterator, Mapping
from typing import Any

from fastmetrics.core.errors import InputError
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import class_request, coco_request, coco_section, image_request
from fastmetrics.detection.sections import TRUTH, Content, Section
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile
from fastmetrics.io.json.columns import Field
from fastmetrics.io.json.stream import JsonStream, open_json
from fastmetrics.io.memory import null_column, record_batch
from fastmetrics.io.request import Request, spellings

_CONTENTS = {"annotations": Content.ANNOTATIONS, "images": Content.IMAGES, "categories": Content.CLASSES}
_NOUNS = {"annotations": "record", "images": "image", "categories": "category"}  # what errors call a row


def read_coco(path: InputFile, side: int, options: DetectionOptions) -> Iterator[Section]:
    lists = _list_requests(options, side)
    annotations = {"annotations": coco_request(options, side)}
    if side == TRUTH:
        yield from _read(path, lists | annotations, options)
    else:  # predictions stream, so their lists must be known first, wherever they stand in the file
        file_lists = tuple(_read(path, lists, options))
        yield from _read(path, annotations, options, file_lists)


def from_dataset(dataset: Mapping[str, Any], name: str, side: int, options: DetectionOptions) -> Iterator[Section]:
    """The same, already parsed."""
    lists = tuple(
        _section(key, record_batch(dataset[key], request, f"{name}, {key}"))
        for key, request in _list_requests(options, side).items()
        if dataset.get(key)
    )
    if side == TRUTH:
        yield from lists
    if dataset.get("annotations"):
        batch = record_batch(dataset["annotations"], coco_request(options, side), f"{name}, annotations")
        yield coco_section(batch, () if side == TRUTH else lists)


def _list_requests(options: DetectionOptions, side: int) -> dict[str, Request]:
    return {"images": image_request(options, side, "id"), "categories": class_request(options)}


def _section(key: str, batch: Batch, file_lists: tuple[Section, ...] = ()) -> Section:
    if key == "annotations":
        return coco_section(batch, file_lists)
    return Section.of(batch, content=_CONTENTS[key])


def _read(
    path: InputFile, requests: Mapping[str, Request], options: DetectionOptions, file_lists: tuple[Section, ...] = ()
) -> Iterator[Section]:
    """The members of the file that `requests` names."""
    with open_json(path, options.encoding, options.thread_count) as stream:
        for key in _wanted_members(stream, requests, path):
            for batch in _records(stream, key, requests[key], path, options):
                yield _section(key, batch, file_lists)


def _wanted_members(stream: JsonStream, requests: Mapping[str, Request], path: InputFile) -> Iterator[str]:
    """Stops at each requested member, for the caller to read its value. A bare list stands for the annotations."""
    if stream.peek() != "{":
        if "annotations" in requests:
            yield "annotations"
        else:
            stream.abandon()
        return

    seen = set[str]()
    for key in stream.members():
        if key in seen and key in _CONTENTS:
            raise InputError(f"{path}, byte {stream.offset}: {key!r} appears twice. Keep one.")
        seen.add(key)
        if key in requests:
            yield key
        elif key != "annotations":
            stream.value()
        elif requests.keys() <= seen:
            stream.abandon()
            return
        else:  # too long, perhaps, to skip as one value
            for _ in stream.records({"id": Field(["id"])}):
                pass
    if "annotations" not in seen:
        raise InputError(f"{path} has no 'annotations'. Pass a COCO or LVIS file, or a list of results.")


def _records(
    stream: JsonStream, key: str, request: Request, path: InputFile, options: DetectionOptions
) -> Iterator[Batch]:
    widths = {"bbox": 4}
    if shape_column := options.chosen_shape.column:
        widths[shape_column.role] = shape_column.width(options)
    fields = {
        role: Field([column.name, *spellings(column)], widths.get(role, 1)) for role, column in request.columns.items()
    }
    size = path.size()
    is_uncompressed = path.path.suffix.lower() == ".json"
    place = f"{_NOUNS[key]} {{}}".format
    start = 0
    for scanned in stream.records(fields):
        absent = {role: null_column(scanned.rows) for role in request.lacking(scanned.columns)}
        done = stream.offset / size if is_uncompressed else None
        yield Batch(scanned.columns | absent, request, str(path), start, done, place=place)
        start += scanned.rows

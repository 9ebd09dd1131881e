"""COCO and LVIS files: a list of results, or an object with images, categories and annotations."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from fastmetrics.core.errors import InputError
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import COCO_BOX, Section, coco_request, image_request
from fastmetrics.io.batch import Batch, Column, Request
from fastmetrics.io.json.columns import Field
from fastmetrics.io.json.stream import JsonStream, open_json
from fastmetrics.io.memory import null_column, record_batch

_CATEGORY = Request({"id": Column("id"), **{name: Column(name, required=False) for name in ("name", "frequency")}})


def read_coco(path: Path, side: int, options: DetectionOptions) -> Iterator[Section]:
    request = coco_request(options, side)
    with open_json(path, options.encoding, options.thread_count) as stream:
        if stream.peek() != "{":
            yield from _annotations(stream, request, path)
            return
        keys = []
        for key in stream.members():
            if key in keys and key in ("annotations", "images", "categories"):
                raise InputError(f"{path}, byte {stream.offset}: {key!r} appears twice. Keep one.")
            keys.append(key)
            if key == "annotations":
                yield from _annotations(stream, request, path)
            elif (text := stream.value()) and key in ("images", "categories") and not side:
                yield from _catalogue(key, msgspec.json.decode(text), f"{path}, {key}", options)
        if "annotations" not in keys:
            raise InputError(f"{path} has no 'annotations'. Pass a COCO or LVIS file, or a list of results.")


def _annotations(stream: JsonStream, request: Request, path: Path) -> Iterator[Section]:
    wanted = {role: Field(column.name, 4 if role == COCO_BOX else 1) for role, column in request.columns.items()}
    size, start = path.stat().st_size, 0
    for scanned in stream.records(wanted):
        absent = {role: null_column(scanned.rows) for role in request.lacking(scanned.columns)}
        done = stream.offset / size if path.suffix.lower() == ".json" else None
        yield "boxes", Batch(scanned.columns | absent, request, str(path), start, done, place="record {}".format)
        start += scanned.rows


def from_dataset(dataset: Mapping[str, Any], name: str, side: int, options: DetectionOptions) -> Iterator[Section]:
    """The same, already parsed."""
    for key in ("images", "categories"):
        if key in dataset and not side:
            yield from _catalogue(key, dataset[key], f"{name}, {key}", options)
    if dataset["annotations"]:
        yield "boxes", record_batch(dataset["annotations"], coco_request(options, side), name)


def _catalogue(key: str, records: Any, origin: str, options: DetectionOptions) -> Iterator[Section]:
    if records:
        yield key, record_batch(records, image_request(options, "id") if key == "images" else _CATEGORY, origin)

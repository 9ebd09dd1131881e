"""Segments from ActivityNet's JSON, THUMOS14's text files, or any table."""

import bisect
import io
import itertools
import json
import operator
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Dialect, Source, per_options
from fastmetrics.io.arrow import text_array, to_arrow
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile, format_of, reading
from fastmetrics.io.listing import files_of
from fastmetrics.io.memory import as_values
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import agreeing, batches
from fastmetrics.io.text import is_number
from fastmetrics.io.words import first_words, read_words
from fastmetrics.report.slices import slice_columns
from fastmetrics.temporal.options import SegmentOptions, TemporalOptions

TRUTH, PREDICTIONS = 0, 1
CLASS_LIST = "detclasslist.txt"
_SUBSETS = {"val": "val", "validation": "val", "test": "test"}  # as the names of THUMOS14's files end


class _Segment(msgspec.Struct, gc=False):
    segment: tuple[float | None, float | None]
    label: str | int | None = None
    score: float | None = None


class _File(msgspec.Struct):
    database: dict[str, dict[str, Any]] | None = None
    results: dict[str, list[_Segment]] | None = None


def segment_batches(source: Source, side: int, options: SegmentOptions) -> Iterator[Batch]:
    request = _request(options, side)
    return agreeing(_segment_batches(source, side, request, options), request)


def _segment_batches(source: Source, side: int, request: Request, options: SegmentOptions) -> Iterator[Batch]:
    name = ("truth", "predictions")[side]
    files = files_of(source)
    if files is None and isinstance(source, Mapping) and ("database", "results")[side] in source:
        yield from _activitynet(source, request, name, side)
    elif files is None:
        yield from batches(source, request, name)
    for path in files or ():
        if format_of(path) == ".json":
            with reading(path), io.TextIOWrapper(path.stream(), options.encoding) as file:
                text = file.read().removeprefix("\ufeff")
            yield from _activitynet(text, request, str(path), side)
        elif path.path.name.lower() != CLASS_LIST:
            words = (first_words(path, options.dialect) or [[]])[0]
            if words and not options.columns and len(words) > 2 and all(map(is_number, words[1:3])):
                yield from _thumos(path, len(words), side, request)
            elif words or format_of(path) != ".txt":
                yield from batches(path, request, name)
            elif not side and not path.path.name.lower().startswith("ambiguous"):
                raise InputError(
                    f"{path} is empty, which would leave its class out of the mean. Fill it, or remove it."
                )


@per_options
def _request(options: SegmentOptions, side: int) -> Request:
    roles = ["video", "start", "end", *["label"] * isinstance(options, TemporalOptions)]
    wanted = {role: Column(options.column(role, side), numeric=role in ("start", "end")) for role in roles}
    if side:
        return Request.of(wanted | {"score": Column(options.score, numeric=True)}, options)
    wanted["ambiguous"] = Column(options.ambiguous, required=options.ambiguous != "ambiguous")
    wanted.setdefault("label", Column("label", required=False))  # a label can mark a span as Ambiguous
    wanted["subset"] = Column("subset", required=options.subset is not None)
    return Request.of(wanted | slice_columns(options.by), options)


def _parsed(document: str | Mapping[str, Any]) -> _File:
    if not isinstance(document, str):
        return msgspec.convert(document, _File, strict=False)
    try:
        return msgspec.json.decode(document, type=_File, strict=False)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:  # perhaps a NaN, which Python writes and which deserves to be named by its row
        return _parsed(json.loads(document))


def _activitynet(document: str | Mapping[str, Any], request: Request, origin: str, side: int) -> Iterator[Batch]:
    try:
        parsed = _parsed(document)
        about = parsed.database or {}
        listed = parsed.results if side else parsed.database
        if listed is None:
            raise InputError(f"{origin} has no {('database', 'results')[side]!r}. Are the inputs in the right order?")
        videos = (
            parsed.results or {}
            if side
            else {
                name: msgspec.convert(own.get("annotations", []), list[_Segment], strict=False)
                for name, own in about.items()
            }
        )
    except (msgspec.ValidationError, json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{origin} is not in ActivityNet's format: {error}. Fix that place.") from None
    segments, sizes = list(itertools.chain.from_iterable(videos.values())), list(map(len, videos.values()))
    if not segments:
        return
    owners, ends = to_arrow(np.repeat(np.arange(len(videos), dtype=np.int32), sizes)), list(itertools.accumulate(sizes))
    times = np.array(list(itertools.chain.from_iterable(map(operator.attrgetter("segment"), segments))), float)
    cells = {
        "video": pa.DictionaryArray.from_arrays(owners, text_array(list(videos))),
        "start": times[::2],
        "end": times[1::2],
    }
    if side:
        cells["score"] = np.array([segment.score for segment in segments], float)
    if "label" in request.columns:
        codes: dict[Any, int] = {}
        numbers = to_arrow(np.array([codes.setdefault(segment.label, len(codes)) for segment in segments], np.int32))
        cells["label"] = pa.DictionaryArray.from_arrays(
            numbers, text_array([None if c is None else str(c) for c in codes])
        )
    attributes = request.find(sorted(set().union(*about.values())))
    for role in request.columns if not side else ():
        if role not in cells and role in attributes:
            cells[role] = as_values([own.get(attributes[role][0]) for own in about.values()]).repeat(sizes)
    request.require([request.columns[role].name for role in cells], origin)

    def place(row: int) -> str:
        index = bisect.bisect_right(ends, row)
        return f"video {list(videos)[index]!r}, row {row - ends[index] + sizes[index]}"

    yield Batch(cells, request, origin, 0, place=place)


def _thumos(path: InputFile, width: int, side: int, request: Request) -> Iterator[Batch]:
    """`video start end` in a file named for its class; or `video start end class score`, proposals having no class."""
    roles = ["video", "start", "end", *(["label", "score"][width == 4 :] if side else [])]
    label, *suffix = path.path.name.partition(".")[0].rsplit("_", 1)
    subset = _SUBSETS.get("".join(suffix).lower())
    for batch in read_words(path, roles, request.dialect):
        if not side:
            batch.columns |= {"label": np.full(len(batch), label)}
            batch.columns |= {"subset": np.full(len(batch), subset)} if subset else {}
        request.require([column.name for role, column in request.columns.items() if role in batch], str(path))
        batch.request = request
        yield batch


def class_numbers(source: Source, dialect: Dialect) -> dict[str, str]:
    """The classes that THUMOS14's detections give by number, from the list in its annotation folder."""
    lists = [path for path in files_of(source) or () if path.path.name.lower() == CLASS_LIST]
    read = [batch.columns for path in lists for batch in read_words(path, ["number", "name"], dialect)]
    return {number: name for own in read for number, name in zip(*(own[role].to_pylist() for role in own), strict=True)}

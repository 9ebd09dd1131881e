"""Segments from ActivityNet's JSON, THUMOS14's text files, or any table."""

import bisect
import io
import itertools
import json
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Dialect, per_options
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
_SIDE_NAMES = "truth", "predictions"
_ACTIVITYNET_KEYS = "database", "results"  # of each side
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
    files = files_of(source)
    if files is not None:
        for path in files:
            yield from _file_batches(path, side, request, options)
    elif isinstance(source, Mapping) and _ACTIVITYNET_KEYS[side] in source:
        yield from _activitynet(source, request, _SIDE_NAMES[side], side)
    else:
        yield from batches(source, request, _SIDE_NAMES[side])


def _file_batches(path: InputFile, side: int, request: Request, options: SegmentOptions) -> Iterator[Batch]:
    if format_of(path) == ".json":
        with reading(path), io.TextIOWrapper(path.stream(), options.encoding) as file:
            text = file.read().removeprefix("\ufeff")
        yield from _activitynet(text, request, str(path), side)
        return
    file_name = path.path.name.lower()
    if file_name == CLASS_LIST:
        return
    lines = first_words(path, options.dialect)
    words = lines[0] if lines else []
    has_thumos_times = len(words) > 2 and is_number(words[1]) and is_number(words[2])
    if has_thumos_times and not options.columns:
        yield from _thumos(path, len(words), side, request)
    elif words or format_of(path) != ".txt":
        yield from batches(path, request, _SIDE_NAMES[side])
    elif side == TRUTH and not file_name.startswith("ambiguous"):
        raise InputError(f"{path} is empty, which would leave its class out of the mean. Fill it, or remove it.")


@per_options
def _request(options: SegmentOptions, side: int) -> Request:
    roles = ["video", "start", "end"]
    if isinstance(options, TemporalOptions):
        roles.append("label")
    wanted = {role: Column(options.column(role, side), numeric=role in ("start", "end")) for role in roles}
    if side == PREDICTIONS:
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


class _Videos(NamedTuple):
    segments: dict[str, list[_Segment]]  # by video
    attributes: dict[str, dict[str, Any]]  # what the "database" says of each video, such as its subset


def _videos(document: str | Mapping[str, Any], origin: str, side: int) -> _Videos:
    try:
        parsed = _parsed(document)
        if side == PREDICTIONS and parsed.results is not None:
            return _Videos(parsed.results, {})
        if side == TRUTH and parsed.database is not None:
            segments = {
                name: msgspec.convert(video.get("annotations", []), list[_Segment], strict=False)
                for name, video in parsed.database.items()
            }
            return _Videos(segments, parsed.database)
    except (msgspec.ValidationError, json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{origin} is not in ActivityNet's format: {error}. Fix that place.") from None
    raise InputError(f"{origin} has no {_ACTIVITYNET_KEYS[side]!r}. Are the inputs in the right order?")


def _activitynet(document: str | Mapping[str, Any], request: Request, origin: str, side: int) -> Iterator[Batch]:
    """One batch, with a row for each segment."""
    videos = _videos(document, origin, side)
    segments = list(itertools.chain.from_iterable(videos.segments.values()))
    if not segments:
        return
    names = list(videos.segments)
    sizes = list(map(len, videos.segments.values()))
    video_codes = to_arrow(np.repeat(np.arange(len(names), dtype=np.int32), sizes))
    times = np.array(list(itertools.chain.from_iterable(map(operator.attrgetter("segment"), segments))), float)
    columns = {
        "video": pa.DictionaryArray.from_arrays(video_codes, text_array(names)),
        "start": times[::2],
        "end": times[1::2],
    }
    if side == PREDICTIONS:
        columns["score"] = np.array([segment.score for segment in segments], float)
    if "label" in request.columns:
        columns["label"] = _labels(segments)
    if side == TRUTH:
        keys_by_role = request.find(sorted(set().union(*videos.attributes.values())))
        for role in request.columns:
            if role not in columns and role in keys_by_role:
                key = keys_by_role[role][0]
                columns[role] = as_values([video.get(key) for video in videos.attributes.values()]).repeat(sizes)
    request.require([request.columns[role].name for role in columns], origin)

    ends = list(itertools.accumulate(sizes))

    def place(row: int) -> str:
        video = bisect.bisect_right(ends, row)
        first_row = ends[video] - sizes[video]
        return f"video {names[video]!r}, row {row - first_row}"

    yield Batch(columns, request, origin, 0, place=place)


def _labels(segments: list[_Segment]) -> pa.Array:
    code_of: dict[str | int | None, int] = {}
    codes = np.array([code_of.setdefault(segment.label, len(code_of)) for segment in segments], np.int32)
    names = text_array([None if label is None else str(label) for label in code_of])
    return pa.DictionaryArray.from_arrays(to_arrow(codes), names)


def _thumos(path: InputFile, width: int, side: int, request: Request) -> Iterator[Batch]:
    """`video start end` in a file named for its class; or `video start end class score`, proposals having no class."""
    roles = ["video", "start", "end"]
    if side == PREDICTIONS:
        roles += ["score"] if width == 4 else ["label", "score"]
    label, *suffix = path.path.name.partition(".")[0].rsplit("_", 1)  # as in Diving_val.txt
    subset = _SUBSETS.get("".join(suffix).lower())
    for batch in read_words(path, roles, request.dialect):
        if side == TRUTH:
            batch.columns["label"] = np.full(len(batch), label)
            if subset:
                batch.columns["subset"] = np.full(len(batch), subset)
        request.require([column.name for role, column in request.columns.items() if role in batch], str(path))
        batch.request = request
        yield batch


def class_numbers(source: Source, dialect: Dialect) -> dict[str, str]:
    """The classes that THUMOS14's detections give by number, from the list in its annotation folder."""
    names: dict[str, str] = {}
    for path in files_of(source) or ():
        if path.path.name.lower() == CLASS_LIST:
            for batch in read_words(path, ["number", "name"], dialect):
                names.update(zip(batch.columns["number"].to_pylist(), batch.columns["name"].to_pylist(), strict=True))
    return names

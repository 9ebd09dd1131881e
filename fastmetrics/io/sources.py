"""Any source to a stream of batches."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source
from fastmetrics.io import binary, columns, memory, text
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch, Piece, Pieces, Values, copy_arrays, length
from fastmetrics.io.csv.reader import read_delimited
from fastmetrics.io.files import InputFile, empty_file, format_of, reading
from fastmetrics.io.join import stems
from fastmetrics.io.listing import files_of, require_one_order
from fastmetrics.io.request import Column, Request
from fastmetrics.io.small_batches import joined_items

_SHARED_ID = "shared id"

Reader = Callable[[InputFile, Request], Pieces]

READERS: dict[str, Reader] = {
    **dict.fromkeys([".parquet", ".pq"], binary.read_parquet),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], binary.read_ipc),
    **dict.fromkeys([".csv", ".tsv", ".txt"], read_delimited),
    **dict.fromkeys([".jsonl", ".ndjson"], text.read_json_lines),
    ".npy": binary.read_npy,
    ".npz": binary.read_npz,
}


def batches(source: Source, request: Request, name: str) -> Iterator[Batch]:
    """The rows of `source`, in order. `name` stands for it in errors, unless it is a file."""
    files = files_of(source)
    if files is None:
        return _numbered(_read_object(source, request, name), request, name)
    return agreeing(_file_batches(files, request), request)


def _file_batches(files: list[InputFile], request: Request) -> Iterator[Batch]:
    for index, path in enumerate(files):
        if format_of(path) not in READERS:
            raise InputError(
                f"{path}: unknown format. Use one of {', '.join(READERS)}; in a folder, pick files with a glob."
            )
        if not path.size():
            raise empty_file(path)
        for batch in _numbered(_read_file(path, request), request, str(path)):
            known = batch.done is not None or len(files) > 1
            yield dataclasses.replace(batch, done=(index + (batch.done or 0)) / len(files) if known else None)


def agreeing(found: Iterable[Batch], request: Request) -> Iterator[Batch]:
    """The batches of one input, whose files must all have the same optional columns."""
    optional, first = request.optional, None
    for origin, own in itertools.groupby(found, lambda batch: batch.origin):
        roles = set[str]()
        for batch in own:
            roles |= optional & batch.columns.keys()
            yield batch
        first = first or (origin, roles)
        _require_same(request, first, (origin, roles))


def _require_same(request: Request, *parts: tuple[str, set[str]]) -> None:
    """Each of two parts of an input is given by its name and its optional columns."""
    for role in sorted(parts[0][1] ^ parts[1][1]):
        has, lacks = parts if role in parts[0][1] else parts[::-1]
        raise InputError(
            f"{has[0]} has the column {request.columns[role].name!r}, but {lacks[0]} does not. "
            "It bears on the result, so give it to all or to none."
        )


def _read_file(path: InputFile, request: Request) -> Pieces:
    """A folder such as `country=de` gives its files that column, unless they have it themselves."""
    folders = dict(unquote(part).split("=", 1) for part in path.path.parent.parts if "=" in part)
    given = {role: folders[names[0]] for role, names in request.find(list(folders)).items() if len(names) == 1}
    for piece in READERS[format_of(path)](path, request.relieved_of(given)):
        rows = length(next(iter(piece.columns.values())))
        for role in given.keys() - piece.columns.keys():
            piece.columns[role] = _repeated(given[role], rows)
        yield piece


def _repeated(value: str, rows: int) -> Values:
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value):
        return np.full(rows, int(value))
    return pa.repeat(text_array([None if value == "__HIVE_DEFAULT_PARTITION__" else value])[0], rows)


def _numbered(pieces: Pieces, request: Request, origin: str) -> Iterator[Batch]:
    start = 0
    with reading(origin):
        for piece in pieces:
            batch = Batch(request=request, origin=origin, start=start, **piece._asdict())
            start += len(batch)
            if len(batch):
                yield batch


def _read_object(source: Any, request: Request, name: str) -> Pieces:
    if isinstance(source, Mapping):
        yield from memory.read_mapping(source, request, name)
    elif isinstance(source, np.ndarray) and source.dtype.names:
        yield from memory.read_mapping({field: source[field] for field in source.dtype.names}, request, name)
    elif hasattr(source, "collect_schema") and not hasattr(source, "height"):  # a lazy frame of polars
        found = request.require(source.collect_schema().names(), name)
        yield from memory.read_stream(source.select({*itertools.chain(*found.values())}).collect(), request, name)
    elif _is_bare(source):
        yield from memory.read_bare(memory.as_column(source, request.columns.get(request.bare or "")), request, name)
    elif hasattr(source, "__arrow_c_stream__"):
        yield from memory.read_stream(source, request, name)
    elif isinstance(source, Iterable) and not isinstance(source, str | bytes):
        first = None
        for item in joined_items(source, request):
            for piece in _read_object(item, request, name):
                roles = request.optional & piece.columns.keys()
                first = first or (f"{name}: its first batch", roles)
                _require_same(request, first, (f"a later batch of {name}", roles))
                # A generator may refill its arrays while threads still read the last batch.
                yield Piece(piece.columns if isinstance(source, list | tuple) else copy_arrays(piece.columns))
    else:
        raise InputError(
            f"{name}: cannot read a {type(source).__name__}. "
            "Pass paths, a table, a dict of arrays, or an iterable of record batches."
        )


def _is_bare(source: Any) -> bool:
    """Whether `source` is one array, and not a table or a sequence of batches."""
    if isinstance(source, list | tuple):
        return bool(source) and not _is_table(source[0]) and getattr(source[0], "ndim", 0) < 2
    return not _is_table(source) and (hasattr(source, "__array__") or hasattr(source, "__dlpack__"))


def _is_table(source: Any) -> bool:
    return isinstance(source, Mapping | pa.RecordBatchReader) or hasattr(source, "columns")


def side_by_side(
    sources: tuple[Source, Source], requests: tuple[Request, Request], names: tuple[str, str], id_name: str = "id"
) -> Iterator[tuple[Batch, Batch]]:
    """Batches of equal length from two sources whose rows correspond. If both have ids, those must too."""
    require_one_order(*sources)
    ids = {_SHARED_ID: Column(id_name, required=False)} if id_name else {}
    with_ids = [dataclasses.replace(own, columns={**own.columns, **ids}) for own in requests]
    left, right = map(batches, sources, with_ids, names)
    a, b, rows = next(left, None), next(right, None), 0
    while a is not None and b is not None:
        count = min(len(a), len(b))
        pair = a.sliced(0, count), b.sliced(0, count)
        _require_same_ids(*pair)
        for batch, request in zip(pair, requests, strict=True):
            batch.columns.pop(_SHARED_ID, None)
            batch.request = request
        yield pair
        rows += count
        a = a.sliced(count, len(a)) if count < len(a) else next(left, None)
        b = b.sliced(count, len(b)) if count < len(b) else next(right, None)
    if a is not None or b is not None:
        totals = [rows + len(first or ()) + sum(map(len, rest)) for first, rest in ((a, left), (b, right))]
        raise InputError(f"{names[0]} has {totals[0]:,} rows, but {names[1]} has {totals[1]:,}. They must be equal.")


def _require_same_ids(first: Batch, second: Batch) -> None:
    if _SHARED_ID not in first or _SHARED_ID not in second:
        return
    mine, theirs = (columns.keys(batch, _SHARED_ID) for batch in (first, second))
    if mine.equals(theirs):
        return
    # Folders and extensions may differ, unless the very same id stands in another row.
    is_another_name = pc.not_equal(stems(mine), stems(theirs))
    is_in_another_row = pc.and_(pc.not_equal(mine, theirs), pc.is_in(theirs, mine))
    for row in pc.indices_nonzero(pc.or_(is_another_name, is_in_another_row))[:1].to_pylist():
        problem = f"is {theirs[row].as_py()!r}, but that row of {first.origin} is {mine[row].as_py()!r}."
        raise second.error(_SHARED_ID, row, f"{problem} Put both in one order, or join them into one table.")


def whole_array(source: Source) -> Array | None:
    """`source` as one array, mapped and not read if it is an .npy file; None if it is a table or other file."""
    files = files_of(source)
    if files is None:
        return np.asarray(memory.as_values(source)) if _is_bare(source) else None
    if [format_of(file) for file in files] != [".npy"] or not files[0].is_local:
        return None
    with reading(files[0]):
        return np.asarray(np.load(files[0].location, mmap_mode="r", allow_pickle=False))

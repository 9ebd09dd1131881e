"""Any source to a stream of batches."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array
from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.io import binary, columns, memory, named_arrays, text, vector_files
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
    ".safetensors": named_arrays.read_safetensors,
    **dict.fromkeys([".h5", ".hdf5"], named_arrays.read_hdf5),
    ".mat": named_arrays.read_mat,
    ".fvecs": vector_files.read_fvecs,
    ".fbin": vector_files.read_fbin,
}
_PICKLES = ".pt", ".pth", ".pkl", ".pickle", ".joblib"


def batches(source: Source, request: Request, name: str) -> Iterator[Batch]:
    """The rows of `source`, in order. `name` stands for it in errors, unless it is a file."""
    files = files_of(source)
    if files is None:
        return _numbered(_read_object(source, request, name), request, name)
    if vector_files.are_of_one_image_each(files, request):
        return vector_files.read_images(files, request)
    return agreeing(_file_batches(files, request), request)


def _file_batches(files: list[InputFile], request: Request) -> Iterator[Batch]:
    for index, path in enumerate(files):
        if format_of(path) in _PICKLES:
            vector_files.refuse_pickle(path)
        if format_of(path) not in READERS:
            raise InputError(
                f"{path}: unknown format. Use one of {', '.join(READERS)}; in a folder, pick files with a glob."
            )
        if not path.size():
            raise empty_file(path)
        for batch in _numbered(_read_file(path, request), request, str(path)):
            done = None
            if batch.done is not None or len(files) > 1:
                done = (index + (batch.done or 0)) / len(files)
            yield dataclasses.replace(batch, done=done)


class _Part(NamedTuple):
    """A file or a batch of an input."""

    name: str
    optional_roles: set[str]  # those that it has


def agreeing(input_batches: Iterable[Batch], request: Request) -> Iterator[Batch]:
    """The batches of one input, whose files must all have the same optional columns."""
    first = None
    for origin, file_batches in itertools.groupby(input_batches, lambda batch: batch.origin):
        roles = set[str]()
        for batch in file_batches:
            roles |= request.optional & batch.columns.keys()
            yield batch
        if first is None:
            first = _Part(origin, roles)
        elif roles != first.optional_roles:
            raise _unlike_parts(request, first, _Part(origin, roles))


def _unlike_parts(request: Request, first: _Part, later: _Part) -> InputError:
    role = min(first.optional_roles ^ later.optional_roles)
    has, lacks = (first, later) if role in first.optional_roles else (later, first)
    return InputError(
        f"{has.name} has the column {request.columns[role].name!r}, but {lacks.name} does not. "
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
        wanted = memory.distinct_names(request.require(source.collect_schema().names(), name))
        yield from memory.read_stream(source.select(wanted).collect(), request, name)
    elif _is_bare(source):
        yield from memory.read_bare(memory.as_column(source, request.columns.get(request.bare or "")), request, name)
    elif hasattr(source, "__arrow_c_stream__"):
        yield from memory.read_stream(source, request, name)
    elif isinstance(source, Iterable) and not isinstance(source, str | bytes):
        first = None
        for item in joined_items(source, request):
            for piece in _read_object(item, request, name):
                roles = request.optional & piece.columns.keys()
                if first is None:
                    first = _Part(f"{name}: its first batch", roles)
                elif roles != first.optional_roles:
                    raise _unlike_parts(request, first, _Part(f"a later batch of {name}", roles))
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
    with_ids = [dataclasses.replace(request, columns={**request.columns, **ids}) for request in requests]
    left_batches, right_batches = map(batches, sources, with_ids, names)
    left, right = next(left_batches, None), next(right_batches, None)
    rows = 0
    while left is not None and right is not None:
        count = min(len(left), len(right))
        pair = left.sliced(0, count), right.sliced(0, count)
        _require_same_ids(*pair)
        for batch, request in zip(pair, requests, strict=True):
            batch.columns.pop(_SHARED_ID, None)
            batch.request = request
        yield pair
        rows += count
        left = left.sliced(count, len(left)) if count < len(left) else next(left_batches, None)
        right = right.sliced(count, len(right)) if count < len(right) else next(right_batches, None)
    if left is not None or right is not None:
        left_rows = rows + len(left or ()) + sum(map(len, left_batches))
        right_rows = rows + len(right or ()) + sum(map(len, right_batches))
        raise InputError(f"{names[0]} has {left_rows:,} rows, but {names[1]} has {right_rows:,}. They must be equal.")


def _require_same_ids(first: Batch, second: Batch) -> None:
    if _SHARED_ID not in first or _SHARED_ID not in second:
        return
    first_ids, second_ids = columns.keys(first, _SHARED_ID), columns.keys(second, _SHARED_ID)
    if first_ids.equals(second_ids):
        return
    # Folders and extensions may differ, unless the very same id stands in another row.
    is_another_name = pc.not_equal(stems(first_ids), stems(second_ids))
    is_in_another_row = pc.and_(pc.not_equal(first_ids, second_ids), pc.is_in(second_ids, first_ids))
    mismatches = pc.indices_nonzero(pc.or_(is_another_name, is_in_another_row))
    if len(mismatches):
        row = mismatches[0].as_py()
        problem = f"is {second_ids[row].as_py()!r}, but that row of {first.origin} is {first_ids[row].as_py()!r}."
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

"""Readers of delimited text and JSON Lines."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.errors import InputError
from fastmetrics.io.batch import BATCH_BYTES, Piece, Pieces, Request, pick, shorten
from fastmetrics.io.files import InputFile
from fastmetrics.io.memory import as_values

SEPARATORS = ",;\t| "
HEADER_LINES = 100  # how far down the header may be
MAX_LINE = 4 << 20


def read_lines(path: InputFile, encoding: str) -> Iterator[str]:
    """The lines of a text file, which may be compressed."""
    with io.TextIOWrapper(path.stream(), encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters.")
            yield line.removeprefix("\ufeff").removesuffix("\n")


class _Layout(NamedTuple):
    skip: int  # lines above the data
    separator: str
    width: int
    found: dict[str, list[int]]


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator), [])
    except csv.Error:  # a cell past the module's size limit: no header, then
        return [line]


def _layout(path: InputFile, request: Request) -> _Layout | None:
    """The header is the first line that holds the wanted columns; it also gives the separator."""
    lines = list(itertools.islice(read_lines(path, request.encoding), HEADER_LINES))
    nearest: tuple[tuple[int, bool], list[str]] | None = None
    for number, line in enumerate(lines):
        for separator in sorted(SEPARATORS, key=lambda s: (s == " ", -line.count(s))) if line.strip() else ():
            cells = _cells(line, separator)
            found = request.find(cells)
            below = next((_cells(later, separator) for later in lines[number + 1 :] if later.strip()), cells)
            fits = len(below) == len(cells)  # a title can hold the wanted words too
            if found and not request.lacking(found) and (fits or separator != " "):
                places = request.require(cells, str(path)).items()
                return _Layout(number + 1, separator, len(cells), {r: [*map(cells.index, n)] for r, n in places})
            if nearest is None or (len(found), fits and len(cells) > 1) > nearest[0]:
                nearest = (len(found), fits and len(cells) > 1), cells
    if nearest is None:
        return None
    if not request.bare or request.lacking({request.bare: None}):
        request.require(nearest[1], str(path))
    return _headerless(next(line for line in lines if line.strip()), request, nearest[1], path)


def _headerless(line: str, request: Request, nearest: list[str], path: InputFile) -> _Layout:
    """A file that holds the request's main column alone: one value, or one vector, per line."""
    role = str(request.bare)
    separator = next((s for s in "\t;|, " if s in line.strip()), "\t")
    if request.columns[role].vector:
        cells = _cells(line, separator)
        if all(re.fullmatch(r"(?i)[-+\d.,e]*|[-+]?(nan|inf)", cell.strip()) for cell in cells):
            return _Layout(0, separator, len(cells), {role: [i for i, cell in enumerate(cells) if cell.strip()]})
    elif separator == " " or len(_cells(line, separator)) == 1:
        return _Layout(0, "\t", 1, {role: [0]})
    request.require(nearest, str(path))
    raise AssertionError("a line with the wanted columns is a header")


def read_delimited(path: InputFile, request: Request) -> Pieces:
    """Every cell is read as text: inference would merge the ids 007 and 7, and fail on a late float."""
    from pyarrow import csv as arrow_csv

    layout = _layout(path, request)
    lines = itertools.islice(read_lines(path, request.encoding), layout.skip if layout else 0, None)
    if layout is None or not any(line.strip() for line in lines):
        return
    names = [str(i) for i in range(layout.width)]
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.strip(SEPARATORS):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        with path.stream() as file:
            reader = arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=MAX_LINE,
                    skip_rows=layout.skip,
                    column_names=names,
                    encoding=request.encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
            found = {role: [names[i] for i in places] for role, places in layout.found.items()}
            for batch in map(_without_empty_rows, reader):
                cells = {name: _trimmed(batch[name]) for names in found.values() for name in names}
                if names[0] not in cells:
                    _refuse_summary(batch[0], path)
                yield Piece(pick(found, cells), separator=layout.separator)
    except pa.ArrowInvalid:
        for row in ragged:
            raise InputError(
                f"{path}: the line {shorten(row.text)} (row {row.number - layout.skip - 1}) has {row.actual_columns} "
                f"cells, not {row.expected_columns}. The file is cut short, or a cell that holds "
                f"{layout.separator!r} needs quotes."
            ) from None
        for _ in read_lines(path, request.encoding):  # names a wrong encoding, if that is the cause
            pass
        raise


def _refuse_summary(captions: pa.Array, path: InputFile) -> None:
    """A spreadsheet's last row of totals would pass for data where its caption is in a column that is not read."""
    last = captions[-1].as_py() if len(captions) else None
    if re.fullmatch(r"(?i)\s*((grand )?totals?|sum|mean|average):?\s*", last or "") and (
        pc.equal(captions, captions[-1]).true_count == 1
    ):
        raise InputError(f"{path}: the last row, {last!r}, seems to sum up the others. Delete it, or rename it.")


def _trimmed(cells: pa.Array) -> pa.Array:
    has_space = np.frombuffer(cells.buffers()[2] or b"", np.uint8).min(initial=255) <= ord(" ")
    return pc.ascii_trim_whitespace(cells) if has_space else cells


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = None
    for column in batch.columns:
        blank = pc.or_kleene(column.is_null(), pc.invert(pc.binary_length(_trimmed(column)).cast(pa.bool_())))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not empty.true_count:
            return batch
    return batch.filter(pc.invert(empty))


def read_json_lines(path: InputFile, request: Request) -> Pieces:
    """One object per line. A key that a record lacks is null there."""
    found: dict[str, list[str]] = {}
    for records in _json_records(path, request.encoding):
        present = dict.fromkeys(itertools.chain(*found.values(), *records))
        found = request.require(list(present), str(path))
        cells = {name: as_values([row.get(name) for row in records]) for names in found.values() for name in names}
        yield Piece(pick(found, cells))


def _json_records(path: InputFile, encoding: str) -> Iterator[list[dict[str, Any]]]:
    decoder = msgspec.json.Decoder(dict[str, Any])
    records, size = [], 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            try:
                records.append(decoder.decode(line))
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(
                    f"{path}, line {number}: {error}. Each line must be one JSON object, with null in place of NaN."
                ) from None
            size += len(line)
        if size > BATCH_BYTES:
            yield records
            records, size = [], 0
    if records:
        yield records

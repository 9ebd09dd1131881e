"""A kernel reads a file for as long as its lines are plain, and Arrow's reader takes the rest."""

import codecs
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.errors import InputError
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.arrow import text_array, to_numpy
from fastmetrics.io.batch import Piece, Pieces, Request, Values, filtered, length, pick, shorten
from fastmetrics.io.csv import plain
from fastmetrics.io.csv.layout import SEPARATORS, Layout, find_layout
from fastmetrics.io.csv.plain import Cells, trimmed
from fastmetrics.io.files import InputFile
from fastmetrics.io.text import MAX_LINE, read_lines

WORTH_A_KERNEL = 1 << 16  # bytes; a smaller file should not wait for one to compile


def read_delimited(path: InputFile, request: Request) -> Pieces:
    """Only `numeric` columns become floats: inference would merge the ids 007 and 7, or the versions 1.1 and 1.10."""
    layout = find_layout(path, request)
    lines = itertools.islice(read_lines(path, request.encoding), layout.skip if layout else 0, None)
    if layout is None or not any(line.strip() for line in lines):
        return
    commas = frozenset(layout.found if layout.decimal_commas else ())
    found = (cells for cells in _all_cells(path, layout, request) if _rows(cells))
    for cells, following in itertools.pairwise(itertools.chain(found, [None])):
        assert cells
        if following is None and not any(0 in places for places in layout.found.values()):
            _refuse_summary(cells.captions()[-1], _all_cells(path, layout, request), path)
        yield Piece(_without_headers(cells.columns, layout), None, layout.separator, commas)


def _rows(cells: Cells) -> int:
    return length(next(iter(cells.columns.values())))


def _all_cells(path: InputFile, layout: Layout, request: Request) -> Iterator[Cells]:
    wanted, offset, rows = list(itertools.chain(*layout.found.values())), 0, 0
    if (
        codecs.lookup(request.encoding).name == "utf-8"
        and len(set(wanted)) == len(wanted)
        and path.size() >= WORTH_A_KERNEL
    ):
        with path.stream() as file:
            for offset, cells in ordered_map(  # noqa: B007
                lambda job: (job[0], plain.scan(job[1], layout, request)), plain.blocks(file, layout), request.threads
            ):
                if cells is None:
                    break
                rows += _rows(cells)
                yield cells
            else:
                return
    yield from _general(path, layout._replace(skip=0) if offset else layout, request.encoding, offset, rows)


def _general(path: InputFile, layout: Layout, encoding: str, offset: int, before: int) -> Iterator[Cells]:
    """Every cell as text, from the byte `offset` on, which has so many rows `before` it."""
    from pyarrow import csv

    names, ragged = [str(i) for i in range(layout.width)], list[Any]()
    found = {role: [names[i] for i in places] for role, places in layout.found.items()}

    def on_ragged(row: Any) -> str:
        nonlocal before
        if not row.text.strip(SEPARATORS):
            before -= 1
            return "skip"
        ragged.append(row)
        return "error"

    def picked(batch: pa.RecordBatch) -> Cells:
        cells = {name: trimmed(batch[name]) for names in found.values() for name in names}
        return Cells(pick(found, cells), lambda: batch[0])

    reading = csv.ReadOptions(
        use_threads=False, block_size=MAX_LINE, skip_rows=layout.skip, column_names=names, encoding=encoding
    )
    parsing = csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged)
    as_text = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    try:
        with path.stream() as file:
            for start in range(0, offset, MAX_LINE):  # a compressed file cannot seek
                file.read(min(MAX_LINE, offset - start))
            yield from map(picked, map(_without_empty_rows, csv.open_csv(file, reading, parsing, as_text)))
    except pa.ArrowInvalid:
        for row in ragged:
            raise InputError(
                f"{path}: the line {shorten(row.text)} (row {before + row.number - layout.skip - 1}) has "
                f"{row.actual_columns} cells, not {row.expected_columns}. The file is cut short, or a cell that holds "
                f"{layout.separator!r} needs quotes."
            ) from None
        for _ in read_lines(path, encoding):  # names a wrong encoding or an overlong line, if that is the cause
            pass
        raise


def _refuse_summary(last: pa.Scalar, whole: Iterator[Cells], path: InputFile) -> None:
    """A spreadsheet's last row of totals would pass for data where its caption is in a column that is not read."""
    caption = last.as_py() or ""
    uses = (pc.equal(cells.captions().cast(last.type), last).true_count for cells in whole)
    if re.fullmatch(r"(?i)\s*((grand )?totals?|sum|mean|average):?\s*", caption) and sum(uses) == 1:
        raise InputError(f"{path}: the last row, {caption!r}, seems to sum up the others. Delete it, or rename it.")


def _without_headers(columns: dict[str, Values], layout: Layout) -> dict[str, Values]:
    """Appending to a file often writes its header again."""
    repeats = np.ones(1, bool)
    for role, places in layout.found.items():
        column = columns[role][0] if isinstance(columns[role], list) else columns[role]
        if not layout.header or not isinstance(column, pa.Array):
            return columns
        repeats = repeats & to_numpy(pc.is_in(column, text_array([layout.header[places[0]].strip()])))
        if not repeats.any():
            return columns
    return {role: filtered(values, ~repeats) for role, values in columns.items()}


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = None
    for column in batch.columns:
        blank = pc.or_kleene(column.is_null(), pc.invert(pc.binary_length(trimmed(column)).cast(pa.bool_())))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not empty.true_count:
            return batch
    return batch.filter(pc.invert(empty))

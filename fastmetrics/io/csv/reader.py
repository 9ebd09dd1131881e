"""Delimited text, through Arrow's reader."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Floats
from fastmetrics.core.errors import InputError, shorten
from fastmetrics.core.threads import one_ahead
from fastmetrics.io.arrow import text_array, to_numpy
from fastmetrics.io.batch import Piece, Pieces, Values, pick, taken
from fastmetrics.io.csv.layout import SEPARATORS, Layout, find_layout
from fastmetrics.io.files import InputFile, empty_file
from fastmetrics.io.memory import distinct_names
from fastmetrics.io.request import Request
from fastmetrics.io.text import MAX_LINE, read_lines
from fastmetrics.io.words import read_words

_EXACT_INTEGERS = 2**53  # a float64 holds every integer under this


def read_delimited(path: InputFile, request: Request) -> Pieces:
    """Only `numeric` columns become floats: inference would merge the ids 007 and 7, or the versions 1.1 and 1.10."""
    layout = find_layout(path, request)
    if layout is None:
        raise empty_file(path)
    names_by_role = {role: list(map(str, places)) for role, places in layout.places.items()}  # named by place
    if layout.by_words:
        for words in read_words(path, list(map(str, range(layout.width))), request.dialect):
            comma_roles = frozenset(names_by_role if words.decimal_commas else ())
            yield Piece(pick(names_by_role, words.columns), None, words.separator, comma_roles, request.dialect.decimal)
        return
    lines = itertools.islice(read_lines(path, request.dialect.encoding), layout.skip, None)
    if not any(line.strip() for line in lines):
        return

    comma_roles = frozenset(names_by_role if layout.decimal_commas else ())
    reads_first_column = any(0 in places for places in layout.places.values())
    filled = (batch for batch in map(_without_empty_rows, _batches(path, layout, request)) if len(batch))
    for batch, following in itertools.pairwise(itertools.chain(filled, [None])):
        assert batch is not None
        _refuse_open_quote(batch, layout, path)
        if following is None and not reads_first_column:
            _refuse_summary(batch[0][-1], _batches(path, layout, request), path)
        cells = {name: _tidied(batch[name]) for name in distinct_names(names_by_role)}
        columns = _without_headers(pick(names_by_role, cells), layout)
        yield Piece(columns, None, layout.separator, comma_roles, request.dialect.decimal)


def _batches(path: InputFile, layout: Layout, request: Request) -> Iterator[pa.RecordBatch]:
    """Every row. Numbers come as floats for as long as Arrow reads them so, and after that as text."""
    numeric, keys = set[int](), set[int]()
    for role, places in layout.places.items():
        if request.columns[role].numeric:
            numeric.update(places)
        else:
            keys.update(places)
    numeric -= keys
    rows_to_skip = 0  # those already given, if the file must be read again as text
    if numeric and not layout.decimal_commas:
        try:
            for batch in _parsed(path, layout, request, numeric):
                if any(_may_have_lost_digits(batch[place]) for place in numeric):
                    break
                rows_to_skip += len(batch)
                yield batch
            else:
                return
        except pa.ArrowInvalid:
            pass  # a number that needs cleaning, or an error that the text will explain
    try:
        for batch in _parsed(path, layout, request, set()):
            skipped = min(rows_to_skip, len(batch))
            yield batch[skipped:]
            rows_to_skip -= skipped
    except pa.ArrowInvalid:
        for _ in read_lines(path, request.dialect.encoding):  # names a wrong encoding or an overlong line
            pass
        raise


def _parsed(path: InputFile, layout: Layout, request: Request, floats: set[int]) -> Iterator[pa.RecordBatch]:
    """Every cell as text, but for the places in `floats`."""
    from pyarrow import csv

    ragged = list[Any]()
    skipped = 0

    def on_ragged(row: Any) -> str:
        nonlocal skipped
        if not row.text.strip(SEPARATORS):
            skipped += 1
            return "skip"
        ragged.append(row)
        return "error"

    types = {str(place): pa.float64() if place in floats else pa.string() for place in range(layout.width)}
    read_options = csv.ReadOptions(
        use_threads=False,
        block_size=MAX_LINE,
        skip_rows=layout.skip,
        column_names=list(types),
        encoding=request.dialect.encoding,
    )
    parse_options = csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged)
    convert_options = csv.ConvertOptions(
        column_types=types, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
    )
    try:
        with path.stream() as file:
            reader = csv.open_csv(file, read_options, parse_options, convert_options)
            yield from _read_ahead(reader) if request.threads > 1 and path.size() > MAX_LINE else reader
    except pa.ArrowInvalid:
        if ragged:
            row = ragged[0]
            raise InputError(
                f"{path}: the line {shorten(row.text)} (row {row.number - skipped - layout.skip - 1}) has "
                f"{row.actual_columns} cells, not {row.expected_columns}. The file is cut short, or a cell that holds "
                f"{layout.separator!r} needs quotes."
            ) from None
        raise


def _read_ahead(reader: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Parse on a second thread. Arrow's own threads would not number a ragged row."""
    with contextlib.closing(one_ahead(lambda _: next(reader, None), itertools.count())) as batches:
        yield from itertools.takewhile(lambda batch: batch is not None, batches)


def _may_have_lost_digits(numbers: pa.Array) -> bool:
    values = to_numpy(numbers)
    return bool(np.fmax.reduce(np.abs(values), initial=0) >= _EXACT_INTEGERS)


def _is_text(cells: Values) -> bool:
    return isinstance(cells, pa.StringArray)


def _lowest_byte(cells: pa.Array) -> int:
    return int(np.frombuffer(cells.buffers()[2] or b"", np.uint8).min(initial=255))


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.ascii_trim_whitespace(cells) if _is_text(cells) and _lowest_byte(cells) <= ord(" ") else cells


def _tidied(cells: pa.Array) -> pa.Array:
    """Whole numbers become integers, so that they can be ranked exactly beside later ones that a float cannot hold."""
    if _is_text(cells):
        return _trimmed(cells)
    values = to_numpy(cells)
    if not cells.null_count and _are_whole(values[:8]) and _are_whole(values):  # the first few mostly settle it
        return cells.cast(pa.int64())
    return cells


def _are_whole(values: Floats) -> bool:
    return bool((np.trunc(values) == values).all())


def _refuse_open_quote(batch: pa.RecordBatch, layout: Layout, path: InputFile) -> None:
    """A quote that is never closed turns the rows after it into one cell."""
    for cells in batch.columns:
        if not _is_text(cells) or _lowest_byte(cells) > ord("\r"):
            continue
        for cell in cells.filter(pc.match_substring_regex(cells, r"[\r\n]")).to_pylist():
            first, *others = cell.splitlines()
            are_rows = [line.count(layout.separator) >= layout.width - 1 for line in others if line.strip()]
            if any(are_rows) and all(are_rows[:-1]):
                raise InputError(
                    f"{path}: the cell that starts {shorten(first)} opens a quote, which takes in the "
                    f"{len(are_rows):,} rows after it. Close the quote, or remove it."
                )


def _refuse_summary(last: pa.Scalar, whole: Iterator[pa.RecordBatch], path: InputFile) -> None:
    """A spreadsheet's last row of totals would pass for data where its caption is in a column that is not read."""
    caption = last.as_py() or ""
    uses = (pc.equal(batch[0], last).true_count for batch in whole)
    if re.fullmatch(r"(?i)\s*((grand )?totals?|sum|mean|average):?\s*", caption) and sum(uses) == 1:
        raise InputError(f"{path}: the last row, {caption!r}, seems to sum up the others. Delete it, or rename it.")


def _without_headers(columns: dict[str, Values], layout: Layout) -> dict[str, Values]:
    """Appending to a file often writes its header again."""
    firsts = {role: values[0] if isinstance(values, list) else values for role, values in columns.items()}
    if not layout.header or not all(map(_is_text, firsts.values())):
        return columns
    repeats = np.ones(1, bool)
    for role, places in layout.places.items():
        title = layout.header[places[0]].strip()
        repeats = repeats & to_numpy(pc.is_in(firsts[role], text_array([title])))
        if not repeats.any():
            return columns
    return {role: taken(values, np.flatnonzero(~repeats)) for role, values in columns.items()}


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = None
    for cells in sorted(batch.columns, key=_is_text):  # numbers first, as they are quicker to test
        blank = cells.is_null()
        if _is_text(cells):
            has_text = pc.binary_length(_trimmed(cells)).cast(pa.bool_())
            blank = pc.or_kleene(blank, pc.invert(has_text))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not empty.true_count:
            return batch
    return batch.filter(pc.invert(empty))

"""Where a file's header is, what separates its cells, and which of them are wanted."""

import csv
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from fastmetrics.core.errors import InputError, listed, shorten
from fastmetrics.io.decimals import has_decimal_commas
from fastmetrics.io.files import InputFile
from fastmetrics.io.request import Request
from fastmetrics.io.text import HEADER_LINES, is_number, read_lines
from fastmetrics.io.words import head_of

SEPARATORS = ",;\t| "


class Layout(NamedTuple):
    skip: int  # lines above the data
    separator: str
    width: int
    found: dict[str, list[int]]
    header: Sequence[str] = ()
    decimal_commas: bool = False
    by_words: bool = False  # it has no header, and is read as a list of words


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator), [])
    except csv.Error:  # a cell past the module's size limit: no header, then
        return [line]


def find_layout(path: InputFile, request: Request) -> Layout | None:
    lines = list(itertools.islice(read_lines(path, request.dialect.encoding), HEADER_LINES))
    layout = _from_header(lines, request, path)
    if layout is None:
        return None
    numeric = [i for role, places in layout.found.items() if request.columns[role].numeric for i in places]
    rows = (_cells(line, layout.separator) for line in lines[layout.skip :])
    numbers = [row[i] for row in rows if len(row) == layout.width for i in numeric]
    return layout._replace(decimal_commas=has_decimal_commas(numbers, layout.separator, request.dialect.decimal))


def _from_header(lines: list[str], request: Request, path: InputFile) -> Layout | None:
    """The header is the first line that holds the wanted columns; it also gives the separator."""
    nearest: tuple[tuple[int, bool], list[str]] | None = None
    separators = request.dialect.separator or SEPARATORS
    for number, line in enumerate(lines):
        for separator in sorted(separators, key=lambda s: (s == " ", -line.count(s))) if line.strip() else ():
            cells = _cells(line, separator)
            found = request.find(cells)
            below = next((_cells(later, separator) for later in lines[number + 1 :] if later.strip()), cells)
            if found and _named_rows(
                [_cells(later, separator) for later in lines[number + 1 :] if later.strip()], len(cells)
            ):
                cells = ["", *cells]
            fits = len(below) == len(cells)  # a title can hold the wanted words too
            if found and not request.lacking(found) and (fits or separator != " "):
                places = request.require(cells, str(path)).items()
                return Layout(number + 1, separator, len(cells), {r: [*map(cells.index, n)] for r, n in places}, cells)
            if nearest is None or (len(found), fits and len(cells) > 1) > nearest[0]:
                nearest = (len(found), fits and len(cells) > 1), cells
    if nearest is None:
        return None
    if named := _from_option(lines, request, path):
        return named
    if not request.bare or request.lacking({request.bare: None}):
        _refuse(lines, nearest[1], request, path)
    return _headerless(lines, request, path) or _refuse(lines, nearest[1], request, path)


def _from_option(lines: list[str], request: Request, path: InputFile) -> Layout | None:
    """The layout that `columns` gives a file without a header: of several, the one that fits its lines."""
    headers = request.given_headers()
    if not headers:
        return None
    skip, separator, first = head_of(path, request.dialect)
    fitting = {own for own in headers if len(own) == len(first[0])} if len(headers) > 1 else set(headers)
    if len(fitting) != 1:
        raise InputError(f"{path}: {len(fitting)} lists of `columns` fit its {len(first[0])} fields. Add a header.")
    [header] = fitting
    found = {role: [*map(header.index, names)] for role, names in request.require(header, "`columns`").items()}
    # Arrow's reader knows neither comments nor a separator that only ends a line.
    filled = [line for line in lines[skip:] if line.strip()]
    is_loose = separator == " " or filled[0].startswith("#") or all(line.endswith(separator) for line in filled)
    return Layout(skip, separator, len(header), found, by_words=is_loose)


def _named_rows(rows: list[list[str]], width: int) -> bool:
    """Whether each row starts with its number, for which R writes no header."""
    return len(rows) > 1 and [(row[0], len(row)) for row in rows] == [(str(i + 1), width + 1) for i in range(len(rows))]


def _headerless(lines: list[str], request: Request, path: InputFile) -> Layout | None:
    """A file that holds the request's main column alone: one value, or one vector, per line."""
    role, lines = str(request.bare), [line for line in lines if line.strip()]
    separator = request.dialect.separator or next((s for s in "\t;|, " if s in lines[0].strip()), "\t")
    rows = [_cells(line, separator) for line in lines]
    if request.columns[role].numeric:
        refuse_numbering(rows, path)
    if request.columns[role].vector:
        if all(re.fullmatch(r"(?i)[-+\d.,e]*|[-+]?(nan|inf)", cell.strip()) for cell in rows[0]):
            return Layout(0, separator, len(rows[0]), {role: [i for i, cell in enumerate(rows[0]) if cell.strip()]})
    elif separator == " " or len(rows[0]) == 1:
        return Layout(0, "\t", 1, {role: [0]})
    return None


def refuse_numbering(rows: list[list[str]], path: InputFile) -> None:
    """pandas numbers the columns and rows that have no names. Beside decimals, such counting is hardly data."""
    if len(rows) < 3 or not all("." in row[-1] for row in rows[1:3]):
        return
    first, starts = [cell for cell in rows[0] if cell], [row[0] for row in rows]
    for found, what in ((first, "line"), (starts, "column")):
        if found == list(map(str, range(len(found)))):
            raise InputError(
                f"{path}: its first {what} is {', '.join(found[:3])}{' …' * (len(found) > 3)}, as pandas numbers "
                "what has no name. Save it with header=False and index=False; if that is data, write 0.0."
            )


def _refuse(lines: list[str], nearest: list[str], request: Request, path: InputFile) -> NoReturn:
    """`nearest` has the cells that come closest to being the header."""
    if not request.find(nearest) and any(is_number(cell.strip()) for cell in nearest):
        wanted = listed([request.columns[role].name for role in request.lacking({})])
        raise InputError(
            f"{path} has no header with {wanted}: it starts {shorten(next(filter(str.strip, lines)))}. "
            "Add a header, or name its fields with `columns`. A benchmark's list must have no title or added column."
        )
    request.require(nearest, str(path))
    raise InputError(
        f"{path}: its header and the row under it differ in length. Part all cells by one space, or by commas."
    )

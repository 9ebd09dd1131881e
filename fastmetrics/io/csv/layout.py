"""Where a file's header is, what separates its cells, and which of them are wanted."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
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
    width: int  # cells in a row
    places: dict[str, list[int]]  # of each role's cells in a row
    header: Sequence[str] = ()
    decimal_commas: bool = False
    by_words: bool = False  # it has no header, and is read as a list of words


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator), [])
    except csv.Error:  # a cell past the module's size limit: no header, then
        return [line]


def find_layout(path: InputFile, request: Request) -> Layout | None:
    """None for an empty file."""
    lines = list(itertools.islice(read_lines(path, request.dialect.encoding), HEADER_LINES))
    if not any(line.strip() for line in lines):
        return None
    layout = _layout(lines, request, path)
    numeric = [i for role, places in layout.places.items() if request.columns[role].numeric for i in places]
    rows = (_cells(line, layout.separator) for line in lines[layout.skip :])
    numbers = [row[i] for row in rows if len(row) == layout.width for i in numeric]
    return layout._replace(decimal_commas=has_decimal_commas(numbers, layout.separator, request.dialect.decimal))


class _Candidate(NamedTuple):
    """A line, split by one separator, that may be the header."""

    skip: int
    separator: str
    cells: list[str]
    names_by_role: dict[str, list[str]]
    fits: bool  # it is as wide as the line under it

    def likeness(self) -> tuple[int, bool]:
        return len(self.names_by_role), self.fits and len(self.cells) > 1


def _layout(lines: list[str], request: Request, path: InputFile) -> Layout:
    """The header is the first line that holds the wanted columns; it also gives the separator."""
    nearest = None
    for candidate in _candidates(lines, request):
        skip, separator, cells, names_by_role, fits = candidate
        # A title can hold the wanted words too, with spaces between them.
        if names_by_role and not request.lacking(names_by_role) and (fits or separator != " "):
            return Layout(skip, separator, len(cells), _places(cells, request, str(path)), cells)
        if nearest is None or candidate.likeness() > nearest.likeness():
            nearest = candidate
    assert nearest is not None  # some line is not empty
    layout = _from_option(lines, request, path)
    if layout is None and request.bare and not request.lacking({request.bare: None}):
        layout = _headerless(lines, request, path)
    if layout is None:
        _refuse(lines, nearest.cells, request, path)
    return layout


def _candidates(lines: list[str], request: Request) -> Iterator[_Candidate]:
    """Each line with each separator: its most frequent first, but the space last."""
    separators = request.dialect.separator or SEPARATORS
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        below = [later for later in lines[number:] if later.strip()]
        for separator in sorted(separators, key=lambda mark: (mark == " ", -line.count(mark))):
            cells = _cells(line, separator)
            names_by_role = request.find(cells)
            if names_by_role and _are_numbered([_cells(later, separator) for later in below], len(cells)):
                cells = ["", *cells]
            fits = not below or len(_cells(below[0], separator)) == len(cells)
            yield _Candidate(number, separator, cells, names_by_role, fits)


def _places(header: Sequence[str], request: Request, origin: str) -> dict[str, list[int]]:
    return {role: [header.index(name) for name in names] for role, names in request.require(header, origin).items()}


def _from_option(lines: list[str], request: Request, path: InputFile) -> Layout | None:
    """The layout that `columns` gives a file without a header: of several, the one that fits its lines."""
    headers = request.given_headers()
    if not headers:
        return None
    skip, separator, first = head_of(path, request.dialect)
    fitting = set(headers)
    if len(headers) > 1:
        fitting = {header for header in headers if len(header) == len(first[0])}
    if len(fitting) != 1:
        raise InputError(f"{path}: {len(fitting)} lists of `columns` fit its {len(first[0])} fields. Add a header.")
    [header] = fitting
    places = _places(header, request, "`columns`")
    # Arrow's reader knows neither comments nor a separator that only ends a line.
    filled = [line for line in lines[skip:] if line.strip()]
    is_loose = separator == " " or filled[0].startswith("#") or all(line.endswith(separator) for line in filled)
    return Layout(skip, separator, len(header), places, by_words=is_loose)


def _are_numbered(rows: list[list[str]], header_width: int) -> bool:
    """Whether each row starts with its number, for which R writes no header."""
    return len(rows) > 1 and all(row[0] == str(i) and len(row) == header_width + 1 for i, row in enumerate(rows, 1))


def _headerless(lines: list[str], request: Request, path: InputFile) -> Layout | None:
    """A file that holds the request's main column alone: one value, or one vector, per line."""
    role = str(request.bare)
    lines = [line for line in lines if line.strip()]
    separator = request.dialect.separator or next((mark for mark in "\t;|, " if mark in lines[0].strip()), "\t")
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
    first_line = [cell for cell in rows[0] if cell]
    first_column = [row[0] for row in rows]
    for cells, what in ((first_line, "line"), (first_column, "column")):
        if cells == list(map(str, range(len(cells)))):
            more = " …" if len(cells) > 3 else ""
            raise InputError(
                f"{path}: its first {what} is {', '.join(cells[:3])}{more}, as pandas numbers "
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

"""Text files without a header, in which a column is known by its place."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from fastmetrics.core.errors import InputError, shorten
from fastmetrics.core.options import Dialect
from fastmetrics.io.arrow import to_arrow, to_numpy
from fastmetrics.io.batch import Batch
from fastmetrics.io.decimals import has_decimal_commas
from fastmetrics.io.files import InputFile, format_of, reading
from fastmetrics.io.request import Column, Request
from fastmetrics.io.text import HEADER_LINES, MAX_LINE, is_number, read_lines

_NOT_WORDS = {".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc", ".npy", ".npz", ".json", ".jsonl", ".ndjson"}


_MARGIN = " \t,;|"  # what a line may end in, or hold alone and still be empty


class Head(NamedTuple):
    skip: int  # lines of title
    separator: str  # a space stands for any white space
    first: list[list[str]]  # the first lines' words


def first_words(path: InputFile, dialect: Dialect) -> list[list[str]]:
    """The first lines of a file, split as `read_words` splits them; none of other formats."""
    return [] if format_of(path) in _NOT_WORDS else head_of(path, dialect).first


def numbered_words(path: InputFile, dialect: Dialect) -> list[tuple[int, list[str]]]:
    """Each line's number and words, for a small file whose lines differ in length."""
    skip, separator, _ = head_of(path, dialect)
    with reading(path):
        lines = itertools.islice(enumerate(read_lines(path, dialect.encoding), 1), skip, None)
        return [(number, _split(line, separator)) for number, line in lines if _has_words(line)]


def read_words(path: InputFile, roles: Sequence[str], dialect: Dialect) -> Iterator[Batch]:
    """A word for each role on every line, but for empty ones and comments after #."""
    from pyarrow import csv

    request, start, (skip, separator, first) = (
        Request({role: Column(role) for role in roles}),
        0,
        head_of(path, dialect),
    )
    if not first:
        return
    commas = frozenset(roles if has_decimal_commas(list(itertools.chain(*first)), separator, dialect.decimal) else ())
    options = csv.ReadOptions(
        use_threads=False, block_size=MAX_LINE, skip_rows=skip, column_names=["line"], encoding=dialect.encoding
    )
    whole_lines = csv.ParseOptions(delimiter="\x1f", quote_char=False)
    with reading(path):
        for batch in csv.open_csv(
            path.stream(), options, whole_lines, csv.ConvertOptions(column_types={"line": "string"})
        ):
            lines = pc.ascii_rtrim(pc.ascii_ltrim_whitespace(batch[0]), _MARGIN)
            lines = lines.filter(pc.invert(pc.or_(pc.starts_with(lines, "#"), pc.match_like(lines, ""))))
            words = pc.ascii_split_whitespace(lines) if separator == " " else pc.split_pattern(lines, separator)
            for row in np.flatnonzero(to_numpy(pc.list_value_length(words)) != len(roles))[:1]:
                found = shorten(lines[row].as_py())
                expected = f"{len(roles)} fields" if roles[0].isdecimal() else " ".join(roles)
                raise InputError(f"{path}, row {start + row}: expected {expected}, found {found}. Fix the line.")
            flat = words.flatten()
            flat = (
                pc.ascii_trim(flat, ' \t"') if separator != " " or b'"' in batch[0].buffers()[2].to_pybytes() else flat
            )
            cells = {role: flat.take(to_arrow(np.arange(i, len(flat), len(roles)))) for i, role in enumerate(roles)}
            if len(lines):
                yield Batch(
                    cells,
                    request,
                    str(path),
                    start,
                    separator=separator,
                    decimal_commas=commas,
                    decimal=dialect.decimal,
                )
            start += len(lines)


def head_of(path: InputFile, dialect: Dialect) -> Head:
    with reading(path):
        head = list(itertools.islice(read_lines(path, dialect.encoding), HEADER_LINES))
    if not (lines := list(filter(_has_words, head))):
        return Head(0, " ", [])
    separator = dialect.separator or _separator(lines[len(lines) // 2].strip(_MARGIN))
    first = [_split(line, separator) for line in lines]
    below = head.index(lines[0]) + 1
    if len(lines) > 2 and not head[below].strip(_MARGIN) and _is_title(lines[0], first):
        return Head(below, separator, first[1:])
    return Head(0, separator, first)


def _separator(line: str) -> str:
    """Among words that white space parts, a mark may belong to a name or a number, unless white space follows it."""
    after = "" if len(line.split()) == 1 and not is_number(line) else r"\s"
    return next((mark for mark in ";|," if re.search(f"[{mark}]{after}", line)), " ")


def _has_words(line: str) -> bool:
    return line.strip(_MARGIN)[:1] not in "#"


def _split(line: str, separator: str) -> list[str]:
    return [word.strip(' \t"') for word in line.lstrip().rstrip(_MARGIN).split(None if separator == " " else separator)]


def _is_title(line: str, lines: list[list[str]]) -> bool:
    """Whether the first of `lines` is prose, unlike all the others. A row that has lost a word is not."""

    def looks(words: list[str]) -> list[bool]:
        return [word.isalpha() for word in words]

    most = max(sum(looks(words)) for words in lines[1:])
    return sum(looks(line.split())) > most and not any(map(is_number, lines[0][:-1])) and len(line.split()) > 1

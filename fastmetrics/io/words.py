"""Text files without a header, in which a column is known by its place."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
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
_NOT_WORDS |= {".safetensors", ".h5", ".hdf5", ".mat", ".fvecs", ".fbin", ".bin", ".pt", ".pth", ".pkl", ".pickle"}
_MARGIN = " \t,;|"  # what a line may end in, or hold alone and still be empty
_PADDING = ' \t"'  # around a word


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
    skip, separator, first = head_of(path, dialect)
    if not first:
        return
    request = Request({role: Column(role) for role in roles})
    decimal_commas = has_decimal_commas(list(itertools.chain(*first)), separator, dialect.decimal)
    comma_roles = frozenset(roles if decimal_commas else ())
    start = 0
    with reading(path):
        for block in _blocks_of_lines(path, skip, dialect.encoding):
            lines = pc.ascii_rtrim(pc.ascii_ltrim_whitespace(block), _MARGIN)
            is_comment_or_empty = pc.or_(pc.starts_with(lines, "#"), pc.match_like(lines, ""))
            lines = lines.filter(pc.invert(is_comment_or_empty))
            if not len(lines):
                continue
            rows = pc.ascii_split_whitespace(lines) if separator == " " else pc.split_pattern(lines, separator)
            is_ragged = to_numpy(pc.list_value_length(rows)) != len(roles)
            if is_ragged.any():
                row = int(is_ragged.argmax())
                line = shorten(lines[row].as_py())
                expected = f"{len(roles)} fields" if roles[0].isdecimal() else " ".join(roles)
                raise InputError(f"{path}, row {start + row}: expected {expected}, found {line}. Fix the line.")
            words = rows.flatten()
            if separator != " " or b'"' in block.buffers()[2].to_pybytes():  # else there is nothing to trim
                words = pc.ascii_trim(words, _PADDING)
            cells = {role: words.take(to_arrow(np.arange(i, len(words), len(roles)))) for i, role in enumerate(roles)}
            yield Batch(
                cells,
                request,
                str(path),
                start,
                separator=separator,
                decimal_commas=comma_roles,
                decimal=dialect.decimal,
            )
            start += len(lines)


def _blocks_of_lines(path: InputFile, skip: int, encoding: str) -> Iterator[pa.Array]:
    """Arrow's CSV reader gives whole lines if its delimiter is a control character that no text holds."""
    from pyarrow import csv

    read_options = csv.ReadOptions(
        use_threads=False, block_size=MAX_LINE, skip_rows=skip, column_names=["line"], encoding=encoding
    )
    parse_options = csv.ParseOptions(delimiter="\x1f", quote_char=False)
    convert_options = csv.ConvertOptions(column_types={"line": "string"})
    for batch in csv.open_csv(path.stream(), read_options, parse_options, convert_options):
        yield batch[0]


def head_of(path: InputFile, dialect: Dialect) -> Head:
    with reading(path):
        head = list(itertools.islice(read_lines(path, dialect.encoding), HEADER_LINES))
    lines = list(filter(_has_words, head))
    if not lines:
        return Head(0, " ", [])
    separator = dialect.separator or _separator(lines[len(lines) // 2].strip(_MARGIN))
    first = [_split(line, separator) for line in lines]
    below = head.index(lines[0]) + 1
    if len(lines) > 2 and not head[below].strip(_MARGIN) and _is_title(lines[0], first):  # a gap follows a title
        return Head(below, separator, first[1:])
    return Head(0, separator, first)


def _separator(line: str) -> str:
    """Among words that white space parts, a mark may belong to a name or a number, unless white space follows it."""
    after = "" if len(line.split()) == 1 and not is_number(line) else r"\s"
    return next((mark for mark in ";|," if re.search(f"[{mark}]{after}", line)), " ")


def _has_words(line: str) -> bool:
    content = line.strip(_MARGIN)
    return bool(content) and not content.startswith("#")


def _split(line: str, separator: str) -> list[str]:
    words = line.lstrip().rstrip(_MARGIN).split(None if separator == " " else separator)
    return [word.strip(_PADDING) for word in words]


def _is_title(line: str, rows: list[list[str]]) -> bool:
    """Whether `line`, the first of `rows`, is prose, unlike all the others. A row that has lost a word is not."""

    def alphabetic_count(words: list[str]) -> int:
        return sum(word.isalpha() for word in words)

    words = line.split()
    if len(words) < 2 or any(map(is_number, rows[0][:-1])):
        return False
    return alphabetic_count(words) > max(map(alphabetic_count, rows[1:]))

"""Text files without a header, in which a column is known by its place."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.errors import InputError
from fastmetrics.io.arrow import to_arrow, to_numpy
from fastmetrics.io.batch import Batch, Column, Request, shorten
from fastmetrics.io.files import InputFile, format_of, reading
from fastmetrics.io.text import HEADER_LINES, MAX_LINE, read_lines

_NOT_WORDS = {".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc", ".npy", ".npz", ".json", ".jsonl", ".ndjson"}


def is_number(word: str) -> bool:
    return bool(re.fullmatch(r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", word))


def first_words(path: InputFile, encoding: str) -> list[list[str]]:
    """The first lines of a file without a header, split as `read_words` splits them; none of other formats."""
    if format_of(path) in _NOT_WORDS:
        return []
    with reading(path):
        lines = (line.strip() for line in itertools.islice(read_lines(path, encoding), HEADER_LINES))
        return [re.split(r"\s*[,;]\s*" if _is_listed(line) else r"\s+", line) for line in lines if line[:1] not in "#"]


def _is_listed(line: str) -> bool:
    return (len(line.split()) == 1 and not is_number(line)) or bool(re.search(r"[,;]\s", line))


def read_words(path: InputFile, roles: Sequence[str], encoding: str) -> Iterator[Batch]:
    """A file without a header: a word for each role on every line, but for empty ones and comments after #."""
    from pyarrow import csv as arrow_csv

    request, start = Request({role: Column(role) for role in roles}), 0
    with reading(path):
        sample = next((line for line in map(str.strip, read_lines(path, encoding)) if line[:1] not in "#"), None)
        if sample is None:
            return
        options = arrow_csv.ReadOptions(
            use_threads=False, block_size=MAX_LINE, column_names=["line"], encoding=encoding
        )
        whole_lines = arrow_csv.ParseOptions(delimiter="\x1f", quote_char=False)
        as_text = arrow_csv.ConvertOptions(column_types={"line": pa.string()})
        for batch in arrow_csv.open_csv(path.stream(), options, whole_lines, as_text):
            lines = pc.ascii_trim_whitespace(batch[0])
            lines = lines.filter(pc.invert(pc.or_(pc.starts_with(lines, "#"), pc.match_like(lines, ""))))
            listed = len(roles) > 1 and _is_listed(sample)
            words = pc.split_pattern_regex(lines, r"\s*[,;]\s*") if listed else pc.ascii_split_whitespace(lines)
            for row in np.flatnonzero(to_numpy(pc.list_value_length(words)) != len(roles))[:1]:
                found = shorten(lines[row].as_py())
                raise InputError(f"{path}, row {start + row}: expected {' '.join(roles)}, found {found}. Fix the line.")
            flat = words.flatten()
            cells = {role: flat.take(to_arrow(np.arange(i, len(flat), len(roles)))) for i, role in enumerate(roles)}
            if len(lines):
                yield Batch(cells, request, str(path), start, separator=" ")
            start += len(lines)

"""Lines of text, and the reader of JSON Lines."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from fastmetrics.core.errors import InputError
from fastmetrics.io.batch import BATCH_BYTES, Piece, Pieces
from fastmetrics.io.files import InputFile
from fastmetrics.io.memory import columns_of_records
from fastmetrics.io.request import Request

HEADER_LINES = 100  # how far down the header may be
MAX_LINE = 4 << 20


def is_number(word: str) -> bool:
    return bool(re.fullmatch(r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", word))


def read_lines(path: InputFile, encoding: str) -> Iterator[str]:
    """The lines of a text file, which may be compressed."""
    with io.TextIOWrapper(path.stream(), encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters.")
            yield line.removeprefix("\ufeff").removesuffix("\n")


def read_json_lines(path: InputFile, request: Request) -> Pieces:
    """One object per line. A key that a record lacks is null there."""
    names_by_role: dict[str, list[str]] = {}
    for records in _json_records(path, request.dialect.encoding):
        present = dict.fromkeys(itertools.chain(*names_by_role.values(), *records))  # a column once met stays
        names_by_role = request.require(list(present), str(path))
        yield Piece(columns_of_records(records, names_by_role))


def _json_records(path: InputFile, encoding: str) -> Iterator[list[dict[str, Any]]]:
    decoder = msgspec.json.Decoder(dict[str, Any])
    records = []
    size = 0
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
            records = []
            size = 0
    if records:
        yield records

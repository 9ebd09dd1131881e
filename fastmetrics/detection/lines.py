"""The lines of many small text files, split into words. Groups of files are read on all threads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import InputError, shorten
from fastmetrics.core.options import Options
from fastmetrics.core.threads import ordered_map
from fastmetrics.detection.sections import Section
from fastmetrics.io.arrow import take, text_array, to_numpy
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile, reading
from fastmetrics.io.request import Column, Request

_FILES_PER_BATCH = 256


class Lines(NamedTuple):
    """Those that are not empty."""

    files: Sequence[InputFile]
    words: pa.Array  # of all lines, end to end
    file: Ints
    number: Ints
    start: Ints  # in `words`
    length: Ints

    @classmethod
    def of(cls, files: Sequence[InputFile], encoding: str) -> Self:
        by_file = pc.split_pattern(text_array([_text(path, encoding) for path in files]), "\n")
        lines = pc.ascii_trim_whitespace(by_file.flatten())
        by_line = pc.ascii_split_whitespace(lines)
        first_lines, starts = (to_numpy(lists.offsets).astype(np.int64) for lists in (by_file, by_line))
        file = np.repeat(np.arange(len(files)), np.diff(first_lines))
        number = np.arange(1, len(file) + 1) - first_lines[file]
        every = cls(files, by_line.flatten(), file, number, starts[:-1], np.diff(starts))
        return every.where(to_numpy(pc.binary_length(lines)) > 0)

    def where(self, kept: Bools) -> Self:
        return type(self)(self.files, self.words, *(column[kept] for column in self[2:]))

    def word(self, index: int) -> pa.Array:
        """Each line's; from its end if `index` is negative."""
        return take(self.words, self.start + (index if index >= 0 else self.length + index))

    def each(self) -> list[list[str]]:
        words = self.words.to_pylist()
        return [words[start : start + length] for start, length in zip(self.start, self.length, strict=True)]

    def place(self, row: int) -> str:
        return f"{self.files[self.file[row]]}, line {self.number[row]}"

    def require(self, is_fit: Bools, expected: str) -> None:
        if not is_fit.all():
            row = int(is_fit.argmin())
            found = shorten(" ".join(self.words[self.start[row] :][: self.length[row]].to_pylist()))
            raise InputError(f"{self.place(row)}: expected {expected}, found {found}. Fix the line.")


def _text(path: InputFile, encoding: str) -> str:
    with reading(path):
        text: str = path.stream().read().decode(encoding)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def each_group[T](files: Sequence[InputFile], options: Options, work: Callable[[Lines], T]) -> Iterator[T]:
    groups = (files[start : start + _FILES_PER_BATCH] for start in range(0, len(files), _FILES_PER_BATCH))
    return ordered_map(lambda group: work(Lines.of(group, options.encoding)), groups, options.thread_count)


def section_of(columns: Mapping[str, Any], place: Callable[[int], str], **facts: Any) -> Section:
    """Columns by role, from files of detection's own formats."""
    request = Request({role: Column(role) for role in columns})
    return Section.of(Batch(dict(columns), request, "", 0, separator=" ", place=place), **facts)

"""How far a run has read, and reading on from there."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from fastmetrics.engine.inputs import Input
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile, format_of
from fastmetrics.io.listing import files_of
from fastmetrics.io.row_groups import row_groups

_READ_AS_A_WHOLE = ".txt", ".xml"  # what such a file means can depend on the others beside it


@dataclass
class Bookmark:
    input: int = 0  # among the run's
    rows: int = 0  # read from that input
    file: str | None = None  # the one being read, where the input's files can be told apart
    rows_of_file: int = 0


@dataclass(frozen=True)
class Step:
    """One batch of a run."""

    batch: Batch
    after: Bookmark  # the place once it is taken in


def steps_from(start: Bookmark, inputs: Sequence[Input], read: Callable[[Input], Iterator[Batch]]) -> Iterator[Step]:
    """The batches of `inputs` that come after `start`."""
    for number, given in enumerate(inputs[start.input :], start.input):
        place = start if number == start.input else Bookmark(number)
        files = _separate_files(given)
        for batch in _remainder(given, files, place, read):
            before = place.rows_of_file if batch.origin == place.file else 0
            file = batch.origin if batch.origin in files else None
            place = Bookmark(number, place.rows + len(batch), file, before + len(batch))
            yield Step(batch, place)


def _separate_files(given: Input) -> dict[str, InputFile]:
    """The input's files by name, if each can be read without the ones before it."""
    files = files_of(given.source) or []
    if given.labels is not None or any(format_of(file) in _READ_AS_A_WHOLE for file in files):
        return {}
    return {str(file): file for file in files}


def _remainder(
    given: Input, files: dict[str, InputFile], place: Bookmark, read: Callable[[Input], Iterator[Batch]]
) -> Iterator[Batch]:
    """The batches after `place`.

    Finished files and row groups are not read again. The exception is the start of the first file, whose
    columns the others must agree with.
    """
    if place.file not in files:
        yield from _after(read(given), place.rows)
        return
    in_order = list(files.values())
    index = list(files).index(place.file)
    current, rows_to_pass = _from_row(in_order[index], place.rows_of_file)
    remaining = [current, *in_order[index + 1 :]]
    if index == 0:
        batches = read(given._replace(source=remaining))
    else:
        first = _first_row_group(in_order[0])
        with_first = read(given._replace(source=[first, *remaining]))
        batches = (batch for batch in with_first if batch.origin != str(first))
    for batch in _after(batches, rows_to_pass):
        if batch.origin == str(current):  # errors name its rows as if it were read from the start
            batch.origin = place.file
            batch.start += place.rows_of_file - rows_to_pass
        yield batch


def _first_row_group(file: InputFile) -> InputFile:
    """Of a Parquet file, up to its first row group that has rows. Of any other, all."""
    for number, group in enumerate(row_groups(file)):
        if group.rows:
            return dataclasses.replace(file, row_groups=range(number + 1))
    return file


def _from_row(file: InputFile, row: int) -> tuple[InputFile, int]:
    """`file` from the row group that holds `row`, and the rows of that group before it."""
    groups = row_groups(file)
    first = 0
    while first + 1 < len(groups) and groups[first].rows <= row:
        row -= groups[first].rows
        first += 1
    return (dataclasses.replace(file, row_groups=range(first, len(groups))) if first else file), row


def _after(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    for batch in batches:
        size = len(batch)
        if not rows:
            yield batch
        elif rows < size:
            yield batch.sliced(rows, size)
        rows = max(rows - size, 0)

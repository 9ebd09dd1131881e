"""Rows as a source gives them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.tensors import is_tensor
from fastmetrics.io.arrow import to_arrow, without_views
from fastmetrics.io.request import Request

type Values = Any
"""One column: a NumPy array, an Arrow array, a list of these that together make a vector, or a kept tensor."""

BATCH_BYTES = 8 << 20


class Piece(NamedTuple):
    """Consecutive rows from a reader."""

    columns: dict[str, Values]  # by role
    done: float | None = None  # the share of the file read so far
    separator: str | None = None  # of the text file that they come from
    decimal_commas: frozenset[str] = frozenset()
    decimal: str | None = None


type Pieces = Iterator[Piece]


def pick(found: Mapping[str, list[str]], table: Any) -> dict[str, Values]:
    """Columns by role, from anything that is indexed by name."""
    return {role: [table[n] for n in names] if len(names) > 1 else table[names[0]] for role, names in found.items()}


def copy_arrays(columns: Mapping[str, Values]) -> dict[str, Values]:
    """Columns that later writes cannot change. An Arrow array may be a view of a NumPy one."""

    def copied(values: Values) -> Values:
        if isinstance(values, list):
            return [copied(part) for part in values]
        if is_tensor(values):
            return values.clone()
        return values.copy() if isinstance(values, np.ndarray) else pa.concat_arrays([values])

    return {role: copied(values) for role, values in columns.items()}


def length(values: Values) -> int:
    return len(values[0] if isinstance(values, list) else values)


def sliced(values: Values, start: int, stop: int) -> Values:
    return [part[start:stop] for part in values] if isinstance(values, list) else values[start:stop]


def taken(values: Values, rows: Ints) -> Values:
    if isinstance(values, list):
        return [taken(part, rows) for part in values]
    return values[rows] if isinstance(values, np.ndarray) else without_views(values).take(to_arrow(rows))


@dataclass(slots=True)
class Batch:
    """Rows as they were stored, and where they come from."""

    columns: dict[str, Values]
    request: Request
    origin: str
    start: int  # the first row's number within its origin
    done: float | None = None  # the share of the whole source read so far
    separator: str | None = None
    decimal_commas: frozenset[str] = frozenset()  # the roles that come from a file with these
    decimal: str | None = None  # the mark, if an option names it
    rows: Ints | None = None  # each row's place from `start`, where they are not consecutive
    place: Callable[[int], str] = "row {}".format  # what a row is called in errors
    number: int = 0  # the first row's within its shard, once a task has taken the batch in
    labels: "Batch | None" = None  # the same rows' labels, where they are stored apart and stay so

    def __len__(self) -> int:
        for values in self.columns.values():
            return len(values[0] if type(values) is list else values)
        return 0

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def with_column(self, role: str, values: Values) -> Self:
        """A batch of one column of any length, read as if it came from the same place."""
        return replace(self, columns={role: values})

    def renumbered(self, rows: Ints) -> Self:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def sliced(self, start: int, stop: int) -> Self:
        columns = {role: sliced(values, start, stop) for role, values in self.columns.items()}
        labels = None if self.labels is None else self.labels.sliced(start, stop)
        return replace(self, columns=columns, start=self.start + start, labels=labels)

    def filtered(self, kept: Bools) -> Self:
        return self.taken(np.flatnonzero(kept))

    def taken(self, rows: Ints) -> Self:
        return replace(self.renumbered(rows), columns={role: taken(own, rows) for role, own in self.columns.items()})

    def beside(self, other: Self) -> Self:
        """With the columns of `other`, which has the same rows."""
        request = replace(self.request, columns={**self.request.columns, **other.request.columns})
        origin = f"{self.origin} (labels from {other.origin})"
        return replace(
            self,
            columns=self.columns | other.columns,
            request=request,
            origin=origin,
            separator=self.separator or other.separator,
            decimal_commas=self.decimal_commas | other.decimal_commas,
            decimal=self.decimal or other.decimal,
        )

    def error(self, role: str, row: Any, problem: str) -> InputError:
        """An error about one cell, or about the whole column if `row` is None."""
        place = "" if row is None else self.place(self.start + int(row if self.rows is None else self.rows[row]))
        where = ", ".join(filter(None, [self.origin, place, f"column {self.request.columns[role].name!r}"]))
        return InputError(f"{where}: {problem}")

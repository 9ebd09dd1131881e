"""What a task asks of a source, and what it gets back."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Options
from fastmetrics.core.tensors import is_tensor
from fastmetrics.io.arrow import to_arrow, without_views

type Values = Any
"""One column: a NumPy array, an Arrow array, a list of these that together make a vector, or a kept tensor."""

BATCH_BYTES = 8 << 20


class Column(NamedTuple):
    name: str
    vector: bool = False  # may be spread over several columns
    required: bool = True
    numeric: bool = False  # holds amounts, whose spelling in a text file does not matter
    nulls: tuple[str, ...] = ()  # words that stand for a missing value in a text file
    keeps_tensors: bool = False  # a tensor of floats stays one, wherever it is


@dataclass(frozen=True)
class Request:
    """The columns that a task wants, by role. A role is also the name of the option that picks its column."""

    columns: Mapping[str, Column]
    bare: str | None = None  # the role of an array that has no name
    encoding: str = "utf-8"
    one_of: tuple[str, ...] = ()  # optional roles of which at least one must be filled
    threads: int = 1  # for decoding
    _met: dict[tuple[str, ...], dict[str, list[str]]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def of(
        cls, columns: Mapping[str, Column], options: Options, bare: str | None = None, one_of: Iterable[str] = ()
    ) -> Self:
        return cls(columns, bare, options.encoding, tuple(one_of), options.thread_count)

    def find(self, present: Sequence[str]) -> dict[str, list[str]]:
        """The columns in `present` that fill each role. Letter case and spaces are forgiven."""
        return dict(_found(tuple(self.columns.items()), tuple(present)))

    def lacking(self, found: Mapping[str, object]) -> list[str]:
        absent = [role for role, column in self.columns.items() if column.required and role not in found]
        return absent or ([] if any(role in found for role in self.one_of) else list(self.one_of[:1]))

    def require(self, present: Sequence[str], origin: str) -> dict[str, list[str]]:
        """As `find`, but a required column must be there, and no choice may be ambiguous."""
        if (found := self._met.get(key := tuple(present))) is None:
            found = self._met[key] = self._checked(present, origin)
        return found

    def _checked(self, present: Sequence[str], origin: str) -> dict[str, list[str]]:
        found = self.find(present)
        for role in self.lacking(found):
            raise InputError(
                f"{origin} has no column {self.columns[role].name!r}. Its columns are {listed(present)}. "
                f"Name the right one with the `{role.partition(':')[0]}` option."
            )
        for role, names in found.items():
            if names[1:] and len({_folded(name) for name in names}) < len(names):
                raise InputError(f"{origin} has more than one column {self.columns[role].name!r}. Rename one.")
            if "*" in self.columns[role].name and (strays := _strays(names)):
                raise InputError(
                    f"{origin}: the pattern {self.columns[role].name!r} takes in {listed(strays)} beside the numbered "
                    "columns. Narrow it, as in 'e[0-9]*', or list the columns with commas."
                )
        return found


@functools.lru_cache(64)  # a training loop sends the same columns with every batch
def _found(columns: tuple[tuple[str, Column], ...], present: tuple[str, ...]) -> list[tuple[str, list[str]]]:
    """A pattern takes only what no other role does, and never the index that pandas writes."""
    found = {role: _matches(column, present) for role, column in columns}
    taken = {name for role, column in columns if "*" not in column.name for name in found[role]} | {"", "Unnamed: 0"}
    for role in (role for role, column in columns if "*" in column.name):
        found[role] = _matches(dict(columns)[role], [name for name in present if name not in taken])
    return [(role, names) for role, names in found.items() if names]


def _strays(names: list[str]) -> list[str]:
    """Those that are not of a numbered series that most belong to."""
    stems = [re.sub(r"\d+$", "#", name.strip()) for name in names]
    usual = max(set(stems), key=stems.count) if len(set(stems)) < len(stems) / 2 + 1 else None
    return [name for name, stem in zip(names, stems, strict=True) if usual not in (None, stem)]


def _matches(column: Column, present: Sequence[str]) -> list[str]:
    wanted = _folded(column.name)
    names = [name for name in present if name == column.name]
    names = names or [name for name in present if _folded(name) == wanted]
    if names or not column.vector:
        return names
    if "," in wanted:
        parts = [_matches(Column(part), present) for part in column.name.split(",")]
        return [name for part in parts for name in part] if all(parts) else []
    if "*" in wanted:
        names = [name for name in present if fnmatch.fnmatchcase(_folded(name), wanted)]
    else:
        names = [name for name in present if re.fullmatch(re.escape(wanted) + r"[_. ]?\d+", _folded(name))]
        if not any(re.search(r"\D0+$", name.strip()) for name in names):  # score1 and score2 may be two models
            return []
    # Files that list e0, e1, e10, e2 and e0, e1, e2, e10 must give the same vectors.
    numbers = [re.search(r"\d+$", name.strip()) for name in names]
    if all(numbers):
        names = [name for _, name in sorted((int(n[0]), name) for n, name in zip(numbers, names, strict=True) if n)]
    return names


def _folded(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def listed(names: Sequence[object], most: int = 20) -> str:
    shown = ", ".join(shorten(name) for name in names[:most]) or "none"
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shorten(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


class Piece(NamedTuple):
    """Consecutive rows from a reader."""

    columns: dict[str, Values]  # by role
    done: float | None = None  # the share of the file read so far
    separator: str | None = None  # of the text file that they come from
    decimal_commas: frozenset[str] = frozenset()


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


def filtered(values: Values, kept: Bools) -> Values:
    if isinstance(values, list):
        return [filtered(part, kept) for part in values]
    return values[kept] if isinstance(values, np.ndarray) else without_views(values).filter(to_arrow(kept))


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
    rows: Ints | None = None  # each row's place from `start`, where they are not consecutive
    place: Callable[[int], str] = "row {}".format  # what a row is called in errors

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
        return replace(self, columns=columns, start=self.start + start)

    def filtered(self, kept: Bools) -> Self:
        columns = {role: filtered(values, kept) for role, values in self.columns.items()}
        return replace(self.renumbered(np.flatnonzero(kept)), columns=columns)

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
        )

    def error(self, role: str, row: Any, problem: str) -> InputError:
        """An error about one cell, or about the whole column if `row` is None."""
        place = "" if row is None else self.place(self.start + int(row if self.rows is None else self.rows[row]))
        where = ", ".join(filter(None, [self.origin, place, f"column {self.request.columns[role].name!r}"]))
        return InputError(f"{where}: {problem}")

"""What an evaluator has learnt from consecutive rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Ints
from fastmetrics.report.slices import SliceBook, Slicing, in_use, slice_role, unite


@dataclass(kw_only=True)
class State:
    """A task adds its own fields in a subclass. Saving, loading and copying follow from their types: see `fields`.

    Copies share their arrays and the items of their lists. So replace an array, and never write into one.
    """

    rows: int = 0  # read, dropped ones included
    dropped: int = 0
    events: Counter[str] = field(default_factory=Counter)  # whatever else the reader counts
    books: dict[str, SliceBook] = field(default_factory=dict)  # by role: the values that the codes of slices stand for

    @property
    def kept(self) -> int:
        return self.rows - self.dropped


def first_rows(states: Sequence[State]) -> list[int]:
    """The number of each shard's first row in the whole input."""
    starts = [0]
    for state in states[:-1]:
        starts.append(starts[-1] + state.rows)
    return starts


def united_slices(states: Sequence[State], role: str, *, ordered: bool = True) -> tuple[pa.Array, list[Ints]]:
    """The values of a column in all shards, and for each shard a table from its own codes to theirs."""
    books = [state.books.get(role, SliceBook()) for state in states]
    if len(books) == 1:  # which spares a second copy of many values
        return in_use(books[0].keys, [np.arange(len(books[0].used), dtype=np.int32)], [books[0].used], ordered=ordered)
    return unite([book.keys for book in books], [book.used for book in books], ordered=ordered)


def slices_by(states: Sequence[State], column: str) -> tuple[pa.Array, list[Ints]]:
    """As `united_slices`, for a `by` value, which may be crossed or cut into ranges."""
    keys, tables = united_slices(states, slice_role(column))
    values, codes = Slicing.of_distinct(keys, column)
    return values, [codes[table] for table in tables]


def united_books(states: Sequence[State], by: Sequence[str]) -> dict[str, tuple[pa.Array, list[Ints]]]:
    """`slices_by` for the role of each `by` value, and `united_slices` for every other role."""
    books = {slice_role(column): slices_by(states, column) for column in by}
    others = [role for role in states[0].books if role not in books]
    return books | {role: united_slices(states, role, ordered=role != "group") for role in others}


class Numbered(Protocol):
    """A block whose rows have the numbers and the slice codes of their own shard."""

    @property
    def row(self) -> Ints: ...
    @property
    def slices(self) -> dict[str, Ints]: ...


def in_one_input(
    states: Sequence[State], blocks: Sequence[Sequence[Numbered]], by: Sequence[str]
) -> tuple[Ints, dict[str, Slicing]]:
    """For the `blocks` of each state, end to end: the rows' numbers in the whole input, and their slices by column."""
    owned = [(shard, block) for shard, of_shard in enumerate(blocks) for block in of_shard]
    starts = first_rows(states)
    slicings = {}
    for column in by:
        role = slice_role(column)
        values, tables = slices_by(states, column)
        slicings[column] = Slicing(
            values, np.concatenate([tables[shard][block.slices[role]] for shard, block in owned])
        )
    return np.concatenate([block.row + starts[shard] for shard, block in owned]), slicings

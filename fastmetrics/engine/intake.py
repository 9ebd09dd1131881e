"""The one loop through which every task's rows pass: read, check, drop, count, slice, and show progress."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastmetrics.bootstrap.draws import ROW_ID, UNIT, units_of_rows
from fastmetrics.core.arrays import Bools
from fastmetrics.core.options import Options
from fastmetrics.core.progress import Progress
from fastmetrics.engine.backlog import Block
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.state import State
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch, Values
from fastmetrics.io.categories import Categories, categories
from fastmetrics.report.slices import SliceBook, crossed, parts_of, slice_role

_FEW_ROWS = 256  # of text: looking each up is quicker than first finding the distinct ones


class Checked[BlockT](NamedTuple):
    """What a reader makes of a batch."""

    block: BlockT
    usable: Bools | None = None  # the others are dropped; None if all are
    slices: Mapping[str, Categories] = {}  # by role: the columns that sort the rows into groups
    events: Counter[str] | None = None  # to add to the state's


class Reader[BlockT: Block, StateT: State](ABC):
    """A task's own part of the loop."""

    options: Options

    @property
    def resamples_rows(self) -> bool:
        """Whether the bootstrap's units are rows. Each batch then gets a column of them, in the role `UNIT`."""
        return False

    @abstractmethod
    def batches(self, given: Input) -> Iterator[Batch]:
        """The rows as they are stored, with the columns that the task needs."""

    def unusable(self, batch: Batch, given: Input) -> Bools | None:
        """The rows that `missing="drop"` removes before they are checked, since the check would refuse them."""
        return None

    @abstractmethod
    def checked(self, batches: Iterable[Batch], given: Input, state: StateT) -> Iterator[Checked[BlockT]]:
        """Check each batch, in order. What later batches must agree with is noted in `state`."""

    def intake(self, batches: Iterable[Batch], given: Input, state: StateT, progress: Progress) -> Iterator[BlockT]:
        """The usable rows of `batches`, counted in `state`."""
        for block, usable, slices, events in self.checked(self._counted(batches, given, state, progress), given, state):
            if events:
                state.events.update(events)
            if slices:
                books = state.books
                codes = {role: books.setdefault(role, SliceBook()).coded(slices[role], usable) for role in slices}
                block = block.with_slices(codes)
            if usable is None or usable.all():
                yield block
                continue
            kept = np.flatnonzero(usable)
            state.dropped += len(usable) - len(kept)
            if len(kept):
                yield block.take(kept)

    def _counted(self, batches: Iterable[Batch], given: Input, state: StateT, progress: Progress) -> Iterator[Batch]:
        may_drop = self.options.missing == "drop"
        for batch in batches:
            batch.number = state.rows
            size = len(batch)
            state.rows += size
            progress.advance(size, batch.done)
            if self.options.bootstrap and self.resamples_rows:
                batch = replace(
                    batch, columns=batch.columns | {UNIT: units_of_rows(batch.number, columns.keys(batch, ROW_ID))}
                )
            unusable = self.unusable(batch, given) if may_drop else None
            if unusable is None or not unusable.any():
                yield batch
                continue
            state.dropped += int(unusable.sum())
            if not unusable.all():
                yield batch.filtered(~unusable)


def slices_in(batch: Batch, by: Sequence[str]) -> dict[str, Categories]:
    """`Checked.slices` for the columns of the `by` option."""
    return {slice_role(column): _slices(batch, column) for column in by}


def _slices(batch: Batch, column: str) -> Categories:
    role, *other_roles = roles = [slice_role(part) for part in parts_of(column)]
    if other_roles:
        return Categories(np.arange(len(batch)), crossed([columns.keys(batch, own) for own in roles]))
    if len(batch) <= _FEW_ROWS and not columns.is_numeric(values := batch.columns[role]) and not _are_flags(values):
        return Categories(np.arange(len(batch)), columns.keys(batch, role))
    return categories(batch, role)


def _are_flags(values: Values) -> bool:
    return isinstance(values, np.ndarray) and values.dtype == bool

"""Blocks of checked rows. Small ones wait for company, so that a training loop calls kernels only now and then."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, Self

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.rows import joined, size_of


class Block(Protocol):
    """Checked rows, in the form that suits their task."""

    @property
    def nbytes(self) -> int: ...

    def take(self, rows: Ints) -> Self: ...

    def with_slices(self, codes: dict[str, Ints]) -> Self:
        """With each row's slice, by role."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """A copy of `parts`, end to end."""


class Columns(dict[str, Array]):
    """A block of plain arrays by name."""

    @property
    def nbytes(self) -> int:
        return size_of(self)

    def take(self, rows: Ints) -> Self:
        return type(self)({name: column[rows] for name, column in self.items()})

    def with_slices(self, codes: dict[str, Ints]) -> Self:
        return type(self)(self | codes)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(joined(parts))


class Backlog[BlockT: Block]:
    def __init__(self, enough: int) -> None:
        """A block of `enough` bytes is worth a task's time."""
        self._enough = enough
        self._waiting: list[BlockT] = []
        self._size = 0

    def copy(self) -> Self:
        twin = type(self)(self._enough)
        twin._waiting = self._waiting.copy()
        twin._size = self._size
        return twin

    def feed(self, blocks: Iterable[BlockT], *, drain: bool = False) -> Iterator[BlockT]:
        """The same rows in the same order, in large blocks. Unless `drain` is set, the last few may stay behind."""
        for block in blocks:
            size = block.nbytes
            if size >= self._enough:
                yield from self._released()
                yield block
                continue
            self._waiting.append(block.join([block]))  # a copy, since the caller may reuse its arrays
            self._size += size
            if self._size >= self._enough:
                yield from self._released()
        if drain:
            yield from self._released()

    def _released(self) -> list[BlockT]:
        waiting = self._waiting
        self._waiting = []
        self._size = 0
        return [waiting[0].join(waiting)] if len(waiting) > 1 else waiting

"""Small batches wait for company, so that a training loop pays the cost of a kernel call only now and then."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self


def shallow_copy[T](value: T) -> T:
    """`copy.copy` of a plain object in a fifth of the time, for what every update copies."""
    vars(twin := object.__new__(type(value))).update(vars(value))
    return twin


class Backlog[T]:
    def __init__(self, size: Callable[[T], int], join: Callable[[Sequence[T]], T], enough: int) -> None:
        """`join` must copy, since callers may reuse their arrays."""
        self._size, self._join, self._enough = size, join, enough
        self._waiting: list[T] = []
        self._total = 0

    def copy(self) -> Self:
        twin = type(self)(self._size, self._join, self._enough)
        twin._waiting, twin._total = self._waiting.copy(), self._total
        return twin

    def feed(self, batches: Iterable[T]) -> Iterator[T]:
        """The same rows in the same order, in batches worth processing. Some may stay behind."""
        for batch in batches:
            size = self._size(batch)
            self._total += size
            if size < self._enough:
                self._waiting.append(self._join([batch]))
            if self._total >= self._enough:
                ready = self.rest() + [batch] * (size >= self._enough)
                self._waiting, self._total = [], 0
                yield from ready

    def rest(self) -> list[T]:
        """What has stayed behind: one batch or none."""
        return [self._join(self._waiting)] if len(self._waiting) > 1 else self._waiting.copy()

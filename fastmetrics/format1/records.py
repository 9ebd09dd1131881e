"""What the conversions of all tasks share."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from fastmetrics.core.arrays import Array
from fastmetrics.engine.state import State
from fastmetrics.io.records import Record
from fastmetrics.io.spill import Keeper, Sliceable


class ShardRecords:
    def __init__(self, records: Iterator[Record], keeper: Keeper) -> None:
        self.remaining = records
        self._keeper = keeper

    def value(self) -> Any:
        _, value = next(self.remaining)
        return value

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.value() for name in names}

    def headers(self) -> Iterator[Any]:
        """The rest is groups, each a header and then records that the caller reads."""
        return (header for _, header in self.remaining)

    def tables(self) -> list[dict[str, Any]]:
        """The rest, where each header lists the names of the columns that follow it."""
        return [self.values(names) for names in self.headers()]

    def kept(self, array: Array) -> Sliceable:
        """A long array, perhaps on disk."""
        return self._keeper.keep([array], array.nbytes)


class Converter(NamedTuple):
    """Both take the task's options too."""

    state: Callable[[ShardRecords, Any], State]
    fixed: Callable[[dict[str, Any], Any], Any] = lambda fields, options: None

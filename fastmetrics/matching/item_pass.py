"""One pass over all predictions, a range of items at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from fastmetrics.core.arrays import Ints
from fastmetrics.core.options import Options
from fastmetrics.core.rows import Rows
from fastmetrics.io.spill import Room
from fastmetrics.matching.accumulate import Accumulation
from fastmetrics.matching.match import Geometry, match
from fastmetrics.matching.rules import Objects, Rules


class ItemPass(Protocol):
    def prepare(self, rows: Rows, items: range) -> Any:
        """Look at every prediction of some items. This runs on the pool or on a worker, and changes nothing."""

    def add(self, prepared: Any, /) -> None:
        """Take in what `prepare` gave, in the order of the items."""


class Matches:
    """Matches everything once, and collects the outcome for each view: all items, or each item's slice."""

    def __init__(
        self,
        objects: Objects,
        classes: int,
        views: Mapping[str, Ints | None],
        rules: Rules,
        geometry: Geometry,
        options: Options,
        observers: Sequence[Any] = (),
    ) -> None:
        """`observers` are shown the matches too, through `prepare` and `add` as an `Accumulation` is."""
        self._objects = objects
        self._rules = rules
        self._geometry = geometry
        self.observers = observers
        self.counts = Counter[str]()
        room = Room.of(options, 0.3 / len(views))
        self.tallies = {
            view: Accumulation(objects, classes, slices, rules, room, by_item=options.bootstrap > 0)
            for view, slices in views.items()
        }
        self._audience = [*self.tallies.values(), *observers]

    def prepare(self, rows: Rows, items: range) -> tuple[list[Any], Counter[str]]:
        matched = match(rows, items, self._objects, self._rules, self._geometry)
        return [member.prepare(matched) for member in self._audience], matched.counts

    def add(self, prepared: tuple[list[Any], Counter[str]]) -> None:
        results, counts = prepared
        self.counts.update(counts)
        for member, result in zip(self._audience, results, strict=True):
            member.add(result)

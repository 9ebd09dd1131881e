"""One pass over all predictions, a range of items at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from fastmetrics.core.arrays import Ints
from fastmetrics.core.options import Options
from fastmetrics.core.rows import Rows
from fastmetrics.io.spill import SpillArea
from fastmetrics.matching.accumulate import Accumulation
from fastmetrics.matching.match import Geometry, match
from fastmetrics.matching.rules import Objects, Rules


class Survey(Protocol):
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
        self._against, self.observers, self.counts = (objects, rules, geometry), observers, Counter[str]()
        budget, disk = 0.3 * options.memory_bytes / len(views), SpillArea(options.temp_dir)
        self.tallies = {view: Accumulation(objects, classes, own, rules, budget, disk) for view, own in views.items()}
        self._shown = [*self.tallies.values(), *observers]

    def prepare(self, rows: Rows, items: range) -> tuple[list[Any], Counter[str]]:
        matched = match(rows, items, *self._against)
        return [tally.prepare(matched) for tally in self._shown], matched.counts

    def add(self, prepared: tuple[list[Any], Counter[str]]) -> None:
        self.counts.update(prepared[1])
        for tally, runs in zip(self._shown, prepared[0], strict=True):
            tally.add(runs)

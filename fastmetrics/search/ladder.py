"""How many gallery rows reach each of several scores of a probe."""

from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.search.exact import PANEL, Pairs
from fastmetrics.search.screen_kernels import ERROR, NORM, OFFSET


class Ladder(NamedTuple):
    """Each probe's rungs, descending. A row is counted at the first rung that it reaches."""

    starts: Ints
    rungs: Floats

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @property
    def lowest(self) -> Floats:
        return np.where(np.diff(self.starts) > 0, np.append(self.rungs, 0)[self.starts[1:] - 1], np.inf)

    def of(self, probes: Ints) -> tuple[Self, Ints]:
        """The ladder of some probes, in ascending order; and where its rungs are in this one."""
        places = np.flatnonzero(np.isin(self.owners, probes))
        return type(self)(np.append(0, np.diff(self.starts)[probes].cumsum()), self.rungs[places]), places

    def tally(self, pairs: Pairs) -> Ints:
        counts = np.zeros(len(self.rungs), np.int64)
        _count(pairs, self, counts)
        return counts


@helper
def _first_reached(rungs: Floats, place: int, size: int, score: float) -> int:
    while size > 1:
        place += size // 2 * (rungs[np.uint64(place + size // 2 - 1)] > score)
        size -= size // 2
    return place


@kernel
def _count(pairs: Pairs, ladder: Ladder, counts: Ints) -> None:
    for i in range(len(pairs.score)):
        start, stop = ladder.starts[pairs.probe[i]], ladder.starts[pairs.probe[i] + 1]
        if stop > start and pairs.score[i] >= ladder.rungs[stop - 1]:
            counts[_first_reached(ladder.rungs, start, stop - start, pairs.score[i])] += 1


class Undecided(NamedTuple):
    widths: Floats  # for each probe: a bound this far above a rung proves that the score reaches it
    bounds: Floats  # room for one probe's row of bounds
    places: Ints
    marks: Array


@kernel
def count_products(
    products: Floats, first: int, probes: Floats, rows: Floats, ladder: Ladder, undecided: Undecided, counts: Ints
) -> None:
    """As `screen_products`, but count the pairs whose rung is certain, and mark only those in doubt."""
    norms, offsets, bounds, places = rows[NORM], rows[OFFSET], undecided.bounds, undecided.places
    for p in range(first, first + len(products)):
        start, size = ladder.starts[p], ladder.starts[p + 1] - ladder.starts[p]
        if not size:
            continue
        dots, error, lowest, width, found = (
            products[p - first],
            probes[p, ERROR],
            ladder.rungs[start + size - 1],
            undecided.widths[p],
            0,
        )
        for j in range(len(dots)):
            bounds[j] = dots[j] + (error * norms[j] + offsets[j])
        for j in range(len(dots)):
            places[np.uint64(found)] = j
            found += bounds[j] >= lowest
        for j in places[:found]:
            bound = bounds[np.uint64(j)]
            rung = np.uint64(_first_reached(ladder.rungs, start, size, bound))
            if bound > ladder.rungs[rung] + width:
                counts[rung] += 1
            else:
                undecided.marks[j // PANEL, p] |= np.uint64(1) << np.uint64(j % PANEL)

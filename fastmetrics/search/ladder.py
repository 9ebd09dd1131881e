"""How many gallery rows reach each of several scores of a probe."""

from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.search.exact import Pairs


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
        self.add_tally(pairs, counts)
        return counts

    def add_tally(self, pairs: Pairs, counts: Ints) -> None:
        _count(pairs, self, counts)


@helper
def first_reached(rungs: Floats, place: int, size: int, score: float) -> int:
    """Bisect the `size` rungs from `place`, without branches. `score` must reach the last of them."""
    while size > 1:
        place += size // 2 * (rungs[np.uint64(place + size // 2 - 1)] > score)
        size -= size // 2
    return place


@kernel
def _count(pairs: Pairs, ladder: Ladder, counts: Ints) -> None:
    for i in range(len(pairs.score)):
        start, stop = ladder.starts[pairs.probe[i]], ladder.starts[pairs.probe[i] + 1]
        if stop > start and pairs.score[i] >= ladder.rungs[stop - 1]:
            counts[first_reached(ladder.rungs, start, stop - start, pairs.score[i])] += 1

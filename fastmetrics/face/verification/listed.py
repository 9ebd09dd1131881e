"""Pairs that are kept with their names: the hardest of each kind, or all."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.face.faces import no_keys
from fastmetrics.io import columns
from fastmetrics.io.arrow import make_table, take, to_arrow
from fastmetrics.io.batch import Batch
from fastmetrics.ranking.order import least


class ListedPairs(NamedTuple):
    row: Ints
    genuine: Bools
    score: Floats  # higher is better; not finite where there is none
    left: pa.Array
    right: pa.Array

    @classmethod
    def of(cls, batch: Batch, rows: Ints, genuine: Bools, scores: Floats, chosen: Ints) -> Self:
        def names(role: str) -> pa.Array:
            if role not in batch:
                return no_keys(len(chosen))
            return columns.keys(batch.with_column(role, batch.columns[role]).taken(chosen), role)

        return cls(rows[chosen], genuine[chosen], scores[chosen].astype(float), names("left"), names("right"))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        rows, genuine, scores, left, right = zip(*parts, strict=True)
        numbers = (np.concatenate(column) for column in (rows, genuine, scores))
        return cls(next(numbers), next(numbers), next(numbers), pa.concat_arrays(left), pa.concat_arrays(right))

    def take(self, chosen: Ints) -> Self:
        names = take(self.left, chosen), take(self.right, chosen)
        return type(self)(self.row[chosen], self.genuine[chosen], self.score[chosen], *names)

    def table(self, sign: int) -> pa.Table:
        scores = to_arrow(sign * self.score, self.score > -np.inf)
        return make_table(
            {"score": scores, "row": self.row, "genuine": self.genuine, "left": self.left, "right": self.right}
        )


def hardest(genuine: Bools, scores: Floats, most: int, bounds: Sequence[float] = (np.inf, -np.inf)) -> list[Ints]:
    """The places of the lowest genuine scores and of the highest impostor scores within `bounds`, the hardest first."""
    lowest = np.flatnonzero(genuine & (scores < bounds[0]) & (scores > -np.inf))
    highest = np.flatnonzero(~genuine & (scores > bounds[1]))
    return [_first(lowest, scores[lowest], most), _first(highest, -scores[highest], most)]


def _first(places: Ints, costs: Floats, most: int) -> Ints:
    near = least(costs, most)
    return places[near[np.argsort(costs[near], kind="stable")[:most]]]


def bounds_of(held: ListedPairs, most: int) -> tuple[float, float]:
    """What a later pair must pass to be among the hardest."""
    genuine, impostors = held.score[held.genuine], held.score[~held.genuine]
    return genuine.max() if len(genuine) >= most else np.inf, impostors.min() if len(impostors) >= most else -np.inf

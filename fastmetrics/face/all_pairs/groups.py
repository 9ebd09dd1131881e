"""Pairs by the slices of their two rows."""

import numpy as np

from fastmetrics.bootstrap.draws import Weights
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.face.fairness import MOST_GROUPS
from fastmetrics.ranking.order import equal_pairs


class PairGroups:
    """A pair within a slice has its code. Each two slices have a code after those, or share one if they are many."""

    def __init__(self, person: Ints, slices: Ints, count: int) -> None:
        self._slices = slices
        self.within = count
        self.tells_across = count <= MOST_GROUPS
        self._left, self._right = np.triu_indices(count if self.tells_across else 0, 1)
        self.count = count + (len(self._left) if self.tells_across else 1)
        if self.tells_across:
            self._table = np.diag(np.arange(count, dtype=np.int32))
            self._table[self._left, self._right] = self._table[self._right, self._left] = np.arange(count, self.count)

        keys, self._images = np.unique((slices.astype(np.int64) << 32) + person, return_counts=True)
        self._slice, self._person = np.divmod(keys, 1 << 32)

    def codes(self, left_rows: Ints, right_rows: Ints) -> Ints:
        left, right = self._slices[left_rows], self._slices[right_rows]
        return self._table[left, right] if self.tells_across else np.where(left == right, left, np.int32(self.within))

    @property
    def sides(self) -> tuple[Ints, Ints]:
        """Each code's two slices."""
        return np.append(np.arange(self.within), self._left), np.append(np.arange(self.within), self._right)

    def plain_impostors(self) -> Ints:
        return self.impostors(np.ones((self._person.max() + 1, 1), np.uint8))[:, 0].astype(np.int64)

    def impostors(self, weights: Weights) -> Floats:
        """(codes, replicates): the weight of the pairs of two people. It is that of all pairs, less each person's."""
        images, own = np.zeros((2, self.count, weights.shape[1]))
        _add_weights(self._slice, self._person, self._images, weights, False, images)
        _add_weights(self._slice, self._person, self._images**2, weights, True, own)
        pairs = (images**2 - own) / 2
        if len(self._left):
            first, second = equal_pairs(self._person, self._person)
            is_across = self._slice[first] < self._slice[second]
            first, second = first[is_across], second[is_across]
            codes = self._table[self._slice[first], self._slice[second]].astype(np.int64)
            _add_weights(codes, self._person[first], self._images[first] * self._images[second], weights, True, own)
            pairs[self.within :] = images[self._left] * images[self._right] - own[self.within :]
        return np.asarray(pairs)


@kernel
def _add_weights(codes: Ints, person: Ints, counts: Ints, weights: Weights, squared: bool, totals: Floats) -> None:
    for i in range(len(codes)):
        own, total = weights[person[i]], totals[codes[i]]
        for lane in range(len(own)):
            weight = np.int32(own[lane])
            total[lane] += np.float64(counts[i]) * (weight * weight if squared else weight)

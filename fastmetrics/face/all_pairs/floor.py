"""A cut that rises as scores come in, and that enough of them are always known to reach."""

import numpy as np

from fastmetrics.core.arrays import Floats, Ints

_BIN_BITS = 22  # a float64's sign, its exponent and ten bits more, so a bin is about 0.1% wide
_BINS = 1 << _BIN_BITS
_DROPPED_BITS = 64 - _BIN_BITS
_ALL_BUT_THE_SIGN = (1 << 63) - 1
_BINS_AT_ONCE = 4096


def _flipped(bits: Ints) -> Ints:
    """A float's bits as an integer that orders as the float does; and the other way round.

    Negative floats order backwards, so all their bits but the sign are inverted.
    """
    return np.asarray(bits ^ ((bits >> 63) & _ALL_BUT_THE_SIGN))


class Floor:
    """The lower edge of the highest bin of a histogram from which up there are `keep` scores."""

    def __init__(self, keep: int) -> None:
        self.value = -np.inf
        self._keep = keep
        self._counts = np.zeros(_BINS, np.int64)
        self._bin = _BINS
        self._reaching = 0  # the scores from `_bin` up

    def add(self, scores: Floats) -> None:
        bits = (scores + 0.0).view(np.int64)  # adding turns −0 into 0
        bins = (_flipped(bits) >> _DROPPED_BITS) + _BINS // 2
        np.add.at(self._counts, bins, 1)
        if self._reaching < self._keep:
            self._bin = int(bins.min(initial=self._bin))
        self._reaching += int(np.count_nonzero(bins >= self._bin))
        if self._reaching >= self._keep:
            self._rise()

    def _rise(self) -> None:
        while self._reaching - self._counts[self._bin] >= self._keep:
            left_behind = self._counts[self._bin : self._bin + _BINS_AT_ONCE].cumsum()
            steps = int(left_behind.searchsorted(self._reaching - self._keep, "right"))
            self._bin += steps
            self._reaching -= int(left_behind[steps - 1])
        edge = np.array((self._bin - _BINS // 2) << _DROPPED_BITS, np.int64)
        self.value = float(_flipped(edge).view(np.float64))

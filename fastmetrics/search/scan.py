"""Find the pairs whose exact score reaches a cut, without ever holding the score matrix."""

import functools
from collections.abc import Iterator

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.tensors import is_tensor
from fastmetrics.search import exact
from fastmetrics.search.exact import Pairs, Vectors
from fastmetrics.search.ladder import Ladder
from fastmetrics.search.race import Race
from fastmetrics.search.screens import INT8_MAX_WIDTH, PORTABLE, CentredProbes, Float32Screen, Int8Screen, chosen_screen

# Rescoring a pair costs about as much as screening eight in float32.
_TOO_MANY = 1 / 8
FEW_PAIRS = 1 << 19  # not worth a thread


class CpuScan:
    """A `devices.Scan` that any number of threads may use at once."""

    raises_cuts = False

    def __init__(self, probes: Vectors, similarity: str) -> None:
        self._probes, self._name = probes, similarity
        self._similarity = exact.SIMILARITIES[similarity]
        self._centred = CentredProbes(probes, self._similarity)
        name = chosen_screen() if probes.values.shape[1] <= INT8_MAX_WIDTH else PORTABLE
        self._int8 = None if name == PORTABLE else Int8Screen(self._centred, name)

    @functools.cached_property
    def _float32(self) -> Float32Screen:
        return Float32Screen(self._centred)

    def reaching(self, gallery: Vectors, rows: Ints, cuts: Floats, race: Race | None = None) -> Iterator[Pairs]:
        marks = (self._int8 or self._float32).mark(gallery, rows, cuts)
        count = _count(marks)
        certain = len(rows) * np.count_nonzero(cuts == -np.inf)
        if self._int8 and count - certain > _TOO_MANY * len(rows) * len(cuts):
            marks = self._float32.mark(gallery, rows, cuts)
            count = _count(marks)
        pairs = self._scored(gallery, rows, marks, count)
        yield pairs.take(np.flatnonzero(pairs.score >= cuts.take(pairs.probe)))

    def count(self, gallery: Vectors, rows: Ints, ladder: Ladder, *, dense: bool) -> Ints:
        if not dense:
            return ladder.tally(*self.reaching(gallery, rows, ladder.lowest))
        counts, marks = self._float32.count(gallery, rows, ladder)
        return counts + ladder.tally(self._scored(gallery, rows, marks, _count(marks)))

    def _scored(self, gallery: Vectors, rows: Ints, marks: Array, count: int) -> Pairs:
        pairs = Pairs(np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count))
        exact.list_marked(marks, rows, pairs)
        exact.score_pairs(self._similarity, self._probes, gallery, pairs)
        return pairs

    def score(self, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
        return exact_scores(self._name, self._probes, gallery, probe, row)


def exact_scores(similarity: str, probes: Vectors, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
    """The exact scores of chosen pairs, worked out where the gallery is."""
    probe, row = probe.astype(np.int32), row.astype(np.int32)
    if is_tensor(gallery.values):
        from fastmetrics.search.gpu.exact import score_chosen

        return Pairs(
            probe, row, score_chosen(exact.SIMILARITIES[similarity], probes.values, gallery.values, probe, row)
        )
    pairs = Pairs(probe, row, np.empty(len(row)))
    exact.score_pairs(exact.SIMILARITIES[similarity], probes.on_host(), gallery, pairs)
    return pairs


def _count(marks: Array) -> int:
    return int(np.bitwise_count(marks).sum())

"""Find the pairs whose exact score reaches a cut, without ever holding the score matrix."""

import functools
from collections.abc import Iterator

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.tensors import is_tensor
from fastmetrics.search import exact, int8
from fastmetrics.search.directions import Directions
from fastmetrics.search.exact import Pairs, Vectors
from fastmetrics.search.float32 import Float32Screen
from fastmetrics.search.frame import CentredProbes
from fastmetrics.search.hamming import hamming_scores
from fastmetrics.search.ladder import Ladder
from fastmetrics.search.marks import PAIRS_AT_A_TIME, count_marked, marked_pairs
from fastmetrics.search.narrowing import Narrower, scoring_cost
from fastmetrics.search.race import Race
from fastmetrics.search.screens import PORTABLE, chosen_screen

# Rescoring a pair costs about as much as screening eight in float32.
_TOO_MANY = 1 / 8
FEW_PAIRS = 1 << 19  # not worth a thread


class CpuScan:
    """A `devices.Scan` that any number of threads may use at once."""

    raises_cuts = False

    def __init__(self, probes: Vectors, similarity: str, directions: Directions) -> None:
        self._probes = probes
        self._name = similarity
        self._similarity = exact.SIMILARITIES[similarity]
        self._width = probes.values.shape[1]
        self._screen_name = chosen_screen() if self._width <= int8.MAX_WIDTH else PORTABLE
        self._centred = CentredProbes(probes, self._similarity)
        self._narrower = Narrower(self._centred, self._screen_name, directions)

    @functools.cached_property
    def _int8(self) -> int8.Int8Screen:
        return int8.Int8Screen(self._centred, self._screen_name)

    @functools.cached_property
    def _float32(self) -> Float32Screen:
        return Float32Screen(self._centred)

    def reaching(self, gallery: Vectors, rows: Ints, cuts: Floats, race: Race | None = None) -> Iterator[Pairs]:
        waiting: list[Pairs] = []
        for pairs in self._scored(gallery, rows, *self._screened(gallery, rows, cuts)):
            if sum(len(part.score) for part in waiting) >= PAIRS_AT_A_TIME:
                yield Pairs.join(*waiting)
                waiting = []
            waiting.append(pairs.take(np.flatnonzero(pairs.score >= cuts.take(pairs.probe))))
        yield waiting[0] if len(waiting) == 1 else Pairs.join(*waiting)

    def _screened(self, gallery: Vectors, rows: Ints, cuts: Floats) -> tuple[Array, int]:
        """The marks and their number. A screen that lets through too many gives way to the next, tighter one."""
        if self._screen_name != PORTABLE:
            pairs = len(rows) * len(cuts)
            certain = len(rows) * np.count_nonzero(cuts == -np.inf)  # to pass any screen
            if narrowed := self._narrower.screen_for(gallery, rows, cuts):
                marks = narrowed.mark(gallery, rows, cuts)
                count = count_marked(marks)
                if (count - certain) * scoring_cost(self._width) <= 2 * pairs * self._width:
                    return marks, count
                self._narrower.back_off()
            marks = self._int8.mark(gallery, rows, cuts)
            count = count_marked(marks)
            if count - certain <= _TOO_MANY * pairs:
                return marks, count
        marks = self._float32.mark(gallery, rows, cuts)
        return marks, count_marked(marks)

    def count(self, gallery: Vectors, rows: Ints, ladder: Ladder, *, dense: bool) -> Ints:
        if dense:
            counts, marks = self._float32.count(gallery, rows, ladder)
            undecided = self._scored(gallery, rows, marks, count_marked(marks))
        else:
            counts = np.zeros(len(ladder.rungs), np.int64)
            undecided = self.reaching(gallery, rows, ladder.lowest)
        for pairs in undecided:
            ladder.add_tally(pairs, counts)
        return counts

    def _scored(self, gallery: Vectors, rows: Ints, marks: Array, count: int) -> Iterator[Pairs]:
        for pairs in marked_pairs(marks, count, rows):
            exact.score_pairs(self._similarity, self._probes, gallery, pairs)
            yield pairs

    def score(self, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
        return exact_scores(self._name, self._probes, gallery, probe, row)


def exact_scores(similarity: str, probes: Vectors, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
    """The exact scores of chosen pairs, worked out where the gallery is."""
    probe, row = probe.astype(np.int32), row.astype(np.int32)
    if similarity == "hamming":
        return hamming_scores(probes, gallery, probe, row)
    if is_tensor(gallery.values):
        from fastmetrics.search.gpu.exact import score_chosen

        return Pairs(
            probe, row, score_chosen(exact.SIMILARITIES[similarity], probes.values, gallery.values, probe, row)
        )
    pairs = Pairs(probe, row, np.empty(len(row)))
    exact.score_pairs(exact.SIMILARITIES[similarity], probes.on_host(), gallery, pairs)
    return pairs

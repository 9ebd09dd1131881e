"""The kernel that keeps each probe's best mate and its rivals."""

from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.face.held import Links
from fastmetrics.io.codebook import ABSENT
from fastmetrics.search.exact import Pairs


class Best(NamedTuple):
    """For each probe; scores start at −inf."""

    mate_score: Floats
    wrong_score: Floats
    wrong_row: Ints  # the earliest, among equals


class Heaps(NamedTuple):
    """For each probe, a min-heap of its best K distinct wrong identities. Both arrays are (probes, K)."""

    score: Floats
    identity: Ints  # negative for a row that is an identity of its own

    @classmethod
    def empty(cls, probes: int, depth: int) -> Self:
        return cls(np.full((probes, depth), -np.inf), np.full((probes, depth), ABSENT, np.int32))


@helper
def _place_of(identities: Ints, identity: int) -> int:
    """Where `identity` is in a heap; if nowhere, the root, which is the entry to give up."""
    place = 0
    for i in range(len(identities)):
        place = max(place, i if identities[i] == identity else 0)
    return place


@helper
def _raise(scores: Floats, identities: Ints, place: int, score: float, identity: int) -> None:
    """Give the entry at `place` a higher score, and sift it down."""
    while 2 * place + 1 < len(scores):
        child = 2 * place + 1
        if child + 1 < len(scores):
            child += scores[child + 1] < scores[child]  # the lower child, without a branch
        if scores[child] >= score:
            break
        scores[place], identities[place] = scores[child], identities[child]
        place = child
    scores[place], identities[place] = score, identity


@kernel
def admit(
    pairs: Pairs, probes: Links, gallery: Links, numbers: Ints, identities: Ints, best: Best, heaps: Heaps, rival: Bools
) -> None:
    """Fold in `pairs`, and flag in `rival` those that may yet outrank their probe's mate.

    `gallery`, `numbers` and `identities` are indexed by `pairs.row`, which ascends for each probe.
    """
    for i in range(len(rival)):
        probe, row, score = pairs.probe[i], pairs.row[i], pairs.score[i]
        rival[i] = False
        if probes.person[probe] >= 0 and probes.person[probe] == gallery.person[row]:
            if probes.image[probe] < 0 or probes.image[probe] != gallery.image[row]:
                best.mate_score[probe] = max(best.mate_score[probe], score)
            continue
        wrong = best.wrong_score[probe]
        if score > wrong or (score == wrong and numbers[row] < best.wrong_row[probe]):
            best.wrong_score[probe], best.wrong_row[probe] = score, numbers[row]
        if score >= best.mate_score[probe] and score > heaps.score[probe, 0]:
            place = _place_of(heaps.identity[probe], identities[row]) if identities[row] >= 0 else 0
            if score > heaps.score[probe, place]:
                _raise(heaps.score[probe], heaps.identity[probe], place, score, identities[row])
                rival[i] = True

"""What a search keeps of the gallery rows that it has met.

A rival is a wrong row that scores at least its probe's best mate so far, and that is among the best K
distinct identities of the rows up to it. The rivals give the exact rank in every prefix of the gallery.
Enrolled rows (of some probe's identity) belong to every prefix, so they compete only with each other.
"""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.face.identification.rival_kernels import Best, Heaps
from fastmetrics.face.reader import FaceState
from fastmetrics.io.arrow import take
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.matching.buckets import Buckets, KeyedRun

BEFORE_ALL = -1  # the `order` of an enrolled row
_PROBES_PER_KEY = 64


class Rivals(NamedTuple):
    probe: Ints
    identity: Ints  # a code in the state's identities; ABSENT for a row that is an identity of its own
    order: Ints  # how many other rows come before it
    score: Floats

    @classmethod
    def reaching(cls, parts: Iterable[Self], mate_score: Floats) -> Self:
        """Those of `parts` that score at least their probe's mate."""
        kept = [cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))]
        for part in parts:
            reaches = part.score >= mate_score.take(part.probe)
            kept.append(part if reaches.all() else cls(*(column.compress(reaches) for column in part)))
        return cls(*map(np.concatenate, zip(*kept, strict=True)))

    def keyed(self) -> KeyedRun:
        """By ranges of probes."""
        return KeyedRun.of(self.probe // _PROBES_PER_KEY, self._asdict())


@dataclass(kw_only=True)
class SearchState(FaceState):
    # For each probe:
    mates: Ints  # how many it has
    best: Best
    wrong_identity: pa.Array  # of its best wrong row
    wrong_id: pa.Array
    heaps: list[Heaps] = field(default_factory=list)  # among enrolled rows, and among others. They only save work

    rivals: list[Rivals] = field(default_factory=list)
    parked_rivals: Buckets = field(default_factory=Buckets)  # earlier ones, on disk
    identities: Codebook = field(default_factory=Codebook)  # of the rivals
    highest_wrong: Floats = field(default_factory=lambda: np.empty(0))  # of all pairs, under insightface's rule
    example: str | None = None  # one identity of the gallery, for messages
    listed_rows_met: Bools | None = None  # with a list of ready scores: for each gallery row that it names

    enrolled: int = 0
    others: int = 0
    self_pairs: int = 0  # that `exclude_self` skipped
    missing_scores: int = 0
    failed: int = 0  # rows without a usable embedding, under missing="miss"

    def compacted(self) -> Self:
        """Without what a report does not need."""
        rivals = Rivals.reaching(self.rivals, self.best.mate_score)
        if self.parked_rivals.runs:  # whose codes stand
            return dataclasses.replace(self, heaps=[], rivals=[rivals])
        used = distinct_below(rivals.identity[rivals.identity != ABSENT], len(self.identities))
        codes = np.full(len(self.identities) + 1, ABSENT, np.int32)  # the last is for ABSENT itself
        codes[used] = np.arange(len(used))
        rivals = rivals._replace(identity=codes[rivals.identity])
        identities = Codebook(take(self.identities.keys, used))
        return dataclasses.replace(self, heaps=[], rivals=[rivals], identities=identities)


def distinct_below(numbers: Ints, limit: int) -> Ints:
    """`np.unique` of numbers under `limit`, without its sort."""
    present = np.zeros(limit, bool)
    present[numbers] = True
    return np.flatnonzero(present)

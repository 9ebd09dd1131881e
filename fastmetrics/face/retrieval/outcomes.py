"""From the ranks of a probe's mates to its figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.face.faces import Faces
from fastmetrics.face.reader import FaceState
from fastmetrics.face.retrieval.mate_ranks import MateRanks

_NO_RANK = 2**62


class Outcomes(NamedTuple):
    """For each of some probes."""

    row: Ints
    identity: pa.Array
    id: pa.Array
    slices: dict[str, Ints]
    mates: Ints  # how many it has; without any, the rest means nothing
    rank: Ints  # of its first mate
    ap: Floats
    inp: Floats  # the precision at its last mate

    @classmethod
    def of(cls, probes: Faces, ranks: MateRanks, ap_rule: str) -> Self:
        probe, rank = ranks
        mates = np.bincount(probe, minlength=len(probes.row))
        starts = mates.cumsum() - mates
        nth = np.arange(1, len(probe) + 1) - starts[probe]
        precision = nth / rank
        if ap_rule == "trapezoid":
            precision_before = np.where(rank == 1, 1, (nth - 1) / np.maximum(rank - 1, 1))
            precision = (precision + precision_before) / 2
        ap = np.bincount(probe, precision, len(mates)) / np.maximum(mates, 1)
        padded = np.append(rank, np.inf)  # for the last probes, if they have no mate
        first_rank = np.minimum(padded[starts], _NO_RANK).astype(np.int64)
        inp = mates / padded[starts + mates - 1]
        return cls(probes.row, probes.identity, probes.id, probes.slices, mates, first_rank, ap, inp)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        rows, identities, ids, slices, *figures = zip(*parts, strict=True)
        codes = {role: np.concatenate([part[role] for part in slices]) for role in slices[0]}
        names = pa.concat_arrays(identities), pa.concat_arrays(ids)
        return cls(np.concatenate(rows), *names, codes, *map(np.concatenate, figures))


@dataclass(kw_only=True)
class RetrievalState(FaceState):
    outcomes: list[Outcomes] = field(default_factory=list)
    missing_scores: int = 0

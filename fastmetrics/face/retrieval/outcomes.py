"""From the ranks of a probe's mates to its figures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.face.faces import Faces
from fastmetrics.face.reader import FaceState
from fastmetrics.face.retrieval.mate_ranks import MateRanks
from fastmetrics.face.retrieval.options import RetrievalOptions

NO_RANK = 2**62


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
    top: dict[str, Floats] = {}  # noqa: RUF012 (the figures of its first rows; a state of 0.1.0 has none)

    @classmethod
    def of(cls, probes: Faces, ranks: MateRanks, options: RetrievalOptions) -> Self:
        probe, rank = ranks
        mates = np.bincount(probe, minlength=len(probes.row))
        starts = mates.cumsum() - mates
        nth = np.arange(1, len(probe) + 1) - starts[probe]
        precision = nth / rank
        if options.ap_rule == "trapezoid":
            precision_before = np.where(rank == 1, 1, (nth - 1) / np.maximum(rank - 1, 1))
            precision = (precision + precision_before) / 2
        ap = np.bincount(probe, precision, len(mates)) / np.maximum(mates, 1)
        padded = np.append(rank, np.inf)  # for the last probes, if they have no mate
        first_rank = np.minimum(padded[starts], NO_RANK).astype(np.int64)
        inp = mates / padded[starts + mates - 1]
        top = _top_figures(ranks, nth, mates, options.rank)
        return cls(probes.row, probes.identity, probes.id, probes.slices, mates, first_rank, ap, inp, top)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        rows, identities, ids, slices, *columns, tops = zip(*parts, strict=True)
        codes = {role: np.concatenate([part[role] for part in slices]) for role in slices[0]}
        top = {name: np.concatenate([part[name] for part in tops]) for name in min(tops, key=len)}
        names = pa.concat_arrays(identities), pa.concat_arrays(ids)
        mates, rank, ap, inp = map(np.concatenate, columns)
        return cls(np.concatenate(rows), *names, codes, mates, rank, ap, inp, top)


def _top_figures(ranks: MateRanks, nth: Ints, mates: Ints, depths: Sequence[int]) -> dict[str, Floats]:
    probe, rank = ranks

    def total(values: Array) -> Floats:
        return np.bincount(probe, values, len(mates)).astype(float)

    count = np.maximum(mates, 1)
    within_r = rank <= mates[probe]
    figures = {"r_precision": total(within_r) / count, "map_at_r": total(within_r * nth / rank) / count}
    gain, best_gain = 1 / np.log2(rank + 1), 1 / np.log2(nth + 1)
    for k in depths:
        hits = total(rank <= k)
        figures[f"precision@{k}"] = hits / k
        figures[f"recall@{k}"] = hits / count
        figures[f"ndcg@{k}"] = total(gain * (rank <= k)) / np.maximum(total(best_gain * (nth <= k)), 1)
    return figures


@dataclass(kw_only=True)
class RetrievalState(FaceState):
    outcomes: list[Outcomes] = field(default_factory=list)
    missing_scores: int = 0
    failed: int = 0

"""The pairs that reach their cuts wait on the GPU, where they raise the cuts for the rows that follow."""

import math
from typing import NamedTuple

import torch
import triton.language as tl

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.tensors import Tensor
from fastmetrics.io.codebook import hashes
from fastmetrics.search.gpu.language import FUSED, Pointer, gpu_kernel, programs
from fastmetrics.search.gpu.memory import uploaded
from fastmetrics.search.race import Race

_GROUPS_PER_RANK = 3  # with so many, the K-th best group is about the 1.2 K-th best row


class GpuPairs(NamedTuple):
    probe: Tensor
    row: Tensor
    score: Tensor

    def take(self, chosen: Tensor) -> "GpuPairs":
        return GpuPairs(self.probe[chosen], self.row[chosen], self.score[chosen])


@gpu_kernel
def keep_kernel(
    pair_probe: Pointer,
    pair_row: Pointer,
    pair_score: Pointer,
    count: int,
    cuts: Pointer,
    kept_probe: Pointer,
    kept_row: Pointer,
    kept_score: Pointer,
    kept: Pointer,
    probe_person: Pointer,
    row_person: Pointer,
    row_hash: Pointer,
    leaders: Pointer,
    groups: int,
    size: tl.constexpr,
) -> None:
    """Append the pairs that reach their cut, and let each raise the best score of its row's group."""
    pair = tl.program_id(0) * size + tl.arange(0, size)
    real = pair < count
    probe = tl.load(pair_probe + pair, mask=real, other=0)
    row = tl.load(pair_row + pair, mask=real, other=0)
    score = tl.load(pair_score + pair, mask=real, other=0)
    wanted = real & (score >= tl.load(cuts + probe))
    if probe_person is not None:
        person = tl.load(probe_person + probe)
        wanted &= (person < 0) | (person != tl.load(row_person + row))

    first = tl.atomic_add(kept, tl.sum(wanted.to(tl.int32)).to(tl.int64), sem="relaxed")
    slot = first + tl.cumsum(wanted.to(tl.int32), axis=0) - 1
    tl.store(kept_probe + slot, probe, mask=wanted)
    tl.store(kept_row + slot, row, mask=wanted)
    tl.store(kept_score + slot, score, mask=wanted)

    if leaders is not None:
        group = tl.load(row_hash + row) % groups
        tl.atomic_max(leaders + probe.to(tl.int64) * groups + group, score, mask=wanted, sem="relaxed")


class Standings:
    """The state of a race.

    Rows fall into groups by a hash of their identity, and each probe has a best score in each group.
    The best K of those belong to K distinct identities, so the lowest of them is a safe cut.
    """

    def __init__(self, race: Race, probes: int, rows: Tensor, host_rows: Ints) -> None:
        self._race = race
        self.leaders = rows.new_full((probes, _GROUPS_PER_RANK * race.depth), -math.inf, dtype=torch.float64)
        self._best = self._kth = self.leaders[:, 0].clone()
        self._floors = self._best if race.floors is None else uploaded(race.floors)
        self.people = (None, None) if race.people is None else tuple(map(uploaded, race.people))
        self.row_hash = torch.arange(int(host_rows[-1]) + 1, dtype=torch.int32, device=rows.device)
        if race.identities is not None and race.identities.null_count < len(race.identities):
            self.row_hash[rows] = uploaded(hashes(race.identities, host_rows))

    def cuts(self) -> Tensor:
        """What a later row must reach, now that `leaders` have changed."""
        ranked = self.leaders.sort(dim=1).values
        self._best, self._kth = ranked[:, -1], ranked[:, -self._race.depth]
        return self._best.minimum(self._floors.maximum(self._kth))

    def cuts_in_hindsight(self) -> Tensor:
        """What a row that came earlier must reach."""
        lowest = self._floors if self._race.in_order else self._floors.maximum(self._kth)
        return self._best.minimum(lowest)


class Survivors:
    """A buffer of pairs, and the cuts as they stand."""

    def __init__(self, cuts: Floats, capacity: int, standings: Standings | None) -> None:
        self.cuts = self._given_cuts = uploaded(cuts)
        self._standings = standings
        probe, row = self.cuts.new_empty((2, capacity), dtype=torch.int32)
        self._kept = GpuPairs(probe, row, self.cuts.new_empty(capacity))
        self.count = self.cuts.new_zeros(1, dtype=torch.int64)

    def keep(self, pairs: GpuPairs) -> None:
        """Add those of `pairs` that reach their cut. There must be room for all."""
        standings = self._standings
        race: tuple[Tensor, ...] = None, None, None, None, 0
        if standings:
            race = *standings.people, standings.row_hash, standings.leaders, standings.leaders.shape[1]
        grid, size = programs(len(pairs.score), 512)
        keep_kernel[grid](*pairs, len(pairs.score), self.cuts, *self._kept, self.count, *race, size, **FUSED)
        if standings:
            self.cuts = self._given_cuts.maximum(standings.cuts())

    def emptied(self) -> GpuPairs:
        """The pairs that still matter, until the next `keep`. The buffer starts again."""
        count = int(self.count)
        pairs = GpuPairs(*(column[:count] for column in self._kept))
        self.count.zero_()
        if self._standings:
            needed = pairs.score >= self._standings.cuts_in_hindsight()[pairs.probe]
            return pairs.take(needed.nonzero()[:, 0])
        return pairs

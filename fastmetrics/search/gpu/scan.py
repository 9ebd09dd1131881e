"""The scan on a GPU: screen, list, score and keep, a step at a time. Only survivors reach the host."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.tensors import Tensor, is_tensor
from fastmetrics.search.exact import SIMILARITIES, Pairs, Vectors
from fastmetrics.search.gpu.exact import score_pairs
from fastmetrics.search.gpu.memory import fetched, is_resident, uploaded
from fastmetrics.search.gpu.screen import TensorCoreScreen, whole_tiles
from fastmetrics.search.gpu.survivors import GpuPairs, Standings, Survivors
from fastmetrics.search.int8 import MAX_WIDTH as INT8_MAX_WIDTH
from fastmetrics.search.ladder import Ladder
from fastmetrics.search.race import Race
from fastmetrics.search.scan import exact_scores

STEP_PAIRS = 1 << 31  # at a bit each, 256 MB of marks
STEP_BYTES = 1 << 28  # of quantised rows, and of rows that come from the host at a time
FIRST_PAIRS = 1 << 19  # in the first step of a race, where all pass


class _Span(NamedTuple):
    """A stretch of the gallery, on the GPU."""

    values: Tensor
    first: int
    rows: Ints  # to scan, counted from `first`


class GpuScan:
    raises_cuts = True

    def __init__(self, probes: Vectors, similarity: str, capacity: int) -> None:
        """`capacity` is the number of survivors that a buffer holds."""
        count, width = probes.values.shape
        if width > INT8_MAX_WIDTH:
            raise InputError(
                f"Embeddings of width {width:,} are past the GPU's limit of {INT8_MAX_WIDTH:,}. Use the CPU."
            )
        self._given, self._name, self._similarity = probes, similarity, SIMILARITIES[similarity]
        self._probes = uploaded(probes.values)
        self._screen = TensorCoreScreen(Vectors(self._probes, probes.norms), self._similarity)
        self._capacity = max(capacity, count)  # one row's pairs always fit
        self._most_rows = max(min(STEP_PAIRS // whole_tiles(count), STEP_BYTES // whole_tiles(width)), 1)

    def reaching(self, gallery: Vectors, rows: Ints, cuts: Floats, race: Race | None = None) -> Iterator[Pairs]:
        spans = [_Span(uploaded(gallery.values), 0, rows)] if race else _spans(gallery, rows)
        for span in spans:
            for pairs in self._survivors(span, cuts, race):
                order = (pairs.probe.long() << 32 | pairs.row).argsort()
                probe, row, score = (column.cpu().numpy() for column in pairs.take(order))
                yield Pairs(probe, row + np.int32(span.first) if span.first else row, score)

    def count(self, gallery: Vectors, rows: Ints, ladder: Ladder, *, dense: bool) -> Ints:
        starts, rungs = map(uploaded, ladder)
        tallest = int(np.diff(ladder.starts).max())
        counts = starts.new_zeros(len(rungs))
        for span in _spans(gallery, rows):
            for pairs in self._survivors(span, ladder.lowest, None):
                counts += torch.bincount(_first_reached(pairs, starts, rungs, tallest), minlength=len(rungs))
        return np.asarray(counts.cpu().numpy())

    def score(self, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
        probes = self._given._replace(values=self._probes) if is_tensor(gallery.values) else self._given
        return exact_scores(self._name, probes, gallery, probe, row)

    def _survivors(self, span: _Span, cuts: Floats, race: Race | None) -> Iterator[GpuPairs]:
        """The pairs of `span` that matter, a buffer at a time. Each buffer has later rows than the one before."""
        rows = uploaded(span.rows).int()
        capacity = min(self._capacity, len(rows) * len(cuts))
        survivors = Survivors(cuts, capacity, Standings(race, len(cuts), rows, span.rows) if race else None)
        passed = rows.new_empty((2, capacity))
        done, size = 0, self._most_rows
        while done < len(rows):
            if race:  # the rows seen at most double in a step, so few more pass than raise a cut
                size = min(size, max(race.seen + done, FIRST_PAIRS // len(cuts), 1))
            step = rows[done : done + size]
            listed = torch.zeros_like(survivors.count)
            self._screen.list_marked(self._screen.mark(span.values, step, survivors.cuts), step, passed, listed)
            count, waiting = torch.cat([listed, survivors.count]).tolist()

            half_full = len(step) * capacity // (2 * count + 1)  # the rows whose pairs would half fill the buffer
            size = min(max(half_full, 1), self._most_rows)
            if count > capacity:
                continue  # the same rows again, in smaller steps
            if waiting + count > capacity:
                yield survivors.emptied()
            if count:
                probe, row = passed[0, :count], passed[1, :count]
                scores = score_pairs(self._similarity, self._probes, span.values, probe, row)
                survivors.keep(GpuPairs(probe, row, scores))
            done += len(step)
        yield survivors.emptied()


def _spans(gallery: Vectors, rows: Ints) -> Iterator[_Span]:
    """A gallery on the host comes over in stretches, each while the one before is scanned."""
    if is_resident(gallery.values):
        yield _Span(gallery.values, 0, rows)
        return
    stretch = (rows - rows[0]) // max(STEP_BYTES // gallery.values[0].nbytes, 1)
    groups = np.split(rows, np.flatnonzero(np.diff(stretch)) + 1)
    blocks = fetched(gallery.take(slice(own[0], own[-1] + 1)) for own in groups)
    for own, block in zip(groups, blocks, strict=True):
        yield _Span(block.values, int(own[0]), own - own[0])


def _first_reached(pairs: GpuPairs, starts: Tensor, rungs: Tensor, tallest: int) -> Tensor:
    """The highest rung that each pair reaches, by bisection. All reach their probe's lowest."""
    low, high = starts[pairs.probe], starts[pairs.probe + 1] - 1
    for _ in range(tallest.bit_length()):
        middle = (low + high) // 2
        reached = pairs.score >= rungs[middle]
        low, high = torch.where(reached, low, middle + 1), torch.where(reached, middle, high)
    return low

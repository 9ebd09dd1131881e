"""One pass over gallery rows, keeping each probe's best."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Ints
from fastmetrics.face.faces import Faces, no_keys
from fastmetrics.face.nearest.top_rows import TopRows
from fastmetrics.face.reader import FaceState
from fastmetrics.io.arrow import take
from fastmetrics.search.devices import Device, Scan, pieces_of
from fastmetrics.search.exact import Pairs
from fastmetrics.search.race import Race

_ENTRIES_PER_PART = 100  # what a part of the ids counts as even if it is empty, so that such parts are swept up
_FEW_IDS = 100_000  # not worth pruning


class RowIds(NamedTuple):
    row: Ints
    id: pa.Array


def ids_of(parts: list[RowIds], rows: Ints) -> pa.Array:
    known = np.concatenate([np.empty(0, np.int64), *(part.row for part in parts)])
    if not len(known):
        return no_keys(len(rows))
    order = np.argsort(known, kind="stable")
    places = order[np.minimum(known.searchsorted(rows, sorter=order), len(known) - 1)]
    return take(pa.concat_arrays([part.id for part in parts]), np.where(known[places] == rows, places, -1))


@dataclass(kw_only=True)
class NearestState(FaceState):
    top: TopRows
    searched: int = 0
    ids: list[RowIds] = field(default_factory=list)  # of every row that has been among some probe's best

    def ids_of_the_best(self) -> list[RowIds]:
        """`ids` without the rows that have since been beaten."""
        rows = np.unique(self.top.row)
        return [RowIds(rows, ids_of(self.ids, rows))]


class _Piece(NamedTuple):
    block: Faces
    rows: Ints
    first: int  # how many rows come before


class Search:
    def __init__(self, state: NearestState, device: Device, scan: Scan) -> None:
        """The search changes `state`, to which it first gives its own copy of the heaps."""
        self._state = state
        self._device = device
        self._scan = scan
        self._probes, self._depth = state.top.row.shape
        self._ids_held = sum(len(part.row) + _ENTRIES_PER_PART for part in state.ids)
        state.top = state.top.copy()

    def run(self, blocks: Iterable[Faces]) -> None:
        self._device.sweep(self._search, blocks)

    def _search(self, blocks: Iterable[Faces]) -> None:
        compared = self._device.map(self._compare, self._pieces(blocks), lambda piece: len(piece.rows) * self._probes)
        for block, pairs in compared:
            self._state.top.add(pairs._replace(row=block.row[pairs.row]))
            if block.id.null_count < len(block.id):
                self._keep_ids(block, np.unique(pairs.row))

    def _pieces(self, blocks: Iterable[Faces]) -> Iterator[_Piece]:
        state = self._state
        for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
            assert block is not None
            every_row = np.arange(len(block.row))
            for rows in pieces_of(every_row, self._device, self._probes, state.searched, last=following is None):
                yield _Piece(block, rows, state.searched)
                state.searched += len(rows)

    def _compare(self, piece: _Piece) -> Iterator[tuple[Faces, Pairs]]:
        race = Race(self._depth, piece.first)
        for pairs in self._scan.reaching(piece.block.vectors, piece.rows, self._state.top.cuts, race):
            yield piece.block, pairs

    def _keep_ids(self, block: Faces, places: Ints) -> None:
        state = self._state
        state.ids.append(RowIds(block.row[places], take(block.id, places)))
        self._ids_held += len(places) + _ENTRIES_PER_PART
        if self._ids_held > 4 * state.top.row.size + _FEW_IDS:
            state.ids = state.ids_of_the_best()
            self._ids_held = len(state.ids[0].row)

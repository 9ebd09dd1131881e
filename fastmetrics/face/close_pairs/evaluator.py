"""The function, and the evaluator behind it. One set streams, and gives the left rows; the right rows are held."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Ints
from fastmetrics.core.declaring import Source
from fastmetrics.core.rows import Rows
from fastmetrics.core.signatures import takes
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.saving import Schema
from fastmetrics.engine.state import first_rows
from fastmetrics.face.close_pairs.options import ClosePairsOptions
from fastmetrics.face.faces import Faces
from fastmetrics.face.held import HeldFaces
from fastmetrics.face.nearest.search import RowIds, ids_of
from fastmetrics.face.reader import GALLERY, PROBES, FaceReader, FaceState
from fastmetrics.io.arrow import make_table, take
from fastmetrics.io.listing import require_one_order
from fastmetrics.io.spill import Room, gathered_table
from fastmetrics.matching.buckets import Buckets, KeyedRun, key_ranges, key_sizes, read
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.report import Report
from fastmetrics.search.devices import Device, Scan, device_of
from fastmetrics.search.exact import PANEL, Pairs

_SHARE_OF_MEMORY = 0.3  # for the pairs as they are found, and again for the result
_ROWS_PER_KEY = 16
_PAIRS_AT_A_TIME = 1 << 18


@dataclass(kw_only=True)
class CloseState(FaceState):
    pairs: Buckets = field(default_factory=Buckets)  # by ranges of the left row; the right is a place among the held
    ids: list[RowIds] = field(default_factory=list)  # of the left rows


class _Tile(NamedTuple):
    block: Faces
    rows: Ints
    band: int  # the first of the held rows


class _ClosePairs(Evaluator[ClosePairsOptions, HeldFaces, CloseState]):
    schema = Schema("close-pairs", ClosePairsOptions, HeldFaces, CloseState)
    streamed = Input(None, "embeddings", GALLERY)
    fixed_name = "held rows"
    _streams_held = False  # the held rows themselves, numbered by their places, so only a triangle need be compared

    def __init__(self, held: Input, options: ClosePairsOptions) -> None:
        self._begin(options, HeldFaces.read(FaceReader(options, embeddings=True), [held]))

    def _prepare(self) -> None:
        self._reader = FaceReader(self.options, embeddings=True)

    @functools.cached_property
    def _device(self) -> Device:
        return device_of(self.options)

    @functools.cached_property
    def _scans(self) -> dict[int, Scan]:
        """Of each band of the held rows."""
        height, vectors = self._device.tile_rows, self._fixed.faces.vectors
        bands = range(0, len(self._fixed), height)
        return {band: self._device.scan(vectors.take(slice(band, band + height))) for band in bands}

    def _block_bytes(self) -> int:
        return self._device.block_bytes

    def _new_state(self) -> CloseState:
        return CloseState(width=self._fixed.faces.width)

    def _absorb(self, state: CloseState, blocks: Iterable[Faces]) -> None:
        def search(some: Iterable[Faces]) -> None:
            size = self._device.tile_rows
            for tile, pairs in self._device.map(self._compare, self._tiles(some), lambda tile: len(tile.rows) * size):
                self._keep_pairs(tile, pairs, state)

        self._device.sweep(search, blocks)

    def _tiles(self, blocks: Iterable[Faces]) -> Iterator[_Tile]:
        height = self._device.tile_rows
        step = max(self._device.pairs_at_once // min(height, len(self._fixed)), PANEL)
        for block in blocks:
            for start in range(0, len(block.row), step):
                rows = np.arange(start, min(start + step, len(block.row)))
                first = block.row[start] if self._streams_held else 0
                yield from (_Tile(block, rows, band) for band in self._scans if band + height > first)

    def _compare(self, tile: _Tile) -> Iterator[tuple[_Tile, Pairs]]:
        height = min(self._device.tile_rows, len(self._fixed) - tile.band)
        cuts = np.full(height, np.nextafter(self.options.sign * (self.options.threshold or 0.0), np.inf))
        for pairs in self._scans[tile.band].reaching(tile.block.vectors, tile.rows, cuts):
            yield tile, pairs

    def _keep_pairs(self, tile: _Tile, pairs: Pairs, state: CloseState) -> None:
        if not len(pairs.score):
            return
        block = tile.block
        rows = {"left": block.row[pairs.row], "right": pairs.probe + np.int64(tile.band), "score": pairs.score}
        keys = (rows["left"] // _ROWS_PER_KEY).astype(np.int32)
        state.pairs.add(KeyedRun.of(keys, rows), self._room(_SHARE_OF_MEMORY))
        if block.id.null_count < len(block.id):
            places = np.unique(pairs.row)
            state.ids.append(RowIds(block.row[places], take(block.id, places)))

    def _report(self, states: list[CloseState]) -> Report:
        table = gathered_table(self._tables(states), Room.of(self.options, _SHARE_OF_MEMORY))
        held = self._fixed
        counts = {"rows": len(held), "dropped": held.dropped}
        if self.options.against is not None:
            counts = {"rows": sum(state.kept for state in states), "dropped": sum(state.dropped for state in states)}
            counts |= {"against": len(held), "against_dropped": held.dropped}
        return Report(self.task, self.options.defining(), {}, counts, {"pairs": table}, [])

    def _tables(self, states: list[CloseState]) -> Iterator[pa.Table]:
        """By the left row and then the right. The first is empty."""
        held, is_one_set = self._fixed.faces, self.options.against is None
        has_right_ids = held.id.null_count < len(held.id)
        has_left_ids = has_right_ids if is_one_set else any(state.ids for state in states)

        def table(rows: Rows, start: int, state: CloseState) -> pa.Table:
            left = held.row[rows["left"]] if self._streams_held else rows["left"] + start
            right = held.row[rows["right"]]
            kept = np.flatnonzero(left < right) if is_one_set else np.arange(len(left))
            kept = kept[np.lexsort([right[kept], left[kept]])]
            found = {"left": left[kept], "right": right[kept], "score": self.options.sign * rows["score"][kept]}
            if has_left_ids and is_one_set:
                found["left_id"] = take(held.id, held.row.searchsorted(left[kept]))
            elif has_left_ids:
                found["left_id"] = ids_of(state.ids, rows["left"][kept])
            if has_right_ids:
                found["right_id"] = take(held.id, rows["right"][kept])
            return make_table(found)

        yield table({"left": np.empty(0, int), "right": np.empty(0, int), "score": np.empty(0)}, 0, states[0])
        for start, state in zip(first_rows(states), states, strict=True):
            for keys in key_ranges(key_sizes(state.pairs.runs), _PAIRS_AT_A_TIME):
                if rows := read(state.pairs.runs, keys)[1]:
                    yield table(rows | {"score": rows["score"].astype(float)}, start, state)

    @classmethod
    def peek(cls, source: Source, side: int, options: ClosePairsOptions) -> Iterator[object]:
        return FaceReader(options, embeddings=True).peek(Input(source, "embeddings", side))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: ClosePairsOptions) -> Iterator[Facts]:
        return iter(())


@takes(ClosePairsOptions)
def close_pairs(embeddings: Source, options: ClosePairsOptions) -> pa.Table:
    """Every pair of rows whose exact score is above `threshold`, once. With `against`, each has a row of both sets.

    An input is a bare array, or has the column `embedding` and optionally `id`. docs/nearest.md has the details.

    >>> close_pairs([[1.0, 0.0], [0.0, 1.0], [1.0, 0.1]], threshold=0.9)["right"].to_pylist()
    [2]
    """
    for source in (embeddings, options.against):  # the result names rows by their position
        require_one_order(source)
    is_one_set = options.against is None
    held = Input(embeddings, "embeddings", GALLERY) if is_one_set else Input(options.against, "against", PROBES)
    evaluator = _ClosePairs(held, options)
    if is_one_set and options.cluster is None:
        evaluator._streams_held = True
        evaluator._reader = FaceReader(dataclasses.replace(options, embedding="embedding", id=""), embeddings=True)
        embeddings = {"embedding": evaluator._fixed.faces.vectors.values}
    report = evaluator.evaluate(embeddings)
    return report.tables["pairs"].replace_schema_metadata({name: str(count) for name, count in report.counts.items()})

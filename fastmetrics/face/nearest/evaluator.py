"""The function, and the evaluator behind it."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.core.signatures import takes
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.saving import Schema
from fastmetrics.engine.state import first_rows
from fastmetrics.face.faces import Faces
from fastmetrics.face.held import HeldFaces
from fastmetrics.face.nearest.options import NearestOptions
from fastmetrics.face.nearest.search import NearestState, Search, ids_of
from fastmetrics.face.nearest.top_rows import TopRows
from fastmetrics.face.reader import GALLERY, PROBES, SIDE_NAMES, FaceReader
from fastmetrics.io.arrow import make_table, take
from fastmetrics.io.listing import require_one_order
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.report import Report
from fastmetrics.search.devices import Device, Scan, device_of

_BYTES_PER_RESULT = 48  # in the heaps and in the table


class _Nearest(Evaluator[NearestOptions, HeldFaces, NearestState]):
    """An evaluator, so that clusters and checkpoints work as they do for any task."""

    schema = Schema("nearest", NearestOptions, HeldFaces, NearestState)
    streamed = Input(None, "gallery", GALLERY)
    fixed_name = "probes"

    def __init__(self, probes: Source, options: NearestOptions) -> None:
        held = HeldFaces.read(FaceReader(options, embeddings=True), [Input(probes, "probes", PROBES)])
        size = _BYTES_PER_RESULT * options.k * len(held)
        if size > options.memory_bytes:
            raise InputError(
                f"{options.k:,} rows for each of {len(held):,} probes need {size / 1e6:,.1f} MB, past the budget "
                f"of {options.memory_bytes / 1e6:,.1f} MB. Raise `memory`, or lower `k`."
            )
        self._begin(options, held)

    def _prepare(self) -> None:
        self._reader = FaceReader(self.options, embeddings=True)

    @functools.cached_property
    def _device(self) -> Device:
        return device_of(self.options)

    @functools.cached_property
    def _scan(self) -> Scan:
        return self._device.scan(self._fixed.faces.vectors)

    def _block_bytes(self) -> int:
        return self._device.block_bytes

    def _new_state(self) -> NearestState:
        return NearestState(width=self._fixed.faces.width, top=TopRows.empty(len(self._fixed), self.options.k))

    def _absorb(self, state: NearestState, blocks: Iterable[Faces]) -> None:
        Search(state, self._device, self._scan).run(blocks)

    def _compacted(self, state: NearestState) -> NearestState:
        return dataclasses.replace(state, ids=state.ids_of_the_best())

    def _report(self, states: list[NearestState]) -> Report:
        probes = self._fixed.faces
        size = sum(state.kept for state in states)
        if not size:
            raise InputError("gallery: it is empty, or has no usable row. Check the input.")
        top, ids = _best_of_all(states)
        depth = min(self.options.k, size)
        probe = np.repeat(np.arange(len(probes.row)), depth)
        rank = np.tile(np.arange(depth), len(probes.row))
        table = {
            "probe": probes.row[probe],
            "rank": rank + 1,
            "row": top.row[:, :depth].reshape(-1),
            "score": self.options.sign * top.score[:, :depth].reshape(-1),
        }
        if probes.id.null_count < len(probes.id):
            table["probe_id"] = take(probes.id, probe)
        if ids.null_count < len(ids):
            table["id"] = take(ids, probe * self.options.k + rank)
        counts = {
            "gallery": size,
            "probes": len(probes.row),
            "gallery_dropped": sum(state.dropped for state in states),
            "probes_dropped": self._fixed.dropped,
        }
        return Report(self.task, self.options.defining(), {}, counts, {"nearest": make_table(table)}, [])

    @classmethod
    def peek(cls, source: Source, side: int, options: NearestOptions) -> Iterator[object]:
        return FaceReader(options, embeddings=True).peek(Input(source, SIDE_NAMES[side], side))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: NearestOptions) -> Iterator[Facts]:
        return iter(())


def _best_of_all(states: list[NearestState]) -> tuple[TopRows, pa.Array]:
    """Each probe's best rows, best first; and their ids, probe after probe."""
    tops = [state.top.best_first() for state in states]
    ids = pa.concat_arrays([ids_of(state.ids, top.row.reshape(-1)) for state, top in zip(states, tops, strict=True)])
    if len(states) == 1:
        return tops[0], ids
    probes, k = tops[0].row.shape
    scores = np.hstack([top.score for top in tops])
    rows = np.hstack([top.row + start for top, start in zip(tops, first_rows(states), strict=True)])
    best = np.argsort(-scores, kind="stable")[:, :k]  # which leaves equal scores in the order of their rows
    shard, rank = np.divmod(best, k)
    places = (shard * probes + np.arange(probes)[:, None]) * k + rank
    top = TopRows(np.take_along_axis(scores, best, 1), np.take_along_axis(rows, best, 1))
    return top, take(ids, places.reshape(-1))


@takes(NearestOptions)
def nearest(gallery: Source, probes: Source, options: NearestOptions) -> pa.Table:
    """Each probe's `k` best gallery rows by exact float64 score, the earlier row first among equals.

    Both inputs are bare arrays, or have the column `embedding` and optionally `id`. docs/nearest.md has the details.

    >>> nearest([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]], [[0.1, 0.9]], k=2)["row"].to_pylist()
    [1, 2]
    """
    for source in (gallery, probes):  # the result names rows by their position
        require_one_order(source)
    report = _Nearest(probes, options).evaluate(gallery)
    counts = {name: str(count) for name, count in report.counts.items()}
    return report.tables["nearest"].replace_schema_metadata(counts)

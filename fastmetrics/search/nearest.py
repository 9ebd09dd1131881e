"""Each probe's exact nearest rows of a gallery. No identities are needed."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Ints
from fastmetrics.core.backlog import Backlog
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source, takes
from fastmetrics.core.progress import Progress
from fastmetrics.evaluator import Evaluator, Facts
from fastmetrics.io import columns
from fastmetrics.io.arrow import TEXT, make_table, take
from fastmetrics.io.listing import require_one_order
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.io.state import Record
from fastmetrics.report.report import Report
from fastmetrics.search.devices import device_of
from fastmetrics.search.embeddings import embedding_column, joined, measured, read_embeddings
from fastmetrics.search.exact import Pairs, Vectors
from fastmetrics.search.options import NearestOptions
from fastmetrics.search.race import Race
from fastmetrics.search.top_rows import TopRows

GALLERY, PROBES = 0, 1
_BYTES_PER_RESULT = 48  # in the heaps and in the table


class _Block(NamedTuple):
    """Usable rows of one side."""

    vectors: Vectors
    row: Ints  # each one's number in its source, counting dropped rows too
    ids: pa.Array

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        vectors, rows, ids = zip(*parts, strict=True)
        return cls(joined(vectors), np.concatenate(rows), pa.concat_arrays(list(ids)))


class _Reader:
    def __init__(self, options: NearestOptions, side: int, width: int | None = None) -> None:
        self._options, self._side, self._width = options, side, width
        self.rows = self.usable = 0

    def blocks(self, source: Source, progress: Progress) -> Iterator[_Block]:
        options, device = self._options, device_of(self._options)
        name = options.column("id", self._side)
        wanted = {
            "embedding": embedding_column(options, self._side),
            "id": Column(name, required=name not in ("id", "")),
        }
        for batch in batches(source, Request.of(wanted, options, "embedding"), ("gallery", "probes")[self._side]):
            vectors, usable = read_embeddings(batch, self._width, options, device)
            self._width = self._width or vectors.values.shape[1] or None
            block = _Block(vectors, np.arange(self.rows, self.rows + len(batch)), columns.keys(batch, "id"))
            if not usable.all():
                kept = np.flatnonzero(usable)
                block = _Block(vectors.take(kept), block.row[kept], take(block.ids, kept))
            self.rows += len(batch)
            self.usable += len(block.row)
            progress.advance(len(batch), batch.done)
            if len(block.row):
                yield block


class _Names:
    """The ids of the gallery rows that are among some probe's best."""

    def __init__(self) -> None:
        self._rows: list[Ints] = []  # ascending
        self._ids: list[pa.Array] = []
        self._count = 0

    def add(self, block: _Block, places: Ints, top: TopRows) -> None:
        if block.ids.null_count == len(block.ids):
            return
        places = np.unique(places)
        self._rows.append(block.row[places])
        self._ids.append(take(block.ids, places))
        self._count += len(places) + 100  # so that many empty parts are also swept up
        if self._count > 4 * top.row.size + 100_000:
            rows = np.unique(top.row)
            self._rows, self._ids, self._count = [rows], [self.of(rows)], len(rows)

    def of(self, rows: Ints) -> pa.Array:
        known = np.concatenate([np.empty(0, np.int64), *self._rows])
        if not len(known):
            return pa.nulls(len(rows), TEXT)
        order = np.argsort(known, kind="stable")
        places = order[np.minimum(known.searchsorted(rows, sorter=order), len(known) - 1)]
        return take(pa.concat_arrays(self._ids), np.where(known[places] == rows, places, -1))


class _Found(NamedTuple):
    """The best rows of one part of the gallery, best first for each probe."""

    top: TopRows
    ids: pa.Array  # of `top.row`, flat
    counts: dict[str, int]


class _Search:
    """One pass over one part of the gallery."""

    def __init__(self, probes: Vectors, options: NearestOptions) -> None:
        self._options, self._probes, self._seen = options, len(probes.norms), 0
        self._device = device_of(options)
        self._scan = self._device.scan(probes)
        self._top, self._names = TopRows.empty(self._probes, options.k), _Names()

    def run(self, blocks: Iterable[_Block]) -> tuple[TopRows, pa.Array]:
        backlog = Backlog(lambda block: block.vectors.values.nbytes + 4096, _Block.join, self._device.block_bytes)

        def large_blocks() -> Iterator[_Block]:
            yield from backlog.feed(blocks)
            yield from backlog.rest()

        self._device.sweep(self._search, large_blocks())
        self._top.sort()
        return self._top, self._names.of(self._top.row.reshape(-1))

    def _search(self, blocks: Iterable[_Block]) -> None:
        compared = self._device.map(self._compare, self._pieces(blocks), lambda piece: len(piece[1]) * self._probes)
        for block, pairs in compared:
            self._top.add(pairs._replace(row=block.row[pairs.row]))
            self._names.add(block, pairs.row, self._top)

    def _pieces(self, blocks: Iterable[_Block]) -> Iterator[tuple[_Block, Ints, Race]]:
        for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
            assert block is not None
            start, total = 0, len(block.row)
            while start < total:
                size = min(self._device.piece_rows(self._probes, self._seen, total, last=not following), total - start)
                yield block, np.arange(start, start + size), Race(self._options.k, self._seen)
                start += size
                self._seen += size

    def _compare(self, piece: tuple[_Block, Ints, Race]) -> Iterator[tuple[_Block, Pairs]]:
        block, rows, race = piece
        for pairs in self._scan.reaching(block.vectors, rows, self._top.cuts, race):
            yield block, pairs


class _Nearest(Evaluator[NearestOptions, _Found]):
    """An evaluator, so that a cluster can share the gallery out."""

    task = "nearest"
    options_type = NearestOptions

    def __init__(self, probes: Source, options: NearestOptions) -> None:
        reader = _Reader(options, PROBES)
        blocks = list(reader.blocks(probes, Progress("", enabled=False)))
        if not blocks:
            raise InputError("probes: it is empty, or has no usable row. Check the input.")
        if (size := _BYTES_PER_RESULT * options.k * reader.usable) > options.memory_bytes:
            raise InputError(
                f"{options.k:,} rows for each of {reader.usable:,} probes need {size / 1e6:,.1f} MB, past the budget "
                f"of {options.memory_bytes / 1e6:,.1f} MB. Raise `memory`, or lower `k`."
            )
        vectors, rows, ids = _Block.join(blocks)
        self._begin(options, {"values": vectors.values, "row": rows, "id": ids, "rows": reader.rows})

    @classmethod
    def peek(cls, source: Source, side: int, options: NearestOptions) -> Iterator[object]:
        return _Reader(options, side).blocks(source, Progress("", enabled=False))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: NearestOptions) -> Iterator[Facts]:
        return iter(())

    def _extend(self, part: _Found | None, source: Source, progress: Progress) -> _Found:
        assert part is None  # the gallery comes in one update
        probes = measured(self._fixed["values"])
        reader = _Reader(self.options, GALLERY, probes.values.shape[1])
        top, ids = _Search(probes, self.options).run(reader.blocks(source, progress))
        return _Found(top, ids, {"rows": reader.rows, "usable": reader.usable})

    def _report(self, parts: list[_Found]) -> Report:
        top, ids, counts = parts[0] if len(parts) == 1 else _merged(parts)
        if not counts["usable"]:
            raise InputError("gallery: it is empty, or has no usable row. Check the input.")
        probes, depth = len(top.row), min(self.options.k, counts["usable"])
        probe, rank = np.repeat(np.arange(probes), depth), np.tile(np.arange(depth), probes)
        table = {
            "probe": self._fixed["row"][probe],
            "rank": rank + 1,
            "row": top.row[:, :depth].reshape(-1),
            "score": self.options.sign * top.score[:, :depth].reshape(-1),
        }
        named = {"probe_id": take(self._fixed["id"], probe), "id": take(ids, probe * self.options.k + rank)}
        table |= {name: column for name, column in named.items() if column.null_count < len(column)}
        counts = {
            "gallery": counts["usable"],
            "probes": probes,
            "gallery_dropped": counts["rows"] - counts["usable"],
            "probes_dropped": self._fixed["rows"] - probes,
        }
        return Report(self.task, self.options.defining(), {}, counts, {"nearest": make_table(table)}, [])

    def _dump(self, part: _Found) -> Iterator[Record]:
        yield from part.top._asdict().items()
        yield "ids", part.ids
        yield "counts", part.counts

    def _load(self, records: Iterator[Record]) -> _Found:
        stored = dict(records)
        return _Found(TopRows(stored["score"], stored["row"]), stored["ids"], stored["counts"])


def _merged(parts: list[_Found]) -> _Found:
    """The best of consecutive parts. A stable sort leaves equal scores in the order of their rows."""
    probes, k = parts[0].top.row.shape
    starts = np.cumsum([0, *(part.counts["rows"] for part in parts)])
    scores = np.hstack([part.top.score for part in parts])
    rows = np.hstack([part.top.row + start for part, start in zip(parts, starts, strict=False)])
    best = np.argsort(-scores, kind="stable")[:, :k]
    part, rank = np.divmod(best, k)
    places = (part * probes + np.arange(probes)[:, None]) * k + rank
    return _Found(
        TopRows(np.take_along_axis(scores, best, 1), np.take_along_axis(rows, best, 1)),
        take(pa.concat_arrays([own.ids for own in parts]), places.reshape(-1)),
        {name: sum(own.counts[name] for own in parts) for name in parts[0].counts},
    )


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

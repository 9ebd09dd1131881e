"""Scores that were computed elsewhere, in place of embeddings.

A gallery row's "vector" is then its score for every probe, higher being better and −inf meaning none.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source
from fastmetrics.face.faces import FaceBatch, Faces
from fastmetrics.face.fixed_side import FixedSide
from fastmetrics.face.options import SearchOptions
from fastmetrics.io import columns
from fastmetrics.io.arrow import take
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.listing import require_one_order
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches, whole_array
from fastmetrics.search.exact import Pairs, Vectors
from fastmetrics.search.ladder import Ladder
from fastmetrics.search.race import Race

_REQUEST = {
    "score": Column("score", vector=True, numeric=True),
    "probe": Column("probe", required=False),
    "gallery": Column("gallery", required=False),
    "id": Column("id", required=False),
    "identity": Column("identity", required=False),
}


class Matrix(NamedTuple):
    scores: Array  # (probes, gallery rows)
    keys: dict[str, pa.Array]  # the id and identity of each row's probe, where a table has them

    def require_rows_of(self, probes: Faces) -> None:
        """Rows meet probes by position, so what names them must agree."""
        for role, keys in self.keys.items():
            own = take(keys, np.where(probes.row < len(keys), probes.row, -1))
            for i in pc.indices_nonzero(pc.not_equal(own, probes.keys[role]))[:1].to_pylist():
                raise InputError(
                    f"score_matrix, row {probes.row[i]}: its {role} is {own[i].as_py()!r}, but that probe's is "
                    f"{probes.keys[role][i].as_py()!r}. Put both in one order."
                )


ONE_SHARD = (
    "score_matrix: its scores are counted from the start of one shard, so it cannot serve a second. "
    "Give each shard an evaluator with its own part of the matrix, and merge."
)


def require_one_order_each(gallery: Source, probes: Source, options: SearchOptions) -> None:
    """A matrix meets both inputs by position."""
    for source in (gallery, probes, options.score_matrix):
        require_one_order(source)


class ScoreScan:
    """A `search.devices.Scan` over ready scores."""

    raises_cuts = False

    def reaching(self, gallery: Vectors, rows: Ints, cuts: Floats, race: Race | None = None) -> Iterator[Pairs]:
        first, span = rows[0], rows[-1] + 1 - rows[0]
        dense = span < 2 * len(rows)  # then looking at a few other rows is cheaper than gathering these
        looked_at = np.arange(first, first + span) if dense else rows
        scores = gallery.values.T[:, first : first + span] if dense else gallery.values.T[:, rows]
        lowest = np.maximum(cuts, np.finfo(scores.dtype).min).astype(scores.dtype)  # cuts are scores: no rounding
        probe, place = np.divmod(np.flatnonzero(scores >= lowest[:, None]), len(looked_at))
        wanted = np.isin(looked_at, rows)[place]
        yield self.score(gallery, probe[wanted], looked_at[place[wanted]])

    def count(self, gallery: Vectors, rows: Ints, ladder: Ladder, *, dense: bool) -> Ints:
        return ladder.tally(*self.reaching(gallery, rows, ladder.lowest))

    def score(self, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
        return Pairs(probe.astype(np.int32), row.astype(np.int32), gallery.values[row, probe].astype(np.float64))


class ScoreMatrix:
    """A row for each probe and a column for each gallery row, in their order."""

    def __init__(self, matrix: Array, probes: FixedSide) -> None:
        if matrix.ndim != 2 or len(matrix) != probes.rows or matrix.dtype.kind not in "biuf":
            raise InputError(
                f"score_matrix has shape {matrix.shape} and type {matrix.dtype}, but there are {probes.rows:,} "
                "probes. It needs a row of numbers for each probe, and a column for each gallery row."
            )
        self._matrix = matrix

    def scores(self, batch: FaceBatch, rows: slice) -> Floats:
        """(probes, rows) scores; NaN where there is none."""
        numbers = batch.faces.row[rows]
        if numbers[-1] >= self._matrix.shape[1]:
            raise InputError(f"score_matrix has {self._matrix.shape[1]:,} columns, but the gallery has more rows.")
        block = self._matrix[:, numbers[0] : numbers[-1] + 1]
        return block.astype(np.result_type(block, np.float32), copy=False)

    def check_used(self, rows: int) -> None:
        if rows != self._matrix.shape[1]:
            raise InputError(f"score_matrix has {self._matrix.shape[1]:,} columns, but the gallery has {rows:,} rows.")


class ScoreList:
    """One comparison per row, naming the probe and the gallery row by id (by identity, if they have no id)."""

    def __init__(self, listed: list[Batch], probes: FixedSide) -> None:
        self._probes, self._gallery = len(probes), Codebook()
        names = _names(probes.faces.keys)
        known = Codebook(names)
        if len(known) < len(probes):
            raise InputError("probes: a score list needs a distinct id for each probe. Add an id column.")
        probe, gallery, score = [], [], []
        for batch in listed:
            probe.append(known.find(keys := columns.keys(batch, "probe")))
            for row in np.flatnonzero(probe[-1] == ABSENT)[:1]:
                raise batch.error("probe", row, f"{keys[row].as_py()!r} is not among the probes. Check the ids.")
            gallery.append(self._gallery.add(columns.keys(batch, "gallery")))
            for row in np.flatnonzero(gallery[-1] == ABSENT)[:1]:
                raise batch.error("gallery", row, "is null. Name a gallery row.")
            score.append(columns.numbers(batch, "score").astype(np.float64))
        pairs = np.concatenate(gallery).astype(np.int64) * len(probes) + np.concatenate(probe)
        order = np.argsort(pairs)
        self._pairs, self._scores = pairs[order], np.concatenate(score)[order]
        for twice in self._pairs[1:][np.diff(self._pairs) == 0][:1]:
            row, column = divmod(int(twice), len(probes))
            raise InputError(
                f"score_matrix compares probe {names[column].as_py()!r} with {self._gallery.keys[row].as_py()!r} "
                "more than once. Keep one score for each pair."
            )
        self._starts = np.searchsorted(self._pairs, np.arange(len(self._gallery) + 1) * len(probes))
        self._met = np.zeros(len(self._gallery), bool)

    def scores(self, batch: FaceBatch, rows: slice) -> Floats:
        block = np.full((rows.stop - rows.start, self._probes), np.nan)
        codes = self._gallery.find(_names(batch.faces.keys)[rows])
        for row in np.flatnonzero(codes != ABSENT):
            listed = slice(*self._starts[codes[row] : codes[row] + 2])
            block[row, self._pairs[listed] % self._probes] = self._scores[listed]
        self._met[codes[codes != ABSENT]] = True
        return block.T

    def check_used(self, _: int) -> None:
        for code in np.flatnonzero(~self._met)[:1]:
            name = self._gallery.keys[code].as_py()
            raise InputError(f"score_matrix names {name!r}, which is not in the gallery. Check the ids.")


def _names(keys: dict[str, pa.Array]) -> pa.Array:
    return keys["identity"] if keys["id"].null_count == len(keys["id"]) else keys["id"]


def open_scores(options: SearchOptions, probes: FixedSide) -> ScoreMatrix | ScoreList:
    stored = read_scores(options)
    if isinstance(stored, list):
        return ScoreList(stored, probes)
    stored.require_rows_of(probes.faces)
    return ScoreMatrix(stored.scores, probes)


def read_scores(options: SearchOptions) -> Matrix | list[Batch]:
    """The matrix, or the batches of a list."""
    if (matrix := whole_array(options.score_matrix)) is not None:
        return Matrix(matrix, {})
    stored = list(batches(options.score_matrix, Request.of(_REQUEST, options, "score"), "score_matrix"))
    if not stored:
        raise InputError("score_matrix is empty. Check the input.")
    if all("probe" in batch and "gallery" in batch for batch in stored):
        return stored
    blocks = [columns.vectors(batch, "score") for batch in stored]
    if len({block.shape[1] for block in blocks}) > 1 or (
        blocks[0].shape[1] == 1 and stored[0].columns.keys() & {"probe", "gallery"}
    ):
        raise InputError(
            "score_matrix must be a matrix with equal rows, or a list with the columns probe, gallery and score."
        )
    roles = [role for role in ("id", "identity") if role in stored[0]]
    keys = {role: pa.concat_arrays([columns.keys(batch, role) for batch in stored]) for role in roles}
    return Matrix(np.concatenate(blocks), keys)


def as_vectors(scores: Floats, corner: tuple[int, int], options: SearchOptions) -> tuple[Vectors, int]:
    """Checked scores of the probes and gallery rows from `corner` on, and the number that are missing."""
    scores = scores if options.sign > 0 else -scores
    finite = np.isfinite(scores)
    absent = finite.size - np.count_nonzero(finite)
    if absent and options.missing == "error":
        probe, row = np.argwhere(~finite)[0]
        raise InputError(
            f"score_matrix, probe row {corner[0] + probe}, gallery row {corner[1] + row}: the score is "
            f"{'missing or NaN' if np.isnan(scores[probe, row]) else 'infinite'}. "
            "Give every comparison a finite score, or set missing='drop' to treat such ones as no match."
        )
    values = np.where(finite, scores, -np.inf) if absent else scores
    return Vectors(values.T, np.zeros(scores.shape[1])), int(absent)

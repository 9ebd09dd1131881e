"""Scores that were computed elsewhere, in place of embeddings.

A gallery row's "vector" is then its score for every probe, higher being better and −inf meaning none.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.face.faces import Faces
from fastmetrics.face.held import HeldFaces
from fastmetrics.face.options import SearchOptions
from fastmetrics.io import columns
from fastmetrics.io.arrow import take
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.listing import require_one_order
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches, whole_array
from fastmetrics.search.devices import Cpu, Device, Scan, device_of
from fastmetrics.search.exact import Pairs, Vectors
from fastmetrics.search.ladder import Ladder
from fastmetrics.search.race import Race

ONE_SHARD = (
    "score_matrix: its scores are counted from the start of one shard, so it cannot serve a second. "
    "Give each shard an evaluator with its own part of the matrix, and merge."
)
NOT_SAVED = "A loaded state does not hold its score_matrix. Update a new evaluator, and merge."

_REQUEST = {
    "score": Column("score", vector=True, numeric=True),
    "probe": Column("probe", required=False),
    "gallery": Column("gallery", required=False),
    "id": Column("id", required=False),
    "identity": Column("identity", required=False),
}


def device_for(held: HeldFaces, options: SearchOptions) -> Device:
    """What compares the held faces with others: their embeddings' device, or one that looks scores up."""
    return device_of(options) if held.faces.width else _ReadyScores(options)


class _ReadyScores(Cpu):
    def scan(self, probes: Vectors) -> Scan:
        return _ScoreScan()


class _ScoreScan:
    raises_cuts = False

    def reaching(self, gallery: Vectors, rows: Ints, cuts: Floats, race: Race | None = None) -> Iterator[Pairs]:
        first, stop = rows[0], rows[-1] + 1
        if stop - first < 2 * len(rows):  # looking at a few other rows is cheaper than gathering these
            looked_at = np.arange(first, stop)
            scores = gallery.values.T[:, first:stop]
        else:
            looked_at = rows
            scores = gallery.values.T[:, rows]
        lowest = np.maximum(cuts, np.finfo(scores.dtype).min).astype(scores.dtype)  # cuts are scores: no rounding
        probe, place = np.divmod(np.flatnonzero(scores >= lowest[:, None]), len(looked_at))
        wanted = np.isin(looked_at, rows)[place]
        yield self.score(gallery, probe[wanted], looked_at[place[wanted]])

    def count(self, gallery: Vectors, rows: Ints, ladder: Ladder, *, dense: bool) -> Ints:
        return ladder.tally(*self.reaching(gallery, rows, ladder.lowest))

    def score(self, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
        return Pairs(probe.astype(np.int32), row.astype(np.int32), gallery.values[row, probe].astype(np.float64))


class Matrix(NamedTuple):
    """It meets both inputs by position."""

    scores: Array  # (probes, gallery rows)
    keys: dict[str, pa.Array]  # the id and identity of each row's probe, where a table has them

    def block(self, probes: slice, rows: slice) -> Floats:
        scores = self.scores[probes, rows]
        return scores.astype(np.result_type(scores, np.float32), copy=False)

    def require_rows_of(self, probes: Faces) -> None:
        """What names a row must be what names its probe."""
        for role, keys in self.keys.items():
            stated = take(keys, np.where(probes.row < len(keys), probes.row, -1))
            true = probes.id if role == "id" else probes.identity
            differing = pc.indices_nonzero(pc.not_equal(stated, true))
            if len(differing):
                i = differing[0].as_py()
                raise InputError(
                    f"score_matrix, row {probes.row[i]}: its {role} is {stated[i].as_py()!r}, but that probe's is "
                    f"{true[i].as_py()!r}. Put both in one order."
                )


def require_one_order_each(gallery: Source, probes: Source, options: SearchOptions) -> None:
    for source in (gallery, probes, options.score_matrix):
        require_one_order(source)


class ScoreList:
    """One comparison per row, naming the probe and the gallery row by id (by identity, if they have no id)."""

    def __init__(self, listed: list[Batch], probes: HeldFaces) -> None:
        self._probes = len(probes)
        self.gallery = Codebook()
        names = _names(probes.faces)
        known = Codebook(names)
        if len(known) < len(probes):
            raise InputError("probes: a score list needs a distinct id for each probe. Add an id column.")
        # A pair's number is its gallery row's code times the probes, plus its probe.
        pairs = np.concatenate([self._pair_numbers(batch, known) for batch in listed])
        scores = np.concatenate([columns.numbers(batch, "score").astype(np.float64) for batch in listed])
        order = np.argsort(pairs)
        self._pairs = pairs[order]
        self._scores = scores[order]
        repeated = self._pairs[1:][np.diff(self._pairs) == 0]
        if len(repeated):
            row, probe = divmod(int(repeated[0]), len(probes))
            raise InputError(
                f"score_matrix compares probe {names[probe].as_py()!r} with {self.gallery.keys[row].as_py()!r} "
                "more than once. Keep one score for each pair."
            )
        self._starts = np.searchsorted(self._pairs, np.arange(len(self.gallery) + 1) * len(probes))

    def _pair_numbers(self, batch: Batch, probes: Codebook) -> Ints:
        names = columns.keys(batch, "probe")
        probe = probes.find(names)
        if (probe == ABSENT).any():
            row = int(np.argmax(probe == ABSENT))
            raise batch.error("probe", row, f"{names[row].as_py()!r} is not among the probes. Check the ids.")
        gallery_row = self.gallery.add(columns.keys(batch, "gallery"))
        if (gallery_row == ABSENT).any():
            raise batch.error("gallery", np.argmax(gallery_row == ABSENT), "is null. Name a gallery row.")
        return gallery_row.astype(np.int64) * self._probes + probe

    def codes_of(self, faces: Faces) -> Ints:
        """Each gallery row's code in `gallery`, or ABSENT."""
        return self.gallery.find(_names(faces))

    def block(self, codes: Ints) -> Floats:
        """(probes, rows) scores; NaN where there is none."""
        scores = np.full((len(codes), self._probes), np.nan)
        for row in np.flatnonzero(codes != ABSENT):
            listed = slice(self._starts[codes[row]], self._starts[codes[row] + 1])
            scores[row, self._pairs[listed] % self._probes] = self._scores[listed]
        return scores.T


def _names(faces: Faces) -> pa.Array:
    return faces.identity if faces.id.null_count == len(faces.id) else faces.id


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
    widths = {block.shape[1] for block in blocks}
    is_half_a_list = widths == {1} and ("probe" in stored[0] or "gallery" in stored[0])
    if len(widths) > 1 or is_half_a_list:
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

"""Reading a gallery or probes: identities, ids and embeddings, checked."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.options import Source
from fastmetrics.core.threads import in_stretches
from fastmetrics.face.identities import Placeholders
from fastmetrics.face.options import EmbeddingOptions
from fastmetrics.io import columns
from fastmetrics.io.arrow import TEXT, take, to_arrow, to_numpy
from fastmetrics.io.batch import Batch
from fastmetrics.io.listing import files_of
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches, side_by_side
from fastmetrics.report.slices import slice_columns
from fastmetrics.search.devices import device_of
from fastmetrics.search.embeddings import embedding_column, joined, measured, read_embeddings
from fastmetrics.search.exact import Vectors

GALLERY, PROBES = 0, 1  # the order of the inputs, and so of a column option's names

SAME_INPUT = "The gallery and the probes are the same input, so each probe would match itself. Set `exclude_self`."


class Faces(NamedTuple):
    """Usable rows of a gallery or of the probes."""

    vectors: Vectors
    row: Ints  # each one's number in its source, counting dropped rows too
    keys: dict[str, pa.Array]  # text columns by role: identity, id and the slices

    def take(self, rows: Ints) -> Self:
        keys = {role: take(column, rows) for role, column in self.keys.items()}
        return type(self)(self.vectors.take(rows), self.row[rows], keys)

    def sliced(self, rows: slice) -> Self:
        keys = {role: column[rows] for role, column in self.keys.items()}
        return type(self)(self.vectors.take(rows), self.row[rows], keys)

    @property
    def nbytes(self) -> int:
        return self.vectors.values.nbytes + 100 * len(self.row) + 4096

    def stored(self) -> dict[str, Any]:
        """As values that a state file can hold."""
        return {"values": self.vectors.values, "row": self.row, **self.keys}

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> Self:
        keys = {role: column for role, column in stored.items() if isinstance(column, pa.Array)}
        return cls(measured(stored["values"]), stored["row"], keys)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """A copy of all `parts`, end to end."""
        vectors = joined([part.vectors for part in parts])
        keys = {role: pa.concat_arrays([part.keys[role] for part in parts]) for role in parts[0].keys}
        return cls(vectors, np.concatenate([part.row for part in parts]), keys)


class Input(NamedTuple):
    """A source of faces, and the part that it plays."""

    source: Source
    name: str
    side: int = GALLERY
    labels: Source = None
    distractors: bool = False
    numbered: bool = False  # without an id column, a row's number is its id


class FaceBatch(NamedTuple):
    faces: Faces
    usable: Bools
    labels: Batch  # where the identities come from, for errors
    done: float | None

    def kept(self) -> Faces:
        return self.faces if self.usable.all() else self.faces.take(np.flatnonzero(self.usable))


class FaceReader:
    def __init__(
        self, options: EmbeddingOptions, *, embeddings: bool, width: int | None = None, camera: str | None = None
    ) -> None:
        """With a `camera` column to look for, the task is retrieval, in which the identity −1 marks junk."""
        self._options, self._embeddings, self.width = options, embeddings, width
        self._camera, self._placeholders = camera, Placeholders(options, has_junk=camera is not None)

    def read(self, given: Input, start: int = 0) -> Iterator[FaceBatch]:
        """Batches of faces, numbered from `start`. Without embeddings, their vectors have no width."""
        options, device = self._options, device_of(self._options)
        for stored, labels in self._batches(given):
            count = len(stored)
            if self._embeddings:
                vectors, usable = read_embeddings(stored, self.width, options, device)
                self.width = self.width or vectors.values.shape[1] or None
            else:
                vectors, usable = Vectors(np.empty((count, 0)), np.zeros(count)), np.ones(count, bool)
            keys = self._keys(labels)
            if given.numbered and "id" not in labels:
                keys["id"] = to_arrow(np.arange(start, start + count)).cast(TEXT)
            yield FaceBatch(Faces(vectors, np.arange(start, start + count), keys), usable, labels, stored.done)
            start += count

    def _keys(self, labels: Batch) -> dict[str, pa.Array]:
        def identities(rows: slice) -> pa.Array:
            part = labels if rows == slice(0, len(labels)) else labels.sliced(rows.start, rows.stop)
            return self._placeholders.removed(columns.keys(part, "identity"), part)

        parts = in_stretches(identities, len(labels), self._options.thread_count)
        others = (role for role in labels.request.columns if role not in ("embedding", "identity"))
        keys = {"identity": pa.concat_arrays(parts) if parts[1:] else parts[0]}
        return keys | {role: columns.keys(labels, role) for role in others}

    def _batches(self, given: Input) -> Iterator[tuple[Batch, Batch]]:
        options, side = self._options, given.side
        labels = {
            "identity": Column(options.column("identity", side), required=not given.distractors),
            "id": Column(name := options.column("id", side), required=name not in ("id", "") and not given.distractors),
            **slice_columns(options.by if side == PROBES else ()),
        }
        if self._camera:
            labels["camera"] = Column(self._camera, required=self._camera != "camera" and not given.distractors)
        vector = {"embedding": embedding_column(options, side)} if self._embeddings else {}
        if given.labels is None or not vector:
            request = Request.of(vector | labels, options, "embedding" if vector else "identity")
            source = given.source if given.labels is None else given.labels
            return ((batch, batch) for batch in batches(source, request, given.name))
        names = given.name, f"the labels of {given.name}"
        requests = Request.of(vector, options, "embedding"), Request.of(labels, options, "identity")
        return side_by_side((given.source, given.labels), requests, names, options.column("id", side))


def identities_in(
    given: Input, options: EmbeddingOptions, camera: str | None = None
) -> Iterator[tuple[str, list[Any]]]:
    """An input's part of the evaluation set. Its embeddings are not read."""
    for batch in FaceReader(dataclasses.replace(options, device="cpu"), embeddings=False, camera=camera).read(given):
        yield given.name, [keys for role, keys in batch.faces.keys.items() if role != "id"]


def are_one_input(first: Source, second: Source) -> bool:
    if first is second:
        return True
    files = [[file.real_location for file in files_of(source) or ()] for source in (first, second)]
    return bool(files[0]) and files[0] == files[1]


def no_keys(count: int) -> pa.Array:
    return pa.nulls(count, TEXT)


def unpadded(identities: pa.Array) -> pa.Array | None:
    """The identities without leading zeros, if any has them."""
    if not to_numpy(pc.starts_with(identities.drop_null(), "0")).any():
        return None
    return pc.replace_substring_regex(identities, r"^0+(\d+)$", r"\1")

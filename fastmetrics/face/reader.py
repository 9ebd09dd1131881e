"""Reading a gallery or probes: identities, ids and embeddings, checked."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools
from fastmetrics.core.declaring import Source
from fastmetrics.core.threads import in_stretches
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.intake import Checked, Reader, slices_in
from fastmetrics.engine.state import State
from fastmetrics.face.faces import Faces, no_keys
from fastmetrics.face.identities import Placeholders
from fastmetrics.face.noise import NoiseLists
from fastmetrics.face.options import EmbeddingOptions
from fastmetrics.io import columns
from fastmetrics.io.arrow import TEXT, to_arrow
from fastmetrics.io.batch import Batch
from fastmetrics.io.listing import files_of
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches, side_by_side
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.slices import slice_columns
from fastmetrics.search.devices import device_of
from fastmetrics.search.embeddings import embedding_column, read_embeddings, with_stand_ins
from fastmetrics.search.exact import Vectors
from fastmetrics.search.options import ScanOptions

GALLERY, PROBES = 0, 1  # the order of the inputs, and so of a column option's names
SIDE_NAMES = "gallery", "probes"

SAME_INPUT = "The gallery and the probes are the same input, so each probe would match itself. Set `exclude_self`."


@dataclass(kw_only=True)
class FaceState(State):
    width: int | None = None  # that all embeddings must have, once it is known
    numeric_identities: bool = False  # whether some were stored as numbers


class FaceReader(Reader[Faces, FaceState]):
    options: ScanOptions

    def __init__(self, options: ScanOptions, *, embeddings: bool, camera: str | None = None) -> None:
        """Identities are read if `options` name their column.

        With a `camera` column to look for, the task is retrieval, in which the identity −1 marks junk.
        """
        self.options = options
        self._embeddings = embeddings
        self._camera = camera
        self._placeholders: Placeholders | None = None
        if isinstance(options, EmbeddingOptions):
            self._placeholders = Placeholders(options, has_junk=camera is not None)

    def batches(self, given: Input) -> Iterator[Batch]:
        options = self.options
        labels = self._label_columns(given)
        if not self._embeddings:
            source = given.source if given.labels is None else given.labels
            return batches(source, Request.of(labels, options, "identity"), given.name)
        vector = {"embedding": embedding_column(options, given.side)}
        if given.labels is None:
            return batches(given.source, Request.of(vector | labels, options, "embedding"), given.name)
        requests = Request.of(vector, options, "embedding"), Request.of(labels, options, "identity")
        names = given.name, f"the labels of {given.name}"
        pairs = side_by_side((given.source, given.labels), requests, names, options.column("id", given.side))
        return (dataclasses.replace(stored, labels=labelled) for stored, labelled in pairs)

    def checked(self, batches: Iterable[Batch], given: Input, state: FaceState) -> Iterator[Checked[Faces]]:
        return (self.check(batch, given, state) for batch in batches)

    def check(self, batch: Batch, given: Input, state: FaceState) -> Checked[Faces]:
        labels = labels_of(batch)
        rows = np.arange(batch.number, batch.number + len(batch))
        if self._embeddings:
            vectors, usable = read_embeddings(batch, state.width, self.options, device_of(self.options))
            state.width = state.width or vectors.values.shape[1] or None
        else:
            vectors = Vectors(np.empty((len(rows), 0)), np.zeros(len(rows)))
            usable = np.ones(len(rows), bool)
        if "identity" in labels and given.kind != "distractors":
            state.numeric_identities |= columns.stored_as_numbers(labels, "identity")
        numbered = given.numbered and "id" not in labels
        ids = to_arrow(rows).cast(TEXT) if numbered else columns.keys(labels, "id")
        cameras = columns.keys(labels, "camera") if self._camera else None
        faces = Faces(vectors, rows, self._identities(labels), ids, cameras)
        if self._embeddings and str(self.options.missing) == "miss":
            faces, usable = _with_failures(faces, ~usable, batch), np.ones(len(rows), bool)
        if self._noise is not None:
            usable = usable & ~self._noise.lists(labels)
        return Checked(faces, usable, slices_in(labels, self.by(given)))

    @functools.cached_property
    def _noise(self) -> NoiseLists | None:
        paths = getattr(self.options, "noise", ())
        return NoiseLists(paths, self.options.encoding) if paths else None

    def peek(self, given: Input) -> Iterator[Checked[Faces]]:
        return self.checked(self.batches(given), given, FaceState())

    def evaluation_set(self, given: Input) -> Iterator[Facts]:
        """An input's identities, slices and cameras."""
        roles = list(slice_columns(self.by(given)))
        if self._camera:
            roles.append("camera")
        for batch in self.batches(given):
            yield given.name, [self._identities(batch), *(columns.keys(batch, role) for role in roles)]

    def by(self, given: Input) -> tuple[str, ...]:
        """Slices are of probes."""
        return self.options.by if given.side == PROBES else ()

    def _label_columns(self, given: Input) -> dict[str, Column]:
        """Distractors need no label. Otherwise a column must be there if an option names it."""
        labelled = given.kind != "distractors"
        wanted = {}
        if self._placeholders:
            wanted["identity"] = Column(self.options.column("identity", given.side), required=labelled)
        id_name = self.options.column("id", given.side)
        wanted["id"] = Column(id_name, required=labelled and id_name not in ("id", ""))
        wanted |= slice_columns(self.by(given))
        if self._camera:
            wanted["camera"] = Column(self._camera, required=labelled and self._camera != "camera")
        return wanted

    def _identities(self, labels: Batch) -> pa.Array:
        placeholders = self._placeholders
        if placeholders is None:
            return no_keys(len(labels))

        def of_stretch(rows: slice) -> pa.Array:
            part = labels if rows == slice(0, len(labels)) else labels.sliced(rows.start, rows.stop)
            return placeholders.removed(columns.keys(part, "identity"), part)

        parts = in_stretches(of_stretch, len(labels), self.options.thread_count)
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)


def _with_failures(faces: Faces, failed: Bools, batch: Batch) -> Faces:
    if not faces.width:
        raise batch.error("embedding", 0, "all the first rows are null, which hides the width. Fill them with NaN.")
    return faces._replace(
        vectors=with_stand_ins(faces.vectors, failed) if failed.any() else faces.vectors, failed=failed
    )


def labels_of(batch: Batch) -> Batch:
    """Where a batch's identities come from."""
    return batch if batch.labels is None else batch.labels


def are_one_input(first: Source, second: Source) -> bool:
    if first is second:
        return True
    files = [[file.real_location for file in files_of(source) or ()] for source in (first, second)]
    return bool(files[0]) and files[0] == files[1]

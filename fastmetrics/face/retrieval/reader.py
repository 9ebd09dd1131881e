"""Probes, checked against the gallery."""

from collections.abc import Iterable, Iterator

import numpy as np

from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.tensors import on_host
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.intake import Checked
from fastmetrics.face import ready_scores
from fastmetrics.face.faces import Faces
from fastmetrics.face.reader import PROBES, FaceReader, FaceState, labels_of
from fastmetrics.face.retrieval.gallery import Gallery
from fastmetrics.face.retrieval.options import RetrievalOptions
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import ABSENT
from fastmetrics.io.spelling import Spellings, by_number

_ROWS_THAT_SHOW_A_COPY = 256


class ProbeReader(FaceReader):
    options: RetrievalOptions

    def __init__(self, gallery: Gallery, options: RetrievalOptions) -> None:
        super().__init__(options, embeddings=bool(gallery.faces.width), camera=options.column("camera", PROBES))
        self._gallery = gallery
        self._camera_spellings = Spellings(gallery.cameras.keys, "camera", loosely=by_number)
        self.matrix = None if options.score_matrix is None else _open_matrix(gallery, options)

    def batches(self, given: Input) -> Iterator[Batch]:
        if not self._gallery.faces.width and self.matrix is None:
            raise InputError(ready_scores.NOT_SAVED)
        return super().batches(given)

    def checked(self, batches: Iterable[Batch], given: Input, state: FaceState) -> Iterator[Checked[Faces]]:
        for batch in batches:
            checked = self.check(batch, given, state)
            self._check_against_gallery(checked, labels_of(batch))
            if self.matrix is not None:
                self.matrix.require_rows_of(checked.block)
                if state.rows > len(self.matrix.scores):
                    raise self.wrong_number_of_probes(state.rows)
            yield checked

    def wrong_number_of_probes(self, probes: int) -> InputError:
        assert self.matrix is not None
        return InputError(f"score_matrix has shape {self.matrix.scores.shape}, but there are {probes:,} probes.")

    def _check_against_gallery(self, checked: Checked[Faces], labels: Batch) -> None:
        gallery, probes = self._gallery, checked.block
        if gallery.has_cameras != ("camera" in labels):
            raise InputError(
                "Only one of the gallery and the probes has a camera column. Name both with `camera`, or neither."
            )
        # A probe that is in the gallery shares its camera, so the camera rule leaves it out.
        may_match_itself = not (self.options.exclude_self or gallery.has_cameras)
        links = gallery.linker.link(probes)
        if may_match_itself:
            gallery.linker.refuse_same_images(probes, links, labels, checked.usable)
        gallery.linker.refuse_other_spellings(probes, links, labels, exact_names=self.options.exact_names)
        if may_match_itself and self._are_the_gallery(probes):
            raise InputError(
                "The probes are a copy of the gallery, so each would match itself. "
                "Set `exclude_self`, and pass one input twice or give both an id column."
            )
        if gallery.has_cameras and not self.options.exact_names:
            is_unknown = gallery.cameras.find(probes.camera) == ABSENT
            if first := self._camera_spellings.first_misspelt(probes.camera, is_unknown):
                raise labels.error("camera", *first)

    def _are_the_gallery(self, probes: Faces) -> bool:
        """Whether these first probes repeat the gallery's first rows, among which some share an identity."""
        gallery, person = self._gallery.faces, self._gallery.person
        count = min(len(gallery.row), _ROWS_THAT_SHOW_A_COPY)
        if probes.row[0] or len(probes.row) < count or not probes.width:
            return False
        return (
            np.array_equal(probes.vectors.norms[:count], gallery.vectors.norms[:count])
            and probes.identity[:count] == gallery.identity[:count]
            and len(np.unique(person)) < len(person)
            and np.array_equal(on_host(probes.vectors.values[:count]), on_host(gallery.vectors.values[:count]))
        )


def _open_matrix(gallery: Gallery, options: RetrievalOptions) -> ready_scores.Matrix:
    matrix = ready_scores.read_scores(options)
    if isinstance(matrix, list):
        raise OptionError("score_matrix: retrieval takes a matrix, not a list of scores.")
    rows = len(gallery.faces.row)
    if matrix.scores.ndim != 2 or matrix.scores.shape[1] != rows:
        raise InputError(f"score_matrix has shape {matrix.scores.shape}, but the gallery has {rows:,} rows.")
    return matrix

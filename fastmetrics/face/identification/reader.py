"""Gallery rows, linked to the probes. Where scores are ready, those take the place of the rows' vectors."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.intake import Checked, Reader
from fastmetrics.face import ready_scores
from fastmetrics.face.faces import Faces
from fastmetrics.face.held import HeldFaces, Linker, Links
from fastmetrics.face.identification.options import IdentificationOptions
from fastmetrics.face.identification.state import SearchState
from fastmetrics.face.reader import FaceReader, labels_of
from fastmetrics.face.ready_scores import Matrix, ScoreList
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import ABSENT

_SCORES_AT_ONCE = 1 << 22


class GalleryBlock(NamedTuple):
    faces: Faces
    links: Links

    @property
    def nbytes(self) -> int:
        return self.faces.nbytes

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.faces.take(rows), self.links.take(rows))

    def with_slices(self, codes: dict[str, Ints]) -> Self:
        return self._replace(faces=self.faces.with_slices(codes))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        faces, links = zip(*parts, strict=True)
        return cls(Faces.join(faces), Links(*map(np.concatenate, zip(*links, strict=True))))


class GalleryReader(Reader[GalleryBlock, SearchState]):
    options: IdentificationOptions

    def __init__(self, probes: HeldFaces, linker: Linker, options: IdentificationOptions) -> None:
        self.options = options
        self._probes = probes
        self._linker = linker
        self._faces = FaceReader(options, embeddings=bool(probes.faces.width))
        self.scores = None if options.score_matrix is None else _open_scores(probes, options)

    def batches(self, given: Input) -> Iterator[Batch]:
        if not self._probes.faces.width and self.scores is None:
            raise InputError(ready_scores.NOT_SAVED)
        return self._faces.batches(given)

    def checked(self, batches: Iterable[Batch], given: Input, state: SearchState) -> Iterator[Checked[GalleryBlock]]:
        options, linker = self.options, self._linker
        for batch in batches:
            faces, usable, *_ = self._faces.check(batch, given, state)
            links = linker.link(faces, options.thread_count)
            labels = labels_of(batch)
            if given.kind == "distractors":
                linker.refuse_mates(faces, links, labels)
            if not options.exclude_self:
                linker.refuse_same_images(faces, links, labels, usable)
            linker.refuse_other_spellings(faces, links, labels, exact_names=options.exact_names)
            block = GalleryBlock(faces, links)
            if self.scores is None:
                yield Checked(block, usable)
            else:
                yield from map(Checked, self._with_scores(block, state))

    def _with_scores(self, block: GalleryBlock, state: SearchState) -> Iterator[GalleryBlock]:
        step = max(_SCORES_AT_ONCE // len(self._probes), 1)
        for start in range(0, len(block.faces.row), step):
            faces, links = block.take(slice(start, start + step))
            vectors, missing = ready_scores.as_vectors(self._scores_of(faces, state), (0, faces.row[0]), self.options)
            state.missing_scores += missing
            yield GalleryBlock(faces._replace(vectors=vectors), links)

    def _scores_of(self, faces: Faces, state: SearchState) -> Floats:
        """(probes, rows); NaN where there is none."""
        if isinstance(self.scores, Matrix):
            width = self.scores.scores.shape[1]
            if faces.row[-1] >= width:
                raise InputError(f"score_matrix has {width:,} columns, but the gallery has more rows.")
            return self.scores.block(slice(None), slice(faces.row[0], faces.row[-1] + 1))
        assert self.scores is not None
        codes = self.scores.codes_of(faces)
        met = np.zeros(len(self.scores.gallery), bool)
        met[codes[codes != ABSENT]] = True
        state.listed_rows_met = met if state.listed_rows_met is None else met | state.listed_rows_met
        return self.scores.block(codes)

    def require_all_scores_used(self, state: SearchState) -> None:
        """Once `state` has met the whole gallery."""
        if isinstance(self.scores, Matrix) and state.rows != (width := self.scores.scores.shape[1]):
            raise InputError(f"score_matrix has {width:,} columns, but the gallery has {state.rows:,} rows.")
        met = state.listed_rows_met
        if isinstance(self.scores, ScoreList) and met is not None and not met.all():
            name = self.scores.gallery.keys[int(met.argmin())].as_py()
            raise InputError(f"score_matrix names {name!r}, which is not in the gallery. Check the ids.")


def _open_scores(probes: HeldFaces, options: IdentificationOptions) -> Matrix | ScoreList:
    stored = ready_scores.read_scores(options)
    if isinstance(stored, list):
        return ScoreList(stored, probes)
    stored.require_rows_of(probes.faces)
    matrix = stored.scores
    if matrix.ndim != 2 or len(matrix) != probes.rows or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"score_matrix has shape {matrix.shape} and type {matrix.dtype}, but there are {probes.rows:,} "
            "probes. It needs a row of numbers for each probe, and a column for each gallery row."
        )
    return stored

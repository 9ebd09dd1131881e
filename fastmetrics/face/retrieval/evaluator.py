"""The evaluator and the function."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.core.signatures import takes
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.saving import Schema
from fastmetrics.face import ready_scores
from fastmetrics.face.faces import Faces
from fastmetrics.face.held import HeldFaces
from fastmetrics.face.reader import GALLERY, PROBES, SAME_INPUT, SIDE_NAMES, FaceReader, are_one_input
from fastmetrics.face.retrieval.charts import CHARTS
from fastmetrics.face.retrieval.figures import figures
from fastmetrics.face.retrieval.gallery import Gallery
from fastmetrics.face.retrieval.mate_ranks import rank_mates
from fastmetrics.face.retrieval.options import RetrievalJob, RetrievalOptions
from fastmetrics.face.retrieval.outcomes import Outcomes, RetrievalState
from fastmetrics.face.retrieval.reader import ProbeReader
from fastmetrics.face.retrieval.report import retrieval_report
from fastmetrics.matching.buckets import key_ranges
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.report import Report
from fastmetrics.search.devices import Device
from fastmetrics.search.exact import Vectors

_PROBES_PER_SCAN = 4096
_READY_SCORES_AT_ONCE = 1 << 24
_BYTES_PER_MATE = 250  # while its probe is ranked
_FEW_MATES = 1 << 16


class RetrievalEvaluator(Evaluator[RetrievalOptions, HeldFaces, RetrievalState]):
    """Holds the gallery, while probes stream through `update`."""

    schema = Schema("retrieval", RetrievalOptions, HeldFaces, RetrievalState)
    streamed = Input(None, "probes", PROBES)
    fixed_name = "galleries"
    charts = CHARTS
    figures = staticmethod(figures)
    _consults = ("score_matrix",)
    _reader: ProbeReader

    @takes(RetrievalOptions)
    def __init__(self, gallery: Source, options: RetrievalOptions) -> None:
        options.check_scoring(ready=options.score_matrix is not None)
        inputs = [gallery if isinstance(gallery, Input) else Input(gallery, "gallery", GALLERY, options.gallery_labels)]
        if options.distractors is not None:
            inputs.append(Input(options.distractors, "distractors", kind="distractors"))
        self._begin(options, HeldFaces.read(_reader_of(GALLERY, options), inputs))
        if options.exclude_self and not (self._gallery.has_cameras or self._gallery.linker.has_ids):
            raise InputError("gallery: exclude_self needs an id column, in the probes too. Name it with `id`.")

    def _prepare(self) -> None:
        self._gallery = Gallery(self._fixed)
        self._reader = ProbeReader(self._gallery, self.options)

    @functools.cached_property
    def _device(self) -> Device:
        return ready_scores.device_for(self._fixed, self.options)

    def _block_bytes(self) -> int:
        return self._device.block_bytes

    def _new_state(self) -> RetrievalState:
        if self._has_read and self._reader.matrix is not None:
            raise InputError(ready_scores.ONE_SHARD)
        return RetrievalState(width=self._fixed.faces.width)

    def _absorb(self, state: RetrievalState, blocks: Iterable[Faces]) -> None:
        most_probes = _PROBES_PER_SCAN if state.width else max(_READY_SCORES_AT_ONCE // len(self._fixed), 1)
        most_mates = max(self.options.memory_bytes // _BYTES_PER_MATE, _FEW_MATES)
        depth = max(self.options.rank) if self.options.top_only else None
        for block in blocks:
            # Each probe counts for at least its share of a full scan.
            sizes = np.maximum(self._gallery.images_of(block), -(-most_mates // most_probes))
            for part in key_ranges(sizes, most_mates):
                probes = block.take(slice(part.start, part.stop))
                ranks = rank_mates(probes, self._gallery, self._gallery_vectors(probes, state), self._device, depth)
                state.outcomes.append(Outcomes.of(probes, ranks, self.options))
                state.failed += int(probes.failures.sum())

    def _gallery_vectors(self, probes: Faces, state: RetrievalState) -> Vectors:
        if probes.width:
            return self._fixed.faces.vectors
        if self._reader.matrix is None:  # these probes came through a merge
            raise InputError(ready_scores.NOT_SAVED)
        scores = self._reader.matrix.block(slice(probes.row[0], probes.row[-1] + 1), slice(None))
        vectors, missing = ready_scores.as_vectors(scores, (probes.row[0], 0), self.options)
        state.missing_scores += missing
        return vectors

    def _report(self, states: list[RetrievalState]) -> Report:
        return retrieval_report(states, self._gallery, self.options)

    @classmethod
    def peek(cls, source: Source, side: int, options: RetrievalJob) -> Iterator[object]:
        return _reader_of(side, options).peek(_input_of(source, side, options))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: RetrievalJob) -> Iterator[Facts]:
        for side, source in enumerate(inputs):
            reader = FaceReader(options, embeddings=False, camera=options.column("camera", side))
            yield from reader.evaluation_set(_input_of(source, side, options))


def _reader_of(side: int, options: RetrievalOptions) -> FaceReader:
    return FaceReader(options, embeddings=options.score_matrix is None, camera=options.column("camera", side))


def _input_of(source: Source, side: int, options: RetrievalJob, *, numbered: bool = False) -> Input:
    labels = options.gallery_labels if side == GALLERY else options.probe_labels
    return Input(source, SIDE_NAMES[side], side, labels, numbered=numbered)


@takes(RetrievalJob)
def evaluate_retrieval(gallery: Source, probes: Source, options: RetrievalJob) -> Report:
    """CMC, mAP and mINP, under the camera rule of re-identification, without holding the score matrix.

    Both inputs have the columns `identity` and `embedding`, and optionally `camera` and `id`.
    docs/retrieval.md defines every figure.

    >>> gallery, probes = {"identity": ["a", "b", "a"]}, {"identity": ["a"]}
    >>> round(evaluate_retrieval(gallery, probes, score_matrix=[[3, 2, 1]])["map"], 4)
    0.8333
    """
    are_same_faces = are_one_input(gallery, probes) and len(set(options.embedding)) == 1
    numbered = are_same_faces and options.exclude_self
    if options.score_matrix is not None:
        ready_scores.require_one_order_each(gallery, probes, options)
    held = _input_of(gallery, GALLERY, options, numbered=numbered)
    evaluator = RetrievalEvaluator(held, **options.shared_with(RetrievalOptions))
    matrix = evaluator._reader.matrix
    if are_same_faces and matrix is None and not (options.exclude_self or evaluator._gallery.has_cameras):
        raise InputError(SAME_INPUT)
    report = evaluator.evaluate(_input_of(probes, PROBES, options, numbered=numbered))
    if matrix is not None and report.counts and report.counts["probes"] != len(matrix.scores):
        raise evaluator._reader.wrong_number_of_probes(report.counts["probes"])
    return report

"""The evaluator and the function."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.signatures import takes
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.saving import Schema
from fastmetrics.face import ready_scores
from fastmetrics.face.face_files import bob_inputs, bob_layouts
from fastmetrics.face.held import HeldFaces, Linker
from fastmetrics.face.identification import megaface
from fastmetrics.face.identification.charts import CHARTS
from fastmetrics.face.identification.figures import figures
from fastmetrics.face.identification.options import IdentificationJob, IdentificationOptions
from fastmetrics.face.identification.reader import GalleryBlock, GalleryReader
from fastmetrics.face.identification.report import identification_report
from fastmetrics.face.identification.search import Search, empty_state
from fastmetrics.face.identification.state import SearchState
from fastmetrics.face.lookup import listed_ids, read_embedding_table, with_embeddings
from fastmetrics.face.reader import GALLERY, PROBES, SAME_INPUT, SIDE_NAMES, FaceReader, are_one_input
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.report import Report
from fastmetrics.search.devices import Device, Scan

_SHARE_OF_RIVALS = 0.1  # of the memory budget. They double between prunings, and are copied in each


class IdentificationEvaluator(Evaluator[IdentificationOptions, HeldFaces, SearchState]):
    """Holds the probes, while the gallery streams through `update`."""

    schema = Schema("identification", IdentificationOptions, HeldFaces, SearchState)
    streamed = Input(None, "gallery", GALLERY)
    fixed_name = "probes"
    charts = CHARTS
    figures = staticmethod(figures)
    _consults = ("score_matrix",)
    _reader: GalleryReader

    @takes(IdentificationOptions)
    def __init__(self, probes: Source, options: IdentificationOptions) -> None:
        options.check_scoring(ready=options.score_matrix is not None)
        reader = FaceReader(options, embeddings=options.score_matrix is None)
        given = probes if isinstance(probes, Input) else Input(probes, "probes", PROBES, options.probe_labels)
        self._begin(options, HeldFaces.read(reader, [given]))

    def add_distractors(self, source: Source, *, shard: int | str | None = None) -> Self:
        """As `update`, for rows that are of nobody among the probes. They need no identity column."""
        return self.update(self._distractors(source), shard=shard)

    def _distractors(self, source: Source) -> Input:
        if not self._fixed.faces.width:
            raise OptionError("distractors need embeddings. With a score_matrix, list them in the gallery.")
        return Input(source, "distractors", kind="distractors")

    def _as_input(self, source: Source) -> Input:
        given = super()._as_input(source)
        return given._replace(kind="distractors") if self.options.protocol == "megaface" else given

    def _prepare(self) -> None:
        self._linker = Linker(self._fixed)
        self._reader = GalleryReader(self._fixed, self._linker, self.options)
        if self.options.exclude_self and not self._linker.has_ids:
            raise InputError("probes: exclude_self needs an id column, in the gallery too. Name it with `id`.")

    @functools.cached_property
    def _device(self) -> Device:
        return ready_scores.device_for(self._fixed, self.options)

    @functools.cached_property
    def _scan(self) -> Scan:
        return self._device.scan(self._fixed.faces.vectors)

    def _block_bytes(self) -> int:
        return self._device.block_bytes

    def _new_state(self) -> SearchState:
        if self._has_read and isinstance(self._reader.scores, ready_scores.Matrix):
            raise InputError(ready_scores.ONE_SHARD)
        probes = self._fixed.faces
        if self.options.protocol == "megaface":
            return empty_state(probes, megaface.lowest_mates(probes, self._linker.held, self.options), self.options)
        return empty_state(probes, -np.inf, self.options)

    def _absorb(self, state: SearchState, blocks: Iterable[GalleryBlock]) -> None:
        Search(state, self._linker.held, self._device, self._scan, self._room(_SHARE_OF_RIVALS), self.options).run(
            blocks
        )

    def _compacted(self, state: SearchState) -> SearchState:
        return state.compacted()

    def _report(self, states: list[SearchState]) -> Report:
        if not sum(state.kept for state in states):
            raise InputError("gallery: it is empty, or has no usable row. Check the input.")
        if self.options.protocol == "megaface":
            return megaface.megaface_report(states, self._fixed, self._linker.held, self.options)
        return identification_report(states, self._fixed, self.options)

    @classmethod
    def peek(cls, source: Source, side: int, options: IdentificationJob) -> Iterator[object]:
        if options.embeddings is not None:
            return listed_ids(source, side, options)
        if bob_layouts(source, options.dialect):
            return iter(())
        given = Input(source, SIDE_NAMES[side], side, (options.gallery_labels, options.probe_labels)[side])
        if options.protocol == "megaface" and side == GALLERY:
            given = given._replace(kind="distractors")
        return FaceReader(options, embeddings=options.score_matrix is None).peek(given)

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: IdentificationJob) -> Iterator[Facts]:
        gallery, probes, *_ = bob_inputs(inputs[0], options) or inputs
        reader = FaceReader(options, embeddings=False)
        if options.protocol != "megaface":  # whose gallery is distractors, known by their number alone
            yield from reader.evaluation_set(Input(gallery, "gallery", GALLERY, options.gallery_labels))
        yield from reader.evaluation_set(Input(probes, "probes", PROBES, options.probe_labels))


@takes(IdentificationJob)
def evaluate_identification(gallery: Source, probes: Source, options: IdentificationJob) -> Report:
    """Search `gallery` for every probe: rank-K, the CMC curve and, with non-mated probes, open-set rates.

    Both inputs have the columns `identity` and `embedding`, and optionally `id`. Scores are exact float64,
    and ties count against the probe. docs/identification.md defines every figure.

    >>> gallery = {"identity": ["ann", "bob"], "embedding": [[1.0, 0.0], [0.0, 1.0]]}
    >>> probes = {"identity": ["ann", "bob"], "embedding": [[0.9, 0.1], [0.8, 0.2]]}
    >>> evaluate_identification(gallery, probes, rank=[1, 2]).metrics
    {'rank@1': 0.5, 'rank@2': 1.0}
    """
    is_one_input = are_one_input(gallery, probes)
    if is_one_input and (from_bob := bob_inputs(gallery, options)):
        gallery, probes, scores = from_bob
        options = dataclasses.replace(options, score_matrix=scores)
    if options.embeddings is not None:
        table = read_embedding_table(options.embeddings, options)
        gallery = with_embeddings(gallery, GALLERY, table, options)
        probes = with_embeddings(probes, PROBES, table, options)
        options = dataclasses.replace(options, identity="identity", id="id", embedding="embedding")
    are_same_faces = is_one_input and len(set(options.embedding)) == 1
    numbered = are_same_faces and options.exclude_self

    held = Input(probes, "probes", PROBES, options.probe_labels, numbered=numbered)
    evaluator = IdentificationEvaluator(held, **options.shared_with(IdentificationOptions))
    if are_same_faces and not options.exclude_self and options.score_matrix is None:
        raise InputError(SAME_INPUT)
    if isinstance(evaluator._reader.scores, ready_scores.Matrix):
        ready_scores.require_one_order_each(gallery, probes, options)
    inputs = [Input(gallery, "gallery", GALLERY, options.gallery_labels, numbered=numbered)]
    if options.distractors is not None:
        inputs.append(evaluator._distractors(options.distractors))
    report = evaluator.evaluate(*inputs)
    if options.score_matrix is not None and report.counts:
        evaluator._reader.require_all_scores_used(evaluator._parts[0].state)
    return report

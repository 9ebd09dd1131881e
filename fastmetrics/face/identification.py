"""Identification: where does each probe's true identity rank in a gallery?"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.backlog import Backlog
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.options import Source, takes
from fastmetrics.core.progress import Progress
from fastmetrics.evaluator import Evaluator, Facts
from fastmetrics.face import megaface, ready_scores
from fastmetrics.face.face_files import bob_inputs, bob_layouts
from fastmetrics.face.faces import PROBES, SAME_INPUT, FaceBatch, FaceReader, Input, are_one_input, identities_in
from fastmetrics.face.fixed_side import FixedSide, Links, read_fixed
from fastmetrics.face.identification_report import identification_report
from fastmetrics.face.options import IdentificationJob, IdentificationOptions
from fastmetrics.face.rival_kernels import Best
from fastmetrics.face.search import Block, Findings, Rivals, Search
from fastmetrics.face.templates import embedding_table, listed_ids, with_embeddings
from fastmetrics.io.state import Record
from fastmetrics.report.report import Report
from fastmetrics.search.devices import MOST_PAIRS, Device, Scan, device_of
from fastmetrics.search.scan import exact_scores


class _Running(NamedTuple):
    search: Search
    backlog: Backlog[Block]
    counts: Counter[str]


class IdentificationEvaluator(Evaluator[IdentificationOptions, _Running | Findings]):
    """Holds the probes, while the gallery streams through `update`."""

    task = "identification"
    options_type = IdentificationOptions
    fixed_side = "probes"

    @takes(IdentificationOptions)
    def __init__(self, probes: Source, options: IdentificationOptions) -> None:
        options.check_scoring(ready=options.score_matrix is not None)
        reader = FaceReader(options, embeddings=options.score_matrix is None)
        given = probes if isinstance(probes, Input) else Input(probes, "probes", PROBES, options.probe_labels)
        self._begin(options, read_fixed(reader, [given]))

    def _begin(self, options: IdentificationOptions, fixed: dict[str, Any]) -> None:
        super()._begin(options, fixed)
        self._probes = FixedSide.restore(fixed)
        self._width = fixed["values"].shape[1]  # none, with ready scores
        self._reader = FaceReader(options, embeddings=bool(self._width), width=self._width)
        self._scores = None if options.score_matrix is None else ready_scores.open_scores(options, self._probes)
        self._matrix_in_use = False
        if options.exclude_self and (self._probes.links.image < 0).all():
            raise InputError("probes: exclude_self needs an id column, in the gallery too. Name it with `id`.")

    @functools.cached_property
    def _device(self) -> Device:
        return device_of(self.options)

    @functools.cached_property
    def _scan(self) -> Scan:
        return self._device.scan(self._probes.faces.vectors) if self._width else ready_scores.ScoreScan()

    def _floor(self) -> Floats | float:
        if self.options.protocol == "megaface":
            return megaface.lowest_mates(self._probes, self.options.similarity)
        return -np.inf

    def add_distractors(self, source: Source, *, shard: int | str | None = None) -> Self:
        """As `update`, for rows that are of nobody among the probes. They need no identity column."""
        return self.update(self._distractors(source), shard=shard)

    def _distractors(self, source: Source) -> Input:
        if not self._width:
            raise OptionError("distractors need embeddings. With a score_matrix, list them in the gallery.")
        return Input(source, "distractors", distractors=True)

    @classmethod
    def peek(cls, source: Source, side: int, options: IdentificationJob) -> Iterator[object]:
        if options.embeddings is not None:
            return listed_ids(source, side, options)
        if bob_layouts(source, options.dialect):
            return iter(())
        given = Input(source, ("gallery", "probes")[side], side, (options.gallery_labels, options.probe_labels)[side])
        reader = FaceReader(options, embeddings=options.score_matrix is None)
        return reader.read(given._replace(distractors=options.protocol == "megaface" and not side))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: IdentificationJob) -> Iterator[Facts]:
        gallery, probes, *_ = bob_inputs(inputs[0], options) or inputs
        if options.protocol != "megaface":  # whose gallery is distractors, known by their number alone
            yield from identities_in(Input(gallery, "gallery", labels=options.gallery_labels), options)
        yield from identities_in(Input(probes, "probes", PROBES, options.probe_labels), options)

    def _extend(self, part: _Running | Findings | None, source: Source, progress: Progress) -> _Running:
        if not isinstance(part, _Running):
            if self._matrix_in_use:
                raise InputError(ready_scores.ONE_SHARD)
            backlog = Backlog(lambda block: block.nbytes, Block.join, self._device.block_bytes)
            search = Search(self._probes, self._device, self._scan, self.options, self._floor())
            part = _Running(search, backlog, Counter())
        backlog, counts = part.backlog.copy(), part.counts.copy()
        given = source if isinstance(source, Input) else Input(source, "gallery")
        given = given._replace(distractors=True) if self.options.protocol == "megaface" else given
        search = part.search.continued(backlog.feed(self._blocks(given, counts, progress)))
        self._matrix_in_use = isinstance(self._scores, ready_scores.ScoreMatrix)
        return _Running(search, backlog, counts)

    def _blocks(self, given: Input, counts: Counter[str], progress: Progress) -> Iterator[Block]:
        """The checked, usable rows of a gallery."""
        if not self._width and self._scores is None:
            raise InputError("A loaded state does not hold its score_matrix. Update a new evaluator, and merge.")
        for batch in self._reader.read(given, counts["read"]):
            faces, links = batch.faces, self._probes.link(batch.faces, self.options.thread_count)
            exclude_self, exact = self.options.exclude_self, self.options.exact_names
            self._probes.check(batch, links, distractors=given.distractors, exclude_self=exclude_self, exact=exact)
            counts["read"] += len(faces.row)
            if self._scores:
                yield from self._scored(batch, links, counts)
            elif batch.usable.all():
                yield Block(faces, links)
            elif len(rows := np.flatnonzero(batch.usable)):
                yield Block(faces.take(rows), Links(links.person[rows], links.image[rows]))
            progress.advance(len(faces.row), batch.done)

    def _scored(self, batch: FaceBatch, links: Links, counts: Counter[str]) -> Iterator[Block]:
        assert self._scores
        step = max(MOST_PAIRS // 4 // len(self._probes), 1)
        for start in range(0, len(batch.usable), step):
            rows = slice(start, min(start + step, len(batch.usable)))
            numbers = batch.faces.row[rows]
            vectors, absent = ready_scores.as_vectors(self._scores.scores(batch, rows), (0, numbers[0]), self.options)
            counts["missing_scores"] += absent
            yield Block(
                batch.faces.sliced(rows)._replace(vectors=vectors), Links(links.person[rows], links.image[rows])
            )

    def _findings(self, part: _Running | Findings) -> Findings:
        if isinstance(part, Findings):
            return part
        return part.search.continued(part.backlog.rest()).findings(dict(part.counts))

    def _report(self, parts: list[_Running | Findings]) -> Report:
        shards = [self._findings(part) for part in parts]
        if self.options.protocol == "megaface":
            return megaface.report(shards, self._probes, self.options)
        own_scores = None
        if self._width:
            vectors, every = self._probes.faces.vectors, np.arange(len(self._probes))
            own_scores = exact_scores(self.options.similarity, vectors, vectors, every, every).score
        return identification_report(shards, self._probes, own_scores, self.options)

    def _dump(self, part: _Running | Findings) -> Iterator[Record]:
        found = self._findings(part)
        yield from {name: getattr(found, name) for name in ("counts", "example", "mates", "identities")}.items()
        yield from found.best._asdict().items()
        if len(found.highest_wrong):
            yield "highest_wrong", found.highest_wrong
        yield from ((f"wrong_{role}", keys) for role, keys in found.wrong_keys.items())
        yield from ((f"rival_{name}", column) for name, column in found.rivals._asdict().items())

    def _load(self, records: Iterator[Record]) -> Findings:
        stored = dict(records)
        return Findings(
            best=Best(*(stored.pop(name) for name in Best._fields)),
            wrong_keys={role: stored.pop(f"wrong_{role}") for role in ("identity", "id")},
            rivals=Rivals(*(stored.pop(f"rival_{name}") for name in Rivals._fields)),
            **stored,
        )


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
    same = are_one_input(gallery, probes)
    if same and (from_bob := bob_inputs(gallery, options)):
        gallery, probes, scores = from_bob
        options = dataclasses.replace(options, score_matrix=scores)
    if options.embeddings is not None:
        table = embedding_table(options.embeddings, options)
        gallery, probes = (with_embeddings(given, side, table, options) for side, given in enumerate([gallery, probes]))
        options = dataclasses.replace(options, identity="identity", id="id", embedding="embedding")
    numbered = same and options.exclude_self and _same_columns(options)
    held = Input(probes, "probes", PROBES, options.probe_labels, numbered=numbered)
    evaluator = IdentificationEvaluator(held, **options.shared_with(IdentificationOptions))
    if same and not options.exclude_self and options.score_matrix is None and _same_columns(options):
        raise InputError(SAME_INPUT)
    if isinstance(evaluator._scores, ready_scores.ScoreMatrix):
        ready_scores.require_one_order_each(gallery, probes, options)
    extra = [] if options.distractors is None else [evaluator._distractors(options.distractors)]
    report = evaluator.evaluate(Input(gallery, "gallery", labels=options.gallery_labels, numbered=numbered), *extra)
    if evaluator._scores and report.counts:
        evaluator._scores.check_used(report.counts["gallery"])
    return report


def _same_columns(options: IdentificationOptions) -> bool:
    return len(set(options.embedding)) == 1

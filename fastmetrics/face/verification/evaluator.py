"""The evaluator and the function."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import OptionError
from fastmetrics.core.signatures import takes
from fastmetrics.engine.backlog import Columns
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.saving import Schema
from fastmetrics.face.face_files import pair_batches
from fastmetrics.face.lookup import EmbeddingTable, read_embedding_table
from fastmetrics.face.verification.charts import CHARTS
from fastmetrics.face.verification.figures import figures
from fastmetrics.face.verification.options import VerificationJob, VerificationOptions
from fastmetrics.face.verification.reader import PairReader, PairState, attributes, pair_request
from fastmetrics.face.verification.report import verification_report
from fastmetrics.face.verification.shards import combine
from fastmetrics.face.verification.trials import scored_trials
from fastmetrics.io import columns
from fastmetrics.io.listing import require_one_order
from fastmetrics.io.request import Column, Request
from fastmetrics.ranking.labels import label_texts, positive_label
from fastmetrics.ranking.store import USUAL_SHARE, Chunk
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.report import Report
from fastmetrics.report.slices import slice_columns


class VerificationEvaluator(Evaluator[VerificationOptions, EmbeddingTable | None, PairState]):
    """Takes pairs through `update`: scores, or with the `embeddings` option pairs of ids."""

    schema = Schema("verification", VerificationOptions, EmbeddingTable, PairState)
    streamed = Input(None, "pairs")
    fixed_name = "embeddings"
    charts = CHARTS
    figures = staticmethod(figures)
    _reader: PairReader

    @takes(VerificationOptions)
    def __init__(self, options: VerificationOptions) -> None:
        options.check_scoring(ready=options.embeddings is None)
        source = options.embeddings
        self._begin(options, None if source is None else read_embedding_table(source, options, attributes(options)))

    def _prepare(self) -> None:
        self._reader = PairReader(self._fixed, self.options)

    def _absorb(self, state: PairState, blocks: Iterable[Columns]) -> None:
        for block in blocks:
            payload = {name: column.copy() for name, column in block.items()}
            genuine = payload.pop("genuine")
            scores = payload.pop("score")
            if self.options.n_folds:  # each pair's place among its kind, which gives its fold once all are known
                so_far = np.where(genuine, state.genuine + genuine.cumsum(), state.impostors + (~genuine).cumsum())
                payload["fold"] = so_far - 1
            state.genuine += int(np.count_nonzero(genuine))
            state.impostors += int(np.count_nonzero(~genuine))
            state.scores.add(Chunk(genuine[None], scores[None], payload), self._room(USUAL_SHARE))

    def _compacted(self, state: PairState) -> PairState:
        return dataclasses.replace(state, scores=state.scores.all_sorted(self.options.thread_count))

    def _report(self, states: list[PairState]) -> Report:
        options, scorer = self.options, self._reader.scorer
        if scorer:
            scorer.index.check(sum((state.events for state in states), Counter()))
        people = scorer.units[0] if scorer and options.bootstrap else None
        return verification_report(combine(states, options, of_rows=scorer is None), people, options)

    @classmethod
    def peek(cls, source: Source, side: int, options: VerificationJob) -> Iterator[object]:
        return pair_batches(source, _request_of(options), "pairs", positive_label(options.positive))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: VerificationJob) -> Iterator[Facts]:
        request = _request_of(options)
        ids = {"left": Column(options.left, required=False), "right": Column(options.right, required=False)}
        request = dataclasses.replace(request, columns=ids | dict(request.columns))
        roles = ["left", "right", "fold", *slice_columns(options.by)]
        is_labelled = options.embeddings is None
        for given in _inputs_of(inputs[0], options):
            for batch in pair_batches(given.source, request, given.name, positive_label(options.positive)):
                is_labelled |= "label" in batch
                labels = [label_texts(batch)] if "label" in batch else []
                yield given.name, [*labels, *(columns.keys(batch, role) for role in roles)]
        if not is_labelled:
            table = read_embedding_table(options.embeddings, options)
            yield "identities", [table.id, table.identity]


def _request_of(options: VerificationJob) -> Request:
    """What the pairs must have, whatever the embeddings turn out to hold."""
    ready = options.embeddings is None
    return pair_request(options, ready=ready and options.scores is None, label=ready and options.impostors is None)


def _inputs_of(pairs: Source, options: VerificationJob) -> list[Input]:
    if options.impostors is None:
        return [Input(pairs, "pairs")]
    return [Input(pairs, "pairs", kind="genuine"), Input(options.impostors, "impostors", kind="impostors")]


@takes(VerificationJob)
def evaluate_verification(pairs: Source, options: VerificationJob) -> Report:
    """TAR at each FAR, EER, AUC and, with folds, K-fold accuracy.

    `pairs` has the columns `label` and `score`; or `left` and `right`, which name rows of `embeddings`.
    docs/verification.md lists the file formats and defines every figure.

    >>> evaluate_verification({"label": [1, 1, 0, 0], "score": [0.9, 0.4, 0.5, 0.1]}, far=0)["tar@far=0.0"]
    0.5
    """
    evaluator = VerificationEvaluator(**options.shared_with(VerificationOptions))
    if options.n_folds:  # which follow the order of the rows
        require_one_order(pairs)
        require_one_order(options.impostors)
    unused = 0
    if options.scores is not None:
        pairs, unused = scored_trials(pairs, _request_of(options), options)
    report = evaluator.evaluate(*_inputs_of(pairs, options))
    if unused:
        report.notes.append(f"{unused:,} scores are of pairs that are not among the trials, and are left out.")
    if options.fit_on != "rest" and report.metrics and "accuracy" not in report:
        raise OptionError("fit_on: it has no effect without folds. Set `fold` or `n_folds`.")
    return report

"""Classification: from labels and scores, or labels and predictions."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

from fastmetrics.bootstrap.resampling import with_intervals
from fastmetrics.classification import labels
from fastmetrics.classification.charts import CHARTS
from fastmetrics.classification.figures import figures
from fastmetrics.classification.label_maps import PIXELS, counted_pixels, holds_maps
from fastmetrics.classification.options import ClassificationJob, ClassificationOptions
from fastmetrics.classification.reader import RowReader, declared_classes
from fastmetrics.classification.replicates import classification_plan
from fastmetrics.classification.report import Reporter
from fastmetrics.classification.shards import ClassificationState, combine
from fastmetrics.classification.sums import Summary, Sums, summarise
from fastmetrics.core.declaring import Source
from fastmetrics.core.rows import Rows
from fastmetrics.core.signatures import takes
from fastmetrics.core.threads import ordered_map
from fastmetrics.engine.backlog import Columns
from fastmetrics.engine.evaluator import Evaluator
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.saving import Schema
from fastmetrics.ranking.store import USUAL_SHARE
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.report import Report
from fastmetrics.report.slices import slice_columns

_FEW_SUMS = 1 << 16  # cells and slices, that may wait to be added up
_SHARE_PER_LOG = 0.15  # of the memory budget


class ClassificationEvaluator(Evaluator[ClassificationOptions, None, ClassificationState]):
    """Takes rows through `update`, and spills their scores to disk when they outgrow `memory`."""

    schema = Schema("classification", ClassificationOptions, None, ClassificationState)
    streamed = Input(None, "data")
    charts = CHARTS
    figures = staticmethod(figures)

    @takes(ClassificationOptions)
    def __init__(self, options: ClassificationOptions) -> None:
        self._begin(options, None)

    def _prepare(self) -> None:
        self._reader = RowReader(self.options)

    def _new_state(self) -> ClassificationState:
        return ClassificationState(classes=declared_classes(self.options), logits=self.options.logits == "yes")

    def _absorb(self, state: ClassificationState, blocks: Iterable[Columns]) -> None:
        def work(job: tuple[Rows, bool]) -> Summary:
            rows, logits = job
            assert state.layout
            return summarise(rows, state.layout, self.options, logits=logits)

        jobs = ((block, state.logits) for block in blocks)
        for sums_by_view, chunk, unsummed in ordered_map(work, jobs, self.options.thread_count):
            for view, sums in sums_by_view.items():
                parts = state.sums.setdefault(view, [])
                parts.append(sums)
                # Adding costs as much as the first part holds, so it waits until the others hold as much.
                if sum(map(_size_of, parts[1:])) > _size_of(parts[0]) + _FEW_SUMS:
                    parts[:] = [Sums.add(parts)]
            if chunk:
                state.scores.add(chunk, self._room(USUAL_SHARE - 2 * _SHARE_PER_LOG if unsummed else USUAL_SHARE))
            if unsummed:
                state.entries.add(unsummed.entries, self._room(_SHARE_PER_LOG))
                state.addends.add(unsummed.addends, self._room(_SHARE_PER_LOG))

    def _compacted(self, state: ClassificationState) -> ClassificationState:
        sums = {view: [Sums.add(parts)] for view, parts in state.sums.items()}
        return dataclasses.replace(state, sums=sums, scores=state.scores.all_sorted(self.options.thread_count))

    def _report(self, states: list[ClassificationState]) -> Report:
        options = self.options
        data = combine(states, options)
        reporter = Reporter(data, options)
        report = reporter.report()
        if not options.bootstrap:
            return report
        return with_intervals(report, classification_plan(data, reporter.groups, options), figures(options), options)

    @classmethod
    def peek(cls, source: Source, side: int, options: ClassificationJob) -> Iterator[object]:
        return RowReader(options).batches(Input(source, "data", labels=options.labels))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: ClassificationJob) -> Iterator[Facts]:
        key_roles = list(slice_columns(options.by))
        if options.group:
            key_roles.append("group")
        for batch in RowReader(options).batches(Input(inputs[0], "data", labels=options.labels)):
            if holds_maps(batch, options):
                counted = counted_pixels(
                    dataclasses.replace(batch, columns=batch.columns | {"prediction": batch.columns["label"]})
                )
                yield "maps", [counted.columns["label"], counted.columns[PIXELS]]
            else:
                yield from labels.facts(batch, options.multilabel, key_roles)


def _size_of(sums: Sums) -> int:
    return len(sums.cells.weight) + len(sums.totals["rows"]) + _FEW_SUMS // 16


@takes(ClassificationJob)
def evaluate_classification(data: Source, options: ClassificationJob) -> Report:
    """Exact AUC, AP and threshold figures of a binary, multi-class or multi-label problem.

    `data` has the columns `label`, and `score` (a number, or a vector per row) or `prediction`.
    docs/classification.md defines every figure.

    >>> report = evaluate_classification({"label": [0, 0, 1, 1], "score": [0.1, 0.4, 0.35, 0.8]})
    >>> report["auc"], report["recall"]
    (0.75, 0.5)
    """
    evaluator = ClassificationEvaluator(**options.shared_with(ClassificationOptions))
    return evaluator.evaluate(Input(data, "data", labels=options.labels))

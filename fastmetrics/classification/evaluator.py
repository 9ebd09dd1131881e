"""Classification: from labels and scores, or labels and predictions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from fastmetrics.classification import labels
from fastmetrics.classification.findings import Findings, combine
from fastmetrics.classification.options import ClassificationJob, ClassificationOptions
from fastmetrics.classification.reader import RowReader, read_batches
from fastmetrics.classification.report import Reporter
from fastmetrics.classification.sums import Sums, digest
from fastmetrics.core.backlog import Backlog
from fastmetrics.core.options import Source, takes
from fastmetrics.core.progress import Progress
from fastmetrics.core.rows import Rows, joined, size_of
from fastmetrics.core.threads import ordered_map
from fastmetrics.evaluator import Evaluator, Facts
from fastmetrics.io.state import Record
from fastmetrics.ranking.store import ScoreStore
from fastmetrics.report.report import Report
from fastmetrics.report.slices import slice_columns


class _Running(NamedTuple):
    reader: RowReader
    backlog: Backlog[Rows]
    sums: dict[str, list[Sums]]  # by view
    scores: ScoreStore

    def copy(self) -> Self:
        sums = {view: parts.copy() for view, parts in self.sums.items()}
        return type(self)(self.reader.copy(), self.backlog.copy(), sums, self.scores.copy())


class _Apart(NamedTuple):
    source: Source
    labels: Source


class ClassificationEvaluator(Evaluator[ClassificationOptions, _Running | Findings]):
    """Takes rows through `update`, and spills their scores to disk when they outgrow `memory`."""

    task = "classification"
    options_type = ClassificationOptions

    @takes(ClassificationOptions)
    def __init__(self, options: ClassificationOptions) -> None:
        self._begin(options, {})

    @classmethod
    def peek(cls, source: Source, side: int, options: ClassificationJob) -> Iterator[object]:
        return read_batches(source, options.labels, options)

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: ClassificationJob) -> Iterator[Facts]:
        key_roles = list(slice_columns(options.by))
        if options.group:
            key_roles.append("group")
        for batch in read_batches(inputs[0], options.labels, options):
            yield from labels.facts(batch, options.multilabel, key_roles)

    def _extend(self, part: _Running | Findings | None, source: Source, progress: Progress) -> _Running:
        options = self.options
        if isinstance(part, _Running):
            running = part.copy()
        else:
            running = _Running(RowReader(options), Backlog(size_of, joined, 1 << 18), {}, ScoreStore(options))

        def checked() -> Iterator[Rows]:
            given = source if isinstance(source, _Apart) else _Apart(source, None)
            for batch in read_batches(given.source, given.labels, options):
                if (rows := running.reader.read(batch)) is not None:
                    yield rows
                progress.advance(len(batch), batch.done)

        self._absorb(running, running.backlog.feed(checked()))
        return running

    def _absorb(self, running: _Running, batches: Iterable[Rows]) -> None:
        def work(job: tuple[Rows, bool]) -> Any:
            assert running.reader.layout
            return digest(job[0], running.reader.layout, self.options, logits=job[1])

        jobs = ((rows, running.reader.logits) for rows in batches)
        for sums, chunk in ordered_map(work, jobs, self.options.thread_count):
            for view, own in sums.items():
                parts = running.sums.setdefault(view, [])
                parts.append(own)
                if len(parts) > 16:
                    parts[:] = [Sums.add(parts)]
            if chunk:
                running.scores.add(chunk)

    def _findings(self, part: _Running | Findings) -> Findings:
        if isinstance(part, Findings):
            return part
        reader, backlog, sums, scores = running = part.copy()
        self._absorb(running, backlog.rest())
        names = {"class": reader.classes.keys} | {role: book.keys for role, book in reader.books.items()}
        totals = {view: Sums.add(parts) for view, parts in sums.items()}
        seen = reader.dropped, sorted(reader.binary_labels), reader.indicators
        return Findings(reader.layout, *seen, names, totals, scores, reader.score_parts)

    def _report(self, parts: list[_Running | Findings]) -> Report:
        return Reporter(combine([self._findings(part) for part in parts], self.options), self.options).report()

    def _dump(self, part: _Running | Findings) -> Iterator[Record]:
        return self._findings(part).records()

    def _load(self, records: Iterator[Record]) -> Findings:
        return Findings.load(records, self.options)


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
    return evaluator.evaluate(_Apart(data, options.labels))

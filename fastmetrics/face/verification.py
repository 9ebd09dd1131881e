"""Verification: are the two faces of a pair the same person?"""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.backlog import Backlog
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.options import Source, per_options, takes
from fastmetrics.core.progress import Progress
from fastmetrics.core.rows import Rows, joined, size_of
from fastmetrics.core.threads import ordered_map
from fastmetrics.evaluator import Evaluator, Facts
from fastmetrics.face.face_files import pair_batches
from fastmetrics.face.identities import Placeholders, refuse_look_alikes
from fastmetrics.face.options import VerificationJob, VerificationOptions
from fastmetrics.face.pair_lists import LABEL_WORDS
from fastmetrics.face.templates import EmbeddingIndex, embedding_table
from fastmetrics.face.verification_report import verification_report
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import categories, complete_categories, null_rows
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.listing import require_one_order
from fastmetrics.io.memory import plain_batch
from fastmetrics.io.request import Column, Request
from fastmetrics.io.state import Record
from fastmetrics.ranking.labels import (
    MISSING_LABELS,
    is_binary,
    label_texts,
    not_binary,
    positive_keys,
    positive_label,
    read_labels,
)
from fastmetrics.ranking.order import grouped_order
from fastmetrics.ranking.points import count_above
from fastmetrics.ranking.runs import Ranking
from fastmetrics.ranking.scores import float_scores
from fastmetrics.ranking.store import Chunk, ScoreStore, recoded
from fastmetrics.report.report import Report
from fastmetrics.report.slices import SliceBook, slice_columns, unite
from fastmetrics.search.devices import device_of
from fastmetrics.search.embeddings import measured
from fastmetrics.search.scan import exact_scores


class _Scored(NamedTuple):
    batch: Batch
    scores: Floats  # NaN where there is none
    same: Bools | None  # if the batch has no labels, whether the identities are equal
    readings: Counter[str] | None  # the tally of how its ids were read


class _OneKind(NamedTuple):
    """Scores without labels."""

    source: Source
    genuine: bool


@dataclass
class _Pairs:
    scores: ScoreStore
    backlog: Backlog[Rows] = field(default_factory=lambda: Backlog(size_of, joined, 1 << 18))
    books: dict[str, SliceBook] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    kinds: Ints = field(default_factory=lambda: np.zeros(2, np.int64))  # genuine and impostor pairs so far
    failed: Ints = field(default_factory=lambda: np.zeros(3, np.int64))  # those dropped, and unlabelled ones
    readings: Counter[str] = field(default_factory=Counter)

    def copy(self) -> Self:
        books, scores = self.books.copy(), self.scores.copy()  # a book only grows, so copies share it
        counts = self.kinds.copy(), self.failed.copy(), self.readings
        return type(self)(scores, self.backlog.copy(), books, self.labels.copy(), *counts)

    def keep(self, batches: Iterable[Rows]) -> Self:
        for rows in batches:
            own = {name: column.copy() for name, column in rows.items()}
            self.scores.add(Chunk(own.pop("genuine")[None], own.pop("score")[None], own))
        return self


class VerificationEvaluator(Evaluator[VerificationOptions, _Pairs]):
    """Takes pairs through `update`: scores, or with the `embeddings` option pairs of ids."""

    task = "verification"
    options_type = VerificationOptions
    fixed_side = "embeddings"

    @takes(VerificationOptions)
    def __init__(self, options: VerificationOptions) -> None:
        options.check_scoring(ready=options.embeddings is None)
        self._begin(options, {} if options.embeddings is None else embedding_table(options.embeddings, options))

    def _begin(self, options: VerificationOptions, fixed: dict[str, Any]) -> None:
        super()._begin(options, fixed)
        self._positive = positive_label(options.positive)
        if fixed:
            self._index = EmbeddingIndex(fixed["id"])
            self._vectors = measured(fixed["values"])

    @functools.cached_property
    def _people(self) -> Ints:
        """A code for each embedding's identity. Only pairs without labels need them."""
        identities, people = self._fixed["identity"], Codebook()
        origin = replace(plain_batch({"identity": identities}), origin="embeddings")
        codes = people.add(Placeholders(self.options).removed(identities, origin))
        refuse_look_alikes(people, self.options)
        return codes

    @classmethod
    def peek(cls, source: Source, side: int, options: VerificationJob) -> Iterator[Batch]:
        ready = options.embeddings is None
        request = _request(options, ready=ready, label=ready and options.impostors is None)
        return pair_batches(source, request, "pairs", positive_label(options.positive))

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: VerificationJob) -> Iterator[Facts]:
        ready = options.embeddings is None
        request = _request(options, ready=ready, label=ready and options.impostors is None)
        ids = {role: Column(getattr(options, role), required=False) for role in ("left", "right")}
        request, labelled = replace(request, columns=ids | dict(request.columns)), ready
        roles = ["left", "right", "fold", *slice_columns(options.by)]
        sources = {"pairs": inputs[0]} | ({} if options.impostors is None else {"impostors": options.impostors})
        for name, source in sources.items():
            for batch in pair_batches(source, request, name, positive_label(options.positive)):
                labelled |= "label" in batch
                labels = [label_texts(batch)] if "label" in batch else []
                yield name, [*labels, *(columns.keys(batch, role) for role in roles)]
        if not labelled:
            table = embedding_table(options.embeddings, options)
            yield "identities", [table["id"], table["identity"]]

    def _extend(self, part: _Pairs | None, source: Source, progress: Progress) -> _Pairs:
        pairs = part.copy() if part else _Pairs(ScoreStore(self.options))
        source, genuine = source if isinstance(source, _OneKind) else (source, None)
        labelled = genuine is None and (not self._fixed or self._fixed["identity"].null_count == len(self._fixed["id"]))
        request = _request(self.options, ready=not self._fixed, label=labelled)
        stored = pair_batches(source, request, "impostors" if genuine is False else "pairs", self._positive)
        if self._fixed:
            self._vectors = self._vectors._replace(values=device_of(self.options).placed(self._vectors.values))

        def checked() -> Iterator[Rows]:
            for batch, scores, same, tally in ordered_map(self._scored, stored, self.options.thread_count):
                if tally:
                    pairs.readings = pairs.readings | tally  # a new one, since copies share it
                if genuine is not None and "label" in batch:
                    self._refuse_other_kind(batch, genuine=genuine)
                progress.advance(len(batch), batch.done)
                yield self._rows(pairs, batch, scores, same if genuine is None else np.full(len(batch), genuine))

        return pairs.keep(pairs.backlog.feed(checked()))

    def _refuse_other_kind(self, batch: Batch, *, genuine: bool) -> None:
        """Each of the two inputs with `impostors` is of one kind, so its labels may not differ."""
        if len(categories(batch, "label").keys) > 1:
            kind = "genuine" if genuine else "impostor"
            raise batch.error(
                "label", None, f"it varies, but with `impostors` all these rows count as {kind}. Drop one."
            )

    def _scored(self, batch: Batch) -> _Scored:
        if not self._fixed:
            return _Scored(batch, float_scores(batch, self.options.sign, self.options.missing), None, None)
        tally = Counter[str]()
        left, right = (self._index.find(batch, role, tally) for role in ("left", "right"))
        scores = np.empty(len(batch))
        order = grouped_order(max(left, right, key=lambda side: np.count_nonzero(np.bincount(side))))  # for the cache
        scores[order] = exact_scores(
            self.options.similarity, self._vectors, self._vectors, left[order], right[order]
        ).score
        if "label" in batch or self._fixed["identity"].null_count == len(self._fixed["id"]):
            return _Scored(batch, scores, None, tally)
        same = (self._people[left] == self._people[right]) & (self._people[left] != ABSENT)
        return _Scored(batch, scores, same, tally)

    def _rows(self, pairs: _Pairs, batch: Batch, scores: Floats, genuine: Bools | None) -> Rows:
        options = self.options
        if genuine is None:
            if options.missing == "drop" and (unlabelled := null_rows(categories(batch, "label"))).any():
                pairs.failed[2] += unlabelled.sum()
                batch, scores = batch.filtered(~unlabelled), scores[~unlabelled]
            genuine = np.zeros(0, bool)
            if len(batch):
                found = read_labels(batch, "label")
                if self._positive is None and not columns.is_numeric(batch.columns["label"]):
                    names = found.keys.to_pylist()
                    found = found._replace(keys=text_array([LABEL_WORDS.get(name.lower(), name) for name in names]))
                genuine = found.translate(positive_keys(batch, "label", found, self._positive, pairs.labels))
        roles = [
            role
            for role in ("fold", *slice_columns(options.by))
            if role in batch and not (role == "fold" and options.n_folds)
        ]
        if pairs.kinds.any() and roles != list(pairs.books):
            raise InputError(f"{batch.origin}, row {batch.start}: only some rows have a fold. Give all one, or none.")
        rows = {"genuine": genuine, "score": scores}
        for role in roles:
            book, rows[role] = pairs.books.setdefault(role, SliceBook()), np.empty(0, np.int32)
            if len(batch):
                found = complete_categories(batch, role) if role == "fold" else categories(batch, role)
                rows[role] = found.translate(book.add(found.keys))
        if options.missing == "drop" and (failed := np.isnan(scores)).any():
            pairs.failed[:2] += np.bincount(~genuine[failed], minlength=2)
            rows = {name: column[~failed] for name, column in rows.items()}
        genuine = rows["genuine"]
        if options.n_folds:  # each pair's place among its kind
            rows["fold"] = (
                np.where(genuine, pairs.kinds[0] + genuine.cumsum(), pairs.kinds[1] + (~genuine).cumsum()) - 1
            )
        pairs.kinds += np.count_nonzero(genuine), np.count_nonzero(~genuine)
        return rows

    def _report(self, parts: list[_Pairs]) -> Report:
        options, failed = self.options, sum((part.failed for part in parts), np.zeros(3, np.int64))
        parts = [part.copy().keep(part.backlog.rest()) for part in parts if part.kinds.any()]
        if not parts:
            raise InputError("pairs: there is no usable row. Check the input.")
        if self._fixed:
            self._index.check(sum((part.readings for part in parts), Counter()))
        met = sorted(set().union(*(part.labels for part in parts)))
        if not is_binary(set(met), self._positive):
            raise InputError(f"The shards disagree: {not_binary(met[:3], met, self._positive)}")
        if any(list(part.books) != list(parts[0].books) for part in parts):
            raise InputError("Only some shards have folds. Give all a fold, or none.")
        rankings, names = [part.scores.rankings()[0] for part in parts], {}
        for role in parts[0].books:
            keys = [part.books[role].keys for part in parts]
            names[role], tables = unite(
                keys, [_used(ranking, role, len(own)) for ranking, own in zip(rankings, keys, strict=True)]
            )
            rankings = [recoded(ranking, {role: table}) for ranking, table in zip(rankings, tables, strict=True)]
        if options.n_folds:
            names["fold"], rankings = _cut_into_folds(rankings, [part.kinds for part in parts], options.n_folds)
        if len(names.get("fold", ())) == 1 and not options.fold:  # as in one partition, fold=3, of a larger table
            del names["fold"]
        if options.grid and "fold" not in names:
            raise OptionError("grid: it needs folds. Set `fold` or `n_folds`.")
        return verification_report(Ranking.union(rankings), names, failed, options)

    def _dump(self, part: _Pairs) -> Iterator[Record]:
        part = part.copy().keep(part.backlog.rest())
        yield (
            "about",
            {
                "books": list(part.books),
                "labels": sorted(part.labels),
                "kinds": part.kinds.tolist(),
                "failed": part.failed.tolist(),
                "readings": part.readings,
            },
        )
        yield from ((role, book.keys) for role, book in part.books.items())
        yield from part.scores.records()

    def _load(self, records: Iterator[Record]) -> _Pairs:
        _, about = next(records)
        part = _Pairs(
            ScoreStore(self.options),
            labels=set(about["labels"]),
            kinds=np.array(about["kinds"]),
            failed=np.array(about["failed"]),
            readings=Counter(about.get("readings", {})),
        )
        for role in about["books"]:
            part.books.setdefault(role, SliceBook()).add(next(records)[1])
        part.scores.load(records)
        return part


@per_options
def _request(options: VerificationOptions, *, ready: bool, label: bool) -> Request:
    """For `ready` scores or for ids. Unless a `label` is needed, it is taken where there is one."""
    wanted = {
        role: Column(getattr(options, role), numeric=ready) for role in (("score",) if ready else ("left", "right"))
    }
    wanted["label"] = Column(options.label, required=label, nulls=MISSING_LABELS)
    if not options.n_folds:
        wanted["fold"] = Column(options.fold or "fold", required=bool(options.fold))
    return Request.of(wanted | slice_columns(options.by), options, "score" if ready else None)


def _used(ranking: Ranking, role: str, count: int) -> Bools:
    return np.asarray(sum(count_above(runs, np.empty(0), role, count)[:, 0] for runs in ranking) > 0)


def _cut_into_folds(rankings: list[Ranking], kinds: list[Ints], count: int) -> tuple[pa.Array, list[Ranking]]:
    """Turn each pair's place among its kind into a fold, so that every fold gets its share of both kinds."""
    totals, starts = np.sum(kinds, axis=0), np.cumsum(kinds, axis=0) - kinds

    def side(ranking: Ranking, start: Ints, kind: int) -> Ranking:
        own = Ranking(*[runs * (i == kind) for i, runs in enumerate(ranking)])
        return recoded(
            own, {"fold": lambda places: ((places + start[kind]) * count // max(totals[kind], 1)).astype(np.int32)}
        )

    sides = [side(ranking, start, kind) for ranking, start in zip(rankings, starts, strict=True) for kind in (0, 1)]
    return text_array(list(map(str, range(count)))), sides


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
    if options.impostors is None:
        report = evaluator.evaluate(pairs)
    else:
        report = evaluator.evaluate(_OneKind(pairs, True), _OneKind(options.impostors, False))
    if options.fit_on != "rest" and report.metrics and "accuracy" not in report:
        raise OptionError("fit_on: it has no effect without folds. Set `fold` or `n_folds`.")
    return report

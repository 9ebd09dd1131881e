"""From batches of pairs to scores, each with whether it is genuine."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.draws import UNIT, Units, id_column
from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import per_options
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import ordered_map
from fastmetrics.engine.backlog import Columns
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.intake import Checked, Reader, slices_in
from fastmetrics.engine.state import State
from fastmetrics.face.face_files import pair_batches
from fastmetrics.face.fairness import MIXED
from fastmetrics.face.identities import Placeholders, refuse_look_alikes
from fastmetrics.face.lookup import EmbeddingIndex, EmbeddingTable
from fastmetrics.face.pair_lists import LABEL_WORDS
from fastmetrics.face.replicates import people
from fastmetrics.face.verification.listed import ListedPairs, bounds_of, hardest
from fastmetrics.face.verification.options import VerificationOptions
from fastmetrics.face.verification.separation import QUALITY
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import categories, complete_categories, null_rows
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.memory import plain_batch
from fastmetrics.io.request import Column, Request
from fastmetrics.ranking.labels import MISSING_LABELS, positive_keys, positive_label, read_labels
from fastmetrics.ranking.order import grouped_order
from fastmetrics.ranking.scores import float_scores
from fastmetrics.ranking.store import ScoreStore
from fastmetrics.ranking.weighted import NO_OTHER, OTHER
from fastmetrics.report.slices import Slicing, slice_columns
from fastmetrics.search.devices import device_of
from fastmetrics.search.embeddings import as_codes, measured
from fastmetrics.search.exact import Vectors
from fastmetrics.search.scan import exact_scores

_SIDES = "left", "right"
_ROW = "row"


@dataclass(kw_only=True)
class PairState(State):
    """Its `events` count how the pairs' ids were read."""

    scores: ScoreStore = field(default_factory=ScoreStore)
    genuine: int = 0  # pairs in `scores`
    impostors: int = 0
    genuine_dropped: int = 0  # for want of a score
    impostors_dropped: int = 0
    labels: set[str] = field(default_factory=set)  # that have occurred
    has_folds: bool | None = None  # in a column; None before the first row
    failed: int = 0  # pairs without a score, under missing="miss"
    listed: list[ListedPairs] = field(default_factory=list)  # the hardest, or all. A state of 0.1.0 has none


class _Scored(NamedTuple):
    batch: Batch
    scores: Floats  # NaN where there is none
    same_person: Bools | None = None  # by the embeddings' identities, if the batch has no labels
    id_readings: Counter[str] | None = None
    sides: tuple[Ints, Ints] | None = None  # the rows of both embeddings


@per_options
def attributes(options: VerificationOptions) -> dict[str, Column]:
    """The columns that the pairs may have, or else the embeddings."""
    qualities = {
        f"{QUALITY}:{side}": Column(name, numeric=True, option=QUALITY) for side, name in enumerate(options.quality)
    }
    return slice_columns(options.by) | qualities


@per_options
def pair_request(options: VerificationOptions, *, ready: bool, label: bool) -> Request:
    """For `ready` scores or for ids. Unless a `label` is needed, it is taken where there is one."""
    if ready:
        wanted = {"score": Column(options.score, numeric=True)} | id_column(options)
        wanted |= {role: Column(getattr(options, role), required=getattr(options, role) != role) for role in _SIDES}
    else:
        wanted = {"left": Column(options.left), "right": Column(options.right)}
    wanted["label"] = Column(options.label, required=label, nulls=MISSING_LABELS)
    if not options.n_folds:
        wanted["fold"] = Column(options.fold or "fold", required=bool(options.fold))
    described = {role: column._replace(required=ready) for role, column in attributes(options).items()}
    return Request.of(wanted | described, options, "score" if ready else None)


class PairReader(Reader[Columns, PairState]):
    """Gives the columns "genuine" and "score", and with `bootstrap` the pairs' units."""

    options: VerificationOptions

    def __init__(self, table: EmbeddingTable | None, options: VerificationOptions) -> None:
        self.options = options
        self.positive = positive_label(options.positive)
        self.scorer = None if table is None else _PairScorer(table, options)
        self._has_identities = table is not None and table.has_identities

    @property
    def resamples_rows(self) -> bool:
        return self.scorer is None

    def batches(self, given: Input) -> Iterator[Batch]:
        needs_labels = given.kind is None and not self._has_identities
        request = pair_request(self.options, ready=self.scorer is None, label=needs_labels)
        return pair_batches(given.source, request, given.name, self.positive)

    def unusable(self, batch: Batch, given: Input) -> Bools | None:
        batch.columns[_ROW] = np.arange(batch.number, batch.number + len(batch))  # so that the others keep theirs
        return null_rows(categories(batch, "label")) if given.kind is None and "label" in batch else None

    def checked(self, batches: Iterable[Batch], given: Input, state: PairState) -> Iterator[Checked[Columns]]:
        options = self.options
        score = self.scorer.on_device() if self.scorer else self._ready_scores
        for batch, scores, same_person, id_readings, sides in ordered_map(score, batches, options.thread_count):
            if given.kind is not None:
                genuine = _of_one_kind(batch, given.kind)
            elif same_person is not None:
                genuine = same_person
            else:
                genuine = self._labelled_genuine(batch, state)

            if self.scorer and sides:
                batch = self.scorer.described(batch, *sides)
            slices = slices_in(batch, options.by)
            has_folds = "fold" in batch and not options.n_folds
            if state.has_folds not in (None, has_folds):
                raise InputError(
                    f"{batch.origin}, row {batch.start}: only some rows have a fold. Give all one, or none."
                )
            state.has_folds = has_folds
            if has_folds:
                slices["fold"] = complete_categories(batch, "fold")

            usable = None
            if options.missing == "drop":
                usable = ~np.isnan(scores)
                state.genuine_dropped += int(np.count_nonzero(genuine & ~usable))
                state.impostors_dropped += int(np.count_nonzero(~genuine & ~usable))
            if options.missing == "miss":
                state.failed += int(np.count_nonzero(np.isnan(scores)))
                scores = np.where(np.isnan(scores), -np.inf, scores)
            self._list(batch, genuine, scores, state)
            rows = Columns(genuine=genuine, score=scores)
            if options.quality:
                rows[QUALITY] = _quality(batch, len(options.quality), scores)
            if options.bootstrap:
                rows |= self._units(batch, genuine, sides)
            yield Checked(rows, usable, slices, id_readings)

    def _list(self, batch: Batch, genuine: Bools, scores: Floats, state: PairState) -> None:
        most, lists_all = self.options.hardest, self.options.list_pairs
        if lists_all:
            chosen = np.arange(len(scores))
        else:
            bounds = bounds_of(state.listed[0], most) if state.listed else (np.inf, -np.inf)
            chosen = np.concatenate(hardest(genuine, scores, most, bounds))
            if state.listed and not len(chosen):
                return
        rows = batch.columns[_ROW] if _ROW in batch else np.arange(batch.number, batch.number + len(batch))
        state.listed.append(ListedPairs.of(batch, rows, genuine, scores, chosen))
        if not lists_all and len(state.listed) > 1:
            both = ListedPairs.join(state.listed)
            state.listed = [both.take(np.concatenate(hardest(both.genuine, both.score, most)))]

    def _units(self, batch: Batch, genuine: Bools, sides: tuple[Ints, Ints] | None) -> Rows:
        """A genuine pair weighs as its first person does, and an impostor pair as both."""
        if self.scorer is None or sides is None:
            return {UNIT: batch.columns[UNIT]}
        _, person = self.scorer.units
        left, right = person[sides[0]], person[sides[1]]
        return {UNIT: left, OTHER: np.where(genuine | (left == right), np.int32(NO_OTHER), right)}

    def _ready_scores(self, batch: Batch) -> _Scored:
        missing = "error" if self.options.missing == "error" else "drop"
        return _Scored(batch, float_scores(batch, self.options.sign, missing))

    def _labelled_genuine(self, batch: Batch, state: PairState) -> Bools:
        labels = read_labels(batch, "label")
        if self.positive is None and not columns.is_numeric(batch.columns["label"]):
            words = labels.keys.to_pylist()
            labels = labels._replace(keys=text_array([LABEL_WORDS.get(word.lower(), word) for word in words]))
        return labels.translate(positive_keys(batch, "label", labels, self.positive, state.labels))


def _quality(batch: Batch, count: int, scores: Floats) -> Floats:
    """The lower of the pair's two. A pair without a score needs none, and is the first to be discarded."""
    qualities = [columns.numbers(batch, f"{QUALITY}:{side}").astype(float) for side in range(count)]
    for side, own in enumerate(qualities):
        if (is_lacking := np.isnan(own) & (scores > -np.inf)).any():
            raise batch.error(f"{QUALITY}:{side}", is_lacking.argmax(), "is NaN or null. Give every image a quality.")
    return np.asarray(np.fmax(np.min(qualities, axis=0), -np.inf))


def _of_one_kind(batch: Batch, kind: str) -> Bools:
    """Each of the two inputs with `impostors` is of one kind, so its labels may not differ."""
    is_genuine = kind == "genuine"
    if "label" in batch and len(categories(batch, "label").keys) > 1:
        problem = f"it varies, but with `impostors` all these rows count as {'genuine' if is_genuine else 'impostor'}."
        raise batch.error("label", None, f"{problem} Drop one.")
    return np.full(len(batch), is_genuine)


class _PairScorer:
    """Scores pairs that name their embeddings by id."""

    def __init__(self, table: EmbeddingTable, options: VerificationOptions) -> None:
        self.index = EmbeddingIndex(table.id)
        self._table = table
        self._options = options

    def on_device(self) -> Callable[[Batch], _Scored]:
        """The function that scores a batch, on any thread."""
        return functools.partial(self._score, self._vectors)

    @functools.cached_property
    def units(self) -> tuple[Units, Ints]:
        """The people, and each embedding's. Without identities, each embedding is one."""
        table = self._table
        units, person = people(self._identities, table.id, np.arange(len(table.id)))
        return units if table.has_identities else units._replace(noun="embeddings"), person

    @functools.cached_property
    def _identities(self) -> pa.Array:
        identities = self._table.identity
        origin = dataclasses.replace(plain_batch({"identity": identities}), origin="embeddings")
        return Placeholders(self._options).removed(identities, origin)

    @functools.cached_property
    def _vectors(self) -> Vectors:
        if self._options.similarity == "hamming":
            return as_codes(self._table.values)
        values, norms = measured(self._table.values)
        return Vectors(device_of(self._options).placed(values), norms)

    @functools.cached_property
    def _people(self) -> Ints:
        """A code for each embedding's identity. Only pairs without labels need them."""
        book = Codebook()
        codes = book.add(self._identities)
        refuse_look_alikes(book, self._options)
        return codes

    def described(self, batch: Batch, left: Ints, right: Ints) -> Batch:
        """`batch` with the attributes that only its embeddings have."""
        added = {}
        for role, column in attributes(self._options).items():
            if role in batch:
                continue
            if role not in self._table.attributes:
                raise InputError(
                    f"Neither {batch.origin} nor the embeddings have a column {column.name!r}. Check `{column.option}`."
                )
            if column.numeric:
                values = self._table.attributes[role]
                added[role] = np.minimum(values[left], values[right])
            else:
                names, codes = self._slicings[role]
                added[role] = take(names, np.where(codes[left] == codes[right], codes[left], len(names) - 1))
        request = dataclasses.replace(batch.request, columns={**batch.request.columns, **attributes(self._options)})
        return dataclasses.replace(batch, columns=batch.columns | added, request=request) if added else batch

    @functools.cached_property
    def _slicings(self) -> dict[str, Slicing]:
        """Each ends in the slice of pairs whose two sides differ."""
        roles = slice_columns(self._options.by).keys() & self._table.attributes.keys()
        slicings = {role: Slicing.of(self._table.attributes[role], "") for role in roles}
        mixed = text_array([MIXED])
        return {role: Slicing(pa.concat_arrays([values, mixed]), codes) for role, (values, codes) in slicings.items()}

    def _score(self, vectors: Vectors, batch: Batch) -> _Scored:
        readings = Counter[str]()
        left = self.index.find(batch, "left", readings)
        right = self.index.find(batch, "right", readings)
        # In the order of the side with more distinct rows, each of those is fetched from memory only once.
        order = grouped_order(max(left, right, key=lambda side: np.count_nonzero(np.bincount(side))))
        scores = np.empty(len(batch))
        scores[order] = exact_scores(self._options.similarity, vectors, vectors, left[order], right[order]).score
        if "label" in batch or not self._table.has_identities:
            return _Scored(batch, scores, None, readings, (left, right))
        person = self._people[left]
        return _Scored(batch, scores, (person == self._people[right]) & (person != ABSENT), readings, (left, right))

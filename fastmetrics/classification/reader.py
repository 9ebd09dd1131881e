"""From batches to checked rows."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, id_column
from fastmetrics.classification import labels
from fastmetrics.classification.label_maps import PIXELS, counted_pixels, holds_maps
from fastmetrics.classification.logits import are_logits
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.core.arrays import Array, Bools
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.threads import ordered_map
from fastmetrics.engine.backlog import Columns
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.intake import Checked, Reader, slices_in
from fastmetrics.engine.state import State
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import categories, null_rows
from fastmetrics.io.codebook import Codebook
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches, side_by_side
from fastmetrics.ranking.labels import MISSING_LABELS, canonical, positive_keys, positive_label, read_labels
from fastmetrics.ranking.scores import checked_scores, checked_weights
from fastmetrics.report.slices import slice_columns


class Layout(NamedTuple):
    """What kind of problem the columns pose."""

    kind: Literal["binary", "multi-class", "multi-label"]
    width: int  # scores per row: 0 with predicted labels

    @property
    def is_single_label(self) -> bool:
        return self.kind != "multi-label"

    @property
    def is_thresholded(self) -> bool:
        """Whether a class is predicted by a threshold on its score."""
        return self.width == 1 or (self.width > 1 and not self.is_single_label)

    def __str__(self) -> str:
        outputs = f"{self.width} score(s) per row" if self.width else "predicted labels"
        return f"{self.kind} labels with {outputs}"


@dataclass(kw_only=True)
class Labelling(State):
    """What the rows so far have shown, which later ones must agree with."""

    classes: Codebook  # one that no counted row has is left out of the report
    layout: Layout | None = None  # None before the first row
    binary_labels: set[str] = field(default_factory=set)
    multilabel_forms: dict[str, str] = field(default_factory=dict)  # by role: "indicator" or "sets"
    score_parts: list[str] = field(default_factory=list)  # what stood for the `*` in a pattern of score columns
    logits: bool = False  # one row that is no probability shows it for all

    @property
    def has_indicators(self) -> bool:
        """Whether labels came as 0/1 vectors, whose every column is a class."""
        return "indicator" in self.multilabel_forms.values()


def declared_classes(options: ClassificationOptions) -> Codebook:
    names = options.classes or ()
    classes = Codebook(text_array([canonical(str(name)) for name in names]))
    if len(classes) < len(names):
        raise OptionError("classes: a class is listed twice.")
    return classes


class RowReader(Reader[Columns, Labelling]):
    """Gives rows as arrays by name.

    "truth" and "prediction" are flags in a binary task, and otherwise class codes; with several labels per row,
    "truth_sizes" and "prediction_sizes" say how many belong to each. The rest is "score" and its payload.
    """

    options: ClassificationOptions

    def __init__(self, options: ClassificationOptions) -> None:
        self.options = options
        self._positive = positive_label(options.positive)
        self._outputs, self._rest = _columns(options)
        self._request = Request.of(self._rest | self._outputs, options, None, self._outputs)

    @property
    def resamples_rows(self) -> bool:
        return not self.options.group

    def batches(self, given: Input) -> Iterator[Batch]:
        if given.labels is None:
            return batches(given.source, self._request, given.name)
        outputs = Request.of(self._outputs, self.options, next(iter(self._outputs)), self._outputs)
        rest = Request.of(self._rest, self.options, "label")
        pairs = side_by_side((given.source, given.labels), (outputs, rest), (given.name, "labels"))
        return (scored.beside(labelled) for scored, labelled in pairs)

    def unusable(self, batch: Batch, given: Input) -> Bools:
        output = "score" if "score" in batch else "prediction"
        unusable = np.zeros(len(batch), bool)
        if holds_maps(batch, self.options):  # of integers, which are never missing
            return unusable
        for role in {"label", output, "weight", "versus", "group"} & batch.columns.keys():
            form = self._multilabel_form(batch, role) if role in ("label", "prediction") else None
            if form == "indicator" or (role == "score" and columns.is_vector(batch, role)):
                vectors = columns.vectors(batch, role)
                unusable |= np.isnan(vectors).any(axis=1) if vectors.shape[1] else True
            elif role in ("score", "weight", "versus"):
                unusable |= np.isnan(columns.numbers(batch, role))
            elif not form:
                unusable |= null_rows(categories(batch, role))
        return unusable

    def checked(self, batches: Iterable[Batch], given: Input, state: Labelling) -> Iterator[Checked[Columns]]:
        for batch in self._with_maps_counted(batches):
            if self.options.ignore is not None:
                batch = self._without_ignored(batch, state)
            if not len(batch):
                continue
            rows = self.rows_of(batch, state)
            slices = slices_in(batch, self.options.by)
            if self.options.group:
                slices["group"] = read_labels(batch, "group")
            yield Checked(rows, slices=slices)

    def _with_maps_counted(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        def work(batch: Batch) -> Batch:
            return counted_pixels(batch) if holds_maps(batch, self.options) else batch

        remaining = iter(batches)
        for batch in remaining:
            if holds_maps(batch, self.options):
                yield from ordered_map(work, itertools.chain([batch], remaining), self.options.thread_count)
            else:
                yield batch

    def _without_ignored(self, batch: Batch, state: Labelling) -> Batch:
        if self._multilabel_form(batch, "label"):
            raise OptionError("ignore: it needs one label for each row. Leave it out.")
        ignored = canonical(str(self.options.ignore))

        def have_it(rows: Batch, role: str) -> Bools:
            column = categories(rows, role)
            return column.translate(np.array([canonical(key or "") == ignored for key in column.keys.to_pylist()]))

        is_ignored = have_it(batch, "label")
        state.events["ignored"] += int(batch.columns.get(PIXELS, is_ignored)[is_ignored].sum())
        batch = batch.filtered(~is_ignored)
        if len(batch) and "prediction" in batch and (is_predicted := have_it(batch, "prediction")).any():
            problem = f"it is {ignored}, the label to ignore, where the truth has a class. Predict a class there."
            raise batch.error("prediction", is_predicted.argmax(), problem)
        return batch

    def rows_of(self, batch: Batch, state: Labelling) -> Columns:
        rows = Columns()
        if "score" in batch:
            rows["score"] = checked_scores(batch, "score", vectors=True)
            state.score_parts = batch.request.parts_of("score") or state.score_parts
        layout = self._settle_layout(batch, rows.get("score"), state)
        if layout.kind == "multi-class" and layout.width and not state.logits and self.options.logits is None:
            state.logits = are_logits(rows["score"])
        self._add_labels(rows, "truth", batch, "label", state)
        if not layout.width:
            self._add_labels(rows, "prediction", batch, "prediction", state)
        if "weight" in batch:
            rows["weight"] = checked_weights(batch)
        if PIXELS in batch:
            rows[PIXELS] = batch.columns[PIXELS]
            rows["weight"] = rows[PIXELS] * rows.get("weight", 1)
        if "versus" in batch:
            rows["versus"] = checked_scores(batch, "versus")
        if UNIT in batch:
            rows[UNIT] = batch.columns[UNIT]
        return rows

    def _multilabel_form(self, batch: Batch, role: str) -> str | None:
        return self.options.multilabel or labels.multilabel_form(batch, role)

    def _settle_layout(self, batch: Batch, scores: Array | None, state: Labelling) -> Layout:
        """The layout, which the first batch fixes."""
        width = 0 if scores is None else scores[0].size
        if self._multilabel_form(batch, "label"):
            layout = Layout("multi-label", width)
        elif width == 1 or (not width and self._positive is not None):
            layout = Layout("binary", width)
        else:
            layout = Layout("multi-class", width)
        if state.layout is None:
            _check_options(self.options, layout)
            if width > 1 and self.options.classes is None:
                state.classes = _numbered_classes(width)
            state.layout = layout
        elif layout != state.layout:
            raise InputError(f"{batch.origin}, row {batch.start}: has {layout}, but earlier rows have {state.layout}.")
        return layout

    def _add_labels(self, rows: Columns, name: str, batch: Batch, role: str, state: Labelling) -> None:
        assert state.layout
        closed = self.options.classes is not None or state.layout.width > 0  # no further class may turn up
        if state.layout.kind == "binary":
            column = read_labels(batch, role)
            rows[name] = column.translate(positive_keys(batch, role, column, self._positive, state.binary_labels))
        elif state.layout.kind == "multi-class":
            rows[name] = labels.class_codes(batch, role, state.classes, closed=closed)
        else:
            rows[f"{name}_sizes"], rows[name] = self._label_sets(batch, role, state, closed=closed)

    def _label_sets(self, batch: Batch, role: str, state: Labelling, *, closed: bool) -> labels.LabelSets:
        forms = state.multilabel_forms
        form = self._multilabel_form(batch, role) or "sets"
        if form == "either" and role not in forms:
            problem = "could be 0/1 vectors or lists of labels. Set `multilabel` to 'indicator' or 'sets'."
            raise batch.error(role, None, problem)
        if forms.setdefault(role, form) == "sets":
            if form == "indicator":
                raise batch.error(role, 0, "is a 0/1 vector, but earlier rows list labels. Set `multilabel`.")
            return labels.label_sets(batch, role, state.classes, closed=closed)
        flags = labels.indicator(batch, role)
        if not len(state.classes):
            state.classes = _numbered_classes(flags.shape[1])
        if flags.shape[1] != len(state.classes) or (not closed and "sets" in forms.values()):
            problem = f"has {flags.shape[1]} flags, which do not match the {len(state.classes)} classes."
            raise batch.error(role, 0, f"{problem} Check `classes`.")
        return labels.LabelSets(flags.sum(axis=1), np.nonzero(flags)[1].astype(np.int32))


def _numbered_classes(count: int) -> Codebook:
    return Codebook(text_array([str(number) for number in range(count)]))


def _columns(options: ClassificationOptions) -> tuple[dict[str, Column], dict[str, Column]]:
    """The model's outputs, of which one must be there; and the rest, which may be stored apart."""
    classes = tuple(map(str, options.classes or ()))
    nulls = tuple(word for word in MISSING_LABELS if word not in (*classes, options.positive))
    by_class = Column("", vector=True, nulls=nulls, parts=classes)
    outputs = {}
    if options.prediction is None:
        name = options.score
        outputs["score"] = by_class._replace(name=name or "score", required=name is not None, numeric=True)
    if options.score is None:
        name = options.prediction
        outputs["prediction"] = by_class._replace(name=name or "prediction", required=name is not None)
    rest = {"label": by_class._replace(name=options.label)} | slice_columns(options.by)
    for role in ("weight", "group", "versus"):
        if name := getattr(options, role):
            rest[role] = Column(name, numeric=role != "group")
    return outputs, rest if options.group else rest | id_column(options)


def _check_options(options: ClassificationOptions, layout: Layout) -> None:
    """Refuse an option that would have no effect."""
    one_score = layout == ("binary", 1)
    single = layout.is_single_label
    has_positive = one_score or (single and layout.width == 2)
    usable = {
        "group": one_score,
        "versus": one_score,
        "max_fpr": has_positive,
        "at_precision": has_positive,
        "at_fpr": has_positive,
        "positive": single and layout.width <= 2,
        "threshold": one_score or (layout.width and not single),
        "top_k": single and layout.width > 1,
        "logits": single and layout.width > 1,
        "classes": layout.kind != "binary",
    }
    if layout.kind == "binary" and options.zero_division != "skip":
        raise OptionError(f"zero_division: {layout} have no means over classes. Leave it out.")
    for name, applies in usable.items():
        if getattr(options, name) not in (None, ()) and not applies:
            raise OptionError(f"{name}: does not apply to {layout}. Leave it out.")
    if layout == ("multi-label", 1):
        raise InputError("The rows have several labels but one score. Give a vector of scores, one for each class.")
    if options.classes is not None and layout.width not in (0, len(options.classes)):
        fix = " Give each class on its own, as in --classes cat --classes dog." if len(options.classes) == 1 else ""
        raise InputError(f"There are {layout.width} scores per row, but `classes` lists {len(options.classes)}.{fix}")

"""From batches to checked rows."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Self

import numpy as np

from fastmetrics.classification import labels
from fastmetrics.classification.logits import are_logits
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.core.arrays import Array, Bools
from fastmetrics.core.backlog import shallow_copy
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.options import Source, per_options
from fastmetrics.core.rows import Rows
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import categories, null_rows
from fastmetrics.io.codebook import Codebook
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches, side_by_side
from fastmetrics.ranking.labels import MISSING_LABELS, canonical, positive_keys, positive_label, read_labels
from fastmetrics.ranking.scores import checked_scores, checked_weights
from fastmetrics.report.slices import SliceBook, slice_columns


class Layout(NamedTuple):
    """What kind of problem the columns pose."""

    kind: Literal["binary", "multi-class", "multi-label"]
    width: int  # scores per row: 0 with predicted labels

    def __str__(self) -> str:
        return f"{self.kind} labels with {f'{self.width} score(s) per row' if self.width else 'predicted labels'}"


def read_batches(source: Source, apart: Source, options: ClassificationOptions) -> Iterator[Batch]:
    """Batches with every column that `options` name. The labels are in `apart`, if that is given."""
    whole, outputs, rest = _requests(options)
    if apart is None:
        return batches(source, whole, "data")
    pairs = side_by_side((source, apart), (outputs, rest), ("data", "labels"))
    return (scored.beside(labelled) for scored, labelled in pairs)


@per_options
def _requests(options: ClassificationOptions) -> tuple[Request, Request, Request]:
    """For all columns together; for the model's outputs alone; and for the rest."""
    nulls = tuple(word for word in MISSING_LABELS if word not in (*(options.classes or ()), options.positive))
    classes = tuple(map(str, options.classes or ()))
    outputs = {
        role: Column(name or role, True, required=name is not None, numeric=role == "score", nulls=nulls, parts=classes)
        for role, name, other in (
            ("score", options.score, options.prediction),
            ("prediction", options.prediction, options.score),
        )
        if other is None
    }
    rest = {"label": Column(options.label, vector=True, nulls=nulls, parts=classes), **slice_columns(options.by)}
    rest |= {
        role: Column(name, numeric=role != "group")
        for role in ("weight", "group", "versus")
        if (name := getattr(options, role))
    }
    return (
        Request.of(rest | outputs, options, None, outputs),
        Request.of(outputs, options, next(iter(outputs)), outputs),
        Request.of(rest, options, "label"),
    )


class RowReader:
    """Gives rows as arrays by name, and remembers the classes, groups and slices that it has met.

    "truth" and "prediction" are flags in a binary task, and otherwise class codes; with several labels per row,
    "truth_sizes" and "prediction_sizes" say how many belong to each. The rest is "score" and its payload.
    """

    def __init__(self, options: ClassificationOptions) -> None:
        self._options = options
        self.positive = positive_label(options.positive)
        self.layout: Layout | None = None
        self.binary_labels: set[str] = set()
        self.dropped = 0
        self.score_parts: list[str] = []  # of the columns that a pattern took
        self.logits = options.logits == "yes"  # one row that is no probability shows it for all
        self.classes = Codebook(text_array([canonical(str(name)) for name in options.classes or ()]))
        if len(self.classes) < len(options.classes or ()):
            raise OptionError("classes: a class is listed twice.")
        self.books = {role: SliceBook() for role in [*slice_columns(options.by), *["group"] * bool(options.group)]}
        self._several: dict[str, str] = {}

    def copy(self) -> Self:
        """Books only ever grow, so copies share them; an entry that no counted row uses is ignored later."""
        twin = shallow_copy(self)
        twin.binary_labels, twin._several = self.binary_labels.copy(), self._several.copy()
        return twin

    def read(self, batch: Batch) -> Rows | None:
        output = "score" if "score" in batch else "prediction"
        if self._options.missing == "drop" and (unusable := self._unusable(batch, output)).any():
            self.dropped += int(unusable.sum())
            batch = batch.filtered(~unusable)
            if not len(batch):
                return None
        rows = {"score": checked_scores(batch, "score", vectors=True)} if output == "score" else {}
        self.score_parts = batch.request.parts_of("score") or self.score_parts
        layout = self._settle(batch, rows.get("score"))
        if layout.kind == "multi-class" and layout.width and not self.logits and self._options.logits is None:
            self.logits = are_logits(rows["score"])
        for role, name in [("label", "truth"), ("prediction", "prediction")][: 1 if layout.width else 2]:
            if layout.kind == "binary":
                found = read_labels(batch, role)
                rows[name] = found.translate(positive_keys(batch, role, found, self.positive, self.binary_labels))
            elif layout.kind == "multi-class":
                rows[name] = labels.class_codes(batch, role, self.classes, closed=self._closed)
            else:
                rows[f"{name}_sizes"], rows[name] = self._label_sets(batch, role)
        if "weight" in batch:
            rows["weight"] = checked_weights(batch)
        if "versus" in batch:
            rows["versus"] = checked_scores(batch, "versus")
        for role, book in self.books.items():
            found = read_labels(batch, role) if role == "group" else categories(batch, role)
            rows[role] = found.translate(book.add(found.keys))
        return rows

    @property
    def indicators(self) -> bool:
        return "indicator" in self._several.values()

    @property
    def _closed(self) -> bool:
        return self._options.classes is not None or bool(self.layout and self.layout.width)

    def _unusable(self, batch: Batch, output: str) -> Bools:
        unusable = np.zeros(len(batch), bool)
        for role in {"label", output, "weight", "versus", "group"} & batch.columns.keys():
            several = role in ("label", "prediction") and (self._options.multilabel or labels.how_several(batch, role))
            if role in ("score", "weight", "versus") or several == "indicator":
                values = (
                    columns.vectors(batch, role)
                    if several or columns.is_vector(batch, role)
                    else columns.numbers(batch, role)[:, None]
                )
                unusable |= np.isnan(values).any(axis=1) | (not values.shape[1])
            elif not several:
                unusable |= null_rows(categories(batch, role))
        return unusable

    def _settle(self, batch: Batch, scores: Array | None) -> Layout:
        """The layout, which the first batch fixes."""
        options = self._options
        width = 0 if scores is None else 1 if scores.ndim == 1 else scores.shape[1]
        several = options.multilabel or labels.how_several(batch, "label")
        binary = width == 1 or (not width and self.positive is not None)
        layout = Layout("multi-label" if several else "binary" if binary else "multi-class", width)
        if self.layout is None:
            _check_options(options, layout)
            if width > 1 and options.classes is None:
                self.classes = Codebook(text_array(list(map(str, range(width)))))
            self.layout = layout
        elif layout != self.layout:
            raise InputError(f"{batch.origin}, row {batch.start}: has {layout}, but earlier rows have {self.layout}.")
        return layout

    def _label_sets(self, batch: Batch, role: str) -> labels.LabelSets:
        assert self.layout
        how = self._options.multilabel or labels.how_several(batch, role) or "sets"
        if how == "either" and role not in self._several:
            problem = "could be 0/1 vectors or lists of labels. Set `multilabel` to 'indicator' or 'sets'."
            raise batch.error(role, None, problem)
        if how == "either":
            how = self._several[role]
        if self._several.setdefault(role, how) == "sets":
            if how != "sets":
                raise batch.error(role, 0, "is a 0/1 vector, but earlier rows list labels. Set `multilabel`.")
            return labels.label_sets(batch, role, self.classes, closed=self._closed)
        flags = labels.indicator(batch, role)
        if not len(self.classes):
            self.classes = Codebook(text_array(list(map(str, range(flags.shape[1])))))
        if flags.shape[1] != len(self.classes) or (not self._closed and "sets" in self._several.values()):
            problem = (
                f"has {flags.shape[1]} flags, which do not match the {len(self.classes)} classes. Check `classes`."
            )
            raise batch.error(role, 0, problem)
        return labels.LabelSets(flags.sum(axis=1), np.nonzero(flags)[1].astype(np.int32))


def _check_options(options: ClassificationOptions, layout: Layout) -> None:
    """Refuse an option that would have no effect."""
    one_score, single = layout == ("binary", 1), layout.kind != "multi-label"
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
        fix = " Give each class on its own, as in --classes cat --classes dog." * (len(options.classes) == 1)
        raise InputError(f"There are {layout.width} scores per row, but `classes` lists {len(options.classes)}.{fix}")

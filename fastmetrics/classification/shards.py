"""What a shard of rows leaves behind, and how shards combine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.draws import UNIT, units_of_shard
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.rankings import Rankings
from fastmetrics.classification.reader import Labelling, Layout
from fastmetrics.classification.sums import NONE, OVERALL, ConfusionCells, Sums
from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import InputError, listed
from fastmetrics.core.rows import Rows
from fastmetrics.engine.state import first_rows, united_books
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.numbering import better_numbering, shifted, whole_numbers
from fastmetrics.io.row_log import RowLog
from fastmetrics.io.spelling import Spellings
from fastmetrics.ranking.labels import as_number, is_binary, is_fraction, not_binary, positive_label
from fastmetrics.ranking.store import ScoreStore
from fastmetrics.report.slices import unite

_SIGNS_AND_BITS = {frozenset(["-1", "1"]), frozenset(["0", "1"])}  # two ways to write the same two classes
_MOST_BINARY_SPELLINGS = 4  # 0, 1, false and true


@dataclass(kw_only=True)
class ClassificationState(Labelling):
    sums: dict[str, list[Sums]] = field(default_factory=dict)  # by view, in parts that are yet to be added up
    scores: ScoreStore = field(default_factory=ScoreStore)
    entries: RowLog = field(default_factory=RowLog)  # with `bootstrap`, these two are as in `Unsummed`
    addends: RowLog = field(default_factory=RowLog)


class Combined(NamedTuple):
    """All shards under one set of codes, in which classes and slices are in order."""

    layout: Layout
    dropped: int
    names: dict[str, pa.Array]
    positive: int | None  # the class that binary figures are about
    sums: dict[str, Sums]
    rankings: Rankings
    shards: list[tuple[ClassificationState, dict[str, Ints]]]  # with the tables from their codes, by column
    ignored: int

    @property
    def flags(self) -> set[str]:
        """What rules a figure out, or deserves a note."""
        return {name for name, total in self.sums[OVERALL].totals.items() if total[0]}

    @property
    def ranked_classes(self) -> Sequence[int]:
        """The class of each ranking. A lone score is the positive class's."""
        return [1] if len(self.rankings) == 1 else range(len(self.rankings))

    def is_undecided(self, options: ClassificationOptions) -> bool:
        """The default threshold suits only probabilities. Without one that suits, no row has a predicted class."""
        return self.layout.is_thresholded and options.threshold is None and "outside_unit" in self.flags

    def entries(self) -> Iterator[Rows]:
        return (_translated(rows, tables) for shard, tables in self.shards for rows in shard.entries.blocks())

    def addends(self) -> Iterator[Rows]:
        return (_translated(rows, tables) for shard, tables in self.shards for rows in shard.addends.blocks())


def _translated(rows: Rows, tables: dict[str, Ints]) -> Rows:
    return {name: tables[name][column] if name in tables else column for name, column in rows.items()}


def combine(states: Sequence[ClassificationState], options: ClassificationOptions) -> Combined:
    dropped = sum(state.dropped for state in states)
    shards = [state for state in states if state.layout]
    layout = _one_layout(shards, dropped)

    names = {}
    tables = {OVERALL: [np.zeros(1, np.int32)] * len(shards)}  # by role: from each shard's codes to the common ones
    for role, united in united_books(shards, options.by).items():
        names[role], tables[role] = united
    shard_sums = [{view: Sums.add(parts) for view, parts in shard.sums.items()} for shard in shards]
    classes = _classes(shards, [sums[OVERALL].cells for sums in shard_sums], layout, options)
    names["class"] = classes.names

    sums = {}
    for view in shard_sums[0]:
        parts = zip(shard_sums, tables[view], classes.tables, strict=True)
        sums[view] = Sums.add([part[view].recoded(slices, class_table) for part, slices, class_table in parts])
    _check_labels(shards, sums[OVERALL], classes.names, layout, options)

    tables[UNIT] = [
        units_of_shard(start) for start, state in zip(first_rows(states), states, strict=True) if state.layout
    ]
    tables["truth"] = tables["prediction"] = [np.append(table, NONE) for table in classes.tables]
    translations = [{role: of_shards[i] for role, of_shards in tables.items()} for i in range(len(shards))]
    coded = list(zip(shards, translations, strict=True))
    rankings = Rankings([shard.scores for shard in shards], translations, options)
    return Combined(
        layout,
        dropped,
        names,
        classes.positive,
        sums,
        rankings,
        coded,
        sum(state.events["ignored"] for state in states),
    )


def _one_layout(shards: Sequence[ClassificationState], dropped: int) -> Layout:
    layouts = list(dict.fromkeys(shard.layout for shard in shards if shard.layout))
    if not layouts:
        raise InputError(f"data: there is no {'usable row' if dropped else 'row'}. Check the input.")
    if len(layouts) > 1:
        raise InputError(f"One shard has {layouts[0]}, but another has {layouts[1]}.")
    return layouts[0]


class _Classes(NamedTuple):
    names: pa.Array
    tables: list[Ints]  # from each shard's codes to places in `names`
    positive: int | None = None  # if there are two


def _classes(
    shards: Sequence[ClassificationState], cells: list[ConfusionCells], layout: Layout, options: ClassificationOptions
) -> _Classes:
    positive = positive_label(options.positive)
    if layout.kind == "binary":
        met = list(dict.fromkeys(label for shard in shards for label in sorted(shard.binary_labels)))
        if not is_binary(set(met), positive):
            raise InputError(f"The shards disagree: {not_binary(met[:3], met, positive)}")
        negative = next((label for label in met if label != (positive or "1")), None)
        return _Classes(text_array([negative, positive or "1"]), [np.arange(2)] * len(shards), 1)

    if layout.width or options.classes is not None:  # every shard has the same classes
        names = shards[0].classes.keys
        tables = [np.arange(len(names))] * len(shards)
    else:
        used = [
            _occur(len(shard.classes), part.truth, part.prediction) | shard.has_indicators
            for shard, part in zip(shards, cells, strict=True)
        ]
        names, tables = unite([shard.classes.keys for shard in shards], used)
    if layout.kind == "multi-label" or len(names) > _MOST_BINARY_SPELLINGS:
        return _Classes(names, tables)

    numbers = [as_number(name) for name in names.to_pylist()]
    if not is_binary(set(numbers), positive):
        if positive is not None:
            raise InputError(not_binary(numbers, [], positive).capitalize())
        return _Classes(names, tables)
    if layout.width:
        return _Classes(names, tables, numbers.index(positive or "1"))
    # True and 1 become one class, and both classes have a place even if they never occur.
    negative = next((number for number in numbers if number != "1"), "0")
    is_one = np.array([*(number == "1" for number in numbers), False], int)
    return _Classes(text_array([negative, "1"]), [is_one[table] for table in tables], 1)


def _check_labels(
    shards: Sequence[ClassificationState], sums: Sums, classes: pa.Array, layout: Layout, options: ClassificationOptions
) -> None:
    """Refuse what only all rows together can show to be misread."""
    if not layout.width and options.classes is None:
        _refuse_scores(sums.cells, classes)
        if layout.kind != "binary" and not options.exact_names:
            _refuse_other_names(sums.cells, classes)
    _check_score_columns(shards, sums.cells, options)
    if 0 < sums.totals.get("logit_rows", [0])[0] < sums.totals["rows"][0]:
        raise InputError(
            "data: some rows were ranked as probabilities, but others are logits. Say which with `logits`."
        )


def _refuse_scores(cells: ConfusionCells, classes: pa.Array) -> None:
    """Probabilities in the column of predicted labels would each become a class."""
    names = [name or "" for name in classes.to_pylist()]
    fractions = np.array([is_fraction(name) for name in names], bool)
    if fractions.any() and not (fractions & _occur(len(classes), cells.truth)).any():
        raise InputError(
            f"data: the predicted label {names[fractions.argmax()]!r} looks like a score. If the column holds scores, "
            "name it with the `score` option; if not, list the `classes`."
        )


def _check_score_columns(
    shards: Sequence[ClassificationState], cells: ConfusionCells, options: ClassificationOptions
) -> None:
    """Column k of a vector is class k, which the names of a pattern's columns may contradict."""
    orders = list({tuple(shard.score_parts): None for shard in shards if shard.score_parts})
    if len(orders) > 1:
        raise InputError(
            f"The shards took their score columns in different orders: {listed(orders[0], 5)} and "
            f"{listed(orders[1], 5)}. List them with commas in `score`, or name the `classes`."
        )
    from_one = bool(orders) and whole_numbers(orders[0]) == list(range(1, len(orders[0]) + 1))
    is_single = shards[0].layout is not None and shards[0].layout.kind == "multi-class"
    if from_one and is_single and options.classes is None and not (cells.truth == 0).any():
        raise InputError(
            "data: the score columns are numbered from 1 and no label is 0, so the first may be class 0 or class 1. "
            "List the `classes` in the order of the columns."
        )


def _refuse_other_names(cells: ConfusionCells, classes: pa.Array) -> None:
    """Predicted labels that the truth lacks may be its own, spelt or numbered in another way."""
    is_true = _occur(len(classes), cells.truth)
    is_predicted = _occur(len(classes), cells.prediction)
    true, predicted = (take(classes, np.flatnonzero(side)) for side in (is_true, is_predicted))
    if first := Spellings(true, "predicted label").first_misspelt(classes, is_predicted & ~is_true):
        raise InputError(f"data: {first[1]}")
    numbers = [set(whole_numbers(side.to_pylist()) or ()) for side in (true, predicted)]
    disjoint = not (is_true & is_predicted).any() and min(len(true), len(predicted)) > 1
    if disjoint or {frozenset(side.to_pylist()) for side in (true, predicted)} == _SIGNS_AND_BITS:
        raise InputError(
            f"data: the labels are {listed(true.to_pylist(), 5)}, but the predictions are "
            f"{listed(predicted.to_pylist(), 5)}. Name the classes alike, or list them all as `classes`."
        )
    if better_numbering(*numbers, only_within=True):
        raise InputError(shifted(numbers[0], numbers[1], "Renumber one side, or list the `classes`."))


def _occur(classes: int, *columns: Ints) -> Bools:
    """Which of so many classes have their code in any of `columns`."""
    codes = np.concatenate(columns)
    return np.bincount(codes[codes != NONE], minlength=classes) > 0

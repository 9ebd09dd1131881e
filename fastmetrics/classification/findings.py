"""What a shard of rows leaves behind, and how shards combine."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.reader import Layout
from fastmetrics.classification.sums import NONE, OVERALL, Cells, Sums
from fastmetrics.core.arrays import Ints
from fastmetrics.core.errors import InputError, listed
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.numbering import better_numbering, shifted, whole_numbers
from fastmetrics.io.spelling import Spellings
from fastmetrics.io.state import Record
from fastmetrics.ranking.labels import as_number, is_binary, is_fraction, not_binary, positive_label
from fastmetrics.ranking.runs import Ranking
from fastmetrics.ranking.store import ScoreStore, recoded
from fastmetrics.report.slices import unite

_SIGNS_AND_BITS = {frozenset(["-1", "1"]), frozenset(["0", "1"])}  # two ways to write the same two classes


class Findings(NamedTuple):
    layout: Layout | None  # None before the first row
    dropped: int
    binary_labels: list[str]
    indicators: bool  # whether labels came as 0/1 vectors, whose every column is a class
    names: dict[str, pa.Array]  # what the codes of "class", "group" and each view stand for
    sums: dict[str, Sums]  # by view
    scores: ScoreStore
    score_parts: list[str]  # of the columns that a pattern took

    def records(self) -> Iterator[Record]:
        totals = {view: list(sums.totals) for view, sums in self.sums.items()}
        about = {
            name: getattr(self, name) for name in ("layout", "dropped", "binary_labels", "indicators", "score_parts")
        }
        yield "about", about | {"names": list(self.names), "totals": totals}
        yield from self.names.items()
        for sums in self.sums.values():
            yield from sums.cells._asdict().items()
            yield from sums.totals.items()
        yield from self.scores.records()

    @classmethod
    def load(cls, records: Iterator[Record], options: ClassificationOptions) -> Self:
        _, about = next(records)
        names = {name: next(records)[1] for name in about["names"]}
        sums = {
            view: Sums(Cells(*[next(records)[1] for _ in Cells._fields]), dict(next(records) for _ in totals))
            for view, totals in about["totals"].items()
        }
        scores = ScoreStore(options)
        scores.load(records)
        layout = about["layout"] and Layout(*about["layout"])
        seen = about["dropped"], about["binary_labels"], about["indicators"]
        return cls(layout, *seen, names, sums, scores, about.get("score_parts", []))


class Combined(NamedTuple):
    """All shards under one set of codes, in which classes and slices are in order."""

    layout: Layout
    dropped: int
    names: dict[str, pa.Array]
    positive: int | None  # the class that binary figures are about
    sums: dict[str, Sums]
    rankings: list[Ranking]


def combine(shards: Sequence[Findings], options: ClassificationOptions) -> Combined:
    dropped = sum(shard.dropped for shard in shards)
    shards = [shard for shard in shards if shard.layout]
    layouts = list(dict.fromkeys(shard.layout for shard in shards if shard.layout))
    if not layouts:
        raise InputError(f"data: there is no {'usable ' * bool(dropped)}row. Check the input.")
    if len(layouts) > 1:
        raise InputError(f"One shard has {layouts[0]}, but another has {layouts[1]}.")

    names, tables = {}, {OVERALL: [np.zeros(1, np.int32)] * len(shards)}
    for role in shards[0].names.keys() - {"class"}:
        # Groups have no rows to count, but one that is unused has no AUC either, and is not counted as skipped.
        used = [shard.sums[role].totals["rows"] > 0 if role in shard.sums else None for shard in shards]
        names[role], tables[role] = unite([shard.names[role] for shard in shards], used, ordered=role != "group")
    names["class"], classes, positive = _classes(shards, layouts[0], options)
    sums = {
        view: Sums.add([shard.sums[view].recoded(tables[view][i], classes[i]) for i, shard in enumerate(shards)])
        for view in shards[0].sums
    }
    if not layouts[0].width and options.classes is None:
        _refuse_scores(sums[OVERALL].cells, names["class"])
        if layouts[0].kind != "binary" and not options.exact_names:
            _refuse_other_names(sums[OVERALL].cells, names["class"])
    _check_score_columns(shards, sums[OVERALL].cells, options)
    totals = sums[OVERALL].totals
    if 0 < totals.get("logit_rows", [0])[0] < totals["rows"][0]:
        raise InputError(
            "data: some rows were ranked as probabilities, but others are logits. Say which with `logits`."
        )
    rankings = [
        [recoded(ranking, {role: table[i] for role, table in tables.items()}) for ranking in shard.scores.rankings()]
        for i, shard in enumerate(shards)
    ]
    return Combined(layouts[0], dropped, names, positive, sums, list(map(Ranking.union, zip(*rankings, strict=True))))


def _classes(
    shards: Sequence[Findings], layout: Layout, options: ClassificationOptions
) -> tuple[pa.Array, list[Ints], int | None]:
    """The classes' names, each shard's translation to them, and the positive one if there are two."""
    positive = positive_label(options.positive)
    if layout.kind == "binary":
        met = list(dict.fromkeys(label for shard in shards for label in shard.binary_labels))
        if not is_binary(set(met), positive):
            raise InputError(f"The shards disagree: {not_binary(met[:3], met, positive)}")
        negative = next((label for label in met if label != (positive or "1")), None)
        return text_array([negative, positive or "1"]), [np.arange(2)] * len(shards), 1

    known = [shard.names["class"] for shard in shards]
    if layout.width or options.classes is not None:
        names, tables = known[0], [np.arange(len(known[0]))] * len(shards)
    else:
        used = [
            _used(shard.sums[OVERALL].cells, len(own)) | shard.indicators
            for shard, own in zip(shards, known, strict=True)
        ]
        names, tables = unite(known, used)
    if layout.kind == "multi-label" or len(names) > 4:
        return names, tables, None
    numbers = [as_number(name) for name in names.to_pylist()]
    if not is_binary(set(numbers), positive):
        if positive is not None:
            raise InputError(not_binary(numbers, [], positive).capitalize())
        return names, tables, None
    if not layout.width:  # true and 1 become one class, and both classes have a place even if they never occur
        names = text_array([next((number for number in numbers if number != "1"), "0"), "1"])
        return names, [np.array([number == "1" for number in numbers] + [False], int)[table] for table in tables], 1
    return names, tables, numbers.index(positive or "1")


def _refuse_scores(cells: Cells, classes: pa.Array) -> None:
    """Probabilities in the column of predicted labels would each become a class."""
    true = np.bincount(cells.truth[cells.truth != NONE], minlength=len(classes)) > 0
    names = [name or "" for name in classes.to_pylist()]
    if (fractions := np.array(list(map(is_fraction, names)), bool)).any() and not (fractions & true).any():
        raise InputError(
            f"data: the predicted label {names[fractions.argmax()]!r} looks like a score. If the column holds scores, "
            "name it with the `score` option; if not, list the `classes`."
        )


def _check_score_columns(shards: Sequence[Findings], cells: Cells, options: ClassificationOptions) -> None:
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


def _refuse_other_names(cells: Cells, classes: pa.Array) -> None:
    """Predicted labels that the truth lacks may be its own, spelt or numbered in another way."""
    is_true, is_predicted = (
        np.bincount(codes[codes != NONE], minlength=len(classes)) > 0 for codes in (cells.truth, cells.prediction)
    )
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


def _used(cells: Cells, classes: int) -> Ints:
    codes = np.concatenate([cells.truth, cells.prediction])
    return np.bincount(codes[codes != NONE], minlength=classes) > 0

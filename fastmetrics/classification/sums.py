"""Everything about a set of rows that simply adds up: confusion cells and per-row losses."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.classification import row_kernels
from fastmetrics.classification.logits import log_odds
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.reader import Layout
from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.core.transpose import transposed
from fastmetrics.ranking.order import distinct, stable_order
from fastmetrics.ranking.store import Chunk

NONE = -1  # with several labels per row, a miss is (class, NONE) and a false alarm (NONE, class)
LEAST_PROBABILITY = 2.0**-52  # as in scikit-learn, so that one sure mistake leaves log loss finite
OVERALL = "all"  # the view with one slice


class Cells(NamedTuple):
    """The non-zero cells of each slice's confusion matrix, in order."""

    slice: Ints
    truth: Ints
    prediction: Ints
    weight: Floats

    @classmethod
    def tally(cls, slices: Ints | None, truth: Array, prediction: Array, weight: Floats | None) -> Self:
        if slices is None and weight is None and truth.dtype == bool == prediction.dtype:
            both, true, said = (np.count_nonzero(flags) for flags in (truth & prediction, truth, prediction))
            sums, size = np.array([len(truth) - true - said + both, said - both, true - both, both], float), 2
            keys, low = np.flatnonzero(sums), 0
            sums = sums[keys]
        else:
            low = min(int(truth.min(initial=0)), int(prediction.min(initial=0)))
            size = max(int(truth.max(initial=0)), int(prediction.max(initial=0))) + 1 - low
            keys = truth.astype(np.int64) * size
            keys += prediction
            if low or slices is not None:
                keys += (0 if slices is None else slices.astype(np.int64)) * size * size - low * (size + 1)
            keys, sums = _sums_by_key(keys, weight)
        return cls(keys // (size * size), keys // size % size + low, keys % size + low, sums)


def _sums_by_key(keys: Ints, weight: Floats | None) -> tuple[Ints, Floats]:
    if keys.max(initial=0) < 4 * len(keys):
        sums = np.bincount(keys, weight).astype(np.float64)
        return np.flatnonzero(sums), sums[sums != 0]
    order = stable_order(keys)
    keys = keys[order]
    used = distinct(keys)
    sums = np.add.reduceat(np.ones(len(keys)) if weight is None else weight[order], keys.searchsorted(used))
    return used[sums != 0], sums[sums != 0]


class Sums(NamedTuple):
    cells: Cells
    totals: dict[str, Floats]  # by slice: "rows", "weight", and weighted sums of per-row figures

    @classmethod
    def add(cls, parts: Sequence[Self]) -> Self:
        cells = Cells.tally(*map(np.concatenate, zip(*(part.cells for part in parts), strict=True)))
        slices = max(len(part.totals["rows"]) for part in parts)
        totals = {name: np.zeros(slices) for part in parts for name in part.totals}
        for part in parts:
            for name, values in part.totals.items():
                totals[name][: len(values)] += values
        return cls(cells, totals)

    def recoded(self, slices: Ints, classes: Ints) -> Self:
        classes = np.append(classes, NONE)
        cells = Cells(
            slices[self.cells.slice], classes[self.cells.truth], classes[self.cells.prediction], self.cells.weight
        )
        return type(self)(cells, {name: np.bincount(slices[: len(row)], row) for name, row in self.totals.items()})


class _Outcomes(NamedTuple):
    row: Ints | None  # of each cell entry; None if there is one for each row
    truth: Array
    prediction: Array
    figures: dict[str, Array]  # per row
    flags: dict[str, int]  # what rules a figure out, or deserves a note
    positive: Bools | None  # (rankings, rows)


def digest(
    rows: Rows, layout: Layout, options: ClassificationOptions, *, logits: bool = False
) -> tuple[dict[str, Sums], Chunk | None]:
    """The sums of `rows` for each view, and their scores laid out for ranking."""
    outcomes = (_several if layout.kind == "multi-label" else _single)(rows, options)
    weight, count = rows.get("weight"), len(rows.get("truth_sizes", rows["truth"]))
    if logits:
        outcomes.flags.update(logit_rows=count, outside_unit=1)
    figures = {name: values if weight is None else values * weight for name, values in outcomes.figures.items()}
    sums = {}
    for view in (OVERALL, *(f"by:{name}" for name in options.by)):
        slices = rows.get(view)
        sizes = np.array([count], float) if slices is None else np.bincount(slices).astype(float)
        totals = {"rows": sizes, "weight": sizes}
        for name, values in (figures if weight is None else figures | {"weight": weight}).items():
            totals[name] = np.array([values.sum()], float) if slices is None else np.bincount(slices, values)
        if slices is None:
            totals |= {name: np.array([flag], float) for name, flag in outcomes.flags.items()}
        entries = [
            column if column is None or outcomes.row is None else column[outcomes.row] for column in (slices, weight)
        ]
        sums[view] = Sums(Cells.tally(entries[0], outcomes.truth, outcomes.prediction, entries[1]), totals)
    if outcomes.positive is None:
        return sums, None
    payload = {name: rows[name].copy() for name in rows if name in ("weight", "versus", "group") or name in sums}
    return sums, Chunk(outcomes.positive, by_class(log_odds(rows["score"]) if logits else rows["score"]), payload)


def by_class(scores: Array) -> Array:
    """A copy of `scores` with a row for each class."""
    return scores[None].copy() if scores.ndim == 1 else transposed(scores)


def one_vs_rest(classes: Ints, rows: Ints, shape: tuple[int, int]) -> Bools:
    positive = np.zeros(shape, bool)
    positive[classes, rows] = True
    return positive


def _threshold(options: ClassificationOptions) -> np.float64:
    return np.float64(0.5 if options.threshold is None else options.threshold)  # typed, so that float32 is widened


def _outside_unit(scores: Array) -> int:
    return int(scores.min() < 0 or scores.max() > 1)


def _log_loss(chance: Floats) -> tuple[Floats, int]:
    """Minus the log of each chance, written over it; and how many were too small to take as they are."""
    clipped = int(np.count_nonzero(chance < LEAST_PROBABILITY))
    if clipped:
        np.maximum(chance, LEAST_PROBABILITY, out=chance)
    return np.negative(np.log(chance, out=chance), out=chance), clipped


def _single(rows: Rows, options: ClassificationOptions) -> _Outcomes:
    truth, scores = rows["truth"], rows.get("score")
    if scores is None:
        return _Outcomes(None, truth, rows["prediction"], {}, {}, None)
    figures, flags = dict[str, Array](), {"outside_unit": _outside_unit(scores)}
    if scores.ndim == 1:
        if not flags["outside_unit"]:
            chance, figures["brier"] = np.empty(len(scores)), np.empty(len(scores))
            row_kernels.describe_binary(scores, truth, chance, figures["brier"])
            figures["log_loss"], flags["clipped"] = _log_loss(chance)
        return _Outcomes(None, truth, scores >= _threshold(options), figures, flags, truth[None].copy())

    every = np.arange(len(truth))
    facts = row_kernels.RowFacts(np.empty(len(truth), np.int64), np.empty(len(truth)), np.empty(len(truth)))
    row_kernels.describe_rows(scores, truth, facts)
    figures = {f"accuracy@{k}": facts.ahead < k for k in options.top_k}
    if not flags["outside_unit"]:
        flags["not_normalised"] = int(np.abs(facts.total - 1).max() > 0.01)
        figures["brier"] = facts.error / (2 if scores.shape[1] == 2 else 1)  # two classes score as a binary task
        figures["log_loss"], flags["clipped"] = _log_loss(scores[every, truth].astype(np.float64))
    return _Outcomes(None, truth, scores.argmax(axis=1), figures, flags, one_vs_rest(truth, every, scores.shape[::-1]))


def _several(rows: Rows, options: ClassificationOptions) -> _Outcomes:
    """Each (row, class) that is true, predicted or both makes one entry."""
    count, scores = len(rows["truth_sizes"]), rows.get("score")
    true_rows = np.repeat(np.arange(count), rows["truth_sizes"])
    if scores is None:
        said_rows, said = np.repeat(np.arange(count), rows["prediction_sizes"]), rows["prediction"]
    else:
        said_rows, said = np.nonzero(scores >= _threshold(options))
    marks = distinct(np.sort(np.concatenate([(true_rows << 32) + 2 * rows["truth"], (said_rows << 32) + 2 * said + 1])))
    pairs = distinct(marks >> 1)
    is_true, is_said = np.zeros((2, len(pairs)), bool)
    for flags, side in ((is_true, 0), (is_said, 1)):
        flags[pairs.searchsorted(marks[marks & 1 == side] >> 1)] = True
    row, code = pairs >> 31, pairs & (2**31 - 1)
    figures = {"accuracy": np.bincount(row[is_true != is_said], minlength=count) == 0}
    return _Outcomes(
        row,
        np.where(is_true, code, NONE),
        np.where(is_said, code, NONE),
        figures,
        {} if scores is None else {"outside_unit": _outside_unit(scores)},
        None if scores is None else one_vs_rest(rows["truth"], true_rows, scores.shape[::-1]),
    )

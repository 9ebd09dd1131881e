"""Everything about a set of rows that simply adds up: confusion cells and per-row losses."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.bootstrap.draws import UNIT
from fastmetrics.classification import row_kernels
from fastmetrics.classification.label_maps import PIXELS
from fastmetrics.classification.logits import log_odds, softmax
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.reader import Layout
from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.core.transpose import transposed
from fastmetrics.ranking.order import distinct, stable_order
from fastmetrics.ranking.store import Chunk
from fastmetrics.report.calibration import BINS, binned

NONE = -1  # with several labels per row, a miss is (class, NONE) and a false alarm (NONE, class)
LEAST_PROBABILITY = 2.0**-52  # as in scikit-learn, so that one sure mistake leaves log loss finite
OVERALL = "all"  # the view with one slice
_CLASS_BITS = 31  # the low bits of a (row, class) pair that is packed into an int64


class ConfusionCells(NamedTuple):
    """The non-zero cells of each slice's confusion matrix, in order."""

    slice: Ints
    truth: Ints
    prediction: Ints
    weight: Floats

    @classmethod
    def tally(cls, slices: Ints | None, truth: Array, prediction: Array, weight: Floats | None) -> Self:
        """Add up entries. None stands for one slice, or for weights of 1.

        An entry's key has the digits (slice, truth − lowest, prediction − lowest) in base `base`.
        """
        if slices is None and weight is None and truth.dtype == bool and prediction.dtype == bool:
            lowest, base = 0, 2
            keys, sums = _binary_counts(truth, prediction)
        else:
            lowest = min(int(truth.min(initial=0)), int(prediction.min(initial=0)))  # 0 or NONE
            highest = max(int(truth.max(initial=0)), int(prediction.max(initial=0)))
            base = highest + 1 - lowest
            keys = truth.astype(np.int64) * base
            keys += prediction
            if lowest:
                keys -= lowest * (base + 1)  # from both digits
            if slices is not None:
                keys += slices.astype(np.int64) * (base * base)
            keys, sums = _sums_by_key(keys, weight)
        return cls(keys // (base * base), (keys // base) % base + lowest, keys % base + lowest, sums)


def _binary_counts(truth: Bools, prediction: Bools) -> tuple[Ints, Floats]:
    """As `_sums_by_key`, from three quick counts of flags."""
    tp = np.count_nonzero(truth & prediction)
    fn = np.count_nonzero(truth) - tp
    fp = np.count_nonzero(prediction) - tp
    counts = np.array([len(truth) - tp - fn - fp, fp, fn, tp], float)
    keys = np.flatnonzero(counts)
    return keys, counts[keys]


def _sums_by_key(keys: Ints, weight: Floats | None) -> tuple[Ints, Floats]:
    """The keys whose sum is not 0, ascending, and their sums."""
    if keys.max(initial=0) < 4 * len(keys):  # dense enough to count; otherwise they are sorted
        sums = np.bincount(keys, weight).astype(np.float64)
        return np.flatnonzero(sums), sums[sums != 0]
    order = stable_order(keys)
    keys = keys[order]
    used = distinct(keys)
    sums = np.add.reduceat(np.ones(len(keys)) if weight is None else weight[order], keys.searchsorted(used))
    return used[sums != 0], sums[sums != 0]


class Sums(NamedTuple):
    cells: ConfusionCells
    totals: dict[str, Floats]  # by slice: "rows", "weight", and weighted sums of per-row figures
    slices: Ints | None = None  # that the totals are of; None for all from 0

    @property
    def codes(self) -> Ints:
        return np.arange(len(self.totals["rows"])) if self.slices is None else self.slices

    @classmethod
    def add(cls, parts: Sequence[Self]) -> Self:
        cells = ConfusionCells.tally(*map(np.concatenate, zip(*(part.cells for part in parts), strict=True)))
        count = max(int(part.codes.max(initial=-1)) + 1 for part in parts)
        totals = {name: np.zeros(count) for part in parts for name in part.totals}
        for part in parts:
            for name, values in part.totals.items():
                totals[name][part.codes[: len(values)]] += values
        return cls(cells, totals)

    def recoded(self, slices: Ints, classes: Ints) -> Self:
        """With each code replaced by its entry in `slices` or `classes`. These sums have all slices."""
        classes = np.append(classes, NONE)  # NONE is −1, so it picks this entry
        old = self.cells
        cells = ConfusionCells(slices[old.slice], classes[old.truth], classes[old.prediction], old.weight)
        return type(self)(cells, {name: np.bincount(slices[: len(row)], row) for name, row in self.totals.items()})


class _Outcomes(NamedTuple):
    """What happened in each row. `truth` and `prediction` have the entries of the confusion matrix."""

    row: Ints | None  # of each entry; None if there is one for each row
    truth: Array
    prediction: Array
    figures: dict[str, Array]  # per row
    flags: dict[str, int]  # what rules a figure out, or deserves a note
    positive: Bools | None  # (rankings, rows); None without scores


class Unsummed(NamedTuple):
    """What the sums are made of, for the bootstrap. Both have columns of units, of each view, and of any weights."""

    entries: Rows  # with "truth" and "prediction", as in `ConfusionCells`
    addends: Rows  # with each per-row figure, times the weight


class Summary(NamedTuple):
    sums: dict[str, Sums]  # by view
    scores: Chunk | None  # laid out for ranking
    unsummed: Unsummed | None


def summarise(rows: Rows, layout: Layout, options: ClassificationOptions, *, logits: bool = False) -> Summary:
    if layout.kind == "multi-label":
        count = len(rows["truth_sizes"])
        outcomes = _several_labels(rows, options)
    else:
        count = len(rows["truth"])
        outcomes = _one_label(rows, options)
    if logits:
        outcomes.flags.update(logit_rows=count, outside_unit=1)

    weight = rows.get("weight")
    addends = outcomes.figures
    if weight is not None:
        addends = {name: values * weight for name, values in addends.items()} | {"weight": weight}
    if PIXELS in rows:
        addends = addends | {"rows": rows[PIXELS]}

    sums = {OVERALL: Sums(_cells(outcomes, None, weight), _overall_totals(count, addends, outcomes.flags))}
    for column in options.by:
        view = f"by:{column}"
        sums[view] = Sums(_cells(outcomes, rows[view], weight), *_slice_totals(rows[view], addends))
    if layout.is_single_label and layout.width and (logits or not outcomes.flags["outside_unit"]):
        calibrated = sums if options.bins else {OVERALL: sums[OVERALL]}  # bins would double a slice's size
        _add_calibration(calibrated, rows, outcomes, options.bins or BINS, logits=logits)

    payload = {name: rows[name].copy() for name in rows if name in ("weight", "versus", "group", UNIT) or name in sums}
    unsummed = _unsummed(outcomes, addends, payload) if options.bootstrap else None
    if outcomes.positive is None:
        return Summary(sums, None, unsummed)
    scores = log_odds(rows["score"]) if logits else rows["score"]
    return Summary(sums, Chunk(outcomes.positive, by_class(scores), payload), unsummed)


def _add_calibration(sums: dict[str, Sums], rows: Rows, outcomes: _Outcomes, bins: int, *, logits: bool) -> None:
    """Of two classes the second's probability counts, and of more the highest."""
    scores, truth = rows["score"], outcomes.truth
    if logits:
        scores = softmax(scores)
    if scores.ndim == 1:
        chances, hits = scores, truth
    elif scores.shape[1] == 2:
        chances, hits = scores[:, 1].copy(), truth == 1
    else:
        chances, hits = scores[np.arange(len(scores)), outcomes.prediction], truth == outcomes.prediction
    for view, own in sums.items():
        slices = None if view == OVERALL else rows[view] if own.slices is None else own.slices.searchsorted(rows[view])
        by_bin = binned(chances, hits, bins, rows.get("weight"), slices)
        kinds = {"gap": by_bin[..., 1] - by_bin[..., 2]}
        if view == OVERALL:
            kinds |= {f"bin {index}": by_bin[..., index] for index in range(3)}
        own.totals["binned_rows"] = own.totals["rows"].copy()
        own.totals.update({f"{kind}:{k}": values[:, k] for kind, values in kinds.items() for k in range(bins)})


def _unsummed(outcomes: _Outcomes, addends: Rows, payload: Rows) -> Unsummed:
    common = {name: column for name, column in payload.items() if name != "versus"}
    of_entries = common if outcomes.row is None else {name: column[outcomes.row] for name, column in common.items()}
    cells = {"truth": outcomes.truth.astype(np.int32), "prediction": outcomes.prediction.astype(np.int32)}
    return Unsummed(of_entries | cells, addends | common)


def _cells(outcomes: _Outcomes, slices: Ints | None, weight: Floats | None) -> ConfusionCells:
    if outcomes.row is not None:
        slices = None if slices is None else slices[outcomes.row]
        weight = None if weight is None else weight[outcomes.row]
    return ConfusionCells.tally(slices, outcomes.truth, outcomes.prediction, weight)


def _overall_totals(count: int, addends: dict[str, Array], flags: dict[str, int]) -> dict[str, Floats]:
    totals = {"rows": count, "weight": count} | {name: values.sum() for name, values in addends.items()} | flags
    return {name: np.array([total], float) for name, total in totals.items()}


def _slice_totals(slices: Ints, addends: dict[str, Array]) -> tuple[dict[str, Floats], Ints | None]:
    """Where slices outnumber the rows, only those that occur have totals."""
    used = None
    if slices.max() >= len(slices):
        used, slices = np.unique(slices, return_inverse=True)
    sizes = np.bincount(slices).astype(float)
    totals = {name: np.bincount(slices, values) for name, values in addends.items()}
    return {"rows": sizes, "weight": sizes} | totals, used


def by_class(scores: Array) -> Array:
    """A copy of `scores` with a row for each class."""
    return scores[None].copy() if scores.ndim == 1 else transposed(scores)


def one_vs_rest(classes: Ints, rows: Ints, shape: tuple[int, int]) -> Bools:
    """(classes, rows) flags, set at each given pair."""
    positive = np.zeros(shape, bool)
    positive[classes, rows] = True
    return positive


def threshold_of(options: ClassificationOptions) -> np.float64:
    return np.float64(0.5 if options.threshold is None else options.threshold)  # typed, so that float32 is widened


def _outside_unit(scores: Array) -> int:
    return int(scores.min() < 0 or scores.max() > 1)


def _log_loss(chance: Floats) -> tuple[Floats, int]:
    """Minus the log of each chance, written over it; and how many were too small to take as they are."""
    clipped = int(np.count_nonzero(chance < LEAST_PROBABILITY))
    if clipped:
        np.maximum(chance, LEAST_PROBABILITY, out=chance)
    return np.negative(np.log(chance, out=chance), out=chance), clipped


def _one_label(rows: Rows, options: ClassificationOptions) -> _Outcomes:
    if "score" not in rows:
        return _Outcomes(None, rows["truth"], rows["prediction"], figures={}, flags={}, positive=None)
    if rows["score"].ndim == 1:
        return _one_score(rows["truth"], rows["score"], options)
    return _score_vectors(rows["truth"], rows["score"], options)


def _one_score(truth: Bools, scores: Array, options: ClassificationOptions) -> _Outcomes:
    figures: dict[str, Array] = {}
    flags = {"outside_unit": _outside_unit(scores)}
    if not flags["outside_unit"]:
        chance, squared_error = np.empty(len(scores)), np.empty(len(scores))
        row_kernels.describe_binary(scores, truth, chance, squared_error)
        figures["brier"] = squared_error
        figures["log_loss"], flags["clipped"] = _log_loss(chance)
    return _Outcomes(None, truth, scores >= threshold_of(options), figures, flags, truth[None].copy())


def _score_vectors(truth: Ints, scores: Array, options: ClassificationOptions) -> _Outcomes:
    count, classes = scores.shape
    every_row = np.arange(count)
    facts = row_kernels.RowFacts(np.empty(count, np.int64), np.empty(count), np.empty(count))
    row_kernels.describe_rows(scores, truth, facts)
    figures: dict[str, Array] = {f"accuracy@{k}": facts.ahead < k for k in options.top_k}
    flags = {"outside_unit": _outside_unit(scores)}
    if not flags["outside_unit"]:
        flags["not_normalised"] = int(np.abs(facts.total - 1).max() > 0.01)
        figures["brier"] = facts.error / 2 if classes == 2 else facts.error  # two classes score as a binary task
        figures["log_loss"], flags["clipped"] = _log_loss(scores[every_row, truth].astype(np.float64))
    positive = one_vs_rest(truth, every_row, (classes, count))
    return _Outcomes(None, truth, scores.argmax(axis=1), figures, flags, positive)


def _several_labels(rows: Rows, options: ClassificationOptions) -> _Outcomes:
    """Each (row, class) that is true, predicted or both makes one entry."""
    count = len(rows["truth_sizes"])
    true_rows = np.repeat(np.arange(count), rows["truth_sizes"])
    if (scores := rows.get("score")) is None:
        predicted_rows = np.repeat(np.arange(count), rows["prediction_sizes"])
        predicted = rows["prediction"]
        flags, positive = {}, None
    else:
        predicted_rows, predicted = np.nonzero(scores >= threshold_of(options))
        flags = {"outside_unit": _outside_unit(scores)}
        positive = one_vs_rest(rows["truth"], true_rows, scores.shape[::-1])

    true_pairs = (true_rows << _CLASS_BITS) + rows["truth"]
    predicted_pairs = (predicted_rows << _CLASS_BITS) + predicted
    pairs, is_true, is_predicted = _outer_join(true_pairs, predicted_pairs)
    row = pairs >> _CLASS_BITS
    code = pairs & ((1 << _CLASS_BITS) - 1)
    mistakes = np.bincount(row[is_true != is_predicted], minlength=count)
    truth = np.where(is_true, code, NONE)
    prediction = np.where(is_predicted, code, NONE)
    return _Outcomes(row, truth, prediction, {"accuracy": mistakes == 0}, flags, positive)


def _outer_join(left: Ints, right: Ints) -> tuple[Ints, Bools, Bools]:
    """The distinct keys of both arrays, ascending, and whether each is in `left` and in `right`."""
    marked = distinct(np.sort(np.concatenate([2 * left, 2 * right + 1])))  # the lowest bit tells the side
    marked_keys = marked >> 1
    from_right = (marked & 1) == 1
    keys = distinct(marked_keys)
    in_left, in_right = np.zeros((2, len(keys)), bool)
    in_left[keys.searchsorted(marked_keys[~from_right])] = True
    in_right[keys.searchsorted(marked_keys[from_right])] = True
    return keys, in_left, in_right

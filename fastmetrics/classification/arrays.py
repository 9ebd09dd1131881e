"""Arrays in, a number or a curve out. Truth comes first, and an undefined result is NaN."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.classification import labels as label_columns
from fastmetrics.classification.confusion import defined_mean
from fastmetrics.classification.logits import log_odds
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.reader import RowReader
from fastmetrics.classification.report import pr_points, roc_points
from fastmetrics.classification.sums import Cells, by_class, one_vs_rest
from fastmetrics.core.arrays import Array, Floats
from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import Key
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import ordered_map
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.memory import array_batches
from fastmetrics.ranking import places
from fastmetrics.ranking.arrays import checked_chunks, each_batch, ranked, threads_for
from fastmetrics.ranking.curve import Curve, Tracer
from fastmetrics.ranking.groups import group_aucs
from fastmetrics.ranking.labels import as_number, canonical, read_labels
from fastmetrics.ranking.runs import Ranking, rank, stripes
from fastmetrics.ranking.scores import checked_weights
from fastmetrics.ranking.sweep import AREAS_ONLY, Sweep
from fastmetrics.report.slices import SliceBook, unite

Average = Literal["macro", "weighted", "micro"] | None


class RocCurve(NamedTuple):
    fpr: Floats
    tpr: Floats
    thresholds: Floats


class PrCurve(NamedTuple):
    precision: Floats
    recall: Floats
    thresholds: Floats


def roc_auc(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Key | None = None,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    max_fpr: float | None = None,
    classes: Sequence[Key] | None = None,
    average: Average = "macro",
) -> Any:
    """The area under the ROC curve, ties counting half.

    With `group`, the mean of each group's AUC, weighted by rows. With `max_fpr`, McClish's partial AUC.
    With a column of scores per class, the `average` of one-vs-rest AUCs, or with None each class's.

    >>> roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    # Every batch looks up its own groups, so with groups a few long batches do less work.
    batches = array_batches(1 if group is None else 4, label=labels, score=scores, weight=weight, group=group)
    if columns.is_vector(batches[0], "score"):
        if group is not None or max_fpr is not None:
            raise OptionError("group and max_fpr need one score per row. Pass the positive class's column.")
        return _over_classes(batches, classes, positive, average, lambda sweep: sweep.auc)
    if group is not None:
        if max_fpr is not None:
            raise OptionError("max_fpr does not combine with group. Leave one out.")
        return _group_auc(batches, positive)
    ranking, ordered = ranked(batches, positive)
    if max_fpr is None and (sides := _long_sides(batches, ranking)):
        return places.auc(*sides, threads_for(batches))
    if max_fpr is None:
        return Sweep().finish(ordered).auc.item()
    aims = AREAS_ONLY._replace(thorough=True, max_fpr=ClassificationOptions(max_fpr=max_fpr).max_fpr or 1.0)
    totals = [run["weight"][:].sum() if "weight" in run else len(run["score"]) for [run] in ranking]
    return Sweep(aims=aims).expect(*np.array(totals)).finish(ordered).thorough()["pauc"].item()


def average_precision(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Key | None = None,
    weight: ArrayLike | None = None,
    classes: Sequence[Key] | None = None,
    average: Average = "macro",
) -> Any:
    """The mean precision at the positives' scores: a step sum, never a trapezoid. Options are as in `roc_auc`.

    >>> average_precision([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.0])
    0.5
    """
    batches = array_batches(label=labels, score=scores, weight=weight)
    if columns.is_vector(batches[0], "score"):
        return _over_classes(batches, classes, positive, average, lambda sweep: sweep.ap)
    ranking, ordered = ranked(batches, positive)
    if sides := _long_sides(batches, ranking):
        return places.average_precision(*sides, threads_for(batches))
    return Sweep().finish(ordered).ap.item()


def roc_curve(
    labels: ArrayLike, scores: ArrayLike, *, positive: Key | None = None, weight: ArrayLike | None = None
) -> RocCurve:
    """The point (0, 0) at threshold ∞, then one for each distinct score, descending."""
    points = roc_points(_curve(labels, scores, positive, weight))
    return RocCurve(points["fpr"], points["tpr"], points["threshold"])


def pr_curve(
    labels: ArrayLike, scores: ArrayLike, *, positive: Key | None = None, weight: ArrayLike | None = None
) -> PrCurve:
    """As in scikit-learn: a point for each distinct score, ascending, then precision 1 at recall 0."""
    points = pr_points(_curve(labels, scores, positive, weight))
    return PrCurve(
        np.append(points["precision"][::-1], 1), np.append(points["recall"][::-1], 0), points["threshold"][::-1]
    )


def confusion_matrix(
    labels: ArrayLike, predictions: ArrayLike, *, classes: Sequence[Key] | None = None, weight: ArrayLike | None = None
) -> Array:
    """Rows are truth and columns prediction, in the order of `classes` or else of the sorted labels.

    >>> confusion_matrix(["cat", "dog", "dog"], ["cat", "cat", "dog"]).tolist()
    [[1, 0], [1, 1]]
    """
    batches = array_batches(label=labels, prediction=predictions, weight=weight)
    declared = None if classes is None else RowReader(ClassificationOptions(classes=classes)).classes

    def count(batch: Batch) -> tuple[list[str], list[str], Cells]:
        truth, said = (read_labels(batch, role) for role in ("label", "prediction"))
        if declared:
            for role in ("label", "prediction"):
                label_columns.class_codes(batch, role, declared, closed=True)
        cells = Cells.tally(None, truth.codes, said.codes, None if weight is None else checked_weights(batch))
        return truth.keys.to_pylist(), said.keys.to_pylist(), cells

    parts = list(each_batch(count, batches))
    met = {name for truth, said, _ in parts for name in truth + said}.union(
        declared.keys.to_pylist() if declared else ()
    )
    spelt = as_number if len(set(map(as_number, met))) <= 2 else canonical
    order = declared.keys if declared else unite([text_array(list(set(map(spelt, met))))], [None])[0]
    place = {spelt(name): i for i, name in enumerate(order.to_pylist())}
    matrix = np.zeros((len(place), len(place)), np.int64 if weight is None else np.float64)
    for truth, said, cells in parts:
        rows, cols = (np.array([place[spelt(name)] for name in names]) for names in (truth, said))
        np.add.at(matrix, (rows[cells.truth], cols[cells.prediction]), cells.weight.astype(matrix.dtype))
    return matrix


def _long_sides(batches: list[Batch], ranking: Ranking) -> tuple[Array, Array] | None:
    """The scores of the positives and negatives, where they are many and have no weights."""
    [positives], [negatives] = ranking
    plain = len(batches[0]) > 4096 and "weight" not in positives
    return (positives["score"][:], negatives["score"][:]) if plain else None


def _group_auc(batches: list[Batch], positive: Key | None) -> float:
    book, threads = SliceBook(), threads_for(batches)
    chunks = checked_chunks(batches, positive, book)
    if "weight" not in batches[0]:
        return float(defined_mean(*group_aucs(chunks, len(book.keys), threads)))
    sweep = Sweep(len(book.keys), "group").finish(stripes(rank(chunks, threads), 1, ["weight", "group"]))
    return float(defined_mean(sweep.auc, sweep.positives + sweep.negatives))


def _curve(labels: ArrayLike, scores: ArrayLike, positive: Key | None, weight: ArrayLike | None) -> Curve:
    ranking, ordered = ranked(array_batches(label=labels, score=scores, weight=weight), positive)
    tracer = Tracer(ranking)
    for stripe in ordered:
        tracer.add(stripe)
    return tracer.curve()


def _over_classes(
    batches: list[Batch],
    classes: Sequence[Key] | None,
    positive: Key | None,
    average: Average,
    pick: Callable[[Sweep], Floats],
) -> Any:
    if average not in ("macro", "weighted", "micro", None):
        raise OptionError(f"average: {average!r} is not valid. Choose from macro, weighted, micro or None.")
    if positive is not None:
        raise OptionError("positive needs one score per row. Pass that class's column.")
    reader, threads = RowReader(ClassificationOptions(classes=classes)), threads_for(batches)
    payload = ["weight"] * ("weight" in batches[0])

    def lay_out(rows: Rows) -> tuple[Array, Array, Rows]:
        owners = np.repeat(np.arange(len(rows["score"])), rows.get("truth_sizes", 1))
        flags = one_vs_rest(rows["truth"], owners, rows["score"].shape[::-1])
        return (
            flags,
            by_class(log_odds(rows["score"]) if reader.logits else rows["score"]),
            {name: rows[name] for name in payload},
        )

    def ranking(k: int) -> Ranking:
        return rank([(flags[k], {"score": scores[k], **rest}) for flags, scores, rest in chunks], 1)

    checked = list(filter(None, map(reader.read, batches)))  # all first, since any may show the scores to be logits
    chunks = list(ordered_map(lay_out, checked, threads))
    every = range(len(reader.classes))
    if average == "micro":
        pooled = Ranking.union(ordered_map(ranking, every, threads))
        return pick(Sweep().finish(stripes(pooled, threads, payload))).item()
    sweeps = list(ordered_map(lambda k: Sweep().finish(stripes(ranking(k), 1, payload)), every, threads))
    values = np.concatenate([pick(sweep) for sweep in sweeps])
    weights = np.concatenate([sweep.positives for sweep in sweeps]) if average == "weighted" else np.ones(len(values))
    return values if average is None else defined_mean(values, weights).item()

"""Arrays in, a number or a curve out. Truth comes first, and an undefined result is NaN."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmetrics.classification import labels as label_columns
from fastmetrics.classification.confusion import defined_mean
from fastmetrics.classification.logits import log_odds
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.reader import Labelling, RowReader, declared_classes
from fastmetrics.classification.report import pr_points, roc_points
from fastmetrics.classification.sums import ConfusionCells, by_class, one_vs_rest
from fastmetrics.core.arrays import Array, Bools, Floats
from fastmetrics.core.declaring import Key
from fastmetrics.core.errors import OptionError
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import ordered_map
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import Codebook
from fastmetrics.io.memory import array_batches
from fastmetrics.ranking import places
from fastmetrics.ranking.arrays import checked_chunks, each_batch, ranked, threads_for
from fastmetrics.ranking.curve import Curve, CurveBuilder
from fastmetrics.ranking.groups import group_aucs
from fastmetrics.ranking.labels import Label, as_number, canonical, read_labels
from fastmetrics.ranking.runs import Ranking, Stripe, rank, stripes
from fastmetrics.ranking.scores import checked_weights
from fastmetrics.ranking.sweep import AREAS_ONLY, Sweep
from fastmetrics.report.slices import SliceBook, unite

type Average = Literal["macro", "weighted", "micro"]
type Classes = Sequence[Label] | NDArray[Any]


class RocCurve(NamedTuple):
    """The rates of false and true positives among rows with score ≥ threshold. All three have one length."""

    fpr: NDArray[np.float64]
    tpr: NDArray[np.float64]
    thresholds: NDArray[np.float64]


class PrCurve(NamedTuple):
    """The precision and recall of rows with score ≥ threshold. Their last point has no threshold."""

    precision: NDArray[np.float64]
    recall: NDArray[np.float64]
    thresholds: NDArray[np.float64]


@overload
def roc_auc(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Label | None = None,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    max_fpr: float | None = None,
    classes: Classes | None = None,
    average: Average = "macro",
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float: ...
@overload
def roc_auc(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Label | None = None,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    max_fpr: float | None = None,
    classes: Classes | None = None,
    average: None,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> NDArray[np.float64]: ...
def roc_auc(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Label | None = None,
    weight: ArrayLike | None = None,
    group: ArrayLike | None = None,
    max_fpr: float | None = None,
    classes: Classes | None = None,
    average: Average | None = "macro",
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float | NDArray[np.float64]:
    """The area under the ROC curve: the share of (positive, negative) pairs that rank rightly, ties counting half.

    Parameters
    ----------
    labels
        Each row's true class. With a matrix of scores, it may also be a 0/1 matrix or a list of classes for each row.
    scores
        A number for each row, higher for the positive class; or a matrix with a column for each class.
        With one label per row, a matrix that leaves [0, 1] is taken as logits, and ranked by its softmax.
    positive
        The positive class, with one score per row. By default it is 1 or true, for 0/1, ±1 or boolean labels.
    weight
        Each row's weight, 0 or more. A pair counts as the product of its two.
    group
        Each row's group, such as a user. The result is then the mean of the groups' AUCs, weighted by their rows
        or weights, without the groups that have one class. It needs one score per row.
    max_fpr
        Gives the partial AUC up to this false-positive rate, scaled after McClish so that chance is 0.5.
        It needs one score per row, and no `group`.
    classes
        The class of each column of a matrix of scores. By default column k is class k.
    average
        How a matrix's one-vs-rest AUCs combine: "macro" is their mean, "weighted" their mean by support, and "micro"
        the AUC of all (row, class) pairs pooled. None gives each class's. It has no effect on one score per row.
    sample_weight, pos_label
        scikit-learn's names for `weight` and `positive`, which its `make_scorer` passes on.

    Returns
    -------
    A float; or for a matrix with `average=None`, an array. The AUC is NaN unless there are both positives and
    negatives, and means skip such classes. Infinite scores rank normally.

    Raises
    ------
    InputError
        For empty or unequal arrays, a null or NaN, a negative weight, or a third label with one score per row.

    Examples
    --------
    >>> roc_auc([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    weight, positive = _either("weight", weight, sample_weight), _either("positive", positive, pos_label)
    # Every batch looks up its own groups, so with groups a few long batches do less work.
    batches = array_batches(1 if group is None else 4, label=labels, score=scores, weight=weight, group=group)
    if columns.is_vector(batches[0], "score"):
        if group is not None or max_fpr is not None:
            raise OptionError("group and max_fpr need one score per row. Pass the positive class's column.")
        return _over_classes(batches, classes, positive, average, lambda sweep: sweep.auc)
    _check_one_score_options(classes, average)
    if group is not None:
        if max_fpr is not None:
            raise OptionError("max_fpr does not combine with group. Leave one out.")
        return _group_auc(batches, positive)
    ranking, ordered = ranked(batches, positive)
    if max_fpr is not None:
        return _partial_auc(ranking, ordered, max_fpr)
    if sides := _long_sides(batches, ranking):
        return places.auc(*sides, threads_for(batches))
    return float(Sweep().finish(ordered).auc.item())


@overload
def average_precision(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Label | None = None,
    weight: ArrayLike | None = None,
    classes: Classes | None = None,
    average: Average = "macro",
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float: ...
@overload
def average_precision(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Label | None = None,
    weight: ArrayLike | None = None,
    classes: Classes | None = None,
    average: None,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> NDArray[np.float64]: ...
def average_precision(
    labels: ArrayLike,
    scores: ArrayLike,
    *,
    positive: Label | None = None,
    weight: ArrayLike | None = None,
    classes: Classes | None = None,
    average: Average | None = "macro",
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float | NDArray[np.float64]:
    """The mean precision at the positives' scores: a step sum, never a trapezoid. Tied rows share one precision.

    Parameters
    ----------
    labels
        Each row's true class. With a matrix of scores, it may also be a 0/1 matrix or a list of classes for each row.
    scores
        A number for each row, higher for the positive class; or a matrix with a column for each class.
        With one label per row, a matrix that leaves [0, 1] is taken as logits, and ranked by its softmax.
    positive
        The positive class, with one score per row. By default it is 1 or true, for 0/1, ±1 or boolean labels.
    weight
        Each row's weight, 0 or more.
    classes
        The class of each column of a matrix of scores. By default column k is class k.
    average
        How a matrix's one-vs-rest APs combine: "macro" is their mean, "weighted" their mean by support, and "micro"
        the AP of all (row, class) pairs pooled. None gives each class's. It has no effect on one score per row.
    sample_weight, pos_label
        scikit-learn's names for `weight` and `positive`, which its `make_scorer` passes on.

    Returns
    -------
    A float; or for a matrix with `average=None`, an array. The AP is NaN without positives, and means skip such
    classes. Without negatives it is 1.

    Raises
    ------
    InputError
        As `roc_auc` does.

    Examples
    --------
    >>> average_precision([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.0])
    0.5
    """
    weight, positive = _either("weight", weight, sample_weight), _either("positive", positive, pos_label)
    batches = array_batches(label=labels, score=scores, weight=weight)
    if columns.is_vector(batches[0], "score"):
        return _over_classes(batches, classes, positive, average, lambda sweep: sweep.ap)
    _check_one_score_options(classes, average)
    ranking, ordered = ranked(batches, positive)
    if sides := _long_sides(batches, ranking):
        return places.average_precision(*sides, threads_for(batches))
    return float(Sweep().finish(ordered).ap.item())


def roc_curve(
    labels: ArrayLike, scores: ArrayLike, *, positive: Label | None = None, weight: ArrayLike | None = None
) -> RocCurve:
    """The ROC curve: the point (0, 0) at threshold ∞, then one for each distinct score, descending.

    Parameters
    ----------
    labels
        Each row's true class, one of two.
    scores
        A number for each row, higher for the positive class.
    positive
        The positive class. By default it is 1 or true, for 0/1, ±1 or boolean labels.
    weight
        Each row's weight, 0 or more. Rows of weight 0 make no point.

    Returns
    -------
    `fpr`, `tpr` and `thresholds`, with no point dropped. The rate of a class that does not occur is NaN.

    Raises
    ------
    InputError
        As `roc_auc` does.

    Examples
    --------
    >>> roc_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).tpr.tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """
    points = roc_points(_curve(labels, scores, positive, weight))
    return RocCurve(points["fpr"], points["tpr"], points["threshold"])


def pr_curve(
    labels: ArrayLike, scores: ArrayLike, *, positive: Label | None = None, weight: ArrayLike | None = None
) -> PrCurve:
    """The precision-recall curve, as in scikit-learn: a point for each distinct score, ascending, then (1, 0).

    Parameters
    ----------
    labels
        Each row's true class, one of two.
    scores
        A number for each row, higher for the positive class.
    positive
        The positive class. By default it is 1 or true, for 0/1, ±1 or boolean labels.
    weight
        Each row's weight, 0 or more. Rows of weight 0 make no point.

    Returns
    -------
    `precision`, `recall` and `thresholds`, which is one shorter. Without positives, recall is NaN at every threshold.

    Raises
    ------
    InputError
        As `roc_auc` does.

    Examples
    --------
    >>> pr_curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]).recall.tolist()
    [1.0, 1.0, 0.5, 0.5, 0.0]
    """
    points = pr_points(_curve(labels, scores, positive, weight))
    precision = np.append(points["precision"][::-1], 1)
    recall = np.append(points["recall"][::-1], 0)
    return PrCurve(precision, recall, points["threshold"][::-1])


@overload
def confusion_matrix(
    labels: ArrayLike, predictions: ArrayLike, *, classes: Classes | None = None, weight: None = None
) -> NDArray[np.int64]: ...
@overload
def confusion_matrix(
    labels: ArrayLike, predictions: ArrayLike, *, classes: Classes | None = None, weight: ArrayLike
) -> NDArray[np.float64]: ...
def confusion_matrix(
    labels: ArrayLike, predictions: ArrayLike, *, classes: Classes | None = None, weight: ArrayLike | None = None
) -> NDArray[np.int64] | NDArray[np.float64]:
    """How often each true class (a row of the matrix) was predicted as each class (a column).

    Parameters
    ----------
    labels
        The true classes.
    predictions
        The predicted classes. Where there are only two classes, true is the same as 1, and false as 0.
    classes
        The order of the rows and columns. By default, the classes of both arrays, sorted; as numbers if all are.
    weight
        What each prediction counts for, 0 or more.

    Returns
    -------
    A square matrix of counts; or with `weight`, of sums of weights.

    Raises
    ------
    InputError
        For empty or unequal arrays, a null or NaN, a negative weight, or a class outside `classes`.

    Examples
    --------
    >>> confusion_matrix(["cat", "dog", "dog"], ["cat", "cat", "dog"]).tolist()
    [[1, 0], [1, 1]]
    """
    batches = array_batches(label=labels, prediction=predictions, weight=weight)
    declared = None if classes is None else declared_classes(_options_with(classes))
    parts = list(each_batch(lambda batch: _count_cells(batch, declared), batches))
    names = {name for part in parts for name in part.true_names + part.predicted_names}
    place_of, size = _class_places(names, declared)

    matrix: Array = np.zeros((size, size), np.int64 if weight is None else np.float64)
    for true_names, predicted_names, cells in parts:
        rows = np.array([place_of[name] for name in true_names])[cells.truth]
        cols = np.array([place_of[name] for name in predicted_names])[cells.prediction]
        np.add.at(matrix, (rows, cols), cells.weight.astype(matrix.dtype))
    return matrix


class _BatchCells(NamedTuple):
    """A batch's confusion cells, with the names that its codes stand for on each side."""

    true_names: list[str]
    predicted_names: list[str]
    cells: ConfusionCells


def _count_cells(batch: Batch, declared: Codebook | None) -> _BatchCells:
    truth = read_labels(batch, "label")
    predicted = read_labels(batch, "prediction")
    if declared:
        for role in ("label", "prediction"):
            label_columns.class_codes(batch, role, declared, closed=True)  # refuses any other class
    weight = checked_weights(batch) if "weight" in batch else None
    cells = ConfusionCells.tally(None, truth.codes, predicted.codes, weight)
    return _BatchCells(truth.keys.to_pylist(), predicted.keys.to_pylist(), cells)


def _class_places(names: set[str], declared: Codebook | None) -> tuple[dict[str, int], int]:
    """Each name's place along an axis of the confusion matrix, and the number of places."""
    if declared:
        names = names.union(declared.keys.to_pylist())
    two_classes = len(set(map(as_number, names))) <= 2
    spelling = as_number if two_classes else canonical
    if declared:
        ordered = declared.keys
    else:
        ordered, _ = unite([text_array(list(set(map(spelling, names))))], [None])
    place_of_class = {spelling(name): i for i, name in enumerate(ordered.to_pylist())}
    return {name: place_of_class[spelling(name)] for name in names}, len(place_of_class)


def _either[T](name: str, own: T | None, theirs: T | None) -> T | None:
    if own is not None and theirs is not None:
        raise OptionError(f"{name} is given under scikit-learn's name too. Give it once.")
    return theirs if own is None else own


def _check_average(average: Average | None) -> None:
    if average not in ("macro", "weighted", "micro", None):
        raise OptionError(f"average: {average!r} is not valid. Choose from macro, weighted, micro or None.")


def _check_one_score_options(classes: Classes | None, average: Average | None) -> None:
    """Any average of one figure is that figure, so a valid `average` may stay."""
    _check_average(average)
    if classes is not None:
        raise OptionError("classes: it names the columns of a matrix of scores. With one score, name the `positive`.")


def _long_sides(batches: list[Batch], ranking: Ranking) -> tuple[Array, Array] | None:
    """The scores of the positives and negatives, where they are many and have no weights: then `places` is quicker."""
    [positives], [negatives] = ranking
    if len(batches[0]) <= 4096 or "weight" in positives:
        return None
    return positives["score"][:], negatives["score"][:]


def _partial_auc(ranking: Ranking, ordered: Iterator[Stripe], max_fpr: float) -> float:
    checked_fpr = ClassificationOptions(max_fpr=max_fpr).max_fpr or 1.0
    sweep = Sweep(targets=AREAS_ONLY._replace(thorough=True, max_fpr=checked_fpr))
    side_weights = [run["weight"][:].sum() if "weight" in run else len(run["score"]) for [run] in ranking]
    sweep.expect(*np.array(side_weights))
    return float(sweep.finish(ordered).thorough()["pauc"].item())


def _group_auc(batches: list[Batch], positive: Label | None) -> float:
    threads = threads_for(batches)
    chunks, groups = _grouped_chunks(batches, positive)
    if "weight" not in batches[0]:
        return float(defined_mean(*group_aucs(chunks, groups, threads)))
    sweep = Sweep(groups, "group").finish(stripes(rank(chunks, threads), 1, ["weight", "group"]))
    return float(defined_mean(sweep.auc, sweep.positives + sweep.negatives))


def _curve(labels: ArrayLike, scores: ArrayLike, positive: Label | None, weight: ArrayLike | None) -> Curve:
    ranking, ordered = ranked(array_batches(label=labels, score=scores, weight=weight), positive)
    builder = CurveBuilder(ranking)
    for stripe in ordered:
        builder.add(stripe)
    return builder.curve()


def _over_classes(
    batches: list[Batch],
    classes: Classes | None,
    positive: Label | None,
    average: Average | None,
    figure: Callable[[Sweep], Floats],
) -> float | NDArray[np.float64]:
    """The `figure` of each class against the rest, averaged."""
    _check_average(average)
    if positive is not None:
        raise OptionError("positive needs one score per row. Pass that class's column.")
    threads = threads_for(batches)
    payload = ["weight"] if "weight" in batches[0] else []
    checked, class_count, are_logits = _read_vectors(batches, classes)

    def lay_out(rows: Rows) -> tuple[Bools, Array, Rows]:
        """The flags of the positives and the scores, both (classes, rows); and the payload."""
        label_rows = np.repeat(np.arange(len(rows["score"])), rows.get("truth_sizes", 1))
        flags = one_vs_rest(rows["truth"], label_rows, rows["score"].shape[::-1])
        scores = log_odds(rows["score"]) if are_logits else rows["score"]
        return flags, by_class(scores), {name: rows[name] for name in payload}

    chunks = list(ordered_map(lay_out, checked, threads))

    def ranking_of(code: int) -> Ranking:
        return rank([(flags[code], {"score": scores[code], **rest}) for flags, scores, rest in chunks], 1)

    def sweep_of(code: int) -> Sweep:
        return Sweep().finish(stripes(ranking_of(code), 1, payload))

    if average == "micro":
        pooled = Ranking.union(ordered_map(ranking_of, range(class_count), threads))
        return float(figure(Sweep().finish(stripes(pooled, threads, payload))).item())
    sweeps = list(ordered_map(sweep_of, range(class_count), threads))
    values = np.concatenate([figure(sweep) for sweep in sweeps])
    if average is None:
        return values
    weights = np.concatenate([sweep.positives for sweep in sweeps]) if average == "weighted" else np.ones(len(values))
    return float(defined_mean(values, weights))


def _grouped_chunks(batches: list[Batch], positive: Label | None) -> tuple[list[tuple[Bools, Rows]], int]:
    """Checked rows with a "group" code, and the number of codes."""
    book = SliceBook()
    chunks = checked_chunks(batches, positive, book)
    return chunks, len(book.keys)


def _options_with(classes: Classes | None) -> ClassificationOptions:
    return ClassificationOptions(classes=cast("Sequence[Key] | None", classes))  # options convert any label


def _read_vectors(batches: list[Batch], classes: Classes | None) -> tuple[list[Rows], int, bool]:
    """Checked rows, the number of classes, and whether the scores are logits, which any one batch may show."""
    options = _options_with(classes)
    reader = RowReader(options)
    labelling = Labelling(classes=declared_classes(options))
    checked: list[Rows] = [reader.rows_of(batch, labelling) for batch in batches]
    return checked, len(labelling.classes), labelling.logits

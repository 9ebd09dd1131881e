"""Arrays in, a number out. Truth comes first, and an undefined result is NaN."""

from collections.abc import Sequence
from typing import Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastmetrics.core.declaring import Key
from fastmetrics.face.rates import equal_error, rates_at
from fastmetrics.face.thresholds import points_at_fars
from fastmetrics.face.verification.options import VerificationOptions
from fastmetrics.io.memory import array_batches
from fastmetrics.ranking.arrays import each_batch, threads_for
from fastmetrics.ranking.labels import positive_keys, positive_label, read_labels
from fastmetrics.ranking.runs import Ranking, rank, stripes
from fastmetrics.ranking.scores import float_scores

type _Fars = Sequence[float] | NDArray[np.floating]
type _Rule = Literal["at_most", "nearest"]


class _Keywords(TypedDict, total=False):
    positive: Key | None
    lower_is_better: bool
    far_rule: _Rule


@overload
def tar_at_far(labels: ArrayLike, scores: ArrayLike, far: float, **keywords: Unpack[_Keywords]) -> float: ...
@overload
def tar_at_far(
    labels: ArrayLike, scores: ArrayLike, far: _Fars, **keywords: Unpack[_Keywords]
) -> NDArray[np.float64]: ...
def tar_at_far(
    labels: ArrayLike,
    scores: ArrayLike,
    far: float | _Fars,
    *,
    positive: Key | None = None,
    lower_is_better: bool = False,
    far_rule: _Rule = "at_most",
) -> float | NDArray[np.float64]:
    """The best true-accept rate whose false-accept rate does not exceed `far`: one number, or an array for many.

    It is NaN where there is no genuine pair, or too few impostor pairs to resolve `far`.

    Parameters
    ----------
    labels : whether each pair is genuine
    scores : each pair's score
    far : one false-accept rate, or several
    positive : the label of genuine pairs; by default 1 or true
    lower_is_better : whether the scores are distances
    far_rule : "nearest" takes the nearest point of the ROC, as the IJB-C scripts do, even if that exceeds `far`

    Examples
    --------
    >>> tar_at_far([1, 1, 0, 0], [0.9, 0.4, 0.5, 0.1], [0, 0.5]).tolist()
    [0.5, 1.0]
    """
    options = VerificationOptions(
        far=np.ravel(far).tolist(), far_rule=far_rule, positive=positive, lower_is_better=lower_is_better
    )
    ranking = _ranked(labels, scores, options)
    _, impostors = ranking.sizes()
    points = points_at_fars(ranking, options.far or (), impostors, far_rule)
    rates = rates_at(ranking, points)
    tars = np.array([rates[f"tar@{point.name}"][0] for point in points])
    return tars if np.ndim(far) else float(tars.item())


def eer(labels: ArrayLike, scores: ArrayLike, *, positive: Key | None = None, lower_is_better: bool = False) -> float:
    """The equal error rate: where the ROC, drawn with straight lines, has FAR = FRR. NaN without both kinds of pair.

    Parameters
    ----------
    labels : whether each pair is genuine
    scores : each pair's score
    positive : the label of genuine pairs; by default 1 or true
    lower_is_better : whether the scores are distances

    Examples
    --------
    >>> eer([1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 1])
    0.2
    """
    ranking = _ranked(labels, scores, VerificationOptions(positive=positive, lower_is_better=lower_is_better))
    return equal_error(stripes(ranking), *ranking.sizes()).rate


def _ranked(labels: ArrayLike, scores: ArrayLike, options: VerificationOptions) -> Ranking:
    batches = array_batches(label=labels, score=scores)
    positive = positive_label(options.positive)
    labels_met = set[str]()
    checked = each_batch(lambda batch: (batch, read_labels(batch, "label"), float_scores(batch, options.sign)), batches)
    chunks = []
    for batch, batch_labels, batch_scores in checked:
        genuine = batch_labels.translate(positive_keys(batch, "label", batch_labels, positive, labels_met))
        chunks.append((genuine, {"score": batch_scores}))
    return rank(chunks, threads_for(batches))

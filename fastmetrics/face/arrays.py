"""Arrays in, a number out. Truth comes first, and an undefined result is NaN."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastmetrics.core.options import Key
from fastmetrics.face.options import VerificationOptions
from fastmetrics.face.rates import equal_error_rate, points_at, rates_at
from fastmetrics.io.memory import array_batches
from fastmetrics.ranking.arrays import each_batch, threads_for
from fastmetrics.ranking.labels import positive_keys, positive_label, read_labels
from fastmetrics.ranking.runs import Ranking, rank, stripes
from fastmetrics.ranking.scores import float_scores


def tar_at_far(
    labels: ArrayLike,
    scores: ArrayLike,
    far: ArrayLike,
    *,
    positive: Key | None = None,
    lower_is_better: bool = False,
    far_rule: Literal["at_most", "nearest"] = "at_most",
) -> Any:
    """The best true-accept rate whose false-accept rate does not exceed `far`: one number, or an array for many.

    >>> tar_at_far([1, 1, 0, 0], [0.9, 0.4, 0.5, 0.1], [0, 0.5]).tolist()
    [0.5, 1.0]
    """
    options = VerificationOptions(
        far=np.ravel(far).tolist(), far_rule=far_rule, positive=positive, lower_is_better=lower_is_better
    )
    ranking = _ranked(labels, scores, options)
    points = points_at(ranking, options.far or (), ranking.sizes()[1], far_rule)
    rates = rates_at(ranking, points)
    tars = np.array([rates[f"tar@{point.name}"][0] for point in points])
    return tars if np.ndim(far) else tars.item()


def eer(labels: ArrayLike, scores: ArrayLike, *, positive: Key | None = None, lower_is_better: bool = False) -> float:
    """The equal error rate: where the ROC, drawn with straight lines, has FAR = FRR.

    >>> eer([1, 1, 0, 0, 0, 0], [1, 1, 0, 0, 0, 1])
    0.2
    """
    ranking = _ranked(labels, scores, VerificationOptions(positive=positive, lower_is_better=lower_is_better))
    return equal_error_rate(stripes(ranking), *ranking.sizes())


def _ranked(labels: ArrayLike, scores: ArrayLike, options: VerificationOptions) -> Ranking:
    batches, seen = array_batches(label=labels, score=scores), set[str]()
    positive = positive_label(options.positive)
    checked = each_batch(lambda batch: (batch, read_labels(batch, "label"), float_scores(batch, options.sign)), batches)
    chunks = [
        (found.translate(positive_keys(batch, "label", found, positive, seen)), {"score": own})
        for batch, found, own in checked
    ]
    return rank(chunks, threads_for(batches))

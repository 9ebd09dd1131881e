"""From a batch to scores and weights that are safe to rank."""

import numpy as np

from fastmetrics.core.arrays import Array, Floats
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch


def checked_scores(batch: Batch, role: str, *, vectors: bool = False) -> Array:
    """float32, float64 or int64 without NaN, whichever holds the column exactly; 2-D if `vectors` and it is."""
    scores = (
        columns.vectors(batch, role) if vectors and columns.is_vector(batch, role) else columns.numbers(batch, role)
    )
    if scores.dtype.kind == "f":
        lowest = scores.argmin() if scores.size else 0  # the first NaN, if there is one
        if not scores.size or np.isnan(scores.item(lowest)):
            row = lowest // (scores.size // len(scores) or 1)
            raise batch.error(role, row, f"is NaN or null. {columns.DROP_HINT}")
        scores = scores.astype(np.float32 if scores.itemsize <= 4 else np.float64, copy=False)
    else:
        if scores.dtype == np.uint64 and scores.max() >= 2**63:
            raise batch.error(role, scores.argmax(), f"{scores.max()} is past int64. Subtract 2**63 from all scores.")
        scores = scores.astype(np.float32 if scores.itemsize <= 2 else np.int64, copy=False)
    return scores[:, 0] if scores.shape[1:] == (1,) else scores


def checked_weights(batch: Batch) -> Floats:
    weights = columns.numbers(batch, "weight").astype(np.float64, copy=False)
    if not (weights.min() >= 0 and weights.max() <= 1e100):
        row = np.argmin((weights >= 0) & (weights <= 1e100))
        fix = columns.DROP_HINT if np.isnan(weights[row]) else "Weights must lie between 0 and 1e100."
        raise batch.error(
            "weight", row, f"the weight is {'NaN or null' if np.isnan(weights[row]) else weights[row]}. {fix}"
        )
    return weights


def float_scores(batch: Batch, sign: int, missing: str = "error") -> Floats:
    """The score column times `sign`, as floats, for tasks that report thresholds. NaN stays if it may be dropped."""
    scores = as_floats(batch, "score", missing)
    return scores if sign > 0 else -scores


def as_floats(batch: Batch, role: str, missing: str = "error") -> Floats:
    """A column of scores, for a task that ranks floats. Integers that those cannot tell apart are refused."""
    scores = columns.numbers(batch, role) if missing == "drop" else checked_scores(batch, role)
    if scores.dtype.kind == "f" and (scores.dtype != np.float64 or not columns.holds_integers(batch, role)):
        return scores if missing != "drop" else scores.astype(np.float64, copy=False)
    scores = scores.astype(np.float64)
    for row in np.flatnonzero(np.abs(scores) >= 2.0**53)[:1]:
        raise batch.error(
            role, row, "the integer is past 2**53, where this task's floats lose digits. Subtract an offset."
        )
    return scores

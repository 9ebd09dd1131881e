"""From a batch to scores and weights that are safe to rank."""

import numpy as np

from fastmetrics.core.arrays import Array, Floats
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch


def checked_scores(batch: Batch, role: str, *, vectors: bool = False) -> Array:
    """float32, float64 or int64 without NaN, whichever holds the column exactly; 2-D if `vectors` and it is."""
    if vectors and columns.is_vector(batch, role):
        scores = columns.vectors(batch, role)
    else:
        scores = columns.numbers(batch, role)
    if scores.dtype.kind == "f":
        lowest = scores.argmin() if scores.size else 0  # the first NaN, if there is one
        if not scores.size or np.isnan(scores.item(lowest)):
            width = max(scores.size // len(scores), 1)
            raise batch.error(role, lowest // width, f"is NaN or null. {columns.DROP_HINT}")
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
        if np.isnan(weights[row]):
            raise batch.error("weight", row, f"the weight is NaN or null. {columns.DROP_HINT}")
        raise batch.error("weight", row, f"the weight is {weights[row]}. Weights must lie between 0 and 1e100.")
    return weights


def float_scores(batch: Batch, sign: int, missing: str = "error") -> Floats:
    """The score column times `sign`, as floats, for tasks that report thresholds. NaN stays if it may be dropped."""
    scores = as_floats(batch, "score", missing)
    return scores if sign > 0 else -scores


def as_floats(batch: Batch, role: str, missing: str = "error") -> Floats:
    """A column of scores, for a task that ranks floats. Integers that those cannot tell apart are refused."""
    scores = columns.numbers(batch, role) if missing == "drop" else checked_scores(batch, role)
    # Arrow's integers with a null among them arrive as float64.
    are_integers = scores.dtype.kind != "f" or (scores.dtype == np.float64 and columns.holds_integers(batch, role))
    if not are_integers:
        return scores.astype(np.float64, copy=False) if missing == "drop" else scores
    scores = scores.astype(np.float64)
    too_large = np.abs(scores) >= 2.0**53
    if too_large.any():
        problem = "the integer is past 2**53, where this task's floats lose digits. Subtract an offset."
        raise batch.error(role, int(too_large.argmax()), problem)
    return scores

"""Vectors of logits. Only their differences within a row mean anything, so they cannot be ranked as they are."""

import numpy as np

from fastmetrics.core.arrays import Array, Floats

_ROUNDING = 1e-3  # how far outside [0, 1] a probability may land, in float16 too


def are_logits(scores: Array) -> bool:
    """Whether vectors of scores cannot be probabilities, nor percentages."""
    if scores.min() < -_ROUNDING:
        return True
    return bool(scores.max() > 1 + _ROUNDING and np.abs(scores.sum(axis=1) - 100).max() > 1)


def log_odds(logits: Array) -> Floats:
    """Each class's log-odds under the softmax. They rank as its probability does, but never round to 0 or 1.

    A class's log-odds are its logit less the log-sum-exp of the others, from which their highest is factored out.
    """
    logits = np.clip(logits.astype(np.float64), -1e300, 1e300)  # so that differences stay finite
    rows = np.arange(len(logits))
    best = logits.argmax(axis=1)
    highest = logits[rows, best]

    others = logits.copy()
    others[rows, best] = -np.inf
    second = others.max(axis=1)
    shares = np.exp(others - second[:, None])  # against the second best, so that a clear winner swamps nothing
    total = shares.sum(axis=1)

    against_the_best = np.exp(second - highest)[:, None] * (total[:, None] - shares)
    odds = logits - highest[:, None] - np.log1p(against_the_best)
    odds[rows, best] = highest - second - np.log(total)
    return np.asarray(odds)


def softmax(logits: Array) -> Floats:
    shares = np.clip(logits.astype(np.float64), -1e300, 1e300)
    shares -= shares.max(axis=1, keepdims=True)
    np.exp(shares, out=shares)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))

"""Kernels over rows of class scores."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import kernel, reordering_helper


class RowFacts(NamedTuple):
    ahead: Ints  # classes that come before the true one: higher scores, and equal ones further left
    total: Floats  # of the row's scores
    error: Floats  # the squared distance from the true class's unit vector


@reordering_helper
def _facts(row: Array, truth: int) -> tuple[int, float, float]:
    true_score = row[truth]
    ahead, total, error = 0, 0.0, 0.0
    for k in range(len(row)):  # branch-free, so that it runs in vector registers
        ahead += (row[k] > true_score) | ((row[k] == true_score) & (k < truth))
        total += np.float64(row[k])
        error += (np.float64(row[k]) - (k == truth)) ** 2
    return ahead, total, error


@kernel
def describe_rows(scores: Array, truth: Ints, facts: RowFacts) -> None:
    """`scores` is (rows, classes), and `truth` has each row's column in it."""
    for i in range(len(scores)):
        facts.ahead[i], facts.total[i], facts.error[i] = _facts(scores[i], truth[i])


@kernel
def describe_binary(scores: Array, truth: Bools, chance: Floats, error: Floats) -> None:
    """Each row's probability of its true class, and its squared error."""
    for i in range(len(scores)):
        score = np.float64(scores[i])
        chance[i] = score if truth[i] else 1 - score
        error[i] = (truth[i] - score) ** 2

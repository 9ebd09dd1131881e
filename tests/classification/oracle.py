"""Naive twins of the ranking measures. Nothing here imports fastmetrics."""

from fractions import Fraction

import numpy as np


def wins(labels, scores):
    """For each (positive, negative) pair: 2 if rightly ordered, 1 if tied."""
    positives, negatives = scores[labels == 1][:, None], scores[labels != 1]
    return (positives > negatives).astype(int) + (positives >= negatives)


def auc(labels, scores):
    pairs = wins(labels, scores)
    return float(Fraction(int(pairs.sum()), 2 * pairs.size))


def delong_variance(pairs):
    return (
        np.var(pairs.mean(axis=1) / 2, ddof=1) / pairs.shape[0]
        + np.var(pairs.mean(axis=0) / 2, ddof=1) / pairs.shape[1]
    )


def points(labels, scores, weights):
    """(threshold, tp, fp) at each distinct score, descending."""
    return [
        (cut, weights[(scores >= cut) & (labels == 1)].sum(), weights[(scores >= cut) & (labels != 1)].sum())
        for cut in np.unique(scores)[::-1]
    ]


def break_even(curve):
    taken, hits = [0] + [tp + fp for _, tp, fp in curve], [0] + [tp for _, tp, _ in curve]
    return np.interp(hits[-1], taken, hits) / hits[-1]

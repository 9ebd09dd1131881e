"""A ranking in every replicate at once: its areas, its thresholds, and the rows above them.

A row's payload has its "unit". A pair of two people also has the "other" one, and weighs the product of both.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, Weights
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.rows import joined
from fastmetrics.ranking import weighted_kernels as kernels
from fastmetrics.ranking.order import stable_order
from fastmetrics.ranking.runs import Ranking, Run, Stripe, stripes
from fastmetrics.ranking.weighted_kernels import Descent
from fastmetrics.report.slices import ratio

OTHER = "other"
NO_OTHER = -1


class Areas(NamedTuple):
    """Each is (groups, replicates)."""

    auc: Floats
    ap: Floats
    positives: Floats
    negatives: Floats


def areas(ranking: Ranking, weights: Weights, column: str | None = None, groups: int = 1, unit: str = UNIT) -> Areas:
    """AUC and AP. `column` is the payload that holds each row's group, and `unit` the one with its unit."""
    tp, fp, tp_above, fp_above, misordered, precision = np.zeros((6, groups, weights.shape[1]))
    tallies = kernels.Tallies(tp, fp, tp_above, fp_above, misordered, precision, is_open=np.zeros(groups, bool))
    open_scores = None
    for rows in _descents(ranking, column, unit):
        open_scores = np.zeros(groups, rows.score.dtype) if open_scores is None else open_scores
        kernels.sweep(rows, weights, tallies, open_scores)
    kernels.close_all(tallies)
    twice_pairs = 2 * tp * fp
    return Areas(ratio(twice_pairs - misordered, twice_pairs), ratio(precision, tp), tp, fp)


def cuts_past(ranking: Ranking, weights: Weights, limits: Floats, costs: Floats | None = None) -> Floats:
    """For `limits` (points, replicates): the score at which the rows from the top first weigh more; or else −inf.

    `costs` (2, replicates) multiplies the weights of the negatives and of the positives.
    """
    cuts = np.full(limits.shape, -np.inf)
    costs = np.ones((2, weights.shape[1])) if costs is None else costs
    passed = np.zeros(weights.shape[1])
    pending = limits.astype(np.float64)
    for rows in _descents(ranking):
        if not kernels.find_cuts(rows, weights, costs, passed, pending, pending.min(axis=0, initial=np.inf), cuts):
            break
    return cuts


def weight_above(runs: list[Run], weights: Weights, cuts: Floats, column: str | None = None, groups: int = 1) -> Floats:
    """(points + 1, groups, replicates): the weight above each of `cuts` (points, replicates), and lastly in all."""
    points, lanes = cuts.shape
    above = np.zeros((points + 1, groups, lanes))
    order = np.argsort(-np.nan_to_num(cuts, nan=np.inf, posinf=np.inf, neginf=-np.inf), axis=None, kind="stable")
    stops = kernels.Stops(cuts.reshape(-1)[order], *np.divmod(order, lanes))
    done = 0
    for rows in _descents(Ranking([], runs), column):
        done = kernels.add_down(rows, weights, stops, done, above)
    above[stops.point[done:], :, stops.lane[done:]] = above[-1, :, stops.lane[done:]]
    return above


def _descents(ranking: Ranking, column: str | None = None, unit: str = UNIT) -> Iterator[Descent]:
    """The rows a stripe at a time, from the highest score down, and among equals the positives first.

    The stripes are thin, since each thread holds one of its own.
    """
    runs = ranking.positives + ranking.negatives
    payload = [name for name in (unit, OTHER, "weight", column) if name and name in runs[0]]
    return (_descent(stripe, column, unit) for stripe in stripes(ranking, 1, payload, thinning=8))


def _descent(stripe: Stripe, column: str | None, unit: str) -> Descent:
    positives, negatives = stripe
    rows = joined([negatives, positives])
    count = len(rows["score"])
    has_both = 0 < len(positives["score"]) < count
    order = (stable_order(rows["score"]) if has_both else np.arange(count))[::-1]

    def codes(name: str | None, absent: int) -> Ints:
        return rows[name][order].astype(np.int32) if name in rows else np.full(count, absent, np.int32)

    return Descent(
        score=rows["score"][order],
        is_positive=order >= len(negatives["score"]),
        unit=codes(unit, 0),
        other=codes(OTHER, NO_OTHER),
        group=codes(column, 0),
        weight=rows["weight"][order].astype(np.float64) if "weight" in rows else np.ones(count),
    )

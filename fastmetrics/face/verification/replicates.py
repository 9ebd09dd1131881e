"""Replicates resample the people where pairs name their embeddings, and otherwise the pairs."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, Units, Weights
from fastmetrics.bootstrap.resampling import ALL_ROWS, Plan, Replicated, Views
from fastmetrics.bootstrap.sums import one_by_one
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.face.replicates import PairRates, replicated_cuts
from fastmetrics.face.thresholds import OperatingPoint
from fastmetrics.face.verification.folds import Folds
from fastmetrics.face.verification.options import VerificationOptions
from fastmetrics.face.verification.shards import AllShards
from fastmetrics.ranking.runs import STRIPE_ROWS, Ranking, Run
from fastmetrics.ranking.weighted import NO_OTHER, OTHER, areas, cuts_past, weight_above
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.slices import ratio, slice_role

_BYTES_PER_PAIR = 100  # in a replicate of K-fold accuracy
_LEAST_MEMORY = 1 << 25


def verification_plan(
    pairs: AllShards, people: Units | None, points: Sequence[OperatingPoint], options: VerificationOptions
) -> Plan:
    ranking = pairs.ranking
    if "fold" in pairs.names:
        _require_room(sum(ranking.sizes()), options)

    def weigh(weights: Weights) -> Views:
        auc, _, [genuine], [impostors] = areas(ranking, weights)
        cuts = replicated_cuts(ranking.negatives, impostors, points, weights)
        rates = PairRates(ranking, points, cuts, weights)
        figures = {"eer": _equal_error_rates(ranking, genuine, impostors, weights), "auc": auc, **rates.of().figures}
        if "fold" in pairs.names:
            figures |= one_by_one(lambda copies: [{"accuracy": _accuracy(pairs, copies, options)}], weights)
        views: Views = {ALL_ROWS: Replicated((genuine + impostors)[None], figures)}
        for column in options.by:
            role = slice_role(column)
            views[column] = rates.of(role, len(pairs.names[role]))
        return views

    return Plan(people, weigh) if people else Plan(Units.of_rows("pairs"), weigh, pairing=_genuine_units(ranking))


def _genuine_units(ranking: Ranking) -> Iterator[Facts]:
    for run in ranking.positives:
        for start in range(0, len(run[UNIT]), STRIPE_ROWS):
            yield "genuine", [run[UNIT][start : start + STRIPE_ROWS]]


def _equal_error_rates(ranking: Ranking, genuine: Floats, impostors: Floats, weights: Weights) -> Floats:
    """As `rates.equal_error_rate`. The ROC crosses FAR + TAR = 1 within the rows of one score."""
    costs = np.stack([genuine, impostors])  # which scale that sum to whole numbers
    [crossing] = cuts_past(ranking, weights, (genuine * impostors - 0.5)[None], costs)
    cuts = np.stack([crossing, np.nextafter(crossing, -np.inf)])
    tp_before, tp_after, _ = weight_above(ranking.positives, weights, cuts)
    fp_before, fp_after, _ = weight_above(ranking.negatives, weights, cuts)
    is_lowest = crossing == -np.inf  # no cut lies under that
    tp_rise = np.where(is_lowest, genuine, tp_after) - tp_before
    fp_rise = np.where(is_lowest, impostors, fp_after) - fp_before
    return ratio(fp_before * tp_rise + (genuine - tp_before) * fp_rise, fp_rise * genuine + tp_rise * impostors)


def _require_room(pairs: int, options: VerificationOptions) -> None:
    needed = _BYTES_PER_PAIR * pairs * options.thread_count
    if needed > max(options.memory_bytes, _LEAST_MEMORY):
        raise InputError(
            f"bootstrap: K-fold accuracy holds each replicate's {pairs:,} pairs, which needs a `memory` of "
            f"{needed / 1e6:,.0f} MB. Raise it, or leave out the folds."
        )


def _accuracy(pairs: AllShards, copies: Ints, options: VerificationOptions) -> float:
    """Each fold's threshold is chosen anew."""

    def repeated(run: Run) -> Run:
        times = copies[run[UNIT][:]]
        if OTHER in run:
            times = times * np.where(run[OTHER][:] == NO_OTHER, 1, copies[run[OTHER][:]])
        return {name: np.repeat(run[name][:], times) for name in ("score", "fold")}

    ranking = Ranking(*([repeated(run) for run in runs] for runs in pairs.ranking))
    try:
        metrics, _ = Folds(ranking, pairs.names["fold"], options).accuracy()
    except InputError:  # a fold has lost all pairs of one kind
        return math.nan
    return metrics["accuracy"]

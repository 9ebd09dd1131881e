"""Replicates resample the identities. A genuine pair weighs as its person does, and an impostor pair as both."""

from collections.abc import Sequence

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, Weights
from fastmetrics.bootstrap.resampling import ALL_ROWS, Plan, Replicated, Views
from fastmetrics.face.all_pairs.groups import PairGroups
from fastmetrics.face.all_pairs.options import AllPairsOptions
from fastmetrics.face.all_pairs.population import Population
from fastmetrics.face.replicates import PairRates, people, replicated_cuts
from fastmetrics.face.thresholds import OperatingPoint
from fastmetrics.io.arrow import take
from fastmetrics.ranking.points import count_above, highest
from fastmetrics.ranking.runs import Ranking
from fastmetrics.report.replicates import Shares
from fastmetrics.report.slices import slice_role


def all_pairs_plan(
    population: Population, ranking: Ranking, points: Sequence[OperatingPoint], options: AllPairsOptions
) -> Plan:
    units, _ = people(population.identity, population.id, population.row)  # numbered as `population.person` is
    # Scores under this one are kept or not as the pass happened to go, so no cut may depend on them.
    [lowest_cut] = highest(ranking.negatives, np.array([population.impostors_kept(options) - 1]))
    everyone = PairGroups(population.person, np.zeros_like(population.person), 1)
    lowest_cuts = np.array([-np.inf if point.far is None else lowest_cut for point in points])[:, None]

    def weigh(weights: Weights) -> Views:
        trials = everyone.impostors(weights)
        cuts = np.maximum(replicated_cuts(ranking.negatives, trials[0], points, weights), lowest_cuts)
        rates = PairRates(ranking, points, cuts, weights)
        views: Views = {ALL_ROWS: rates.of(impostors=trials)}
        for column, groups in population.groups.items():
            impostors = groups.impostors(weights)
            size, figures = rates.of(slice_role(column), groups.count, impostors)
            within = slice(groups.within)
            views[column] = Replicated(size[within], {name: rows[within] for name, rows in figures.items()})
            if groups.tells_across:
                size = np.vstack([size[within], impostors[groups.within :]])
                order = np.lexsort(groups.sides[::-1])
                views[f"across_{column}"] = Replicated(size[order], {key: rows[order] for key, rows in figures.items()})
        return views

    return Plan(units, weigh, shares=_shares(population, ranking, points))


def _shares(population: Population, ranking: Ranking, points: Sequence[OperatingPoint]) -> Shares | None:
    """Each person's part of TAR at the first point that has a cut."""
    point = next((point for point in points if not np.isnan(point.cut)), None)
    if point is None:
        return None
    accepted, genuine = count_above(ranking.positives, np.array([point.cut]), UNIT, population.people).T
    _, first_rows = np.unique(population.person, return_index=True)
    paired = np.flatnonzero(genuine)
    names = take(population.identity, first_rows[paired]).to_pylist()
    return Shares.of(f"tar@{point.name}", {"identity": names}, accepted[paired] / genuine.sum())

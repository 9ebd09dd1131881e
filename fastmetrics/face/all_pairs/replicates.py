"""Replicates resample the identities. A genuine pair weighs as its person does, and an impostor pair as both."""

from collections.abc import Sequence

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, Weights
from fastmetrics.bootstrap.resampling import ALL_ROWS, Plan, Replicated, Views
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.kernel import kernel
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
    everyone = _Members(population.person, np.zeros_like(population.person))
    members = {column: _Members(population.person, codes) for column, (_, codes) in population.slicings.items()}

    def weigh(weights: Weights) -> Views:
        trials = everyone.impostors(1, weights)
        cuts = np.maximum(replicated_cuts(ranking.negatives, trials[0], points, weights), lowest_cut)
        rates = PairRates(ranking, points, cuts, weights)
        views: Views = {ALL_ROWS: rates.of(impostors=trials)}
        for column, (values, _) in population.slicings.items():
            groups = len(values) + 1  # the last holds the pairs that span two slices
            size, figures = rates.of(slice_role(column), groups, members[column].impostors(groups, weights))
            views[column] = Replicated(size[:-1], {name: rows[:-1] for name, rows in figures.items()})
        return views

    return Plan(units, weigh, shares=_shares(population, ranking, points))


class _Members:
    """Each person's images in each slice."""

    def __init__(self, person: Ints, slices: Ints) -> None:
        keys, self._images = np.unique((slices.astype(np.int64) << 32) + person, return_counts=True)
        self._slice, self._person = np.divmod(keys, 1 << 32)

    def impostors(self, groups: int, weights: Weights) -> Floats:
        """(groups, replicates): the weight of the pairs of two people within each slice."""
        images, squares = np.zeros((2, groups, weights.shape[1]))
        _add_images(self._slice, self._person, self._images, weights, images, squares)
        return np.asarray((images**2 - squares) / 2)


@kernel
def _add_images(slices: Ints, person: Ints, counts: Ints, weights: Weights, images: Floats, squares: Floats) -> None:
    for i in range(len(slices)):
        own, total, total_of_squares = weights[person[i]], images[slices[i]], squares[slices[i]]
        for lane in range(len(own)):
            weighted = np.float64(counts[i]) * np.int32(own[lane])
            total[lane] += weighted
            total_of_squares[lane] += weighted * weighted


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

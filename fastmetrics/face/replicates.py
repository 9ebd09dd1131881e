"""What the face tasks' replicates share."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.draws import Units, Weights
from fastmetrics.bootstrap.resampling import ALL_ROWS, Replicated, Views
from fastmetrics.bootstrap.sums import weighted_sums
from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.face.rates import pair_rates
from fastmetrics.face.thresholds import OperatingPoint, false_accepts_allowed
from fastmetrics.io.arrow import validity
from fastmetrics.io.codebook import digests
from fastmetrics.ranking.runs import Ranking, Run
from fastmetrics.ranking.weighted import cuts_past, weight_above
from fastmetrics.report.replicates import Shares
from fastmetrics.report.slices import Slicing, ratio


def people(identity: pa.Array, ids: pa.Array, rows: Ints) -> tuple[Units, Ints]:
    """The identities as units, and each row's. A row of nobody in particular is its own, by its id or its number."""
    return Units.sharing("identities", identity, np.where(validity(ids), digests(ids), rows.astype(np.uint64)))


def probe_shares(figure: str, values: Floats, identity: pa.Array, ids: pa.Array, rows: Ints) -> Shares:
    """Probes go by their ids, or else by their numbers."""
    key = {"id": ids.to_pylist()} if not ids.null_count else {"row": rows.tolist()}
    return Shares.of(figure, key | {"identity": identity.to_pylist()}, values)


def replicated_cuts(impostors: list[Run], trials: Floats, points: Sequence[OperatingPoint], weights: Weights) -> Floats:
    """(points, replicates): each replicate finds its own cut at each FAR. `trials` has its weight of impostors."""
    limits = np.full((len(points), len(trials)), np.inf)
    for point, own in zip(points, limits, strict=True):
        if point.far is not None:
            allowed = (false_accepts_allowed(point.far, int(count)) for count in trials)
            own[:] = [math.inf if count is None else count for count in allowed]
    given = np.array([point.cut if point.far is None else math.nan for point in points])
    return np.where(limits < np.inf, cuts_past(Ranking([], impostors), weights, limits), given[:, None])


def mean_views(
    figures: Mapping[str, Array], counted: Bools, units: Ints, slicings: Mapping[str, Slicing], weights: Weights
) -> Views:
    """For figures that are means of a value over the `counted` rows."""

    def of_slices(codes: Ints | None, count: int) -> Replicated:
        sizes = weighted_sums(weights, units, counted, codes, count)
        sums = {
            name: weighted_sums(weights, units, np.where(counted, values, 0), codes, count)
            for name, values in figures.items()
        }
        return Replicated(sizes, {name: ratio(total, sizes) for name, total in sums.items()})

    views = {column: of_slices(codes, len(values)) for column, (values, codes) in slicings.items()}
    return {ALL_ROWS: of_slices(None, 1), **views}


class PairRates:
    """The rates of pairs at each point, in every replicate."""

    def __init__(self, ranking: Ranking, points: Sequence[OperatingPoint], cuts: Floats, weights: Weights) -> None:
        self._ranking = ranking
        self._points = points
        self._cuts = cuts
        self._weights = weights

    def of(self, column: str | None = None, groups: int = 1, impostors: Floats | None = None) -> Replicated:
        """As `rates.rates_at`."""
        true_accepts, false_accepts = (
            weight_above(runs, self._weights, self._cuts, column, groups) for runs in self._ranking
        )
        genuine = true_accepts[-1]
        impostors = false_accepts[-1] if impostors is None else impostors
        figures: dict[str, Floats] = {}
        for point, cut, true, false in zip(self._points, self._cuts, true_accepts, false_accepts, strict=False):
            rates = pair_rates(true, false, genuine, impostors)
            figures |= {f"{name}@{point.name}": np.where(np.isnan(cut), np.nan, rate) for name, rate in rates.items()}
        return Replicated(genuine, figures)

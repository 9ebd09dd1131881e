"""How unequal the groups' error rates are, at the overall thresholds. docs/verification.md has the definitions."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.face.rates import roc_columns
from fastmetrics.face.thresholds import OperatingPoint
from fastmetrics.io.arrow import make_table, take, text_array, to_numpy
from fastmetrics.ranking.points import count_above, highest
from fastmetrics.ranking.runs import Ranking
from fastmetrics.report.slices import ratio, slice_role

MOST_GROUPS = 50  # that get a curve each, and figures for each two
MIXED = "(mixed)"  # the slice of pairs whose two images differ in an attribute
_CURVE_POINTS = 200


def inequity(rates: Floats) -> float:
    """The worst rate over the geometric mean, which one rate of 0 leaves undefined."""
    return float(rates.max() / np.exp(np.log(rates).mean())) if len(rates) > 1 and rates.all() else math.nan


def gini(rates: Floats) -> float:
    """Scaled by n / (n − 1), so that it is 1 where one group has all the errors."""
    count = len(rates)
    if count < 2:
        return math.nan
    return float(np.sort(rates) @ (2 * np.arange(count) - count + 1) / ((count - 1) * (rates.sum() or 1)))


def fairness(
    tables: Mapping[str, pa.Table], by: Sequence[str], points: Sequence[OperatingPoint]
) -> tuple[dict[str, float], pa.Table]:
    """The figures of the first `by` column, and a table of every column's."""
    rows = [_figures(tables[f"by_{column}"], points) for column in by]
    return rows[0], make_table({"by": text_array(by)} | {key: np.array([row[key] for row in rows]) for key in rows[0]})


def _figures(slices: pa.Table, points: Sequence[OperatingPoint]) -> dict[str, float]:
    is_group = np.array([name not in (None, MIXED) for name in slices.column(0).to_pylist()], bool)
    figures = {}
    for point in points:
        far, frr = (to_numpy(slices[f"{rate}@{point.name}"].combine_chunks())[is_group] for rate in ("far", "frr"))
        far, frr = far[~np.isnan(far)], frr[~np.isnan(frr)]
        figures[f"garbe@{point.name}"] = (gini(far) + gini(frr)) / 2
        figures[f"far_inequity@{point.name}"] = inequity(far)
        figures[f"frr_inequity@{point.name}"] = inequity(frr)
    return figures


def spread_cuts(ranking: Ranking, deepest: int, points: int = _CURVE_POINTS) -> Floats:
    """Some of the `deepest` highest impostor scores, descending, and spread for a logarithmic axis."""
    depths = np.unique(np.geomspace(1, max(deepest, 1), points).round().astype(np.int64) - 1)
    return np.unique(highest(ranking.negatives, depths))[::-1]


def group_curves(ranking: Ranking, cuts: Floats, column: str, values: pa.Array, impostors: Ints, sign: int) -> pa.Table:
    """Each group's ROC at shared `cuts`. `impostors` has the pairs of each code, of which the groups' come first."""
    groups = len(values)
    true, false = (count_above(runs, cuts, slice_role(column), len(impostors))[:groups] for runs in ranking)
    tar, far = ratio(true[:, :-1], true[:, -1:]), ratio(false[:, :-1], impostors[:groups, None])
    names = take(values, np.repeat(np.arange(groups), len(cuts)))
    return make_table({"group": names} | roc_columns(tar.ravel(), far.ravel(), np.tile(cuts, groups), sign))

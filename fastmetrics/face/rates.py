"""Error rates and curves. A pair is accepted when its score is above the cut."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.face.thresholds import OperatingPoint
from fastmetrics.io.arrow import make_table
from fastmetrics.ranking.points import count_above, stretches
from fastmetrics.ranking.runs import Ranking, Stripe
from fastmetrics.report.slices import ratio


class EqualError(NamedTuple):
    rate: float  # where the ROC, drawn with straight lines, has FAR = FRR
    cut: float  # of the point at which the two are nearest; the stricter of equals


def equal_error(ordered: Iterable[Stripe], genuine: int, impostors: int) -> EqualError:
    curve = stretches(ordered) if genuine and impostors else iter(())
    for score, tp, fp in curve:
        if int(fp[-1]) * genuine < (genuine - int(tp[-1])) * impostors:
            continue  # FAR is still under FRR
        crossed = max(int(np.argmax(fp / impostors + tp / genuine >= 1 - 1e-15)), 1)
        tp_before, tp_after = tp[crossed - 1 : crossed + 1].tolist()
        fp_before, fp_after = fp[crossed - 1 : crossed + 1].tolist()
        tp_rise = tp_after - tp_before
        fp_rise = fp_after - fp_before
        # The segment meets the line FAR + TAR = 1 here. All are whole numbers, so there is one rounding.
        numerator = fp_before * tp_rise + (genuine - tp_before) * fp_rise
        rate = float(numerator / (fp_rise * genuine + tp_rise * impostors))
        # A point's cut is the next lower score.
        if (fp_before + fp_after) * genuine >= (2 * genuine - tp_before - tp_after) * impostors:
            return EqualError(rate, float(score[crossed]))
        lower = itertools.chain(score[crossed + 1 :], (own for later in curve for own in later.score[1:]))
        return EqualError(rate, float(next(lower, -math.inf)))
    return EqualError(math.nan, math.nan)


def rates_at(
    ranking: Ranking,
    points: Sequence[OperatingPoint],
    column: str | None = None,
    groups: int = 1,
    impostors: Ints | None = None,
) -> dict[str, Floats]:
    """Each group's counts (integers) and rates. Give the `impostors` of each if `ranking` lacks some."""
    cuts = np.array([point.cut for point in points], float)
    true_accepts = count_above(ranking.positives, cuts, column, groups)
    false_accepts = count_above(ranking.negatives, cuts, column, groups)
    genuine = true_accepts[:, -1]
    if impostors is None:
        impostors = false_accepts[:, -1]
    figures = {"genuine": genuine, "impostors": impostors}
    for i, point in enumerate(points):
        true, false = true_accepts[:, i], false_accepts[:, i]
        rates = pair_rates(true, false, genuine, impostors)
        counts = {"true_accepts": true, "false_rejects": genuine - true, "false_accepts": false}
        figures |= named_at(point, rates, counts)
    return figures


def pair_rates(true_accepts: Array, false_accepts: Array, genuine: Array, impostors: Array) -> dict[str, Floats]:
    return {
        "tar": ratio(true_accepts, genuine),
        "frr": ratio(genuine - true_accepts, genuine),
        "far": ratio(false_accepts, impostors),
    }


def named_at(point: OperatingPoint, rates: dict[str, Floats], counts: dict[str, Ints]) -> dict[str, Floats]:
    """Figures by their keys. A point without a cut has undefined rates, and no counts."""
    figures = {key: rate * np.nan for key, rate in rates.items()} if math.isnan(point.cut) else rates | counts
    return {f"{key}@{point.name}": values for key, values in figures.items()}


def cmc_table(ranks: Ints, depth: int) -> pa.Table:
    hits = np.bincount(ranks, minlength=depth + 1)[1 : depth + 1].cumsum()
    return make_table({"rank": np.arange(1, depth + 1), "hits": hits, "rate": hits / len(ranks)})


def roc_columns(true: Floats, false: Floats, cuts: Floats, sign: int) -> dict[str, Floats]:
    """`true` and `false` are the shares accepted at `cuts`. FAR against FRR is the DET curve."""
    return {"threshold": sign * cuts, "far": false, "tar": true, "frr": 1 - true}

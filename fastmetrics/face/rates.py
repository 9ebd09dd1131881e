"""Error rates of genuine and impostor pairs. A pair is accepted when its score is above the cut."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.face.far import OperatingPoint, allowed_accepts
from fastmetrics.ranking.points import Points, count_above, highest, stretches
from fastmetrics.ranking.runs import Ranking, Stripe, stripes
from fastmetrics.report.report import spell
from fastmetrics.report.slices import ratio


def points_at(ranking: Ranking, fars: Sequence[float], impostors: int, rule: str = "at_most") -> list[OperatingPoint]:
    """The cut at each FAR. Under "at_most", `ranking` need hold only the highest impostor scores."""
    allowed = [allowed_accepts(far, impostors) for far in fars]
    if rule == "nearest":
        cuts = _nearest_cuts(stretches(stripes(ranking)), fars, impostors)
    else:
        cuts = highest(ranking.negatives, np.array([place or 0 for place in allowed], int)).tolist()
    return [
        OperatingPoint(f"far={spell(far)}", math.nan if k is None else cut)
        for far, k, cut in zip(fars, allowed, cuts, strict=True)
    ]


def _nearest_cuts(curve: Iterable[Points], fars: Sequence[float], impostors: int) -> list[float]:
    """As the IJB-C scripts do: among the points that scikit-learn keeps, the nearest FAR, and of equals the last."""
    best = [(far, math.inf) for far in fars]  # distance and cut, starting at the origin

    def consider(fp: Ints, cuts: Floats) -> None:
        for i, far in enumerate(fars if len(fp) else ()):
            distances = np.abs(fp[::-1] / max(impostors, 1) - far)
            if distances.min() <= best[i][0]:
                best[i] = distances.min(), float(cuts[::-1][distances.argmin()])

    before = Points(np.empty(0), np.empty(0, int), np.empty(0, int))
    for stretch in curve:
        score, tp, fp = (np.append(old, new) for old, new in zip(before, stretch, strict=True))
        turns = (np.diff(tp, 2) != 0) | (np.diff(fp, 2) != 0) | (tp[:-2] + fp[:-2] == 0)
        consider(fp[1:-1][turns], score[2:][turns])  # a point's cut is the next lower score
        before = Points(score[-2:-1], tp[-2:-1], fp[-2:-1])
    consider(np.array([impostors]), np.array([-np.inf]))
    return [cut for _, cut in best]


def equal_error_rate(ordered: Iterable[Stripe], genuine: int, impostors: int) -> float:
    """Where the ROC, drawn with straight lines, has FAR = FRR."""
    for _, tp, fp in stretches(ordered) if genuine and impostors else ():
        if int(fp[-1]) * genuine >= (genuine - int(tp[-1])) * impostors:
            i = max(int(np.argmax(fp / impostors + tp / genuine >= 1 - 1e-15)), 1)
            (tp0, tp1), (fp0, fp1) = tp[i - 1 : i + 1].tolist(), fp[i - 1 : i + 1].tolist()
            return float(
                (fp0 * (tp1 - tp0) + (genuine - tp0) * (fp1 - fp0)) / ((fp1 - fp0) * genuine + (tp1 - tp0) * impostors)
            )
    return math.nan


def rates_at(
    ranking: Ranking,
    points: Sequence[OperatingPoint],
    column: str | None = None,
    groups: int = 1,
    impostors: Ints | None = None,
) -> dict[str, Floats]:
    """Each group's counts (integers) and rates. Give the `impostors` of each if `ranking` lacks some."""
    cuts = np.array([point.cut for point in points], float)
    true, false = (count_above(runs, cuts, column, groups) for runs in ranking)
    genuine, impostors = true[:, -1], false[:, -1] if impostors is None else impostors
    figures = {"genuine": genuine, "impostors": impostors}
    for i, (name, cut) in enumerate(points):
        rates = {
            "tar": ratio(true[:, i], genuine),
            "frr": ratio(genuine - true[:, i], genuine),
            "far": ratio(false[:, i], impostors),
        }
        counts = {"true_accepts": true[:, i], "false_rejects": genuine - true[:, i], "false_accepts": false[:, i]}
        own = {key: rate * np.nan for key, rate in rates.items()} if math.isnan(cut) else rates | counts
        figures |= {f"{key}@{name}": values for key, values in own.items()}
    return figures


def roc_columns(true: Floats, false: Floats, cuts: Floats, sign: int) -> dict[str, Floats]:
    """`true` and `false` are the shares accepted at `cuts`. FAR against FRR is the DET curve."""
    return {"threshold": sign * cuts, "far": false, "tar": true, "frr": 1 - true}

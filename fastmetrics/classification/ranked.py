"""Figures that need the scores in order."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastmetrics.classification.confusion import Confusion
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.sums import OVERALL
from fastmetrics.core.arrays import Floats
from fastmetrics.core.figures import spell
from fastmetrics.ranking.curve import Curve, CurveBuilder
from fastmetrics.ranking.paired import compare
from fastmetrics.ranking.runs import Ranking, stripes
from fastmetrics.ranking.sweep import AREAS_ONLY, Sweep
from fastmetrics.ranking.sweep_kernels import SweepTargets


class Ranked(NamedTuple):
    figures: dict[str, dict[str, Floats]]  # by view and name, with a value for each slice
    curve: Curve | None


def measure(
    ranking: Ranking,
    views: Mapping[str, Confusion],
    options: ClassificationOptions,
    *,
    threads: int,
    thorough: bool = False,
    curve_points: int = 0,
) -> Ranked:
    """One pass over `ranking`. Each view gives its slices' confusion counts for the ranking's class."""
    targets = _thorough_aims(options) if thorough else AREAS_ONLY
    sweeps = {}
    for view, counts in views.items():
        sweep = Sweep(len(counts.tp), None if view == OVERALL else view, targets)
        sweeps[view] = sweep.expect(counts.support, counts.fp + counts.tn)
    builder = CurveBuilder(ranking, curve_points) if curve_points else None

    payload = [view for view in views if view != OVERALL]
    if options.weight:
        payload.append("weight")
    for stripe in stripes(ranking, threads, payload):
        for consumer in filter(None, (*sweeps.values(), builder)):
            consumer.add(stripe)

    return Ranked(
        figures={view: _figures(sweep.finish(), thorough, options) for view, sweep in sweeps.items()},
        curve=builder.curve() if builder else None,
    )


def _thorough_aims(options: ClassificationOptions) -> SweepTargets:
    return SweepTargets(
        thorough=True,
        max_fpr=options.max_fpr or 0.0,
        precisions=np.array(options.at_precision, float),
        fprs=np.array(options.at_fpr, float),
    )


def _figures(sweep: Sweep, thorough: bool, options: ClassificationOptions) -> dict[str, Floats]:
    figures = {"auc": sweep.auc, "ap": sweep.ap}
    if not thorough:
        return figures
    figures |= sweep.thorough()
    if not options.weight:
        variance = sweep.auc_variance()
        margin = _critical(options.confidence) * np.sqrt(variance)
        figures["auc_low"] = (sweep.auc - margin).clip(0)
        figures["auc_high"] = (sweep.auc + margin).clip(max=1)
        figures["auc_variance"] = variance
    targets = [("recall", f"precision={spell(target)}") for target in options.at_precision]
    targets += [("tpr", f"fpr={spell(target)}") for target in options.at_fpr]
    for index, (name, point) in enumerate(targets):
        figures[f"{name}@{point}"], figures[f"threshold@{point}"] = sweep.reached(index)
    return figures


def paired_test(ranking: Ranking, auc: float, options: ClassificationOptions) -> dict[str, float]:
    """DeLong's two-sided test of the score against the `versus` column."""
    difference, variance = compare(ranking, "versus", options) if all(ranking.sizes()) else (math.nan, math.nan)
    margin = _critical(options.confidence) * math.sqrt(variance)
    z = difference / math.sqrt(variance) if variance else math.nan
    return {
        "auc_versus": auc - difference,
        "auc_difference": difference,
        "auc_difference_low": difference - margin,
        "auc_difference_high": difference + margin,
        "delong_z": z,
        "delong_p": math.erfc(abs(z) / math.sqrt(2)),
    }


def _critical(confidence: float) -> float:
    """The half-width of a two-sided normal interval, in standard deviations."""
    return NormalDist().inv_cdf((1 + confidence) / 2)

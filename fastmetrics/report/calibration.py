"""Do scores mean what they say? Equal bins of a probability, against how often it comes true."""

from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.io.arrow import make_table
from fastmetrics.report.drawing import Axes, Chart, floats, label, quoted, unit_square
from fastmetrics.report.slices import ratio

BINS = 15
_ONE_SLICE, _EQUAL_WEIGHTS = np.empty(0, np.int32), np.empty(0)


def binned(chances: Array, hits: Bools, bins: int, weights: Floats | None = None, slices: Ints | None = None) -> Floats:
    """(slices, bins, 3): the weight, and the weighted sums of the chances and of the hits. A bin has its upper edge."""
    sums = np.zeros((1 if slices is None else slices.max() + 1, bins, 3))
    slices = _ONE_SLICE if slices is None else slices.astype(np.int32, copy=False)
    _add(chances, hits, _EQUAL_WEIGHTS if weights is None else weights, slices, np.linspace(0, 1, bins + 1), sums)
    return sums


@kernel
def _add(chances: Array, hits: Bools, weights: Floats, slices: Ints, edges: Floats, sums: Floats) -> None:
    bins = len(edges) - 1
    for i in range(len(chances)):
        chance = min(max(np.float64(chances[i]), 0.0), 1.0)
        place = min(int(chance * bins), bins - 1)
        place += (chance > edges[place + 1]) - ((chance <= edges[place]) & (place > 0))
        weight = weights[i] if len(weights) else 1.0
        own = slices[i] if len(slices) else 0
        sums[own, place, 0] += weight
        sums[own, place, 1] += weight * chance
        sums[own, place, 2] += weight * hits[i]


def reliability_table(sums: Floats) -> pa.Table:
    """Of one slice's sums."""
    weight, chances, hits = np.ascontiguousarray(sums.T)
    edges = np.linspace(0, 1, len(sums) + 1)
    means = {"confidence": ratio(chances, weight), "accuracy": ratio(hits, weight)}
    return make_table({"low": edges[:-1], "high": edges[1:], "count": weight} | means)


def _reliability(axes: Axes, report: Any, model: str) -> None:
    confidence, accuracy = floats(report.tables["reliability"], "confidence", "accuracy")
    shown = ~np.isnan(confidence)
    axes.plot([0, 1], [0, 1], color="0.75", linestyle=":", linewidth=1)
    axes.plot(
        confidence[shown], accuracy[shown], marker="o", markersize=4, label=label(model, quoted(report, "ECE", "ece"))
    )
    unit_square(axes, "Reliability", "Mean score in the bin", "Share that comes true")


RELIABILITY = Chart("reliability", _reliability)

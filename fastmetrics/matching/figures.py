"""Means over classes, and the tables that every matching task reports."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Floats
from fastmetrics.core.figures import spell
from fastmetrics.io.arrow import coded, make_table, to_arrow
from fastmetrics.matching.accumulate import ClassResults
from fastmetrics.report.slices import ratio


def precision_figures(results: ClassResults, thresholds: Floats) -> dict[str, Floats]:
    """Each class's AP: over all thresholds, and at each."""
    at_each = {f"map@{spell(float(t))}": results.ap[:, 0, i] for i, t in enumerate(thresholds)}
    return {"map": results.ap[:, 0].mean(axis=1)} | at_each


def class_means(figures: Mapping[str, Floats], results: ClassResults, slices: int) -> dict[str, Floats]:
    """Each slice's mean of each figure, over the classes for which it is defined."""
    means = {}
    for name, values in figures.items():
        total = np.bincount(results.slice, np.nan_to_num(values), slices)
        defined_classes = np.bincount(results.slice, ~np.isnan(values), slices)
        means[name] = ratio(total, defined_classes)
    return means


def pr_table(results: ClassResults, names: pa.Array, thresholds: Floats, recalls: Floats) -> pa.Table:
    """The precision envelope of each class that has objects, at each threshold and recall."""
    rows = np.flatnonzero(results.objects[:, 0])
    precision = results.precision[rows, 0, -1]  # (classes, thresholds, recalls), in the first range with the last cap
    scores = results.scores[rows, 0, -1]

    def spread(values: Array, axis: int) -> Array:
        """A column of the table, from the values along one axis of `precision`."""
        return np.broadcast_to(np.expand_dims(values, tuple({0, 1, 2} - {axis})), precision.shape).reshape(-1)

    return make_table(
        {
            "class": coded(names, spread(rows.astype(np.int32), 0)),
            "iou": spread(thresholds, 1),
            "recall": spread(recalls, 2),
            "precision": precision.reshape(-1),
            "score": to_arrow(scores.reshape(-1), precision.reshape(-1) > 0),
        }
    )

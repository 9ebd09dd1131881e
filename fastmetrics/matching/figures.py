"""Means over classes, and the tables that every matching task reports."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats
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
    points = results.points
    assert points
    return make_table(
        {
            "class": coded(names, points.label),
            "iou": thresholds[points.threshold],
            "recall": recalls[points.recall],
            "precision": points.precision,
            "score": to_arrow(points.score, points.precision > 0),
        }
    )

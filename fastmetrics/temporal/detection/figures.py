"""The figures of temporal detection. docs/temporal.md has the definitions."""

from fastmetrics.core.figures import Figure
from fastmetrics.temporal.figures import COUNTS, thresholds_of
from fastmetrics.temporal.options import TemporalOptions


def figures(options: TemporalOptions) -> list[Figure]:
    return [
        Figure(
            "map",
            "high",
            "The mean of the classes' AP: over all thresholds, or at one.",
            ["", *thresholds_of(options)],
            resampled=True,
        ),
        Figure("classes", "high", "The truth's classes."),
        Figure("unknown_label", "low", "Predictions of a class that the truth lacks."),
        *COUNTS,
    ]

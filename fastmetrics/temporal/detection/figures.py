"""The figures of temporal detection. docs/temporal.md has the definitions."""

from fastmetrics.core.figures import Figure
from fastmetrics.temporal.figures import COUNTS, thresholds_of
from fastmetrics.temporal.options import TemporalOptions
from fastmetrics.temporal.protocols import rules_of


def figures(options: TemporalOptions) -> list[Figure]:
    return [
        Figure(
            "map",
            "high",
            "The mean of the classes' AP: over all thresholds, or at one.",
            ["", *thresholds_of(options)],
            resampled=True,
            enveloped=rules_of(options).ap != "hits",
        ),
        Figure("classes", "high", "The truth's classes."),
        Figure("unknown_label", "low", "Predictions of a class that the truth lacks."),
        *COUNTS,
    ]

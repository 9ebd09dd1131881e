"""The figures of proposals. docs/temporal.md has the definitions."""

from fastmetrics.core.figures import Figure
from fastmetrics.temporal.figures import COUNTS, thresholds_of
from fastmetrics.temporal.options import ProposalsOptions


def figures(options: ProposalsOptions) -> list[Figure]:
    numbers = ["", *map(str, options.reported_numbers)]
    return [
        Figure("auc", "high", "The area under the AR-AN curve, as a fraction.", resampled=True),
        Figure(
            "ar",
            "high",
            "Recall averaged over thresholds: at the curve's end, or with K proposals a video.",
            numbers,
            resampled=True,
        ),
        Figure("recall", "high", "Recall at one threshold, at the curve's end.", thresholds_of(options)),
        *COUNTS,
    ]

"""The figures of retrieval. docs/retrieval.md has the definitions."""

from fastmetrics.core.figures import Figure
from fastmetrics.face.figures import DROPPED_FROM_A_SEARCH
from fastmetrics.face.retrieval.options import RetrievalOptions


def figures(options: RetrievalOptions) -> list[Figure]:
    return [
        Figure(
            "rank",
            "high",
            "The share of probes with a mate among the first K.",
            [str(k) for k in options.rank],
            resampled=True,
        ),
        Figure("map", "high", "The mean over probes of the average precision of their mates.", resampled=True),
        Figure("minp", "high", "The mean over probes of the precision at their last mate.", resampled=True),
        Figure("gallery", "high", "The gallery rows that count."),
        Figure("junk", "high", "Gallery rows of the identity −1, which no ranking includes."),
        Figure("probes", "high", "The probes that count."),
        Figure("skipped", "low", "Probes that have no mate left."),
        *DROPPED_FROM_A_SEARCH,
    ]

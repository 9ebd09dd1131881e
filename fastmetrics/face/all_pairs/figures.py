"""The figures of all pairs. docs/verification.md has the definitions."""

from fastmetrics.core.figures import DROPPED, Figure, points
from fastmetrics.face.all_pairs.options import AllPairsOptions
from fastmetrics.face.figures import far_points, pair_figures


def figures(options: AllPairsOptions) -> list[Figure]:
    at_fars = far_points(options.far)
    return [
        *pair_figures(at_fars, points("threshold", options.threshold)),
        Figure("embeddings", "high", "The rows that count."),
        Figure("identities", "high", "The people among them."),
        DROPPED,
        Figure("failed", "low", "Rows without a usable embedding, whose pairs are all rejected."),
    ]

"""The figures of identification. docs/identification.md has the definitions."""

from fastmetrics.core.figures import Figure, points
from fastmetrics.face.figures import DROPPED_FROM_A_SEARCH, far_points
from fastmetrics.face.identification.options import IdentificationOptions


def figures(options: IdentificationOptions) -> list[Figure]:
    at_fars = far_points(options.far)
    at = at_fars + points("threshold", options.threshold)
    ranks = [str(k) for k in options.rank] + [f"{k}@{point}" for k in options.rank for point in at]
    is_open_set = not options.keeps_wrong_scores
    declared = [
        Figure("rank", "high", "The share of mated probes whose mate is among the first K.", ranks, resampled=True),
        Figure("tar", "high", "The share of mated probes that are accepted as the right person.", at, resampled=True),
        Figure("frr", "low", "The share of mated probes that are rejected.", at, resampled=True),
        Figure(
            "fnir",
            "low",
            "The share of mated probes that are rejected, or accepted as someone else.",
            at,
            resampled=True,
        ),
        Figure("reliability", "high", "The share of accepted mated probes that are the right person.", at),
        Figure("far", "low", "The share of non-mated probes that are accepted.", at, resampled=True),
        Figure("threshold", "neither", "The threshold that gives a FAR.", at_fars),
        Figure("gallery", "high", "The gallery rows that count."),
        Figure("probes", "high", "The probes that count."),
        Figure("mated", "high", "Probes whose identity is in the gallery."),
        Figure("non_mated", "high", "Probes whose identity is not."),
        Figure("trials", "high", "Under MegaFace's protocol, the ordered pairs of one person's images."),
        Figure("ibc", "high", "Mated probes that are accepted as the right person.", at),
        Figure("ibe", "low", "Mated probes that are accepted as someone else.", at),
        Figure("is", "low", "Mated probes that are rejected.", at),
        Figure("ob", "low", "Non-mated probes that are accepted.", at),
        Figure("os", "high", "Non-mated probes that are rejected.", at),
        Figure("self_pairs_excluded", "high", "Comparisons of an image with itself that were skipped."),
        *DROPPED_FROM_A_SEARCH,
    ]
    titles = {"far": "FPIR", "tar": "TPIR"} if is_open_set else {}
    return [figure._replace(title=titles.get(figure.name, "")) for figure in declared]

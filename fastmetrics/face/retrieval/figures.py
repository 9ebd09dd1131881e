"""The figures of retrieval. docs/retrieval.md has the definitions."""

from fastmetrics.core.figures import Figure
from fastmetrics.face.figures import DROPPED_FROM_A_SEARCH
from fastmetrics.face.retrieval.options import RetrievalOptions


def figures(options: RetrievalOptions) -> list[Figure]:
    depths = [str(k) for k in options.rank]
    means = [
        Figure("rank", "high", "The share of probes with a mate among the first K.", depths),
        Figure("map", "high", "The mean over probes of the average precision of their mates."),
        Figure("minp", "high", "The mean over probes of the precision at their last mate."),
        Figure("mrr", "high", "The mean over probes of one over their first mate's rank."),
        Figure("r_precision", "high", "The share of mates among the first R rows, for a probe with R mates."),
        Figure("map_at_r", "high", "Average precision over those first R rows."),
        Figure("precision", "high", "The share of mates among the first K rows.", depths),
        Figure("recall", "high", "The share of a probe's mates that are among the first K rows.", depths),
        Figure("ndcg", "high", "The discounted gain of the first K rows, over the best possible.", depths),
    ]
    return [
        *(figure._replace(resampled=True) for figure in means),
        Figure("gallery", "high", "The gallery rows that count."),
        Figure("junk", "high", "Gallery rows of the identity −1, which no ranking includes."),
        Figure("probes", "high", "The probes that count."),
        Figure("skipped", "low", "Probes that have no mate left."),
        *DROPPED_FROM_A_SEARCH,
    ]

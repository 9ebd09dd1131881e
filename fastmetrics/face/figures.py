"""The figures that several face tasks have."""

from collections.abc import Sequence

from fastmetrics.core.figures import Figure, points

_POWERS_OF_TEN = [float(f"1e-{power}") for power in range(1, 19)]

DROPPED_FROM_A_SEARCH = [
    Figure("gallery_dropped", "low", "Unusable gallery rows that were left out."),
    Figure("probes_dropped", "low", "Unusable probes that were left out."),
    Figure("scores_dropped", "low", "Ready scores that are not finite, and count as no match."),
    Figure("gallery_failed", "low", "Gallery rows without a usable embedding, which match nothing."),
    Figure("probes_failed", "low", "Probes without a usable embedding, which count as misses."),
]


def far_points(fars: Sequence[float] | None) -> list[str]:
    """Without the option, any power of ten that the data may resolve."""
    return points("far", _POWERS_OF_TEN if fars is None else fars)


def pair_figures(at_fars: list[str], at_thresholds: list[str]) -> list[Figure]:
    at = at_fars + at_thresholds
    return [
        Figure("tar", "high", "The share of genuine pairs that are accepted.", at, resampled=True),
        Figure("frr", "low", "The share of genuine pairs that are rejected.", at, resampled=True),
        Figure("far", "low", "The share of impostor pairs that are accepted.", at, resampled=True),
        Figure("threshold", "neither", "The threshold that gives a FAR.", at_fars),
        Figure("garbe", "low", "How unequal the groups' FARs and FRRs are: the mean of their Gini coefficients.", at),
        Figure("far_inequity", "low", "The worst group's FAR over the geometric mean of the groups'.", at),
        Figure("frr_inequity", "low", "The worst group's FRR over the geometric mean of the groups'.", at),
        Figure("genuine", "high", "Pairs of one person."),
        Figure("impostors", "high", "Pairs of two people."),
        Figure("true_accepts", "high", "Genuine pairs that are accepted.", at),
        Figure("false_rejects", "low", "Genuine pairs that are rejected.", at),
        Figure("false_accepts", "low", "Impostor pairs that are accepted.", at),
    ]

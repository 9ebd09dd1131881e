"""The figures of verification. docs/verification.md has the definitions."""

from fastmetrics.core.figures import DROPPED, Figure, points
from fastmetrics.face.figures import far_points, pair_figures
from fastmetrics.face.verification.options import VerificationOptions


def figures(options: VerificationOptions) -> list[Figure]:
    at_fars = far_points(options.far)
    return [
        Figure(
            "accuracy", "high", "The mean over folds of the share of pairs that are decided rightly.", resampled=True
        ),
        Figure("accuracy_std", "low", "The standard deviation of the folds' accuracies."),
        Figure("accuracy_se", "low", "The standard error of their mean."),
        Figure("eer", "low", "The error rate where FAR equals FRR.", resampled=True),
        Figure("eer_threshold", "neither", "The threshold at which FAR and FRR are nearest."),
        Figure("d_prime", "high", "The gap between the two kinds' mean scores, in standard deviations."),
        Figure("min_dcf", "low", "The least cost of errors, over that of guessing.", points("prior", options.prior)),
        Figure("auc", "high", "The area under the ROC curve.", resampled=True),
        Figure("fold_tar", "high", "TAR on the ROC that is averaged over folds.", at_fars),
        *pair_figures(at_fars, points("threshold", options.threshold)),
        Figure("fta", "low", "Failure to acquire: the share of pairs that have no score."),
        DROPPED,
        Figure("failed", "low", "Pairs that have no score, and count as rejected."),
        Figure("genuine_dropped", "low", "Genuine pairs that have no score."),
        Figure("impostors_dropped", "low", "Impostor pairs that have no score."),
    ]

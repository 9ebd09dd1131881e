"""The figures of classification. docs/classification.md has the definitions."""

from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.core.figures import DROPPED, Figure, points

_AVERAGES = {
    "macro": "Its mean over classes.",
    "weighted": "Its mean over classes, weighted by their support.",
    "micro": "Of all classes' decisions pooled.",
}


def figures(options: ClassificationOptions) -> list[Figure]:
    """Which of them a report has depends on its columns too."""
    at_precision = points("precision", options.at_precision)
    at_fpr = points("fpr", options.at_fpr)
    one_vs_rest = [
        Figure("auc", "high", "The area under the ROC curve.", resampled=True),
        Figure("ap", "high", "Average precision.", resampled=True),
        Figure("precision", "high", "TP / (TP + FP).", resampled=True),
        Figure("recall", "high", "TP / (TP + FN).", ["", *at_precision], resampled=True),
        Figure("f1", "high", "The harmonic mean of precision and recall.", resampled=True),
        Figure("iou", "high", "TP / (TP + FP + FN).", resampled=True),
    ]
    if options.beta is not None:
        one_vs_rest.append(Figure("fbeta", "high", "F1, with recall weighing beta times as much.", resampled=True))
    declared = [
        *one_vs_rest,
        *(
            Figure(f"{figure.name}_{average}", figure.better, f"{figure.meaning} {meaning}", resampled=True)
            for figure in one_vs_rest
            for average, meaning in _AVERAGES.items()
        ),
        Figure(
            "accuracy",
            "high",
            "The share of rows that are right, or in the top K.",
            ["", *map(str, options.top_k)],
            resampled=True,
        ),
        Figure("tpr", "high", "The best recall at an FPR.", at_fpr),
        Figure("threshold", "neither", "The threshold that meets a precision or an FPR.", at_precision + at_fpr),
        *_ALWAYS,
    ]
    if options.max_fpr is not None:
        declared.append(Figure("pauc", "high", "McClish's partial AUC, up to `max_fpr`."))
    if not options.weight:
        declared += _DELONGS_INTERVAL
    if options.versus:
        declared += _DELONGS_TEST
    if options.group:
        declared += _GROUPS
    return declared


_ALWAYS = [
    Figure("specificity", "high", "TN / (TN + FP).", resampled=True),
    Figure("fpr", "low", "FP / (TN + FP).", resampled=True),
    Figure("fnr", "low", "FN / (TP + FN).", resampled=True),
    Figure("balanced_accuracy", "high", "The mean recall of the classes that occur.", resampled=True),
    Figure("mcc", "high", "Matthews' correlation.", resampled=True),
    Figure("kappa", "high", "Cohen's kappa.", resampled=True),
    Figure(
        "hamming_loss",
        "low",
        "With several labels, the share of (row, class) decisions that are wrong.",
        resampled=True,
    ),
    Figure("log_loss", "low", "The mean of minus the log of the true class's probability.", resampled=True),
    Figure("brier", "low", "The mean squared error of the probabilities.", resampled=True),
    Figure("ece", "low", "The expected calibration error: how far a probability is from its share that is right."),
    Figure("ignored", "neither", "Rows or pixels that have the label to ignore."),
    Figure("bep", "high", "The break-even point, where precision equals recall."),
    Figure("ks", "high", "The largest gap between TPR and FPR."),
    Figure("best_f1", "high", "The highest F1 at any threshold."),
    Figure("best_f1_threshold", "neither", "The highest threshold that gives it."),
    Figure("rows", "high", "The rows that count."),
    Figure("classes", "high", "The classes."),
    Figure("support", "high", "A class's true rows."),
    Figure("positives", "high", "Rows of the positive class."),
    Figure("negatives", "high", "Rows of the other."),
    Figure("tp", "high", "True positives."),
    Figure("fp", "low", "False positives."),
    Figure("fn", "low", "False negatives."),
    Figure("tn", "high", "True negatives."),
    DROPPED,
]
_DELONGS_INTERVAL = [
    Figure("auc_low", "high", "The lower end of DeLong's interval of AUC."),
    Figure("auc_high", "high", "Its upper end."),
    Figure("auc_variance", "low", "DeLong's variance of AUC."),
]
_DELONGS_TEST = [
    Figure("auc_versus", "high", "The AUC of the second column of scores."),
    Figure("auc_difference", "high", "`auc` less that."),
    Figure("auc_difference_low", "high", "The lower end of the difference's interval."),
    Figure("auc_difference_high", "high", "Its upper end."),
    Figure("delong_z", "high", "The difference over its standard error."),
    Figure("delong_p", "neither", "The two-sided p-value of DeLong's paired test."),
]
_GROUPS = [
    Figure("group_auc", "high", "The mean of the groups' AUCs, weighted by rows.", resampled=True),
    Figure("groups", "high", "The groups."),
    Figure("groups_skipped", "low", "Groups that have one class, and so no AUC."),
]

"""The charts of classification."""

from fastmetrics.report.calibration import RELIABILITY
from fastmetrics.report.class_charts import CONFUSION, PER_CLASS, PRECISION_AND_RECALL
from fastmetrics.report.drawing import Axes, Chart, curves, floats, histograms, label, quoted, unit_square
from fastmetrics.report.report import Report


def _has_one_curve(report: Report) -> bool:
    return "class" not in report.tables["roc"].column_names


def _roc(axes: Axes, report: Report, model: str) -> None:
    axes.plot([0, 1], [0, 1], color="0.75", linestyle=":", linewidth=1)
    name = label(model, quoted(report, "AUC", "auc")) if _has_one_curve(report) else model
    curves(axes, report.tables["roc"], "fpr", "tpr", name)
    unit_square(axes, "ROC", "False positive rate", "True positive rate")


def _scores(axes: Axes, report: Report, model: str) -> None:
    thresholds, tpr, fpr = floats(report.tables["roc"], "threshold", "tpr", "fpr")
    histograms(axes, thresholds[1:], {"positive": tpr, "negative": fpr}, model)


CHARTS = {
    "roc": Chart("roc", _roc),
    "pr": PRECISION_AND_RECALL,
    "confusion": CONFUSION,
    "scores": Chart("roc", _scores, _has_one_curve),
    "per_class": PER_CLASS,
    "reliability": RELIABILITY,
}

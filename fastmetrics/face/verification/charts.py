"""The charts of verification."""

from fastmetrics.face.charts import DET, TAR_AGAINST_FAR
from fastmetrics.report.drawing import Axes, Chart, floats, histograms
from fastmetrics.report.report import Report


def _scores(axes: Axes, report: Report, model: str) -> None:
    thresholds, tar, far = floats(report.tables["roc"], "threshold", "tar", "far")
    histograms(axes, thresholds[:-1], {"genuine": tar, "impostor": far}, model)


CHARTS = {"tar_far": TAR_AGAINST_FAR, "det": DET, "scores": Chart("roc", _scores)}

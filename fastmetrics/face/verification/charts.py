"""The charts of verification."""

from fastmetrics.face.charts import DET, DET_BY_GROUP, TAR_AGAINST_FAR
from fastmetrics.report.drawing import Axes, Chart, floats, histograms, label
from fastmetrics.report.report import Report


def _scores(axes: Axes, report: Report, model: str) -> None:
    thresholds, tar, far = floats(report.tables["roc"], "threshold", "tar", "far")
    histograms(axes, thresholds[:-1], {"genuine": tar, "impostor": far}, model)


def _discard(axes: Axes, report: Report, model: str) -> None:
    table = report.tables["discard"]
    for key in table.column_names[2:]:
        axes.plot(*floats(table, "discarded", key), label=label(key.partition("@")[2], model), drawstyle="steps-post")
    axes.set(title="Error against discard", xlabel="Share of genuine pairs discarded", ylabel="False reject rate")


CHARTS = {
    "tar_far": TAR_AGAINST_FAR,
    "det": DET,
    "scores": Chart("roc", _scores),
    "det_by_group": DET_BY_GROUP,
    "discard": Chart("discard", _discard),
}

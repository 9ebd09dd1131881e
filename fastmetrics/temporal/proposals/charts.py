"""The chart of proposals."""

from fastmetrics.report.drawing import Axes, Chart, floats, label, quoted
from fastmetrics.report.report import Report


def _recall_against_number(axes: Axes, report: Report, model: str) -> None:
    number, recall = floats(report.tables["ar_an"], "average_number", "average_recall")
    axes.plot(number, recall, label=label(model, quoted(report, "AUC", "auc")))
    axes.set(title="AR-AN", xlabel="Average number of proposals per video", ylabel="Average recall", ylim=(-0.01, 1.02))


CHARTS = {"ar_an": Chart("ar_an", _recall_against_number)}

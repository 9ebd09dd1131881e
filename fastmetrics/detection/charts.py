"""The charts of detection."""

from fastmetrics.report.calibration import RELIABILITY
from fastmetrics.report.class_charts import CONFUSION, PER_CLASS, PRECISION_AND_RECALL
from fastmetrics.report.drawing import Axes, Chart, floats, label, log_axis, quoted
from fastmetrics.report.report import Report


def _errors(axes: Axes, report: Report, model: str) -> None:
    table = report.tables["errors"].to_pydict()
    axes.barh(table["error"], table["map_cost"], alpha=0.6 if model else 1, label=model)
    top_down = len(table["error"]) - 0.4, -0.6
    axes.set(title="What each kind of error costs", xlabel="mAP gained at the lowest IoU by fixing it", ylim=top_down)


def _miss_rate(axes: Axes, report: Report, model: str) -> None:
    name = label(model, quoted(report, "MR⁻²", "miss_rate"))
    axes.plot(*floats(report.tables["miss_rate"], "fppi", "miss_rate"), marker="o", markersize=4, label=name)
    axes.set(title="Miss rate", xlabel="False positives per image", ylabel="Miss rate")
    log_axis(axes, "x")


CHARTS = {
    "pr": PRECISION_AND_RECALL,
    "miss_rate": Chart("miss_rate", _miss_rate),
    "confusion": CONFUSION,
    "per_class": PER_CLASS,
    "errors": Chart("errors", _errors),
    "reliability": RELIABILITY,
}

"""The charts of detection."""

from fastmetrics.report.class_charts import CONFUSION, PER_CLASS, PRECISION_AND_RECALL
from fastmetrics.report.drawing import Axes, Chart
from fastmetrics.report.report import Report


def _errors(axes: Axes, report: Report, model: str) -> None:
    table = report.tables["errors"].to_pydict()
    axes.barh(table["error"], table["map_cost"], alpha=0.6 if model else 1, label=model)
    top_down = len(table["error"]) - 0.4, -0.6
    axes.set(title="What each kind of error costs", xlabel="mAP gained by fixing it", ylim=top_down)


CHARTS = {
    "pr": PRECISION_AND_RECALL,
    "confusion": CONFUSION,
    "per_class": PER_CLASS,
    "errors": Chart("errors", _errors),
}

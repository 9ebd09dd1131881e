"""The charts of identification."""

from fastmetrics.face.charts import CMC, against_far
from fastmetrics.report.drawing import MOST_NAMED, Axes, Chart, floats, label, log_axis
from fastmetrics.report.report import Report

_FPIR = "False positive identification rate (FPIR)"


def _gallery_size(axes: Axes, report: Report, model: str) -> None:
    table = report.tables["gallery_size"]
    size, *ranks = table.column_names
    for name in ranks[:MOST_NAMED]:
        axes.plot(*floats(table, size, name), marker="o", markersize=4, label=label(name.replace("@", "-"), model))
    axes.set(title="Rank-K by gallery size", xlabel=size.replace("_", " ").capitalize(), ylabel="Identification rate")
    log_axis(axes, "x")


CHARTS = {
    "cmc": CMC,
    "gallery_size": Chart("gallery_size", _gallery_size),
    "open_set": against_far(
        "tar_far", "tar", "Open set: TPIR against FPIR", "True positive identification rate", _FPIR
    ),
    "open_set_det": against_far("tar_far", "fnir", "Open set: DET", "False negative identification rate", _FPIR),
}

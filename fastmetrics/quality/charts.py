"""The chart of quality."""

from fastmetrics.report.drawing import Axes, Chart, floats, label, quoted, short
from fastmetrics.report.report import Report


def _scatter(axes: Axes, report: Report, model: str) -> None:
    prediction, mos = floats(report.tables["points"], "prediction", "mos")
    [dots] = axes.plot(prediction, mos, ".", markersize=3, alpha=0.4, rasterized=True)
    dots.set_label(label(model, quoted(report, "SROCC", "srocc")))
    if "curve" in report.tables:
        x, y = floats(report.tables["curve"][:201], "value", "mapped")  # of the first column of predictions
        name = f"{report.options['mapping']} ({quoted(report, 'PLCC', 'plcc')})"
        axes.plot(x, y, color=dots.get_color() if model else "black", label=name)
    axes.set(title="Opinion scores", xlabel=short(report.options["prediction"][0]), ylabel="MOS")


CHARTS = {"scatter": Chart("points", _scatter)}

"""The chart of a comparison."""

from fastmetrics.core.errors import printable
from fastmetrics.report.drawing import Axes, Chart, floats
from fastmetrics.report.report import Report

_MOST_ROWS = 12
_COLOURS = {"worse": "#b42318", "better": "#1a7f4b"}


def _standouts(axes: Axes, report: Report, model: str) -> None:
    table = report.tables["standouts"][:_MOST_ROWS]
    colours = [_COLOURS.get(verdict.partition(",")[0], "0.5") for verdict in table["verdict"].to_pylist()]
    difference, low, high = floats(table, "difference", "low", "high")
    rows = range(len(table))
    axes.axvline(0, color="0.4", linewidth=1)
    axes.hlines(rows, low, high, colors=colours)
    axes.scatter(difference, rows, c=colours, zorder=3)
    axes.set_yticks(rows, [printable(figure)[:40] for figure in table["figure"].to_pylist()])
    axes.set(title="What moved", xlabel="New − old", ylim=(len(table) - 0.5, -0.5))


CHARTS = {"standouts": Chart("standouts", _standouts)}

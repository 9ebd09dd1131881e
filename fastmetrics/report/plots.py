"""Figures of reports. They need the `plots` extra."""

import contextlib
import importlib.util
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from fastmetrics.core.errors import InputError, OptionError, printable
from fastmetrics.report.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STYLE: Any = {
    "text.parse_math": False,  # a class may be called $x^$
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "fastmetrics",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 11,
    "grid.color": "0.92",
    "font.size": 9.5,
    "legend.fontsize": 8.5,
    "legend.framealpha": 0.8,
    "legend.edgecolor": "none",
}


def can_plot() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


@contextlib.contextmanager
def styled() -> Iterator[None]:
    if not can_plot():
        raise InputError('Plots need Matplotlib. In a checkout of fastmetrics, run: pip install ".[plots]"')
    import matplotlib

    with matplotlib.rc_context(_STYLE):
        yield


def new_axes(width: float = 4.8, height: float = 3.8) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), layout="constrained").add_subplot()


def plot(reports: Mapping[str, Report], name: str | None = None, *, ax: "Axes | None" = None) -> "Figure":
    """Draw one plot of several models' reports, and return the Matplotlib figure.

    Parameters
    ----------
    reports : each model's report, by the name that its curve gets
    name : one of the reports' `plots`; by default the first
    ax : the axes to draw on; by default those of a new figure
    """
    each = [report.plots for report in reports.values()]
    shared = [plot for plot in (each[0] if each else []) if all(plot in plots for plots in each)]
    chosen = name or next(iter(shared), None)
    if chosen not in shared:
        raise OptionError(f"name: there is no plot {name!r} here. Choose from {', '.join(shared) or 'none'}.")
    if chosen == "confusion" and len(reports) > 1:
        raise OptionError("name: a confusion matrix shows one model. Plot each report on axes of its own.")
    with styled():
        axes = ax or new_axes()
        for model, report in reports.items():
            report.charts[chosen].draw(axes, report, printable(model))
        drawn = (*axes.lines, *axes.patches, *axes.collections, *axes.containers)
        # Matplotlib's own rule would also drop a class whose name starts with "_".
        if named := [a for a in drawn if not re.fullmatch(r"(_child\d+|_container\d+|_nolegend_)?", a.get_label())]:
            axes.legend(named, [artist.get_label() for artist in named])
    return axes.figure


def svg(figure: Any) -> bytes:
    with styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(output := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return output.getvalue()

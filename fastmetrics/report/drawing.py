"""What charts are made of. Each task lists its own in its `charts.py`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import printable

type Axes = Any
"""Matplotlib's, which is imported only when something is drawn."""

MOST_NAMED = 10  # curves in a legend
_WORST_CURVES = 3  # that are named among more
MOST_LABELLED = 30  # classes on an axis


def _always(report: Any) -> bool:
    return True


class Chart(NamedTuple):
    table: str  # a report has the chart if it has rows in this table, and `fits`
    draw: Callable[[Axes, Any, str], None]  # takes the axes, the report, and the name of its model
    fits: Callable[[Any], bool] = _always


def short(name: object) -> str:
    text = printable("(null)" if name is None else str(name))
    return text if len(text) <= 24 else text[:23] + "…"


def floats(table: pa.Table, *names: str) -> list[Array]:
    return [np.array(table[name].to_numpy(), float) for name in names]


def label(subject: str, detail: str) -> str:
    return f"{subject} ({detail})" if subject and detail else subject or detail


def quoted(report: Any, title: str, key: str) -> str:
    """A metric for a legend, if the report has it."""
    return f"{title} {report.metrics[key]:.3f}" if key in report.metrics else ""


def log_axis(axes: Axes, which: str) -> None:
    """Make the axis "x" or "y" logarithmic, with plain numbers on it."""
    getattr(axes, f"set_{which}scale")("log", nonpositive="mask")
    axis = getattr(axes, f"{which}axis")

    def major(value: float, _: object) -> str:
        return f"{value:,.0f}" if value >= 1 else f"{value:g}"

    def minor(value: float, position: object) -> str:
        low, high = axis.get_view_interval()
        is_two_or_five = f"{value:e}"[0] in "25"
        has_room = high < 4 * low or (high < 100 * low and is_two_or_five)
        return major(value, position) if has_room else ""

    axis.set_major_formatter(major)
    axis.set_minor_formatter(minor)


def unit_square(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set(title=title, xlabel=x, ylabel=y, xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))


def curves(axes: Axes, table: pa.Table, x: str, y: str, name: str, style: str = "default") -> None:
    """One curve; or one for each class if they are few, and otherwise their median and quartiles."""
    if "class" not in table.column_names:
        axes.plot(*floats(table, x, y), label=name, drawstyle=style)
        return
    classes = np.array(table["class"].to_pylist(), object)
    starts = np.flatnonzero(classes[1:] != classes[:-1]) + 1
    parts = np.split(np.stack(floats(table, x, y), axis=1), starts)
    if len(parts) <= MOST_NAMED:
        for class_name, part in zip(classes[np.append(0, starts)], parts, strict=True):
            axes.plot(*part.T, label=label(short(class_name), name), drawstyle=style, linewidth=1.2)
        return
    grid = np.linspace(0, 1, 201)
    colour = axes.plot([], [])[0].get_color()
    defined = [place for place, part in enumerate(parts) if np.isfinite(part).all()]
    values = np.array([_resampled(grid, parts[place][:, 0], parts[place][:, 1], style) for place in defined])
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    axes.plot(grid, middle, color=colour, label=label(name, f"median of {len(values):,} classes"))
    axes.fill_between(grid, low, high, color=colour, alpha=0.2, linewidth=0, label="middle half")
    for row in np.argsort(values.mean(axis=1))[: 0 if name else _WORST_CURVES]:
        axes.plot(grid, values[row], linewidth=1, label=short(classes[np.append(0, starts)[defined[row]]]))


def _resampled(grid: Array, x: Array, y: Array, style: str) -> Array:
    """A line as it is; steps of precision by their envelope."""
    if style == "default":
        return np.asarray(np.interp(grid, x, y))
    envelope = np.append(np.maximum.accumulate(y[::-1])[::-1], 0)
    return np.asarray(envelope[x.searchsorted(grid)])


def histograms(axes: Axes, scores: Array, shares_above: dict[str, Array], model: str) -> None:
    """Each side's scores, read off a ROC. `scores` has the one whose rows each step of the curve lets in."""
    edges = np.histogram_bin_edges(scores[np.isfinite(scores)], 40)
    for side, above in shares_above.items():
        shares, _ = np.histogram(scores, edges, weights=np.nan_to_num(np.diff(above)))
        axes.stairs(shares, edges, fill=True, alpha=0.55, label=label(side, model))
    axes.set(title="Scores", xlabel="Score", ylabel="Share of the class")

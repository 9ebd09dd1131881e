"""The charts of every task that has classes."""

from typing import Any

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.report.drawing import MOST_LABELLED, Axes, Chart, curves, floats, label, quoted, short, unit_square
from fastmetrics.report.outline import worst_confusions

_MOST_WORST = 20  # of too many classes or confusions to show
_MOST_WITH_COUNTS = 12


def _precision_and_recall(axes: Axes, report: Any, model: str) -> None:
    table = report.tables["pr"]
    title = "Precision and recall"
    if "iou" in table.column_names:
        lowest = table["iou"][0].as_py()
        table = table.filter(table["iou"].to_numpy() == lowest)
        title += f" at IoU {lowest:g}"
    by_class = "class" in table.column_names
    name = model if by_class else label(model, quoted(report, "AP", "ap"))
    curves(axes, table, "recall", "precision", name, "steps-pre")
    if "bep" in report.metrics and not by_class:
        even = report.metrics["bep"]
        axes.plot(even, even, "o", color=axes.lines[-1].get_color(), label=f"break-even {even:.3f}")
    unit_square(axes, title, "Recall", "Precision")


def _per_class(axes: Axes, report: Any, model: str) -> None:
    table = report.tables["by_class"]
    key = next(key for key in ("map", "ap", "f1") if key in table.column_names)
    title = "F1" if key == "f1" else "AP"
    [values] = floats(table, key)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    extent = ""
    if len(order) > MOST_LABELLED and not model:
        order, extent = order[:_MOST_WORST][::-1], f": the worst {_MOST_WORST} of {len(order):,}"
    if len(order) <= MOST_LABELLED:
        earlier = axes.get_yticklabels() if axes.lines else []  # another model's classes keep their rows
        places = {tick.get_text(): row for row, tick in enumerate(earlier)}
        names = [short(name) for name in table["class"].take(order).to_pylist()]
        rows = [places.setdefault(name, len(places)) for name in names]
        axes.plot(values[order], rows, "o", label=model)
        axes.set_yticks(range(len(places)), list(places), fontsize=8 if len(places) > 15 else None)
        axes.set(xlabel=title, xlim=(-0.02, 1.02), ylim=(-0.6, len(places) - 0.4))
    else:
        axes.plot(np.arange(1, len(order) + 1), values[order[::-1]], label=model)
        axes.set(xlabel="Classes, best first", ylabel=title, ylim=(-0.02, 1.02))
    axes.set_title(f"{title} per class{extent}")


def _confusion(axes: Axes, report: Any, model: str) -> None:
    cells = report.tables["confusion"].to_pydict()
    listed = report.tables["by_class"]["class"].to_pylist() if "by_class" in report.tables else []
    classes = list(dict.fromkeys([*listed, *cells["truth"], *cells["prediction"]]))
    if len(classes) > MOST_LABELLED:
        _worst_confusions(axes, report, model)
    else:
        counts = np.zeros((len(classes), len(classes)))
        rows, columns = (list(map(classes.index, cells[side])) for side in ("truth", "prediction"))
        np.add.at(counts, (rows, columns), cells["count"])
        _matrix(axes, list(map(short, classes)), counts, model)


def _worst_confusions(axes: Axes, report: Any, model: str) -> None:
    worst = worst_confusions(report.tables["confusion"])[:_MOST_WORST].to_pylist()[::-1]
    axes.barh(range(len(worst)), [row["count"] for row in worst])
    names = [f"{short(row['truth'])} → {short(row['prediction'])}" for row in worst]
    axes.set_yticks(range(len(worst)), names, fontsize=8)
    axes.set(title=label("Worst confusions", model), xlabel="Count (truth → prediction)")


def _matrix(axes: Axes, names: list[str], counts: Floats, model: str) -> None:
    size = len(counts)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    low, high = -0.5, len(names) - 0.5
    darkest = 1 if size <= _MOST_WITH_COUNTS else None
    image = axes.imshow(
        shares, cmap="Blues", vmin=0, vmax=darkest, interpolation="nearest", extent=(low, high, high, low)
    )
    axes.set(title=label("Confusion matrix", model), xlabel="Prediction", ylabel="Truth")
    axes.grid(False)
    are_numbers = all(map(str.isdecimal, names))
    if size <= _MOST_WITH_COUNTS:
        _write_counts(axes, counts, shares)
        names.append("total")
    else:
        axes.figure.colorbar(image, label="Share of the true class", shrink=0.8)
    are_crowded = max(map(len, names)) * size > (60 if are_numbers else 30)
    slant = {"rotation": 45, "ha": "right"} if are_crowded else {}
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_yticks(range(len(names)), names)


def _write_counts(axes: Axes, counts: Floats, shares: Floats) -> None:
    """In each cell, and in a last row and column of totals."""
    size = len(counts)
    with_totals = np.pad(counts, (0, 1))
    with_totals[-1] = with_totals.sum(axis=0)
    with_totals[:, -1] = with_totals.sum(axis=1)
    longest = 10 ** (9 - size // 2)  # that fits a cell in full
    for (row, column), count in np.ndenumerate(with_totals):
        is_total = size in (row, column)
        is_dark = not is_total and shares[row, column] > 0.55
        axes.text(
            column,
            row,
            f"{count:,.0f}" if count < longest else f"{count:.2g}",
            ha="center",
            va="center",
            color="white" if is_dark else "black",
            fontsize=10 if size < 6 else 6.5,
            fontweight="bold" if is_total else None,
        )
    axes.set(xlim=(-0.5, size + 0.5), ylim=(size + 0.5, -0.5))
    axes.spines[:].set_visible(False)


PRECISION_AND_RECALL = Chart("pr", _precision_and_recall)
PER_CLASS = Chart("by_class", _per_class)
CONFUSION = Chart("confusion", _confusion)

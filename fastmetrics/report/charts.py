"""How each kind of table is drawn. A chart takes Matplotlib axes, a report and the name of its model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import printable

MOST_NAMED = 10  # curves in a legend
MOST_LABELLED = 30  # classes on an axis


class Chart(NamedTuple):
    table: str
    draw: Callable[[Any, Any, str], None]
    needs: str = ""  # a column that the table must have
    lacks: str = ""  # and one that it must not


def _short(name: object) -> str:
    text = printable("(null)" if name is None else str(name))
    return text if len(text) <= 24 else text[:23] + "…"


def _columns(table: pa.Table, *names: str) -> list[Array]:
    return [np.array(table[name].to_numpy(), float) for name in names]


def _label(model: str, detail: str) -> str:
    return f"{model} ({detail})" if model and detail else model or detail


def _figure(report: Any, name: str, key: str) -> str:
    return f"{name} {report.metrics[key]:.3f}" if key in report.metrics else ""


def _log_axis(axes: Any, which: str) -> None:
    getattr(axes, f"set_{which}scale")("log", nonpositive="mask")
    axis = getattr(axes, f"{which}axis")

    def spelt(value: float, _: object) -> str:
        return f"{value:,.0f}" if value >= 1 else f"{value:g}"

    def minor(value: float, _: object) -> str:
        low, high = axis.get_view_interval()
        return spelt(value, _) if high < 4 * low or (high < 100 * low and f"{value:e}"[0] in "25") else ""

    axis.set_major_formatter(spelt)
    axis.set_minor_formatter(minor)


def _curves(axes: Any, table: pa.Table, x: str, y: str, label: str, style: str = "default") -> None:
    """One curve; or one for each class, named if they are few."""
    if "class" not in table.column_names:
        axes.plot(*_columns(table, x, y), label=label, drawstyle=style)
        return
    names = np.array(table["class"].to_pylist(), object)
    starts = np.flatnonzero(names[1:] != names[:-1]) + 1
    parts = np.split(np.stack(_columns(table, x, y), axis=1), starts)
    if len(parts) <= MOST_NAMED:
        for name, part in zip(names[np.append(0, starts)], parts, strict=True):
            axes.plot(*part.T, label=_label(_short(name), label), drawstyle=style, linewidth=1.2)
        return
    grid, colour = np.linspace(0, 1, 201), axes.plot([], [])[0].get_color()
    values = np.array([_resampled(grid, part[:, 0], part[:, 1], style) for part in parts if np.isfinite(part).all()])
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    axes.plot(grid, middle, color=colour, label=_label(label, f"median of {len(values):,} classes"))
    axes.fill_between(grid, low, high, color=colour, alpha=0.2, linewidth=0, label="middle half")


def _resampled(grid: Array, x: Array, y: Array, style: str) -> Array:
    """A line as it is; steps of precision by their envelope."""
    envelope = np.append(np.maximum.accumulate(y[::-1])[::-1], 0)
    return np.asarray(np.interp(grid, x, y) if style == "default" else envelope[x.searchsorted(grid)])


def _unit_square(axes: Any, title: str, x: str, y: str) -> None:
    axes.set(title=title, xlabel=x, ylabel=y, xlim=(-0.01, 1.01), ylim=(-0.01, 1.02))


def _roc(axes: Any, report: Any, model: str) -> None:
    table = report.tables["roc"]
    axes.plot([0, 1], [0, 1], color="0.75", linestyle=":", linewidth=1)
    _curves(
        axes,
        table,
        "fpr",
        "tpr",
        model if "class" in table.column_names else _label(model, _figure(report, "AUC", "auc")),
    )
    _unit_square(axes, "ROC", "False positive rate", "True positive rate")


def _pr(axes: Any, report: Any, model: str) -> None:
    table, title = report.tables["pr"], "Precision and recall"
    if "iou" in table.column_names:
        lowest = table["iou"][0].as_py()
        table, title = table.filter(table["iou"].to_numpy() == lowest), f"{title} at IoU {lowest:g}"
    several = "class" in table.column_names
    _curves(
        axes,
        table,
        "recall",
        "precision",
        model if several else _label(model, _figure(report, "AP", "ap")),
        "steps-pre",
    )
    if "bep" in report.metrics and not several:
        even = report.metrics["bep"]
        axes.plot(even, even, "o", color=axes.lines[-1].get_color(), label=f"break-even {even:.3f}")
    _unit_square(axes, title, "Recall", "Precision")


def _scores(axes: Any, report: Any, model: str) -> None:
    table = report.tables["roc"]
    sides = (
        {"tpr": "positive", "fpr": "negative"} if "tpr" in table.column_names else {"tar": "genuine", "far": "impostor"}
    )
    [cuts] = _columns(table, "threshold")
    scores = cuts[1:] if "tpr" in sides else cuts[:-1]  # the score whose rows each step lets in
    edges = np.histogram_bin_edges(scores[np.isfinite(scores)], 40)
    for column, name in sides.items():
        shares = np.histogram(scores, edges, weights=np.nan_to_num(np.diff(_columns(table, column)[0])))[0]
        axes.stairs(shares, edges, fill=True, alpha=0.55, label=_label(name, model))
    axes.set(title="Scores", xlabel="Score", ylabel="Share of the class")


def _by_far(table: str, rate: str, title: str, axis: str) -> Chart:
    def draw(axes: Any, report: Any, model: str) -> None:
        far, rates = _columns(report.tables[table], "far", rate)
        axes.plot(
            far[far > 0], rates[far > 0], drawstyle="steps-post", label=_label(model, _figure(report, "EER", "eer"))
        )
        axes.set(title=title, xlabel="False accept rate", ylabel=axis)
        for which, values in [("x", far), *[("y", rates[far > 0])] * (rate != "tar")]:
            if (values > 0).any():
                _log_axis(axes, which)

    return Chart(table, draw, "far")


def _cmc(axes: Any, report: Any, model: str) -> None:
    ranks, rates = _columns(report.tables["cmc"], "rank", "rate")
    axes.plot(ranks, rates, marker="o" if len(ranks) <= 30 else "", markersize=4, label=model)
    axes.set(title="CMC", xlabel="Rank", ylabel="Identification rate")
    _log_axis(axes, "x") if len(ranks) > 100 else axes.locator_params(axis="x", integer=True)


def _gallery_size(axes: Any, report: Any, model: str) -> None:
    table = report.tables["gallery_size"]
    size, *ranks = table.column_names
    for name in ranks[:MOST_NAMED]:
        axes.plot(*_columns(table, size, name), marker="o", markersize=4, label=_label(name.replace("@", "-"), model))
    axes.set(title="Rank-K by gallery size", xlabel=size.replace("_", " ").capitalize(), ylabel="Identification rate")
    _log_axis(axes, "x")


def _per_class(axes: Any, report: Any, model: str) -> None:
    table = report.tables["by_class"]
    key, title = next(
        (key, name) for key, name in (("map", "AP"), ("ap", "AP"), ("f1", "F1")) if key in table.column_names
    )
    [values] = _columns(table, key)
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    if len(order) <= MOST_LABELLED:
        places = {label.get_text(): i for i, label in enumerate(axes.get_yticklabels())} if axes.lines else {}
        names = [_short(name) for name in table["class"].take(order).to_pylist()]
        rows = [places.setdefault(name, len(places)) for name in names]
        axes.plot(values[order], rows, "o", label=model)
        axes.set_yticks(range(len(places)), list(places), fontsize=8 if len(places) > 15 else None)
        axes.set(xlabel=title, xlim=(-0.02, 1.02), ylim=(-0.6, len(places) - 0.4))
    else:
        axes.plot(np.arange(1, len(order) + 1), values[order[::-1]], label=model)
        axes.set(xlabel="Classes, best first", ylabel=title, ylim=(-0.02, 1.02))
    axes.set_title(f"{title} per class")


def _confusion(axes: Any, report: Any, model: str) -> None:
    table = report.tables["confusion"].to_pydict()
    listed = report.tables["by_class"]["class"].to_pylist() if "by_class" in report.tables else []
    places = {name: i for i, name in enumerate(dict.fromkeys([*listed, *table["truth"], *table["prediction"]]))}
    size = min(len(places), 100)  # past that, neighbouring classes share a cell
    counts = np.zeros((size, size))
    cells = tuple(
        np.array([places[name] for name in table[side]], int) * size // len(places) for side in ("truth", "prediction")
    )
    np.add.at(counts, cells, table["count"])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    ends = -0.5, len(places) - 0.5
    image = axes.imshow(
        shares,
        cmap="Blues",
        vmin=0,
        vmax=1 if size <= 12 else None,
        interpolation="nearest",
        extent=(*ends, *ends[::-1]),
    )
    axes.set(title=_label("Confusion matrix", model), xlabel="Prediction", ylabel="Truth")
    axes.grid(False)
    names = list(map(_short, places))
    if size > 12:
        axes.figure.colorbar(image, label="Share of the true class", shrink=0.8)
    else:
        totals = np.pad(counts, (0, 1))
        totals[-1, :-1], totals[:-1, -1], totals[-1, -1] = counts.sum(axis=0), counts.sum(axis=1), counts.sum()
        for (i, j), count in np.ndenumerate(totals):
            dark, text = (
                max(i, j) < size and shares[i, j] > 0.55,
                f"{count:,.0f}" if count < 10 ** (9 - size // 2) else f"{count:.2g}",
            )
            style = {
                "color": "white" if dark else "black",
                "fontsize": 10 if size < 6 else 6.5,
                "fontweight": "bold" if size in (i, j) else None,
            }
            axes.text(j, i, text, ha="center", va="center", **style)
        names.append("total")
        axes.set(xlim=(-0.5, size + 0.5), ylim=(size + 0.5, -0.5))
        axes.spines[:].set_visible(False)
    if size <= MOST_LABELLED:
        axes.set_xticks(
            range(len(names)),
            names,
            **(
                {"rotation": 45, "ha": "right"}
                if max(map(len, names)) * size > 30 + 30 * all(map(str.isdecimal, names[:size]))
                else {}
            ),
        )
        axes.set_yticks(range(len(names)), names)


def _errors(axes: Any, report: Any, model: str) -> None:
    table = report.tables["errors"].to_pydict()
    axes.barh(table["error"], table["map_cost"], alpha=0.6 if model else 1, label=model)
    axes.set(title="What each kind of error costs", xlabel="mAP gained by fixing it", ylim=(5.6, -0.6))


def _ar_an(axes: Any, report: Any, model: str) -> None:
    axes.plot(
        *_columns(report.tables["ar_an"], "average_number", "average_recall"),
        label=_label(model, _figure(report, "AUC", "auc")),
    )
    axes.set(title="AR-AN", xlabel="Average number of proposals per video", ylabel="Average recall", ylim=(-0.01, 1.02))


def _scatter(axes: Any, report: Any, model: str) -> None:
    [dots] = axes.plot(
        *_columns(report.tables["points"], "prediction", "mos"), ".", markersize=3, alpha=0.4, rasterized=True
    )
    dots.set_label(_label(model, _figure(report, "SROCC", "srocc")))
    if "curve" in report.tables:
        x, y = _columns(report.tables["curve"][:201], "value", "mapped")
        axes.plot(
            x,
            y,
            color=dots.get_color() if model else "black",
            label=f"{report.options['mapping']} ({_figure(report, 'PLCC', 'plcc')})",
        )
    axes.set(title="Opinion scores", xlabel=_short(report.options["prediction"][0]), ylabel="MOS")


CHARTS = {
    "roc": Chart("roc", _roc, "fpr"),
    "pr": Chart("pr", _pr),
    "confusion": Chart("confusion", _confusion),
    "cmc": Chart("cmc", _cmc),
    "gallery_size": Chart("gallery_size", _gallery_size),
    "tar_far": _by_far("roc", "tar", "TAR against FAR", "True accept rate"),
    "det": _by_far("roc", "frr", "DET", "False reject rate"),
    "open_set": _by_far("tar_far", "tar", "Open set: TAR against FAR", "True accept rate"),
    "open_set_det": _by_far("tar_far", "fnir", "Open set: DET", "False negative identification rate"),
    "scores": Chart("roc", _scores, lacks="class"),
    "per_class": Chart("by_class", _per_class),
    "errors": Chart("errors", _errors),
    "ar_an": Chart("ar_an", _ar_an),
    "scatter": Chart("points", _scatter),
}

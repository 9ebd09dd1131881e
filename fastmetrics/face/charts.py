"""The charts that several face tasks have."""

import functools

import numpy as np
import pyarrow as pa

from fastmetrics.report.drawing import MOST_NAMED, Axes, Chart, floats, label, log_axis, quoted, short
from fastmetrics.report.report import Report
from fastmetrics.report.slices import slice_names


def _cmc(axes: Axes, report: Report, model: str) -> None:
    ranks, rates = floats(report.tables["cmc"], "rank", "rate")
    axes.plot(ranks, rates, marker="o" if len(ranks) <= 30 else "", markersize=4, label=model)
    axes.set(title="CMC", xlabel="Rank", ylabel="Identification rate")
    if len(ranks) > 100:
        log_axis(axes, "x")
    else:
        axes.locator_params(axis="x", integer=True)


def _against_far(
    table: str, rate: str, title: str, axis: str, far_axis: str, axes: Axes, report: Report, model: str
) -> None:
    far, rates = floats(report.tables[table], "far", rate)
    far, rates = far[far > 0], rates[far > 0]
    axes.plot(far, rates, drawstyle="steps-post", label=label(model, quoted(report, "EER", "eer")))
    axes.set(title=title, xlabel=far_axis, ylabel=axis)
    if len(far):
        log_axis(axes, "x")
    if rate != "tar" and (rates > 0).any():
        log_axis(axes, "y")


def against_far(table: str, rate: str, title: str, axis: str, far_axis: str = "False accept rate") -> Chart:
    """The column `rate` of a table, against its FAR."""
    return Chart(table, functools.partial(_against_far, table, rate, title, axis, far_axis))


CMC = Chart("cmc", _cmc)
TAR_AGAINST_FAR = against_far("roc", "tar", "TAR against FAR", "True accept rate")
DET = against_far("roc", "frr", "DET", "False reject rate")


def _group_table(report: Report, kind: str) -> pa.Table | None:
    """That of the first `by` column."""
    return report.tables.get(f"{kind}_{report.options['by'][0]}")


def _det_by_group(axes: Axes, report: Report, model: str) -> None:
    table = _group_table(report, "roc")
    assert table is not None
    names = np.array(slice_names(table["group"]))
    far, frr = floats(table, "far", "frr")
    for name in dict.fromkeys(names.tolist()):
        shown = (names == name) & (far > 0)
        axes.plot(far[shown], frr[shown], label=label(short(name), model), linewidth=1.2)
    axes.set(title=f"DET by {short(report.options['by'][0])}", xlabel="False accept rate", ylabel="False reject rate")
    if (far > 0).any():
        log_axis(axes, "x")


def _across_groups(axes: Axes, report: Report, model: str) -> None:
    """At the given threshold, or else at the highest FAR."""
    table = _group_table(report, "across")
    assert table is not None
    keys = [key for key in table.column_names if key.startswith("far@")]
    key = next((key for key in keys if "threshold" in key), keys[0])
    left, right = (slice_names(table[side]) for side in ("left", "right"))
    places = {name: place for place, name in enumerate(dict.fromkeys(left))}
    rows, columns = ([places[name] for name in side] for side in (left, right))
    rates = np.full((len(places), len(places)), np.nan)
    rates[rows, columns] = rates[columns, rows] = floats(table, key)[0]
    logarithms = np.log10(np.where(rates > 0, rates, np.nan))
    axes.imshow(logarithms, cmap="YlOrRd", alpha=0.7)
    for (row, column), rate in np.ndenumerate(rates) if len(places) <= MOST_NAMED else ():
        text = "" if np.isnan(rate) else f"{rate:.1e}".replace("e-0", "e-") if rate else "0"
        axes.text(column, row, text, ha="center", va="center", fontsize=9 if len(places) < 6 else 6)
    names = list(map(short, places))
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.grid(False)
    axes.set_title(label(f"False match rate at {key.partition('@')[2]}", model))


def _has(kind: str, report: Report) -> bool:
    table = _group_table(report, kind)
    return table is not None and any(name.startswith("far") for name in table.column_names)


DET_BY_GROUP = Chart("fairness", _det_by_group, functools.partial(_has, "roc"))
ACROSS_GROUPS = Chart("fairness", _across_groups, functools.partial(_has, "across"))

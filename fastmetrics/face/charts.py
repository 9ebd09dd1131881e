"""The charts that several face tasks have."""

import functools

from fastmetrics.report.drawing import Axes, Chart, floats, label, log_axis, quoted
from fastmetrics.report.report import Report


def _cmc(axes: Axes, report: Report, model: str) -> None:
    ranks, rates = floats(report.tables["cmc"], "rank", "rate")
    axes.plot(ranks, rates, marker="o" if len(ranks) <= 30 else "", markersize=4, label=model)
    axes.set(title="CMC", xlabel="Rank", ylabel="Identification rate")
    if len(ranks) > 100:
        log_axis(axes, "x")
    else:
        axes.locator_params(axis="x", integer=True)


def _against_far(table: str, rate: str, title: str, axis: str, axes: Axes, report: Report, model: str) -> None:
    far, rates = floats(report.tables[table], "far", rate)
    far, rates = far[far > 0], rates[far > 0]
    axes.plot(far, rates, drawstyle="steps-post", label=label(model, quoted(report, "EER", "eer")))
    axes.set(title=title, xlabel="False accept rate", ylabel=axis)
    if len(far):
        log_axis(axes, "x")
    if rate != "tar" and (rates > 0).any():
        log_axis(axes, "y")


def against_far(table: str, rate: str, title: str, axis: str) -> Chart:
    """The column `rate` of a table, against its FAR."""
    return Chart(table, functools.partial(_against_far, table, rate, title, axis))


CMC = Chart("cmc", _cmc)
TAR_AGAINST_FAR = against_far("roc", "tar", "TAR against FAR", "True accept rate")
DET = against_far("roc", "frr", "DET", "False reject rate")

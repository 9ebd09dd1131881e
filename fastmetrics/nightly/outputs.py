"""A run, written for other programs and for people."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any
from xml.etree import ElementTree

import numpy as np

from fastmetrics.comparing.comparison import Comparison
from fastmetrics.core.errors import printable
from fastmetrics.core.figures import flat_names
from fastmetrics.nightly.changes import Point, trends
from fastmetrics.nightly.records import Check, Run
from fastmetrics.report import markdown, page, plots
from fastmetrics.report.display import Grid, cell
from fastmetrics.report.report import Report

_MOST_GATES = 200
_MOST_COMPARISONS = 40
_MOST_REMARKS = 50
_MOST_TRENDS = 24
_MOST_TICKS = 4
_BARS = "▁▂▃▄▅▆▇█"


def headline(run: Run) -> str:
    checks = [check for _, check in _checks(run)]
    if run.verdict == "pass":
        return f"Passed: all {len(checks)} gates hold" if checks else "Passed: every task ran, and there are no gates"
    broken = sum(bool(task.error) for task in run.tasks.values())
    failed = sum(bool(check.failure) for check in checks)
    reasons = []
    if broken:
        reasons.append(f"{broken} of {len(run.tasks)} tasks broke")
    if failed:
        reasons.append(f"{failed} of {len(checks)} gates")
    return "Failed: " + ", and ".join(reasons)


def _checks(run: Run) -> list[tuple[str, Check]]:
    """Every check, with its task's name."""
    return [(name, check) for name, task in run.tasks.items() for check in task.checks]


def _rule(check: Check) -> str:
    return f"{check.rule} {check.limit:g}" + (f" at {check.confidence * 100:g}%" if check.confidence else "")


def gate_grid(run: Run) -> Grid:
    """Broken tasks, then failed gates, then the rest."""
    broken = [["ERROR", name, "", "", "", task.error[:1000]] for name, task in run.tasks.items() if task.error]
    failed, passed = [], []
    for name, check in _checks(run):
        cells = [f"{name} {check.selector}", _rule(check), cell(check.value), cell(check.baseline)]
        if check.failure:
            failed.append(["FAIL", *cells, check.failure])
        else:
            passed.append(["pass", *cells, ""])
    rows = broken + failed + passed
    caption = f"The first {_MOST_GATES} of {len(rows):,}" if len(rows) > _MOST_GATES else ""
    shown = [list(map(printable, row)) for row in rows[:_MOST_GATES]]
    return Grid(["", "figure", "gate", "value", "baseline", "why"], shown, caption)


def flat_json(run: Run) -> bytes:
    """The overall figures and all that are gated, such as "boxes.map_at_0.5"."""
    figures = {
        f"{name}.{key}": value
        for name, report in run.reports().items()
        for key, value in (report.metrics | report.counts).items()
    }
    figures |= {f"{name}.{check.selector}": check.value for name, check in _checks(run)}
    return json.dumps(flat_names(figures), indent=2).encode() + b"\n"


def junit(run: Run) -> bytes:
    root = ElementTree.Element("testsuites")
    for name, task in run.tasks.items():
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            tests=str(len(task.checks) + 1),  # that the task runs is a test too
            failures=str(sum(bool(check.failure) for check in task.checks)),
            errors="1" if task.error else "0",
            name=name,
            time=f"{task.seconds:.3f}",
        )
        cases = [("runs", "error", task.error)]
        cases += [(f"{check.selector} {_rule(check)}", "failure", check.failure) for check in task.checks]
        for title, kind, problem in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=printable(title))
            if problem:
                reason = ElementTree.SubElement(case, kind, message=printable(problem))
                reason.text = "\n".join(map(printable, problem.splitlines()))  # GitLab shows only this
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def summary(run: Run, comparisons: Mapping[str, Comparison], remarks: list[str]) -> bytes:
    """Far under the 1 MiB that a GitHub step summary may take."""
    sign = "✅" if run.verdict == "pass" else "❌"
    lines = [f"## {sign} {headline(run)}", *markdown.table(gate_grid(run))]
    if moved := _that_differ(comparisons):
        lines.append("### Changes from the baseline")
    for name, comparison in itertools.islice(moved.items(), _MOST_COMPARISONS):
        lines += [
            f"#### {markdown.text(name)}",
            *(line for grid in comparison.grids() for line in markdown.table(grid)),
        ]
        lines += [*(f"- {markdown.text(note)}" for note in comparison.notes), ""]
    lines += [f"- {markdown.text(remark)}" for remark in remarks[:_MOST_REMARKS]]
    return ("\n".join(lines) + "\n").encode()


def _that_differ(comparisons: Mapping[str, Comparison]) -> dict[str, Comparison]:
    return {name: comparison for name, comparison in comparisons.items() if comparison.differs}


def html(
    run: Run,
    comparisons: Mapping[str, Comparison],
    remarks: list[str],
    past: list[Run],
    reports: Mapping[str, Report],
    with_plots: bool,
) -> bytes:
    def drawn_trends() -> Iterator[page.Plot]:
        for name, points in itertools.islice(trends(past).items(), _MOST_TRENDS):
            yield page.Plot(name, plots.svg(_trend(past, name, points)))

    section = functools.partial(page.Section.of, with_plots=with_plots)
    return page.render(
        "nightly.html",
        title=headline(run),
        run=run,
        gates=page.Table.of_grid(gate_grid(run)),
        changes={name: section(own) for name, own in _that_differ(comparisons).items()},
        remarks=remarks,
        trends=list(drawn_trends()) if with_plots and len(past) > 1 else [],
        history=page.Table.of_grid(trend_grid(past)),
        tasks={name: (report.task, section(report)) for name, report in reports.items()},
    )


def trend_grid(runs: list[Run]) -> Grid:
    rows = []
    for name, points in trends(runs).items():
        values = [point.value for point in points]
        known = [value for value in values if value is not None]
        low, high = min(known, default=0), max(known, default=0)
        bars = "".join(_bar(value, low, high) for value in values)
        rows.append([printable(name), bars, *(cell(value) for value in (low, high, values[-1])), _band(points[-1])])
    return Grid(["figure", "trend", "lowest", "highest", "latest", "its interval"], rows)


def _band(point: Point) -> str:
    return "" if point.low is None else f"{cell(point.low)} to {cell(point.high)}"


def _bar(value: float | None, low: float, high: float) -> str:
    if value is None:
        return " "
    top = len(_BARS) - 1
    level = round(top * (value - low) / (high - low)) if high > low else top // 2
    return _BARS[level]


def _trend(runs: list[Run], name: str, points: list[Point]) -> Any:
    values, lows, highs = np.array(points, float).T  # None becomes NaN
    with plots.styled():
        axes = plots.new_axes(4.8, 2.6)
        axes.plot(values, marker="o", markersize=4)
        axes.fill_between(range(len(points)), lows, highs, alpha=0.2, linewidth=3)
        failed = [(i, value) for i, (run, value) in enumerate(zip(runs, values, strict=True)) if name in _failures(run)]
        axes.plot([i for i, _ in failed], [value for _, value in failed], "X", color="#b42318", markersize=9)
        ticks = np.unique(np.linspace(0, len(runs) - 1, _MOST_TICKS).round().astype(int))
        axes.set_xticks(ticks, [f"{runs[i].time[:10]}\n{runs[i].time[11:19]}" for i in ticks], fontsize=8)
        axes.set_title(printable(name)[:44], fontsize=10)
    return axes.figure


def _failures(run: Run) -> set[str]:
    return {f"{name} {check.selector}" for name, check in _checks(run) if check.failure and check.value is not None}

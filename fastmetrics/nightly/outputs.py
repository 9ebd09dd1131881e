"""A run, written for other programs and for people."""

import json
import re
from collections.abc import Iterator, Mapping
from html import escape
from typing import Any
from xml.etree import ElementTree

from fastmetrics.core.errors import printable
from fastmetrics.nightly.changes import Change, change_grid, trends
from fastmetrics.nightly.records import Run
from fastmetrics.report import page, plots
from fastmetrics.report.display import Grid, cell, html_table, tags
from fastmetrics.report.report import Report

_MOST_GATES = 200


def headline(run: Run) -> str:
    checks = [check for task in run.tasks.values() for check in task.checks]
    failed, broken = sum(bool(check.failure) for check in checks), sum(bool(task.error) for task in run.tasks.values())
    if run.verdict == "pass":
        return f"Passed: all {len(checks)} gates hold" if checks else "Passed: every task ran, and there are no gates"
    return "Failed: " + ", and ".join(
        [f"{broken} of {len(run.tasks)} tasks broke"] * bool(broken)
        + [f"{failed} of {len(checks)} gates"] * bool(failed)
    )


def gate_grid(run: Run) -> Grid:
    """Broken tasks, then failed gates, then the rest."""
    rows = [["ERROR", name, "", "", "", (task.error or "")[:1000]] for name, task in run.tasks.items() if task.error]
    checks = sorted(
        ((name, check) for name, task in run.tasks.items() for check in task.checks), key=lambda own: not own[1].failure
    )
    rows += [
        [
            "FAIL" if c.failure else "pass",
            f"{name} {c.selector}",
            f"{c.rule} {c.limit:g}",
            cell(c.value),
            cell(c.baseline),
            c.failure or "",
        ]
        for name, c in checks
    ]
    caption = f"The first {_MOST_GATES} of {len(rows):,}" if len(rows) > _MOST_GATES else ""
    return Grid(
        ["", "figure", "gate", "value", "baseline", "why"],
        [list(map(printable, row)) for row in rows[:_MOST_GATES]],
        caption,
    )


def flat_json(run: Run) -> bytes:
    """Numbers by names that DVC and MLflow accept, such as "boxes.map_at_0.5". Undefined figures are left out."""
    figures = {
        f"{name}.{key}": value
        for name, own in run.reports().items()
        for key, value in (own.metrics | own.counts).items()
    }
    flat = {
        re.sub(r"[^\w.-]", "_", key.replace("@", "_at_")): value for key, value in figures.items() if value is not None
    }
    return json.dumps(flat, indent=2).encode() + b"\n"


def junit(run: Run) -> bytes:
    root = ElementTree.Element("testsuites")
    for name, task in run.tasks.items():
        totals = {
            "tests": len(task.checks) + 1,
            "failures": sum(bool(c.failure) for c in task.checks),
            "errors": int(bool(task.error)),
        }
        suite = ElementTree.SubElement(
            root, "testsuite", {key: str(n) for key, n in totals.items()}, name=name, time=f"{task.seconds:.3f}"
        )
        cases = [
            ("runs", "error", task.error),
            *((f"{c.selector} {c.rule} {c.limit:g}", "failure", c.failure) for c in task.checks),
        ]
        for title, kind, problem in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=printable(title))
            if problem:
                ElementTree.SubElement(case, kind, message=printable(problem))
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def markdown(run: Run, found: list[Change], remarks: list[str]) -> bytes:
    """Far under the 1 MiB that a GitHub step summary may take."""

    def text(words: str) -> str:
        return re.sub(r"[\\`*_{}\[\]<>|~$&!#]", lambda mark: f"&#{ord(mark[0])};", words[:500])

    def table(grid: Grid) -> list[str]:
        rows = [list(map(text, grid.header)), ["---"] * len(grid.header), *(list(map(text, row)) for row in grid.rows)]
        return [text(grid.caption), "", *(f"| {' | '.join(row)} |" for row in rows), ""] if grid.rows else []

    lines = [f"## {'✅' if run.verdict == 'pass' else '❌'} {headline(run)}", *table(gate_grid(run))]
    lines += ["### Changes from the baseline", *table(change_grid(found, 20))] * bool(found)
    return "\n".join([*lines, *(f"- {text(printable(remark))}" for remark in remarks[:50]), ""]).encode()


def html(
    run: Run, found: list[Change], remarks: list[str], past: list[Run], reports: Mapping[str, Report], with_plots: bool
) -> bytes:
    def body() -> Iterator[str]:
        yield f'<h1 class="{"pass" if run.verdict == "pass" else "fail"}">{headline(run)}</h1>'
        yield tags("p", [f"{run.time} · fastmetrics {run.version} · baseline {run.baseline or 'none'}"])
        yield f'<div class="words">{html_table(gate_grid(run))}</div>' * bool(gate_grid(run).rows)
        yield "<h2>Changes from the baseline</h2>"
        yield (
            html_table(change_grid(found, 20))
            if found
            else f"<p>{'Nothing moved' if run.baseline else 'There is no baseline yet'}.</p>"
        )
        yield f"<ul>{tags('li', remarks)}</ul><h2>Trends</h2>"
        series = list(trends(past).items())[:24]
        if with_plots:
            images = "".join(page.image(_trend(past, *own), own[0]) for own in series)
            yield f'<div class="row plots trends">{images}</div>'
        else:
            yield html_table(trend_grid(past))
        for name, report in reports.items():
            yield f"<h2>{escape(name)}: {report.task}</h2>{page.section(report, with_plots=with_plots)}"

    return page.page(headline(run), body())


def trend_grid(runs: list[Run]) -> Grid:
    rows = []
    for name, values in trends(runs).items():
        known = [value for value in values if value is not None]
        low, high = min(known, default=0), max(known, default=0)
        bars = "".join(
            " " if v is None else "▁▂▃▄▅▆▇█"[round(7 * (v - low) / (high - low)) if high > low else 3] for v in values
        )
        rows.append([printable(name), bars, *(cell(value) for value in (low, high, values[-1]))])
    return Grid(["figure", "trend", "lowest", "highest", "latest"], rows)


def _trend(runs: list[Run], name: str, values: list[float | None]) -> Any:
    with plots.styled():
        axes = plots.new_axes(3.6, 2.0)
        axes.plot([float("nan") if value is None else value for value in values], marker="o", markersize=4)
        failed = [(i, value) for i, (run, value) in enumerate(zip(runs, values, strict=True)) if name in _failures(run)]
        axes.plot([i for i, _ in failed], [value for _, value in failed], "X", color="#b42318", markersize=9)
        ends = sorted({0, len(runs) - 1})
        axes.set_xticks(ends, [runs[i].time[:10] for i in ends])
        axes.set_title(printable(name)[:44], fontsize=10)
    return axes.figure


def _failures(run: Run) -> set[str]:
    return {
        f"{name} {c.selector}"
        for name, task in run.tasks.items()
        for c in task.checks
        if c.failure and c.value is not None
    }

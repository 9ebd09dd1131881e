"""What moved between two runs or reports."""

from collections.abc import Mapping
from typing import NamedTuple

from fastmetrics.core.declaring import declared
from fastmetrics.core.figures import Figure, Selector
from fastmetrics.nightly.records import Run, StoredReport
from fastmetrics.report.display import Grid, cell
from fastmetrics.tasks import TASKS

_VERDICTS = "lost", "worse", "changed", "new", "better"


class Change(NamedTuple):
    task: str
    selector: str
    before: float | None
    after: float | None
    verdict: str

    @property
    def size(self) -> float:
        """Absolute for rates, and relative for anything larger."""
        before, after = self.before or 0, self.after or 0
        return abs(after - before) / max(abs(before), abs(after), 1)


def changes(before: Mapping[str, StoredReport], after: Mapping[str, StoredReport]) -> tuple[list[Change], list[str]]:
    """The figures that differ, worst first and metrics before counts; and remarks on what cannot be compared."""
    moved = []
    remarks = [f"{name} is only in one of them." for name in sorted(before.keys() ^ after.keys())]
    for name in (name for name in after if name in before):
        if differing := after[name].differences(before[name]):
            remarks.append(f"{name or 'The reports'}: not comparable, as they differ in `{'`, `'.join(differing)}`.")
        old, new = before[name].figures(), after[name].figures()
        declared_figures = {figure.name: figure for figure in _figures_of(after[name])}
        for selector in old | new:
            was, now = old.get(selector), new.get(selector)
            if was != now:
                figure = declared_figures.get(Selector.of(selector).name)
                moved.append(Change(name, selector, was, now, _verdict(was, now, figure)))
    return sorted(moved, key=_worst_first), remarks


def _figures_of(report: StoredReport) -> list[Figure]:
    task = TASKS[report.task]
    known = {entry.name for entry in declared(task.options)}
    return task.figures(task.options(**{name: value for name, value in report.options.items() if name in known}))


def _verdict(was: float | None, now: float | None, figure: Figure | None) -> str:
    if now is None:
        return "lost"
    if was is None:
        return "new"
    if figure is None or figure.better == "neither":
        return "changed"
    return "better" if figure.direction(was) * (now - was) > 0 else "worse"


def _worst_first(change: Change) -> tuple[int, bool, float]:
    is_count = isinstance(change.after, int)
    return _VERDICTS.index(change.verdict), is_count, change.size if change.verdict == "better" else -change.size


def change_grid(moved: list[Change], most: int) -> Grid:
    rows = []
    for task, selector, before, after, verdict in moved[:most]:
        difference = None if before is None or after is None else after - before
        rows.append([cell(value) for value in (f"{task} {selector}".strip(), before, after, difference, verdict)])
    caption = f"The worst {most} of {len(moved):,} changes" if len(moved) > most else ""
    return Grid(["figure", "before", "after", "change", ""], rows, caption)


def trends(runs: list[Run]) -> dict[str, list[float | None]]:
    """Each run's value of every figure that the last one gates, or else of each task's first metric."""
    series: dict[str, list[float | None]] = {}
    for name, task in runs[-1].tasks.items() if runs else ():
        headline = list(task.report.metrics)[:1] if task.report else []
        for selector in dict.fromkeys([check.selector for check in task.checks] or headline):
            series[f"{name} {selector}"] = [_value(run, name, selector) for run in runs]
    return series


def _value(run: Run, name: str, selector: str) -> float | None:
    if (task := run.tasks.get(name)) is None or task.report is None:
        return None
    return ({check.selector: check.value for check in task.checks} | task.report.figures()).get(selector)

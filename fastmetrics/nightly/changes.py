"""What moved between two runs or reports."""

from collections.abc import Mapping
from typing import NamedTuple

from fastmetrics.nightly.records import Run, StoredReport
from fastmetrics.report.display import Grid, cell
from fastmetrics.tasks import TASKS


class Change(NamedTuple):
    task: str
    selector: str
    before: float | None
    after: float | None
    verdict: str  # worse, better, changed, lost or new

    @property
    def size(self) -> float:
        """Absolute for rates, and relative for anything larger."""
        before, after = self.before or 0, self.after or 0
        return abs(after - before) / max(abs(before), abs(after), 1)


def changes(before: Mapping[str, StoredReport], after: Mapping[str, StoredReport]) -> tuple[list[Change], list[str]]:
    """The figures that differ, worst first and metrics before counts; and remarks on what cannot be compared."""
    found, remarks = [], [f"{name} is only in one of them." for name in sorted(before.keys() ^ after.keys())]
    for name in (name for name in after if name in before):
        if differing := after[name].differences(before[name]):
            remarks.append(f"{name or 'The reports'}: not comparable, as they differ in `{'`, `'.join(differing)}`.")
        old, new, options = before[name].figures(), after[name].figures(), TASKS[after[name].task].options
        for selector in old | new:
            was, now = old.get(selector), new.get(selector)
            if was != now:
                gain = 0 if was is None or now is None else options.direction(selector, was) * (now - was)
                verdict = (
                    "lost"
                    if now is None
                    else "new"
                    if was is None
                    else "worse"
                    if gain < 0
                    else "better"
                    if gain
                    else "changed"
                )
                found.append(Change(name, selector, was, now, verdict))
    order = ["lost", "worse", "changed", "new", "better"]
    found.sort(
        key=lambda c: (order.index(c.verdict), isinstance(c.after, int), c.size if c.verdict == "better" else -c.size)
    )
    return found, remarks


def change_grid(found: list[Change], most: int) -> Grid:
    rows = [
        [
            f"{c.task} {c.selector}".strip(),
            c.before,
            c.after,
            None if c.before is None or c.after is None else c.after - c.before,
            c.verdict,
        ]
        for c in found[:most]
    ]
    caption = f"The worst {most} of {len(found):,} changes" if len(found) > most else ""
    return Grid(["figure", "before", "after", "change", ""], [list(map(cell, row)) for row in rows], caption)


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

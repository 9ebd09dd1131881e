"""What moved between two runs or reports."""

from collections.abc import Mapping
from typing import NamedTuple

from fastmetrics.comparing.compare import compare_stored, way_of
from fastmetrics.comparing.comparison import Comparison
from fastmetrics.comparing.stored import StoredReport
from fastmetrics.core.errors import InputError
from fastmetrics.core.figures import Selector, qualified
from fastmetrics.nightly.records import Run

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


def compare_runs(
    before: Mapping[str, StoredReport], after: Mapping[str, StoredReport], confidence: float = 0.95
) -> tuple[dict[str, Comparison], list[str]]:
    """Each task's comparison, and remarks on those that have none."""
    comparisons = {}
    remarks = [f"{name} is only in one of them." for name in sorted(before.keys() ^ after.keys())]
    for name in (name for name in after if name in before):
        try:
            comparisons[name] = compare_stored(before[name], after[name], confidence)
        except InputError as error:
            remarks.append(f"{name}: {error}")
    return comparisons, remarks


def changes(before: Mapping[str, StoredReport], after: Mapping[str, StoredReport]) -> list[Change]:
    """Every figure that differs, however little: the worst first, and metrics before counts."""
    moved = []
    for name in (name for name in after if name in before):
        old, new = before[name].figures(), after[name].figures()
        declared_figures = after[name].declared_figures()
        for selector in old | new:
            was, now = old.get(selector), new.get(selector)
            if was != now:
                figure = declared_figures.get(Selector.of(selector).name)
                moved.append(Change(name, selector, was, now, way_of(was, now, figure)))
    return sorted(moved, key=_worst_first)


def _worst_first(change: Change) -> tuple[int, bool, float]:
    is_count = isinstance(change.after, int)
    return _VERDICTS.index(change.verdict), is_count, change.size if change.verdict == "better" else -change.size


class Point(NamedTuple):
    """A figure in one run."""

    value: float | None = None
    low: float | None = None  # the ends of its interval
    high: float | None = None


def trends(runs: list[Run]) -> dict[str, list[Point]]:
    """Each run's value of every figure that the last one gates, or else of each task's first metric."""
    series = {}
    for name, task in runs[-1].tasks.items() if runs else ():
        headline = list(task.report.metrics)[:1] if task.report else []
        for selector in dict.fromkeys([check.selector for check in task.checks] or headline):
            series[f"{name} {selector}"] = [_point(run, name, selector) for run in runs]
    return series


def _point(run: Run, name: str, selector: str) -> Point:
    if (task := run.tasks.get(name)) is None or task.report is None:
        return Point()
    figures = task.report.figures()
    if selector in figures:
        return Point(figures[selector], *(figures.get(qualified(selector, end)) for end in ("low", "high")))
    checks = (check for check in task.checks if check.selector == selector)  # history has no slices
    return next((Point(check.value, check.low, check.high) for check in checks), Point())

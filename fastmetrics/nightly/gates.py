"""Gates fail closed: whatever cannot be shown to hold has failed."""

from collections.abc import Iterator
from fractions import Fraction

from fastmetrics.core.figures import find_figure
from fastmetrics.nightly.evaluation_set import changed_sizes
from fastmetrics.nightly.job import JobTask
from fastmetrics.nightly.records import Check, StoredReport, TaskRecord


def comparable(task: JobTask, report: StoredReport, evaluation_set: str, baseline: TaskRecord) -> StoredReport | str:
    """The baseline's report, or why it says nothing about this one."""
    assert baseline.report
    if changed := report.differences(baseline.report):
        return (
            f"the baseline is not comparable: it differs in `{'`, `'.join(changed)}`; `promote` a run if that is meant"
        )
    changes = changed_sizes(report, baseline.report)
    if task.same_data and (changes or baseline.evaluation_set not in (None, evaluation_set)):
        how = ", ".join(changes) or "the truth, labels or identities differ"
        return (
            f"the baseline is not comparable: it was measured on another set ({how}); "
            "`promote` a run if that is meant, or set `same_data = false`"
        )
    return baseline.report


def judge(task: JobTask, report: StoredReport | None, baseline: StoredReport | str) -> Iterator[Check]:
    """`baseline` is the earlier report, or why there is none to compare with."""
    if not task.gates:
        return
    values = report.figures() if report else {}
    earlier = {} if isinstance(baseline, str) else baseline.figures()
    for selector, gate in task.gates.items():
        value, before = values.get(selector), earlier.get(selector)
        figure = find_figure(task.figures, selector)
        for rule, limit in gate.rules().items():
            failure: str | None
            if report is None:
                failure = "the task failed"
            elif value is None:
                failure = "it is undefined" if selector in values else "it is missing"
            elif rule in ("min", "max"):
                holds = value >= limit if rule == "min" else value <= limit
                failure = None if holds else f"{value:.6g} is past the {rule} of {limit:g}"
            elif before is None:
                failure = baseline if isinstance(baseline, str) else "the baseline has no value for it"
            elif figure is None:
                failure = "nothing says which way it is better"
            else:
                failure = _dropped(value, before, figure.direction(before), rule, limit)
            yield Check(selector, rule, limit, value, before, failure)


def _dropped(value: float, before: float, direction: int, rule: str, limit: float) -> str | None:
    """In decimal arithmetic, so that 0.8 to 0.7 is a drop of just 0.1."""
    if limit == float("inf"):
        return None
    now, then, allowed = (Fraction(repr(number)) for number in (value, before, limit))
    unit = ""
    if rule == "max_drop_pct":
        allowed *= abs(then) / 100
        unit = "%"
    if direction * (then - now) <= allowed:
        return None
    return f"it worsened from {before:.6g} to {value:.6g}, by more than {limit:g}{unit}"

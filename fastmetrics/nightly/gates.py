"""Gates fail closed: whatever cannot be shown to hold has failed."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fastmetrics.bootstrap.intervals import interval, least_p_value
from fastmetrics.comparing.compare import is_derived
from fastmetrics.comparing.pairing import REORDERED, are_reordered, paired, why_unpaired
from fastmetrics.comparing.stored import StoredReport
from fastmetrics.core.figures import Figure, find_figure, qualified
from fastmetrics.nightly.job import JobTask
from fastmetrics.nightly.records import Check, TaskRecord


def comparable(task: JobTask, report: StoredReport, evaluation_set: str, baseline: TaskRecord) -> StoredReport | str:
    """The baseline's report, or why it says nothing about this one."""
    assert baseline.report
    if changed := report.differences(baseline.report):
        return (
            f"the baseline is not comparable: it differs in `{'`, `'.join(changed)}`; `promote` a run if that is meant"
        )
    changes = report.changed_sizes(baseline.report)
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
        low, high = (values.get(qualified(selector, end)) for end in ("low", "high"))
        figure = find_figure(task.figures, selector)
        for rule, limit in gate.rules().items():
            failure: str | None
            if report is None:
                failure = "the task failed"
            elif value is None:
                failure = "it is undefined" if selector in values else "it is missing"
            elif rule in ("min", "max"):
                failure = _Rule(selector, rule, limit, gate.confidence).out_of_bounds(value, report, figure)
            elif isinstance(baseline, str):
                failure = baseline
            elif before is None:
                failure = "the baseline has no value for it"
            elif figure is None:
                failure = "nothing says which way it is better"
            else:
                change = _Change(baseline, report, before, value, figure.direction(before))
                failure = _Rule(selector, rule, limit, gate.confidence).dropped(change)
            yield Check(selector, rule, limit, value, before, failure, gate.confidence, low, high)


class _Change(NamedTuple):
    baseline: StoredReport
    report: StoredReport
    before: float
    value: float
    direction: int


class _Rule(NamedTuple):
    """Each method gives the failure, if there is one. With a `confidence`, one that noise can explain is none."""

    selector: str
    name: str
    limit: float
    confidence: float | None

    def out_of_bounds(self, value: float, report: StoredReport, figure: Figure | None) -> str | None:
        if value >= self.limit if self.name == "min" else value <= self.limit:
            return None
        failure = f"{value:.6g} is past the {self.name} of {self.limit:g}"
        if self.confidence is None:
            return failure
        if figure is None or (sample := report.sample(self.selector)) is None:
            return f"{failure}, and it has no interval"
        values, units = np.array([value]), np.array([sample.units])
        [low], [high] = interval(values, sample.numbers[None], units, self.confidence, enveloped=figure.enveloped)
        if math.isnan(low):
            return f"{failure}, and it rests on too few units for an interval"
        return None if low <= self.limit <= high else f"{failure}, as is all its interval"

    def dropped(self, change: _Change) -> str | None:
        baseline, report, before, value, direction = change
        if is_derived(self.selector) and _kind_of_intervals(baseline) != _kind_of_intervals(report):
            return "the baseline's interval was made under another `bootstrap` or `confidence`; `promote` a run"
        failure = _dropped(value, before, direction, self.name, self.limit)
        if failure is None or self.confidence is None:
            return failure
        if why_unpaired(baseline, report) or baseline.sample(self.selector) is None:
            return f"{failure}, and the baseline has no replicates of it with this seed; `promote` a run that has"

        # The figure may fall to `scale` × the baseline's, less `allowance`.
        is_relative = self.name == "max_drop_pct"
        scale = 1 - direction * math.copysign(self.limit / 100, before) if is_relative else 1
        allowance = 0 if is_relative else direction * self.limit
        excess = paired(baseline, report, [self.selector], np.array([value - scale * before + allowance]), scale)
        level = 1 - self.confidence
        if np.isnan(excess.error) or least_p_value(excess.units) >= level:
            return f"{failure}, and it rests on too few units to tell that from noise"
        [p] = excess.p_value()
        if p < level:
            return f"{failure} (p = {p:.2g})"
        return f"{failure}, and the rows are not paired. {REORDERED}" if are_reordered(baseline, report) else None


def _kind_of_intervals(report: StoredReport) -> tuple[bool, float]:
    return bool(report.options.get("bootstrap")), report.options.get("confidence", 0.95)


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

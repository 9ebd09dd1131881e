"""What is stored about a run: in its folder, as a baseline, and in brief as history. docs/nightly.md has the format."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from fastmetrics.comparing.stored import StoredReport, read_stored
from fastmetrics.core.errors import InputError
from fastmetrics.core.figures import Selector
from fastmetrics.io.files import writing

FORMAT = 1


class Check(msgspec.Struct):
    """One rule of one gate."""

    selector: str
    rule: str
    limit: float | None
    value: float | None
    baseline: float | None
    failure: str | None
    confidence: float | None = None  # with which the limit must be past for the rule to fail
    low: float | None = None  # the ends of the value's interval
    high: float | None = None


class TaskRecord(msgspec.Struct):
    seconds: float
    inputs: dict[str, dict[str, Any]]  # a fingerprint of each
    checks: list[Check]
    report: StoredReport | None
    error: str | None
    evaluation_set: str | None = None  # a digest of what it was measured on


class Run(msgspec.Struct):
    id: str
    time: str
    version: str
    verdict: Literal["pass", "fail", "error"]
    baseline: str | None  # the run that it was held against
    tasks: dict[str, TaskRecord]
    format: int = FORMAT

    def reports(self) -> dict[str, StoredReport]:
        return {name: task.report for name, task in self.tasks.items() if task.report}

    def in_brief(self) -> "Run":
        """Without slices and replicates, which may be many."""
        return self._with_reports(lambda report, _: replace(report, slices={}, replicates=None))

    def as_baseline(self) -> "Run":
        """With only the replicates of overall figures and of gated ones, so that it stays small."""

        def trimmed(report: StoredReport, checks: list[Check]) -> StoredReport:
            if report.replicates is None:
                return report
            gated = {check.selector for check in checks}
            samples = report.replicates.samples
            kept = {key: own for key, own in samples.items() if key in gated or Selector.of(key).column is None}
            return replace(report, replicates=replace(report.replicates, samples=kept, shares=None))

        return self._with_reports(trimmed)

    def _with_reports(self, change: Callable[[StoredReport, list[Check]], StoredReport]) -> "Run":
        tasks = {
            name: replace(task, report=task.report and change(task.report, task.checks))
            for name, task in self.tasks.items()
        }
        return replace(self, tasks=tasks)


def store(run: Run, path: Path) -> None:
    with writing(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(run)) + b"\n")


def load(path: Path) -> Run | StoredReport:
    """A run, a baseline or a report; or the one in a folder."""
    if path.is_dir():
        run_file, report_file = path / "run.json", path / "report.json"
        path = report_file if not run_file.exists() and report_file.exists() else run_file
    stored: Run | StoredReport = read_stored(path, _kind_of)
    return stored


def _kind_of(fields: dict[str, Any]) -> type[Any]:
    return Run if "tasks" in fields else StoredReport


def load_run(path: Path) -> Run:
    run = load(path)
    if not isinstance(run, Run):
        raise InputError(f"{path} is one report, not a run. Make a baseline with `fastmetrics promote`.")
    return run


def history(out: Path, last: int) -> tuple[list[Run], list[str]]:
    """The last runs, oldest first; and why any file among them was passed over."""
    runs, problems = [], []
    for path in sorted((out / "history").glob("[!.]*.json"))[-last:]:
        try:
            runs.append(load_run(path))
        except InputError as error:
            problems.append(str(error))
    return runs, problems

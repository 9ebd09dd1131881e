"""What is stored about a run: in its folder, as a baseline, and in brief as history. docs/nightly.md has the format."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from fastmetrics.core.errors import InputError
from fastmetrics.io.files import writing

FORMAT = 1


class StoredReport(msgspec.Struct):
    """A report, as its JSON has it."""

    task: str
    options: dict[str, Any]
    metrics: dict[str, float | None]
    counts: dict[str, int]
    notes: list[str]
    slices: dict[str, dict[str, dict[str, Any]]] = {}
    format: int = FORMAT

    def figures(self) -> dict[str, float | None]:
        """Every figure by its selector, down to classes and slices."""
        sliced = {
            f"{name}[{column}={value}]": figure
            for column, rows in self.slices.items()
            for value, row in rows.items()
            for name, figure in row.items()
            if not isinstance(figure, str)
        }
        return {**self.metrics, **self.counts, **sliced}

    def differences(self, other: "StoredReport") -> list[str]:
        """The options that keep two reports from being comparable. One that a release lacks cannot differ."""
        mine = {"task": self.task} | self.options
        theirs = {"task": other.task} | other.options
        return [name for name in mine if name in theirs and mine[name] != theirs[name]]


class Check(msgspec.Struct):
    """One rule of one gate."""

    selector: str
    rule: str
    limit: float | None
    value: float | None
    baseline: float | None
    failure: str | None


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
        """Without slices, which may be many."""
        replace = msgspec.structs.replace
        tasks = {
            name: replace(task, report=task.report and replace(task.report, slices={}))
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
    try:
        stored = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
        if stored.get("format") != FORMAT:
            raise InputError(
                f"{path} has format {stored.get('format')!r}, not {FORMAT}. Is it from a later fastmetrics?"
            )
        return msgspec.convert(stored, Run) if "tasks" in stored else msgspec.convert(stored, StoredReport)
    except (OSError, UnicodeError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path} cannot be read as a run or a report: {error}.") from None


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

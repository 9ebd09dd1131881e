"""Running a job, and pinning a run as the baseline.

A run gets a folder and a history file of its own, each of which appears whole,
so a killed run or two at once harm nothing.
"""

import contextlib
import hashlib
import shutil
import time
import traceback
import uuid
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from fastmetrics import __version__
from fastmetrics.comparing.stored import StoredReport
from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.io.files import writing
from fastmetrics.io.listing import files_of
from fastmetrics.nightly import outputs, records
from fastmetrics.nightly.changes import compare_runs
from fastmetrics.nightly.gates import comparable, judge
from fastmetrics.nightly.job import Job, JobTask
from fastmetrics.nightly.records import Run, TaskRecord
from fastmetrics.report.plots import can_plot
from fastmetrics.report.report import Report
from fastmetrics.tasks import TASKS

_TREND_RUNS = 60


def run_job(job: Job, *, with_plots: bool = True) -> Run:
    now = datetime.now(UTC)
    name = f"{now:%Y%m%dT%H%M%S.%f}Z-{uuid.uuid4().hex[:6]}"
    partial = job.out / "runs" / f".{name}.partial"
    folder = job.out / "runs" / name
    baseline, absence = _baseline(job)
    earlier = baseline.reports() if baseline else {}
    tasks: dict[str, TaskRecord] = {}
    reports: dict[str, Report] = {}
    partial.mkdir(parents=True)
    try:
        for key, task in job.tasks.items():
            with contextlib.chdir(job.path.parent):
                before = baseline.tasks[key] if baseline and key in earlier else absence
                tasks[key], report = _run_task(task, before, partial / key)
            if report is not None:
                reports[key] = report
        verdict = _verdict(tasks.values())
        run = Run(name, f"{now:%Y-%m-%dT%H:%M:%SZ}", __version__, verdict, baseline.id if baseline else None, tasks)
        records.store(run, partial / "run.json")
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    records.store(run.in_brief(), job.out / "history" / f"{name}.json")

    moved, remarks = compare_runs(earlier, run.reports()) if baseline else ({}, [])
    past, problems = records.history(job.out, _TREND_RUNS)
    remarks += problems
    if with_plots and not can_plot():
        remarks.append('Plots need the extra: pip install ".[plots]"')
    _publish(
        job,
        folder,
        {
            "metrics.json": outputs.flat_json(run),
            "junit.xml": outputs.junit(run),
            "summary.md": outputs.summary(run, moved, remarks),
        },
    )
    _publish(job, folder, {"index.html": outputs.html(run, moved, remarks, past, reports, with_plots and can_plot())})
    return run


def _verdict(tasks: Collection[TaskRecord]) -> Literal["pass", "fail", "error"]:
    if any(task.error is not None for task in tasks):
        return "error"
    return "fail" if any(check.failure for task in tasks for check in task.checks) else "pass"


def _publish(job: Job, folder: Path, files: dict[str, bytes]) -> None:
    """Into the run's folder, and at the fixed place where CI looks for the latest."""
    for name, content in files.items():
        for place in (folder, job.out):
            with writing(place / name) as file:
                file.write(content)


def _baseline(job: Job) -> tuple[Run | None, str]:
    """The baseline, and why a task would have nothing in it."""
    if not job.baseline.exists():
        return None, "there is no baseline; `fastmetrics promote` makes one"
    try:
        return records.load_run(job.baseline), "the baseline lacks this task"
    except InputError as error:
        return None, str(error)


def _run_task(task: JobTask, baseline: TaskRecord | str, folder: Path) -> tuple[TaskRecord, Report | None]:
    """`baseline` is the task's record there, or why it has none."""
    started = time.perf_counter()
    inputs = {}
    report = stored = evaluation_set = error = None
    earlier: StoredReport | str = baseline if isinstance(baseline, str) else baseline.report or ""
    try:
        inputs = {name: _fingerprint(source) for name, source in task.sources().items()}
        report = TASKS[task.kind].run(*task.inputs, **task.given)
        evaluation_set = task.digest_of_set()
        report.write(folder)
        stored = msgspec.json.decode((folder / "report.json").read_bytes(), type=StoredReport)
        if not isinstance(baseline, str):
            earlier = comparable(task, stored, evaluation_set, baseline)
    except (InputError, OSError) as problem:
        report, error = None, str(problem)
    except Exception:  # whatever breaks one task must not hide the others
        report, error = None, traceback.format_exc(-3)
    checks = list(judge(task, stored, earlier))
    return TaskRecord(round(time.perf_counter() - started, 3), inputs, checks, stored, error, evaluation_set), report


def _fingerprint(source: Source) -> dict[str, Any]:
    """From names, sizes and times alone, so that it costs nothing however large the files are."""
    facts = [(str(file), *file.size_and_time()) for file in files_of(source) or ()]
    return {
        "files": len(facts),
        "bytes": sum(size for _, size, _ in facts),
        "digest": hashlib.sha256(repr(facts).encode()).hexdigest()[:16],
    }


def promote(job: Job) -> Run:
    folders = sorted((job.out / "runs").glob("[!.]*/run.json"))
    if not folders:
        raise InputError(f"{job.out} holds no run. Start with `fastmetrics run`.")
    run = records.load_run(folders[-1])
    if run.verdict == "error":
        raise InputError(
            f"The latest run, {run.id}, has a broken task, so it cannot be the baseline. Fix it and run again."
        )
    records.store(run.as_baseline(), job.baseline)
    return run

"""The commands of nightly jobs."""

import json
from pathlib import Path

import click

from fastmetrics.cli.task_command import show
from fastmetrics.core.errors import printable

_JOB = click.argument("job_file", metavar="JOB", type=click.Path(path_type=Path))
_JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")


@click.command()
@_JOB
@click.option(
    "--check", is_flag=True, help="Validate the file, the gates' names and the inputs' columns, and compute nothing."
)
@click.option("--plots/--no-plots", default=True, help="Draw plots on the page.")
@_JSON
def run(job_file: Path, check: bool, plots: bool, as_json: bool) -> int:
    """Run every task of a job file, and apply its gates."""
    from fastmetrics.nightly.job import load_job

    job = load_job(job_file)
    if check:
        from fastmetrics.nightly.check import check_job

        faults = check_job(job)
        for name in job.tasks:
            click.echo(printable(f"{name}: {faults.get(name, 'ok')}"), err=name in faults)
        return 3 if faults else 0

    from fastmetrics.nightly import outputs, runner
    from fastmetrics.report.display import renderable

    done = runner.run_job(job, with_plots=plots)
    if as_json:
        click.echo((job.out / "runs" / done.id / "run.json").read_bytes(), nl=False)
    else:
        show(renderable(outputs.headline(done), [outputs.gate_grid(done)], [f"The page is {job.out / 'index.html'}"]))
    for name, task in done.tasks.items():
        if task.error:
            click.echo(printable(f"Error in {name}: {task.error}"), err=True)
    return {"pass": 0, "fail": 1, "error": 3}[done.verdict]


@click.command()
@_JOB
def promote(job_file: Path) -> None:
    """Pin a job's latest run as its baseline."""
    from fastmetrics.nightly import runner
    from fastmetrics.nightly.job import load_job

    job = load_job(job_file)
    click.echo(printable(f"Run {runner.promote(job).id} is now the baseline, in {job.baseline}"))


@click.command()
@_JOB
@click.option("--last", type=click.IntRange(1), default=20, show_default=True, help="How many runs to show.")
@_JSON
def history(job_file: Path, last: int, as_json: bool) -> None:
    """Show a job's recent runs, and the trends of its figures."""
    import msgspec

    from fastmetrics.nightly import outputs, records
    from fastmetrics.nightly.job import load_job
    from fastmetrics.report.display import Grid, renderable

    runs, problems = records.history(load_job(job_file).out, last)
    if as_json:
        click.echo(msgspec.json.encode({"format": records.FORMAT, "runs": runs, "notes": problems}))
        return
    rows = [
        [run.time, run.verdict, run.version, f"{sum(task.seconds for task in run.tasks.values()):.1f}"] for run in runs
    ]
    grids = [Grid(["time", "verdict", "version", "seconds"], rows), outputs.trend_grid(runs)]
    show(renderable(f"{len(runs)} runs", grids, problems))


@click.command()
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
@click.option("--top", type=click.IntRange(1), default=40, show_default=True, help="How many changes to show.")
@_JSON
def compare(before: Path, after: Path, top: int, as_json: bool) -> None:
    """Put two reports, runs or baselines side by side, worst change first."""
    from fastmetrics.nightly import records
    from fastmetrics.nightly.changes import change_grid, changes
    from fastmetrics.report.display import renderable

    sides = [records.load(path) for path in (before, after)]
    if type(sides[0]) is not type(sides[1]):
        raise click.UsageError("Compare two runs, or two reports. Each task of a run has its report in a folder.")
    moved, remarks = changes(*(side.reports() if isinstance(side, records.Run) else {"": side} for side in sides))
    if as_json:
        click.echo(
            json.dumps({"format": records.FORMAT, "changes": [change._asdict() for change in moved], "notes": remarks})
        )
    else:
        show(renderable(f"{len(moved):,} figures differ", [change_grid(moved, top)], remarks))


COMMANDS = [compare, history, promote, run]

"""The commands of nightly jobs."""

import dataclasses
import json
from pathlib import Path

import click

from fastmetrics.cli.task_command import output_flags, show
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


@click.command(params=output_flags())
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
@click.option("--top", type=click.IntRange(1), default=20, show_default=True, help="How many changes to show.")
@click.option("--confidence", type=float, default=0.95, show_default=True, help="The level of intervals.")
def compare(
    before: Path, after: Path, top: int, confidence: float, as_json: bool, out: Path | None, html: Path | None
) -> None:
    """Say what changed between two reports, runs or baselines, and whether it is more than noise."""
    from fastmetrics.comparing.compare import compare_stored
    from fastmetrics.nightly import records
    from fastmetrics.nightly.changes import changes, compare_runs
    from fastmetrics.report.display import renderable

    if out and {out.resolve(), (out / "report.json").resolve()} & {before.resolve(), after.resolve()}:
        raise click.UsageError("--out would overwrite one of the reports. Name another folder.")
    old, new = records.load(before), records.load(after)
    if isinstance(old, records.Run) and isinstance(new, records.Run):
        if out or html:
            raise click.UsageError("--out and --html take two reports. Each task of a run has its report in a folder.")
        sides = old.reports(), new.reports()
        comparisons, remarks = compare_runs(*sides, confidence)
        fields = {"comparisons": {name: json.loads(own.to_json()) for name, own in comparisons.items()}}
    elif not isinstance(old, records.Run) and not isinstance(new, records.Run):
        sides = {"": old}, {"": new}
        comparisons, remarks = {"": compare_stored(old, new, confidence)}, []
        fields = json.loads(comparisons[""].to_json())
    else:
        raise click.UsageError("Compare two runs, or two reports. Each task of a run has its report in a folder.")

    comparisons = {name: dataclasses.replace(own, shown=top) for name, own in comparisons.items()}
    if out:
        comparisons[""].write(out)
    if html:
        comparisons[""].write_html(html, title=f"From {before} to {after}")
    if as_json:
        listed = [change._asdict() for change in changes(*sides)]
        click.echo(json.dumps({"format": records.FORMAT, "notes": remarks, **fields, "changes": listed}))
    else:
        for name, comparison in comparisons.items():
            show(renderable(name or "Comparison", comparison.grids(), comparison.notes, comparison._answer()))
            click.echo()
        for remark in remarks:
            click.echo(printable(remark))


COMMANDS = [compare, history, promote, run]

"""Commands that are not tasks."""

import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fastmetrics import __version__
from fastmetrics.cli.task_command import deliver, flag, output_flags, set_options, show
from fastmetrics.core.declaring import declared
from fastmetrics.core.errors import InputError
from fastmetrics.face.close_pairs.options import ClosePairsOptions
from fastmetrics.face.nearest.options import ListOptions, NearestOptions
from fastmetrics.tasks import TASKS


@click.command()
@click.option("--gallery", type=click.IntRange(1), default=1_000_000, show_default=True, help="Gallery rows.")
@click.option("--probes", type=click.IntRange(1), default=3530, show_default=True, help="Probes.")
@click.option("--width", type=click.IntRange(1), default=512, show_default=True, help="Embedding width.")
@click.option(
    "--job", type=click.Path(file_okay=False, path_type=Path), help="Write an example job to this folder instead."
)
def demo(gallery: int, probes: int, width: int, job: Path | None) -> None:
    """Run identification on generated embeddings."""
    if job:
        from fastmetrics.nightly.example import write_example

        if job.exists() and any(job.iterdir()):
            raise click.BadParameter("the folder must be new or empty", param_hint="--job")
        click.echo(f"Now try: fastmetrics run {write_example(job)}")
        return
    from fastmetrics.face.identification.evaluator import evaluate_identification
    from fastmetrics.face.synthetic import SyntheticFaces, face_like_spectrum

    click.echo(f"Searching {gallery:,} generated faces of width {width} for {probes:,} probes.", err=True)
    faces = SyntheticFaces(gallery, probes, face_like_spectrum(width), non_mated=0.3)
    started = time.perf_counter()
    deliver(evaluate_identification(faces.gallery(), faces.probes))
    click.echo(f"\n{gallery * probes:,} comparisons in {time.perf_counter() - started:.1f} s, generating included.")


@click.command()
def info() -> None:
    """Show versions, limits and the CPU path in use."""
    from importlib.metadata import version

    from threadpoolctl import threadpool_info

    from fastmetrics.core.machine import usable_cores, usable_memory
    from fastmetrics.search.screens import available_screens, chosen_screen

    blas = (pool for pool in threadpool_info() if pool["user_api"] == "blas")
    facts = {
        "fastmetrics": __version__,
        "python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        **{package: version(package) for package in ("numba", "numpy", "pyarrow")},
        "cores": usable_cores(),
        "memory": f"{usable_memory() / 1e9:.1f} GB",
        "screen": f"{chosen_screen()} (available: {', '.join(available_screens())})",
        "blas": ", ".join(f"{p['internal_api']} {p['version']} {p.get('architecture', '')}" for p in blas)
        or "built in",
    }
    for name, fact in facts.items():
        click.echo(f"{name:<12}{fact}")


@click.command()
def warmup() -> None:
    """Compile the usual kernels now, so that later runs do not."""
    from fastmetrics.face.nearest.warmup import warm_up as warm_up_nearest

    jobs = {name: task.warm_up for name, task in TASKS.items()} | {"nearest": warm_up_nearest}
    for name, warm_up in jobs.items():
        started = time.perf_counter()
        warm_up()
        click.echo(f"{name:<16}ready in {time.perf_counter() - started:.1f} s")


@click.command()
@click.argument("task", type=click.Choice(list(TASKS)))
def figures(task: str) -> None:
    """List a task's figures under its default options: what each means, and which way is better."""
    from fastmetrics.report.display import Grid, renderable

    declared_figures = TASKS[task].figures(TASKS[task].options())
    rows = [[own.pattern, own.better, "yes" if own.resampled else "", own.meaning] for own in declared_figures]
    show(renderable(task, [Grid(["figure", "better", "interval", "meaning"], rows)], []))


@click.command()
@click.argument("dump")
@click.argument("parquet", type=click.Path(dir_okay=False))
@click.option("--encoding", default="utf-8", show_default=True, help="The encoding of the dump.")
def convert(dump: str, parquet: str, encoding: str) -> None:
    """Turn a JSON dump of predicted boxes into Parquet."""
    from fastmetrics.detection.convert import convert

    _require_parquet(parquet, "PARQUET")
    click.echo(f"Wrote {convert(dump, parquet, encoding=encoding):,} predictions.")


@click.command(params=output_flags())
@click.argument("states", nargs=-1, required=True)
@click.option("--save-state", help="Also save the merged state to this file.")
@click.option("--memory", help="A budget such as 2GB.")
@click.option("--partial", is_flag=True, help="Report even though shards are missing.")
def merge(states: tuple[str, ...], save_state: str | None, memory: str | None, partial: bool, **outputs: Any) -> None:
    """Merge saved states, and report on them all."""
    from fastmetrics.io.listing import files_of
    from fastmetrics.loading import load_state

    first, *others = files_of(states) or []
    merged = load_state(first.location, memory=memory, save_state=save_state)
    for file in others:
        other = load_state(file.location, memory=memory)
        try:
            merged.merge(other)
        except InputError as error:
            raise InputError(f"{file}: {error}") from None
    deliver(merged.evaluate(partial=partial), **outputs)


def _list_flags(options: type[ListOptions]) -> list[click.Parameter]:
    flags = [flag(entry) for entry in declared(options) if entry.name not in options.only_for_reports]
    return [
        *flags,
        click.Option(["--out"], type=click.Path(dir_okay=False), help="Write the list to this Parquet file."),
    ]


@click.command(params=_list_flags(NearestOptions))
@click.argument("gallery")
@click.argument("probes")
def nearest(gallery: str, probes: str, out: str | None, **given: Any) -> None:
    """List each probe's exact nearest gallery rows.

    An input is a file, a folder, or a glob in quotes.
    """
    from fastmetrics.face.nearest.evaluator import nearest

    _deliver_list("nearest", lambda: nearest(gallery, probes, **set_options(given)), out)


@click.command(params=_list_flags(ClosePairsOptions))
@click.argument("embeddings")
def close_pairs(embeddings: str, out: str | None, **given: Any) -> None:
    """List every pair above a threshold: duplicates, or leaks between sets.

    An input is a file, a folder, or a glob in quotes.
    """
    from fastmetrics.face.close_pairs.evaluator import close_pairs

    _deliver_list("close-pairs", lambda: close_pairs(embeddings, **set_options(given)), out)


def _deliver_list(title: str, make: Callable[[], Any], out: str | None) -> None:
    import pyarrow.parquet as pq

    from fastmetrics.io.files import writing
    from fastmetrics.report.display import excerpt, renderable

    if out:
        _require_parquet(out, "--out")
    table = make()
    counts = ", ".join(f"{name.decode()} {int(count):,}" for name, count in table.schema.metadata.items())
    show(renderable(title, [excerpt("rows", table)], [f"The list has {len(table):,} rows. Inputs: {counts}."]))
    if out:
        with writing(out) as file:
            pq.write_table(table, file)


def _require_parquet(path: str, parameter: str) -> None:
    if not path.lower().endswith((".parquet", ".pq")):
        raise click.BadParameter("it must end in .parquet", param_hint=parameter)


COMMANDS = [close_pairs, convert, demo, figures, info, merge, nearest, warmup]

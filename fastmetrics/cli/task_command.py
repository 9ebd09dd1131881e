"""A task's command, derived from its options."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fastmetrics.core.declaring import Declared, Source, declared
from fastmetrics.tasks import Task

if TYPE_CHECKING:
    from fastmetrics.report.report import Report


def task_command(name: str, task: Task) -> click.Command:
    def run(as_json: bool, out: Path | None, html: Path | None, pictures: Path | None, **given: Any) -> None:
        inputs = [given.pop(input_name) for input_name in task.inputs]
        if pictures and not html:
            raise click.UsageError("--pictures are shown on a page. Add --html.")
        report = task.run(*inputs, **set_options(given))
        names = " and ".join(Path(str(source).partition("?")[0]).name for source in inputs)
        deliver(report, as_json, out, html, title=f"{name.capitalize()} of {names}", pictures=pictures)

    parameters = [*(click.Argument([n]) for n in task.inputs), *map(flag, declared(task.options)), *output_flags()]
    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    parameters.append(click.Option(["--pictures"], type=folder, help="The images, to show the worst on the page."))
    text = f"{task.summary}\n\nAn input is a file, a folder, or a glob in quotes."
    return click.Command(name, callback=run, params=parameters, help=text, short_help=task.summary)


def set_options(given: dict[str, Any]) -> dict[str, Any]:
    """The flags that the user gave."""
    return {option: value for option, value in given.items() if value not in (None, ())}


def output_flags() -> list[click.Parameter]:
    folder = click.Path(file_okay=False, path_type=Path)
    return [
        click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object in place of tables."),
        click.Option(["--out"], type=folder, help="Write report.json and every table (Parquet) to this folder."),
        click.Option(["--html"], type=click.Path(dir_okay=False, path_type=Path), help="Write a page with plots."),
    ]


def deliver(
    report: "Report", as_json: bool = False, out: Path | None = None, html: Path | None = None, **page: Any
) -> None:
    """Print before writing, so that a full disk does not cost the result. Nor does a closed pipe cost the files."""
    try:
        if as_json:
            click.echo(report.to_json())
        else:
            show(report)
    finally:
        if out:
            report.write(out)
        if html:
            report.write_html(html, **page)


def show(drawing: Any) -> None:
    from rich.console import Console

    from fastmetrics.report.display import plain

    console = Console()
    if console.is_terminal:
        console.print(drawing)
    else:
        click.echo(plain(drawing))


def flag(option: Declared) -> click.Option:
    """Flags default to None, which leaves the default to the options themselves."""
    name = "--" + option.name.replace("_", "-")
    if option.item is bool:
        return click.Option(
            [f"{name}/--no-{name[2:]}" if option.default else name], is_flag=True, default=None, help=option.help
        )
    kind: Any = str
    if option.choices:
        kind = click.Choice(option.choices)
    elif option.plain_type in (int, float):
        kind = option.plain_type
    is_source = option.item is Source
    return click.Option(
        [name],
        type=kind,
        multiple=True,
        callback=None if option.many or is_source else _once,
        metavar="PATH" if is_source else None,
        help=option.help + (" Repeatable." if option.many else "") + option.default_text,
    )


def _once(context: click.Context, parameter: click.Parameter, values: tuple[Any, ...]) -> Any:
    """Click would silently keep the last."""
    if len(values) > 1:
        raise click.BadParameter("it takes one value, but is given more than once.")
    return values[0] if values else None

"""Self-contained HTML pages, from the files in `templates`. Their policy lets them fetch nothing."""

import base64
import functools
import hashlib
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any, NamedTuple, Self

import jinja2
import pyarrow as pa
from markupsafe import Markup

from fastmetrics.core.declaring import FilePath
from fastmetrics.core.errors import printable
from fastmetrics.report import plots
from fastmetrics.report.display import Grid, cell
from fastmetrics.report.outline import Headline, Terms, interval_of, worst_confusions
from fastmetrics.report.pictures import Gallery, galleries
from fastmetrics.report.report import Report

_MOST_CELLS = 1_000_000  # of one table
_MOST_WORST_ROWS = 100
_SIZES = {"gallery": "gallery rows", "genuine": "genuine pairs", "impostors": "impostor pairs"} | {
    key: key
    for key in ("rows", "images", "objects", "predictions", "classes", "probes", "embeddings", "identities", "videos")
}
_TABLES = {"fairness": "Fairness", "errors": "Errors by kind", "folds": "Folds"}


class Column(NamedTuple):
    name: str
    title: str = ""
    meaning: str = ""
    is_text: bool = True


class Table(NamedTuple):
    caption: str
    columns: list[Column]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of_grid(cls, grid: Grid) -> Self:
        return cls(grid.caption, [Column(name) for name in grid.header], grid.rows)

    @classmethod
    def of(cls, caption: str, table: pa.Table, terms: Terms) -> Self:
        """Columns that hold nothing are left out."""
        shown = table[: _MOST_CELLS // table.num_columns]
        if len(shown) < len(table):
            caption += f" (the first {len(shown):,} of {len(table):,} rows; `--out` writes them all)"
        columns, cells = [], []
        for place, (name, values) in enumerate(zip(shown.column_names, shown.columns, strict=True)):
            if place and values.null_count == len(values):
                continue
            is_text = not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type))
            is_figure = not is_text and terms.meaning(name)
            columns.append(
                Column(name, terms.title(name), terms.meaning(name), False)
                if is_figure
                else Column(name, is_text=is_text)
            )
            cells.append(["(null)" if value is None and not place else cell(value) for value in values.to_pylist()])
        return cls(caption, columns, list(zip(*cells, strict=True)))


class Plot(NamedTuple):
    name: str
    svg: bytes


class Section(NamedTuple):
    """A report as a page shows it."""

    measured: str
    headlines: list[Headline]
    findings: list[str]
    plots: list[Plot]
    galleries: list[Gallery]
    tables: list[Table]
    notes: list[str]
    options: dict[str, Any]

    @classmethod
    def of(cls, report: Report, *, with_plots: bool = True, pictures: FilePath | None = None) -> Self:
        is_comparison = report.task == "comparison"
        return cls(
            measured="" if is_comparison else _measured(report),
            headlines=report._headlines(),
            findings=report._findings(),
            plots=[Plot(name, plots.svg(report.plot(name))) for name in report.plots if with_plots],
            galleries=galleries(report.tables, pictures) if pictures is not None else [],
            tables=list(map(Table.of_grid, report.grids(_MOST_CELLS))) + list(_changes(report))
            if is_comparison
            else list(_tables(report)),
            notes=report.notes,
            options={name: value for name, value in report.options.items() if value not in (None, [], False)},
        )


def _measured(report: Report) -> str:
    """The sizes of the inputs."""
    sizes = ", ".join(f"{count:,} {_SIZES[key]}" for key, count in report.counts.items() if key in _SIZES)
    skipped = sum(count for key, count in report.counts.items() if "skipped" in key)
    return f"{sizes}; {skipped:,} are skipped" if skipped else sizes


def _tables(report: Report) -> Iterator[Table]:
    terms = report._terms()
    for name, table in sorted(report.tables.items(), key=lambda item: not item[0].startswith("by_")):
        kind, _, subject = name.partition("_")
        if not len(table):
            continue
        if kind == "by":
            yield Table.of(f"By {subject}, worst first", terms.worst_first(table), terms)
        elif kind == "across":
            yield Table.of(f"False matches across {subject}", terms.worst_first(table), terms)
        elif kind == "worst" and name != "worst_boxes":
            yield Table.of(f"Worst {subject}", table[:_MOST_WORST_ROWS], terms)
        elif name == "confusion" and len(confusions := worst_confusions(table)):
            yield Table.of("Confusions, most frequent first", confusions, terms)
        elif name in _TABLES:
            yield Table.of(_TABLES[name], table, terms)
    rows = [
        [key, cell(value), interval_of(key, report.metrics), _explained(key, value, terms)]
        for key, value in report._without_ends().items()
    ]
    yield Table(
        "All figures", [Column("figure"), Column("value", is_text=False), Column("interval"), Column("meaning")], rows
    )


def _explained(key: str, value: float, terms: Terms) -> str:
    figure = terms.figure(key)
    title = f"{terms.title(key)}. " if figure and figure.title else ""
    exact = f" Exactly {value!r}." if "threshold" in key.partition("@")[0] else ""
    return title + terms.meaning(key) + exact


def _changes(comparison: Report) -> Iterator[Table]:
    for name, table in comparison.tables.items():
        if name.startswith("by_"):
            yield Table.of(f"New − old, by {name[3:]}", table, comparison._terms())


@functools.cache
def _templates() -> jinja2.Environment:
    def finalize(value: Any) -> Any:
        return printable(value) if type(value) is str else value

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda data: Markup(base64.b64encode(data).decode())
    script = (resources.files(__package__) / "templates/tables.js").read_text("utf-8")
    templates.globals |= {"script": Markup(script), "script_digest": hashlib.sha256(script.encode()).digest()}
    return templates


def render(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(values).encode(errors="backslashreplace")

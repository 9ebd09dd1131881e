"""A report as tables for people: in a terminal, as plain text, and in a notebook."""

import io
import math
import re
from collections.abc import Mapping
from html import escape
from typing import Any, NamedTuple

import pyarrow as pa

from fastmetrics.core.errors import printable

MOST_ROWS, MOST_COLUMNS = 20, 7


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    caption: str = ""


def grids(metrics: Mapping[str, float], counts: Mapping[str, int], tables: Mapping[str, pa.Table]) -> list[Grid]:
    """Plain metrics; then one grid per kind of operating point, such as "@far="; counts; and slices."""
    points: dict[str, dict[str, dict[str, float]]] = {}
    for key, value in {**metrics, **counts}.items():
        if match := re.fullmatch(r"(.+)@(\w+)=(.+)", key):
            points.setdefault(match[2], {}).setdefault(match[3], {})[match[1]] = value
    found = [_listing("metric", metrics)]
    for kind, columns in points.items():
        for start in range(0, len(columns), MOST_COLUMNS - 2):
            shown = dict(list(columns.items())[start : start + MOST_COLUMNS - 2])
            names = dict.fromkeys(name for column in shown.values() for name in column)
            rows = [[name, *(cell(column.get(name), name) for column in shown.values())] for name in names]
            found.append(Grid([f"at {kind}", *shown], rows))
    found.append(_listing("count", counts))
    found += [excerpt(name, table) for name, table in tables.items() if name.startswith(("by_", "worst"))]
    return [grid for grid in found if grid.rows]


def _listing(title: str, figures: Mapping[str, float]) -> Grid:
    return Grid([title, "value"], [[key, cell(value, key)] for key, value in figures.items() if "=" not in key])


def excerpt(name: str, table: pa.Table) -> Grid:
    shown = table.select(range(min(table.num_columns, MOST_COLUMNS)))[: 5 if name.startswith("worst") else MOST_ROWS]
    rows = [list(map(cell, row)) for row in zip(*(column.to_pylist() for column in shown.columns), strict=True)]
    extent = "" if shown.shape == table.shape else f" (part of {table.num_rows:,} rows × {table.num_columns} columns)"
    return Grid([printable(column) for column in shown.column_names], rows, printable(name) + extent)


def cell(value: Any, name: str = "") -> str:
    if isinstance(value, float):
        if math.isnan(value):
            return "undefined"
        if "threshold" in name:  # unrounded, so that it can be applied as it stands
            return repr(value)
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.3e}"
    return "" if value is None else f"{value:,}" if type(value) is int else printable(str(value))


def renderable(title: str, shown: list[Grid], notes: list[str]) -> Any:
    from rich import box, console, table, text

    parts: list[Any] = [text.Text(title, "bold")]
    for grid in (grid for grid in shown if grid.rows):
        columns = [
            table.Column(text.Text(name), justify="right" if i and _is_numeric(grid, i) else "left", overflow="fold")
            for i, name in enumerate(grid.header)
        ]
        drawn = table.Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for row in grid.rows:
            drawn.add_row(*map(text.Text, row))
        parts += ["", *([text.Text(grid.caption, "italic")] if grid.caption else []), drawn]
    return console.Group(*parts, *[""] * bool(notes), *(text.Text(f"- {printable(note)}") for note in notes))


def _is_numeric(grid: Grid, column: int) -> bool:
    return all(re.fullmatch(r"[-+\d.,e]*|undefined|-?inf", row[column]) for row in grid.rows)


def plain(drawing: Any) -> str:
    from rich.console import Console

    output = io.StringIO()
    Console(file=output, width=120, color_system=None, force_jupyter=False).print(drawing)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def tags(tag: str, items: list[str]) -> str:
    return "".join(f"<{tag}>{escape(item)}</{tag}>" for item in items)


def html_table(grid: Grid) -> str:
    rows = "".join(f"<tr>{tags('td', row)}</tr>" for row in grid.rows)
    return f"<table>{tags('caption', [grid.caption])}<tr>{tags('th', grid.header)}</tr>{rows}</table>"


def html(title: str, shown: list[Grid], notes: list[str]) -> str:
    tables = "".join(map(html_table, shown))
    return f'<div class="tex2jax_ignore">{tags("h3", [title])}{tables}<ul>{tags("li", notes)}</ul></div>'

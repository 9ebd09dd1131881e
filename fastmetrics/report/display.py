"""A report as tables for people: in a terminal, as plain text, and in a notebook."""

import io
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from fastmetrics.core.errors import printable

MOST_ROWS, MOST_COLUMNS = 20, 7
_POINTS_PER_GRID = MOST_COLUMNS - 2
_FIGURES_PER_LINE = 3


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    caption: str = ""


def figure_grids(figures: Mapping[str, float]) -> list[Grid]:
    """A grid for each kind of operating point, such as "@far="; and the other figures, several to a line."""
    plain = [[key, cell(value, key)] for key, value in figures.items() if "=" not in key]
    lines = [list(itertools.chain(*pairs)) for pairs in itertools.batched(plain, _FIGURES_PER_LINE)]
    rows = [line + [""] * (2 * _FIGURES_PER_LINE - len(line)) for line in lines]
    return [*_operating_points(figures), Grid(["figure", "value"] * _FIGURES_PER_LINE, rows)]


def _operating_points(figures: Mapping[str, float]) -> Iterator[Grid]:
    """A key such as "tar@far=0.01" goes in the grid of "far", the column "0.01" and the row "tar"."""
    by_kind: dict[str, dict[str, dict[str, float]]] = {}
    for key, value in figures.items():
        if match := re.fullmatch(r"(.+)@(\w+)=(.+)", key):
            name, kind, point = match.groups()
            by_kind.setdefault(kind, {}).setdefault(point, {})[name] = value
    for kind, by_point in by_kind.items():
        for points in itertools.batched(by_point, _POINTS_PER_GRID):
            columns = [by_point[point] for point in points]
            names = dict.fromkeys(name for column in columns for name in column)
            rows = [[name, *(cell(column.get(name), name) for column in columns)] for name in names]
            yield Grid([f"at {kind}", *points], rows)


def excerpt(name: str, table: pa.Table, most_rows: int = MOST_ROWS) -> Grid:
    shown = table.select(range(min(table.num_columns, MOST_COLUMNS)))[:most_rows]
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
    if value is None:
        return ""
    if type(value) is int:  # not a bool
        return f"{value:,}"
    return printable(str(value))


def renderable(title: str, shown: list[Grid], notes: list[str], answer: Sequence[str] = ()) -> Any:
    from rich.console import Group
    from rich.text import Text

    parts: list[Any] = [Text(title, "bold"), *map(Text, answer)]
    for grid in shown:
        if not grid.rows:
            continue
        parts.append("")
        if grid.caption:
            parts.append(Text(grid.caption, "italic"))
        parts.append(_rich_table(grid))
    if notes:
        parts.append("")
        parts += [Text(f"- {printable(note)}") for note in notes]
    return Group(*parts)


def _rich_table(grid: Grid) -> Any:
    """Cells go in as `Text`, so that brackets in them are not read as markup."""
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(Text(name), justify="right" if i > 0 and _is_numeric(grid, i) else "left", overflow="fold")
        for i, name in enumerate(grid.header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for row in grid.rows:
        table.add_row(*map(Text, row))
    return table


def _is_numeric(grid: Grid, column: int) -> bool:
    return all(re.fullmatch(r"[-+\d.,e]*|undefined|-?inf", row[column]) for row in grid.rows)


def plain(drawing: Any) -> str:
    from rich.console import Console

    output = io.StringIO()
    Console(file=output, width=120, color_system=None, force_jupyter=False).print(drawing)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())

"""The report that `compare` gives, and how it is shown."""

import dataclasses
import math
from typing import Any

import pyarrow as pa

from fastmetrics.core.errors import printable
from fastmetrics.report.display import Grid, cell
from fastmetrics.report.outline import Headline
from fastmetrics.report.report import Report

_MOST_HEADLINES = 12  # that are shown; the tables have all
_SHOWN_MOVERS = 10
_SHOWN_CAUSES = 3
UNCLEAR = "no clear change"


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Report):
    """A report of new − old. Its tables are `figures`, `standouts`, `movers` and `by_<column>`."""

    shown: int = 20  # of the classes and slices that stand out, and of the other figures

    @property
    def differs(self) -> bool:
        """Whether anything does, however little."""
        return set(self.tables["figures"]["verdict"].to_pylist()) != {"same"} or len(self.tables["standouts"]) > 0

    def grids(self, most: int | None = None) -> list[Grid]:
        """The headline figures; the classes and slices that stand out; the movers; and whatever else differs."""
        rows = self.tables["figures"].to_pylist()
        others = [row for row in rows if not row["main"] and row["verdict"] != "same"]
        grids = [
            _grid(self._main_rows(), most or _MOST_HEADLINES, ""),
            _grid(self.tables["standouts"].to_pylist(), most or self.shown, "Classes and slices that stand out"),
            _movers_grid(self.tables["movers"][: most or _SHOWN_MOVERS]) if "movers" in self.tables else Grid([], []),
            _grid(others, most or self.shown, "Other figures that differ"),
        ]
        return [grid for grid in grids if grid.rows]

    def _main_rows(self) -> list[dict[str, Any]]:
        rows = self.tables["figures"].to_pylist()
        return [row for row in rows if row["main"] and not (math.isnan(row["old"]) and math.isnan(row["new"]))]

    def _headlines(self) -> list[Headline]:
        rows = {row["figure"]: row for row in self._main_rows()}
        differences = {key: row["difference"] for key, row in rows.items()}
        return [_as_change(headline, rows[headline.key]) for headline in self._terms().headlines(differences)]

    def _findings(self) -> list[str]:
        """The verdict on the first figure, and where the change lies."""
        standouts = self.tables["standouts"].to_pylist()
        others = [row for row in standouts[1:] if row["verdict"] != UNCLEAR]
        return [
            *(_in_words(row) for row in self._main_rows()[:1]),
            *(f"Most of all, {_in_words(row)}" for row in standouts[:1]),
            *(f"Next, {_in_words(row)}" for row in others[: _SHOWN_CAUSES - 1]),
        ]

    def _answer(self) -> list[str]:
        return self._findings()

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {name: table.to_pylist() for name, table in self.tables.items() if name[:3] != "by_"}


def _as_change(headline: Headline, row: dict[str, Any]) -> Headline:
    return headline._replace(
        value=f"+{headline.value}" if row["difference"] > 0 else headline.value,
        interval=_interval(row),
        meaning=f"{row['verdict'].capitalize()}: from {cell(row['old'])} to {cell(row['new'])}.",
    )


def _interval(row: dict[str, Any]) -> str:
    return "" if math.isnan(row["low"]) else f"{cell(row['low'])} to {cell(row['high'])}"


def _in_words(row: dict[str, Any]) -> str:
    verdict = row["verdict"].replace("untested", "with no interval to test it")
    return printable(f"{row['figure']} went from {cell(row['old'])} to {cell(row['new'])}: {verdict}.")


def _grid(rows: list[dict[str, Any]], most: int, caption: str) -> Grid:
    """Of rows of `figures` or `standouts`."""
    are_tested = any(not math.isnan(row["p"]) for row in rows)
    lines = []
    for row in rows[:most]:
        numbers = [row["old"], row["new"], row["difference"]]
        old, new, difference = (cell(int(n) if row["is_count"] and not math.isnan(n) else n) for n in numbers)
        test = [_interval(row), "" if math.isnan(row["p"]) else f"{row['p']:.2g}"]
        lines.append([printable(row["figure"]), old, new, difference, *(test if are_tested else []), row["verdict"]])
    if len(rows) > most:
        caption = f"{caption or 'Main figures'}: the first {most} of {len(rows):,}"
    return Grid(["figure", "old", "new", "difference", *(["interval", "p"] if are_tested else []), ""], lines, caption)


def _movers_grid(movers: pa.Table) -> Grid:
    rows = [list(map(cell, row.values())) for row in movers.to_pylist()]
    return Grid(movers.column_names, rows, "Movers: what accounts for most of the change")

"""A report as its JSON has it. docs/reports.md has the format."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec

from fastmetrics.core.declaring import Declared, declared
from fastmetrics.core.errors import InputError
from fastmetrics.core.figures import Figure
from fastmetrics.report.replicates import Replicates, Sample
from fastmetrics.report.report import FORMAT, Report
from fastmetrics.tasks import TASKS

_Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class StoredReport(msgspec.Struct):
    task: str
    options: dict[str, Any]
    metrics: dict[str, float | None]
    counts: dict[str, _Integer]
    notes: list[str]
    slices: dict[str, dict[str, dict[str, _Integer | float | str | None]]] = {}
    evaluation_set: str | None = None
    replicates: Replicates | None = None
    format: int = FORMAT

    @classmethod
    def of(cls, report: Report) -> Self:
        return msgspec.json.decode(report.to_json(), type=cls)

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

    def sample(self, selector: str) -> Sample | None:
        return self.replicates.samples.get(selector) if self.replicates else None

    def declared_figures(self) -> dict[str, Figure]:
        """By name."""
        task = TASKS[self.task]
        options = task.options(**{name: value for name, value in self.options.items() if name in self._declared()})
        return {figure.name: figure for figure in task.figures(options)}

    def differences(self, other: Self) -> list[str]:
        """The options that keep two reports from being comparable. One that a release lacks cannot differ."""
        harmless = {name for name, entry in self._declared().items() if entry.adds_figures}
        mine = {"task": self.task} | self.options
        theirs = {"task": other.task} | other.options
        return [name for name in mine if name in theirs and name not in harmless and mine[name] != theirs[name]]

    def changed_sizes(self, earlier: Self) -> list[str]:
        """How the counts show two evaluation sets to differ. Rows that were dropped belong to the set."""
        changes = []
        for names in TASKS[self.task].options.sizes_of_set:
            now, before = (sum(side.counts.get(name, 0) for name in names) for side in (self, earlier))
            if now != before:
                changes.append(f"{names[0]} went from {before:,} to {now:,}")
        return changes

    def require_a_task(self) -> None:
        if self.task not in TASKS:
            raise InputError(f"A report of {self.task!r} cannot be compared. Give one of a task, such as detection.")

    def _declared(self) -> dict[str, Declared]:
        return {entry.name: entry for entry in declared(TASKS[self.task].options)}


def read_stored[T](path: Path, kind_of: Callable[[dict[str, Any]], type[T]]) -> T:
    """A JSON file of this project. `kind_of` tells from its fields what it is."""
    try:
        stored = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
        if stored.get("format") != FORMAT:
            raise InputError(
                f"{path} has format {stored.get('format')!r}, not {FORMAT}. Is it from a later fastmetrics?"
            )
        return msgspec.convert(stored, kind_of(stored))
    except (OSError, UnicodeError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path} cannot be read as a run or a report: {error}.") from None

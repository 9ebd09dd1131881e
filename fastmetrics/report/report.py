"""The result of every task."""

import dataclasses
import difflib
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec
import pyarrow as pa

from fastmetrics.core.figures import Figure as Declared
from fastmetrics.core.figures import Selector, flat_names, qualified
from fastmetrics.io.files import writing
from fastmetrics.report import display
from fastmetrics.report.drawing import Chart
from fastmetrics.report.outline import Headline, Terms
from fastmetrics.report.replicates import Replicates
from fastmetrics.report.slices import slice_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMAT = 1
_PRINTED_SLICES = 5
_WRITTEN_AS = "fastmetrics.file"


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """Figures by name. An undefined metric is NaN, and a note says why."""

    task: str
    options: dict[str, Any]
    metrics: dict[str, float]
    counts: dict[str, int]
    tables: dict[str, pa.Table]
    notes: list[str]
    charts: Mapping[str, Chart] = dataclasses.field(default_factory=dict, compare=False)  # its task's
    declared: Callable[[], Sequence[Declared]] = dataclasses.field(
        default=tuple, compare=False, kw_only=True
    )  # its task's figures
    evaluation_set: str | None = None  # a digest of the truth, labels or identities; None if rows were dropped
    replicates: Replicates | None = None

    def __getitem__(self, selector: str) -> float:
        """A metric or a count: `report["rank@1"]`, or for one class or slice `report["rank@1[site=eu]"]`."""
        figures: dict[str, float] = self.metrics | self.counts
        name, column, value = Selector.of(selector)
        if column is not None and value is not None:
            rows = self.slices(column)
            if value not in rows:
                raise KeyError(f"no slice has {column}={value}{_suggestion(value, rows)}")
            figures = rows[value]
        if name not in figures:
            raise KeyError(f"no figure is called {name}{_suggestion(name, figures)}")
        return figures[name]

    def __contains__(self, selector: str) -> bool:
        try:
            return self[selector] is not None
        except KeyError:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        """The names of the metrics and counts, so that `dict(report)` gives them all."""
        return list(self.metrics | self.counts)

    def slices(self, column: str) -> dict[str, dict[str, float]]:
        """The figures for each value of a `by` column, or of "class". Nulls go under "(null)"."""
        if f"by_{column}" not in self.tables:
            raise KeyError(f"the report is not sliced by {column}; set the `by` option")
        table = self.tables[f"by_{column}"]
        return dict(zip(slice_names(table.column(0)), table.remove_column(0).to_pylist(), strict=True))

    def flat(self) -> dict[str, float]:
        """Every defined figure, of classes and slices too, by names that MLflow accepts: `map_at_0.5.class.cat`."""
        figures: dict[str, float] = self.metrics | self.counts
        for column in self._sliced_by:
            for value, row in self.slices(column).items():
                figures |= {f"{key}[{column}={value}]": figure for key, figure in row.items()}
        return flat_names(figures)

    @property
    def _sliced_by(self) -> list[str]:
        return [name.removeprefix("by_") for name in self.tables if name.startswith("by_")]

    def to_json(self) -> str:
        """One strict JSON object. What is not finite becomes null."""
        return json.dumps(_finite({"format": FORMAT, **self._fields()}), indent=2, allow_nan=False)

    def _fields(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("task", "options", "metrics", "counts", "notes")}
        if self._sliced_by:
            fields["slices"] = {column: self.slices(column) for column in self._sliced_by}
        if self.evaluation_set:
            fields["evaluation_set"] = self.evaluation_set
        if self.replicates:
            fields["replicates"] = msgspec.to_builtins(self.replicates)
        return fields

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Write each table as Parquet, then `report.json`, into `folder`. An earlier report's other tables go."""
        import pyarrow.parquet as pq

        tables = {f"{quote(name, safe='@=')}.parquet": table for name, table in self.tables.items()}
        for name, table in tables.items():
            with writing(Path(folder, name)) as file:
                about = {"fastmetrics.format": str(FORMAT), _WRITTEN_AS: name}
                pq.write_table(table.replace_schema_metadata(about), file)
        for path in Path(folder).glob("*.parquet"):
            if path.name not in tables and _is_a_reports_table(path):
                path.unlink(missing_ok=True)
        with writing(Path(folder, "report.json")) as file:
            file.write(self.to_json().encode() + b"\n")

    @property
    def plots(self) -> list[str]:
        """The names that `plot` takes."""
        return [name for name, chart in self.charts.items() if self.tables.get(chart.table) and chart.fits(self)]

    def plot(self, name: str | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """A Matplotlib figure of one of `plots`, by default the first. `fastmetrics.plot` takes several reports."""
        from fastmetrics.report.plots import plot

        return plot({"": self}, name, ax=ax)

    def write_html(
        self, path: str | os.PathLike[str], *, title: str = "", pictures: str | os.PathLike[str] | None = None
    ) -> None:
        """Write one self-contained page. With `pictures`, a folder of the images, it shows the worst cases."""
        from fastmetrics.report import page

        title = title or self.task.capitalize()
        content = page.render("report.html", title=title, section=page.Section.of(self, pictures=pictures))
        with writing(path) as file:
            file.write(content)

    def _terms(self) -> Terms:
        return Terms(self.declared())

    def _headlines(self) -> list[Headline]:
        return self._terms().headlines(self.metrics)

    def _findings(self) -> list[str]:
        return list(self._terms().weak_spots(self.tables, self.metrics))

    def _answer(self) -> list[str]:
        """The lines that a printed report starts with."""
        lines = [
            f"{own.title}: {own.value}" + (f" ({own.interval})" if own.interval else "") for own in self._headlines()
        ]
        return lines + self._findings()

    def _without_ends(self) -> dict[str, float]:
        """The metrics and counts, but for the ends of their intervals."""
        figures: dict[str, float] = self.metrics | self.counts
        ends = {qualified(key, end) for key in figures for end in ("low", "high")}
        return {key: value for key, value in figures.items() if key not in ends}

    def grids(self, most: int | None = None) -> list[display.Grid]:
        """What is printed under the answer. `most` replaces the usual limits on rows."""
        terms = self._terms()
        slices = [
            display.excerpt(f"{name}, worst first", terms.worst_first(table), most or _PRINTED_SLICES)
            for name, table in self.tables.items()
            if name.startswith("by_")
        ]
        return [grid for grid in (*display.figure_grids(self._without_ends()), *slices) if grid.rows]

    def __rich__(self) -> Any:
        return display.renderable(self.task, self.grids(), self.notes, self._answer())

    def __repr__(self) -> str:
        return display.plain(self.__rich__())

    def _repr_html_(self) -> str:
        from fastmetrics.report import page

        return page.render(
            "notebook.html", title=self.task, answer=self._answer(), grids=self.grids(), notes=self.notes
        ).decode()


def _is_a_reports_table(path: Path) -> bool:
    """Whether `write` wrote this file under this name. A user's renamed copy is the user's."""
    import pyarrow.parquet as pq

    try:
        about = pq.read_schema(path).metadata or {}
    except (pa.ArrowException, OSError):
        return False
    return about.get(_WRITTEN_AS.encode()) == path.name.encode() and not path.is_symlink()


def _suggestion(name: str, known: dict[str, Any]) -> str:
    close = difflib.get_close_matches(name, known, cutoff=0.3)
    return f"; the nearest are {', '.join(close)}" if close else ""


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

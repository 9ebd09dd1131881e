"""Quality: how well does a metric agree with people's opinion scores?"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.backlog import Backlog
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source, per_options, takes
from fastmetrics.core.progress import Progress
from fastmetrics.core.rows import Rows, joined, size_of
from fastmetrics.evaluator import Evaluator, Facts
from fastmetrics.io import columns
from fastmetrics.io.arrow import make_table, take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import categories
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.io.state import Record
from fastmetrics.quality.agreement import Agreement, measure
from fastmetrics.quality.options import QualityOptions
from fastmetrics.ranking.order import members
from fastmetrics.ranking.scores import as_floats
from fastmetrics.report.report import Report
from fastmetrics.report.slices import SliceBook, slice_columns, slice_table, unite


class _Held(NamedTuple):
    chunks: list[Rows]
    backlog: Backlog[Rows]
    books: dict[str, SliceBook]  # they only grow, so later parts share them
    dropped: int


class QualityEvaluator(Evaluator[QualityOptions, _Held]):
    """Collects rows through `update`. Ranks need them all, so they are held in memory."""

    task = "quality"
    options_type = QualityOptions

    @takes(QualityOptions)
    def __init__(self, options: QualityOptions) -> None:
        self._begin(options, {})

    def _empty(self) -> _Held:
        return _Held(
            [], Backlog(size_of, joined, 1 << 18), {view: SliceBook() for view in slice_columns(self.options.by)}, 0
        )

    @classmethod
    def peek(cls, source: Source, side: int, options: QualityOptions) -> Iterator[Batch]:
        return batches(source, _request(options), "data")

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: QualityOptions) -> Iterator[Facts]:
        slices = slice_columns(options.by)
        request = Request.of({"mos": Column(options.mos, numeric=True)} | slices, options)
        for batch in batches(inputs[0], request, "data"):
            yield "rows", [columns.numbers(batch, "mos"), *(columns.keys(batch, role) for role in slices)]

    def _extend(self, part: _Held | None, source: Source, progress: Progress) -> _Held:
        options, (chunks, backlog, books, dropped) = self.options, part or self._empty()
        backlog = backlog.copy()

        def checked() -> Iterator[Rows]:
            nonlocal dropped
            for batch in self.peek(source, 0, options):
                wanted = [role for role in batch.columns if role not in books]
                progress.advance(len(batch), batch.done)
                if options.missing == "drop":
                    unusable = np.any([np.isnan(columns.numbers(batch, role)) for role in wanted], axis=0)
                    batch, dropped = batch.filtered(~unusable), dropped + int(unusable.sum())
                if len(batch):
                    slices = {
                        view: (found := categories(batch, view)).translate(book.add(found.keys))
                        for view, book in books.items()
                    }
                    yield {role: _values(batch, role) for role in wanted} | slices

        chunks = chunks + list(backlog.feed(checked()))
        return _Held(chunks, backlog, books, dropped)

    def _report(self, parts: list[_Held]) -> Report:
        options, dropped = self.options, sum(part.dropped for part in parts)
        owned = [(part, rows) for part in parts for rows in part.chunks + part.backlog.rest()]
        if not owned:
            raise InputError("data: there is no usable row. Check the input.")
        rows = joined(
            [{name: column for name, column in own.items() if not name.startswith("by:")} for _, own in owned]
        )
        results = self._measure(rows)
        names = text_array(options.prediction)
        tables = {
            "by_prediction": slice_table(
                "prediction", names, _side_by_side([r.metrics | {"rows": r.counts["rows"]} for r in results])
            )
        }
        tables = tables if len(results) > 1 else {}
        shown = slice(None, None, -(-len(rows["mos"]) // 5000))
        tables["points"] = make_table(
            {"prediction": rows[f"prediction:{options.prediction[0]}"][shown], "mos": rows["mos"][shown]}
        )
        if any(result.parameters for result in results):
            owners = np.repeat(np.arange(len(names)), [len(result.curve[0]) for result in results])
            x, y = map(np.concatenate, zip(*(result.curve for result in results), strict=True))
            tables["mapping"] = slice_table(
                "prediction", names, _side_by_side([result.parameters for result in results])
            )
            tables["curve"] = make_table({"prediction": take(names, owners), "value": x, "mapped": y})
        for view in slice_columns(options.by):
            keys = [part.books[view].keys for part, _ in owned]
            values, places = unite(keys, [np.bincount(own[view]) > 0 for _, own in owned])
            codes = np.concatenate([table[own[view]] for table, (_, own) in zip(places, owned, strict=True)])
            tables[view.replace(":", "_", 1)] = self._sliced(view[3:], values, codes, rows)
        notes = ["`plcc` and `rmse` follow the mapping; all other figures are of the raw predictions. KROCC is tau-b."]
        notes += [
            f"{name}: {note}" if len(results) > 1 else note
            for name, own in zip(options.prediction, results, strict=True)
            for note in own.notes
        ]
        notes += ["Each slice has a mapping of its own; what a slice has too few rows for is undefined."] * bool(
            options.by
        )
        counts = results[0].counts | ({"dropped": dropped} if options.missing == "drop" else {})
        return Report("quality", options.defining(), results[0].metrics, counts, tables, notes)

    def _measure(self, rows: Rows) -> list[Agreement]:
        options = self.options
        return [
            measure(rows["mos"], rows[f"prediction:{name}"], rows.get("mos_ci"), options, options.thread_count)
            for name in options.prediction
        ]

    def _sliced(self, column: str, values: pa.Array, codes: Any, rows: Rows) -> pa.Table:
        figures = []
        for chosen in members(codes, len(values)):
            first, *others = self._measure({name: own[chosen] for name, own in rows.items()})
            figures.append({"rows": len(chosen)} | first.metrics)
            for name, other in zip(self.options.prediction[1:], others, strict=True):
                figures[-1] |= {f"{key}@prediction={name}": value for key, value in other.metrics.items()}
        return slice_table(column, values, _side_by_side(figures))

    def _dump(self, part: _Held) -> Iterator[Record]:
        yield "dropped", part.dropped
        yield from ((view, book.keys) for view, book in part.books.items())
        for rows in part.chunks + part.backlog.rest():
            yield "rows", list(rows)
            yield from rows.items()

    def _load(self, records: Iterator[Record]) -> _Held:
        part = self._empty()._replace(dropped=next(records)[1])
        for book in part.books.values():
            book.add(next(records)[1])
        return part._replace(chunks=[dict(next(records) for _ in names) for _, names in records])


@per_options
def _request(options: QualityOptions) -> Request:
    names = {"mos": options.mos} | {f"prediction:{name}": name for name in options.prediction}
    names |= {"mos_ci": options.mos_ci} if options.mos_ci else {}
    wanted = {role: Column(name, numeric=True) for role, name in names.items()}
    return Request.of(wanted | slice_columns(options.by), options)


def _values(batch: Batch, role: str) -> Any:
    values = as_floats(batch, role).astype(np.float64)
    if not role.startswith("prediction"):  # a prediction may be infinite, as PSNR is for equal images
        for row in np.flatnonzero(np.isinf(values) | ((values < 0) & (role == "mos_ci")))[:1]:
            raise batch.error(role, row, f"{values[row]} is not a possible value. Fix the row.")
    return values


def _side_by_side(records: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.array([record.get(name, np.nan) for record in records]) for name in max(records, key=len)}


@takes(QualityOptions)
def evaluate_quality(data: Source, options: QualityOptions) -> Report:
    """SROCC, KROCC, and PLCC and RMSE before and after mapping predictions onto the opinion scale.

    `data` has the columns `mos` and `prediction`. docs/quality.md defines every figure.

    >>> report = evaluate_quality({"mos": [1, 2, 4, 5], "prediction": [20, 35, 30, 40]}, mapping="linear")
    >>> report["srocc"], report["discordant"]
    (0.8, 1)
    """
    return QualityEvaluator(**options.shared_with(QualityOptions)).evaluate(data)

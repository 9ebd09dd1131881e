"""From all rows to a report."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.resampling import with_intervals
from fastmetrics.core.arrays import Array
from fastmetrics.core.rows import Rows
from fastmetrics.io.arrow import make_table, take, text_array
from fastmetrics.quality.agreement import Agreement, measure
from fastmetrics.quality.figures import figures as declared_figures
from fastmetrics.quality.options import QualityOptions
from fastmetrics.quality.reader import prediction_role
from fastmetrics.quality.replicates import quality_plan
from fastmetrics.ranking.order import members
from fastmetrics.report.evaluation_set import digest_of
from fastmetrics.report.report import Report
from fastmetrics.report.slices import Slicing, slice_table

_MOST_POINTS = 5000  # in the table that the scatter plot shows


def quality_report(rows: Rows, slicings: Mapping[str, Slicing], dropped: int, options: QualityOptions) -> Report:
    agreements = _measure(rows, options)
    tables = _tables(rows, agreements, options)
    for column, slicing in slicings.items():
        tables[f"by_{column}"] = _slice_table(column, slicing, rows, options)

    notes = ["`plcc` and `rmse` follow the mapping; all other figures are of the raw predictions. KROCC is tau-b."]
    for column, agreement in agreements.items():
        prefix = f"{column}: " if len(agreements) > 1 else ""
        notes += [prefix + note for note in agreement.notes]
    if options.by:
        notes.append("Each slice has a mapping of its own; what a slice has too few rows for is undefined.")

    headline = agreements[options.prediction[0]]
    counts = headline.counts | ({"dropped": dropped} if options.missing == "drop" else {})
    digest = None if dropped else digest_of([("rows", [rows["mos"]])])
    report = Report("quality", options.defining(), headline.metrics, counts, tables, notes, evaluation_set=digest)
    if not options.bootstrap:
        return report
    return with_intervals(report, quality_plan(rows, slicings, options), declared_figures(options), options)


def _measure(rows: Rows, options: QualityOptions) -> dict[str, Agreement]:
    """For each column of predictions."""
    return {
        column: measure(rows["mos"], rows[prediction_role(column)], rows.get("mos_ci"), options, options.thread_count)
        for column in options.prediction
    }


def _tables(rows: Rows, by_column: dict[str, Agreement], options: QualityOptions) -> dict[str, pa.Table]:
    names = text_array(list(by_column))
    agreements = list(by_column.values())
    tables = {}
    if len(agreements) > 1:
        figures = [agreement.metrics | {"rows": agreement.counts["rows"]} for agreement in agreements]
        tables["by_prediction"] = slice_table("prediction", names, _as_columns(figures))

    shown = slice(None, None, -(-len(rows["mos"]) // _MOST_POINTS))
    first = rows[prediction_role(options.prediction[0])]
    tables["points"] = make_table({"prediction": first[shown], "mos": rows["mos"][shown]})

    parameters = [agreement.parameters for agreement in agreements]
    if any(parameters):
        tables["mapping"] = slice_table("prediction", names, _as_columns(parameters))
        values, mapped = zip(*(agreement.curve for agreement in agreements), strict=True)
        owners = np.repeat(np.arange(len(names)), [len(points) for points in values])
        curve = {"prediction": take(names, owners), "value": np.concatenate(values), "mapped": np.concatenate(mapped)}
        tables["curve"] = make_table(curve)
    return tables


def _slice_table(column: str, slicing: Slicing, rows: Rows, options: QualityOptions) -> pa.Table:
    records = []
    for chosen in members(slicing.codes, len(slicing.values)):
        agreements = _measure({role: values[chosen] for role, values in rows.items()}, options)
        record = {"rows": len(chosen)} | agreements.pop(options.prediction[0]).metrics
        for name, agreement in agreements.items():
            record |= {f"{key}@prediction={name}": value for key, value in agreement.metrics.items()}
        records.append(record)
    return slice_table(column, slicing.values, _as_columns(records))


def _as_columns(records: list[dict[str, float]]) -> dict[str, Array]:
    return {name: np.array([record.get(name, np.nan) for record in records]) for name in max(records, key=len)}

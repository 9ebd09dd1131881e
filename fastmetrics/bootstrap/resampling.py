"""Running a task's replicates, and adding their intervals to its report."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.draws import DRAWS_PER_HASH, Units, Weights
from fastmetrics.bootstrap.intervals import effective_units, interval
from fastmetrics.core.arrays import Floats, rounded_up
from fastmetrics.core.errors import InputError
from fastmetrics.core.figures import Figure, Selector, qualified
from fastmetrics.core.options import Options
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.arrow import to_arrow, to_numpy
from fastmetrics.report.evaluation_set import Facts, digest_of
from fastmetrics.report.replicates import Replicates, Sample, Shares
from fastmetrics.report.report import Report
from fastmetrics.report.slices import slice_names

_SHARE_OF_MEMORY = 0.2  # for the replicates in hand, and again for their results
_LEAST_MEMORY = 1 << 25
_MOST_AT_ONCE = 512  # replicates, so that a row of weights and its sums stay in the first-level cache
_BYTES_PER_RESULT = 16  # as it comes, and as it is stored


class Replicated(NamedTuple):
    """The figures of one view. Each array is (slices, replicates)."""

    size: Floats  # the weighted number of what the figures divide by, such as objects
    figures: Mapping[str, Floats]


type Views = dict[str, Replicated]
"""By the name of a `by` column, or of the task's own table, with or without its `by_`."""

ALL_ROWS = ""  # the view that has one slice


class Plan(NamedTuple):
    """What a task supplies."""

    units: Units
    weigh: Callable[[Weights], Views]  # as if each unit were repeated so many times. It runs on any thread
    bytes_per_replicate: int = 0  # that `weigh` takes
    pairing: Iterable[Facts] | None = None  # where units are of rows: those, with their labels
    shares: Shares | None = None


def with_intervals(report: Report, plan: Plan, figures: Sequence[Figure], options: Options) -> Report:
    """`report` with replicates and intervals of those of its `figures` that are declared as resampled."""
    resampled = {figure.name: figure for figure in figures if figure.resampled}

    def table_of(view: str) -> str:
        return f"by_{view}" if f"by_{view}" in report.tables else view

    def is_wanted(view: str, key: str) -> bool:
        keys = report.metrics if view == ALL_ROWS else report.tables[table_of(view)].column_names
        return key in keys and Selector(key).name in resampled

    metrics, tables = report.metrics, dict(report.tables)
    samples: dict[str, Sample] = {}
    for view, replicated in _replicated(plan, is_wanted, options).items():
        units = effective_units(replicated.size)
        ends = _Ends(replicated.figures, units, resampled, options.confidence)
        if view == ALL_ROWS:
            values = {key: np.array([value]) for key, value in metrics.items()}
            metrics = {key: float(own[0]) for key, own in ends.added(values).items()}
            selectors = [""]
        elif table_of(view) == view:  # no selector names its rows, so its replicates are not stored
            tables[view] = ends.added_to_table(tables[view])
            continue
        else:
            table = tables[f"by_{view}"]
            tables[f"by_{view}"] = ends.added_to_table(table)
            selectors = [f"[{view}={name}]" for name in slice_names(table.column(0))]
        for key, rows in replicated.figures.items():
            samples |= {key + selector: Sample.of(*own) for selector, *own in zip(selectors, units, rows, strict=True)}

    note = (
        f"The {options.confidence * 100:g}% intervals resample the {plan.units.noun}, {options.bootstrap:,} times. "
        "A figure that rests on only one of them has no interval."
    )
    pairing = None
    if plan.pairing is not None:
        pairing = "" if report.counts.get("dropped") else digest_of(plan.pairing)
    replicates = Replicates(options.seed, pairing, samples, plan.shares)
    return dataclasses.replace(
        report, metrics=metrics, tables=tables, notes=[*report.notes, note], replicates=replicates
    )


def _replicated(plan: Plan, is_wanted: Callable[[str, str], bool], options: Options) -> Views:
    """All replicates, a batch at a time on each thread."""
    count, threads = options.bootstrap, options.thread_count
    budget = max(_SHARE_OF_MEMORY * options.memory_bytes, _LEAST_MEMORY)
    fitting = int(budget / threads / (len(plan.units.keys) + plan.bytes_per_replicate))
    at_once = rounded_up(max(min(fitting, math.ceil(count / threads), _MOST_AT_ONCE), 1), DRAWS_PER_HASH)
    batches = [range(count)[start : start + at_once] for start in range(0, count, at_once)]

    def weigh(batch: range) -> Views:
        views = plan.weigh(plan.units.weights(options.seed, batch))
        return {
            view: Replicated(size, {key: rows for key, rows in figures.items() if is_wanted(view, key)})
            for view, (size, figures) in views.items()
        }

    whole: Views = {}
    for batch, views in zip(batches, ordered_map(weigh, batches, threads), strict=True):
        whole = whole or _room_for(views, count, budget)
        for view, (size, figures) in views.items():
            whole[view].size[:, batch.start : batch.stop] = size
            for key, rows in figures.items():
                whole[view].figures[key][:, batch.start : batch.stop] = rows
    return whole


def _room_for(views: Views, count: int, budget: float) -> Views:
    series = sum(len(size) * (1 + len(figures)) for size, figures in views.values())
    if (needed := _BYTES_PER_RESULT * series * count) > budget:
        raise InputError(
            f"bootstrap: {count:,} replicates of {series:,} figures of classes and slices need a `memory` of "
            f"{needed / _SHARE_OF_MEMORY / 1e6:,.0f} MB. Raise it, slice less, or take fewer replicates."
        )
    return {
        view: Replicated(np.empty((len(size), count)), {key: np.empty((len(size), count)) for key in figures})
        for view, (size, figures) in views.items()
    }


class _Ends(NamedTuple):
    """The ends of the intervals of one view."""

    replicates: Mapping[str, Floats]
    units: Floats
    declared: Mapping[str, Figure]
    confidence: float

    def added(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """Each figure, followed by its ends. These replace any that came from a formula."""
        with_ends: dict[str, Floats] = {}
        for key, own in values.items():
            with_ends.setdefault(key, own)
            if key in self.replicates:
                enveloped = self.declared[Selector(key).name].enveloped
                low, high = interval(own, self.replicates[key], self.units, self.confidence, enveloped=enveloped)
                with_ends |= {qualified(key, "low"): low, qualified(key, "high"): high}
        return with_ends

    def added_to_table(self, table: pa.Table) -> pa.Table:
        """Its first column has the slices' names, and may be called as a figure is."""
        columns = dict(zip(table.column_names[1:], table.columns[1:], strict=True))
        columns = self.added(columns | {key: to_numpy(columns[key].combine_chunks()) for key in self.replicates})
        arrays = [to_arrow(column) if isinstance(column, np.ndarray) else column for column in columns.values()]
        return pa.table([table.column(0), *arrays], names=[table.column_names[0], *columns])

"""From two reports to their differences and verdicts. docs/comparing.md has the definitions."""

import functools
import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.intervals import holm
from fastmetrics.comparing.charts import CHARTS
from fastmetrics.comparing.comparison import UNCLEAR, Comparison
from fastmetrics.comparing.pairing import REORDERED, are_reordered, other_set, paired, seem_unrelated, why_unpaired
from fastmetrics.comparing.stored import StoredReport, read_stored
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.declaring import FilePath
from fastmetrics.core.errors import InputError, listed
from fastmetrics.core.figures import Figure, Selector, qualified
from fastmetrics.core.options import Options
from fastmetrics.io.arrow import make_table, text_array, to_arrow
from fastmetrics.report.report import Report
from fastmetrics.report.slices import slice_table

_MOST_MOVERS = 100


def compare(old: Report | FilePath, new: Report | FilePath, *, confidence: float = 0.95) -> Comparison:
    """What changed from `old` to `new`, which are reports of one evaluation set, or their files or folders.

    The result is a report of differences. If both were made with `bootstrap`, each main figure also has an
    interval and a p-value, such as `map_low`, `map_high` and `map_p`. docs/comparing.md has the details.

    >>> from fastmetrics import evaluate_classification
    >>> old, new = (evaluate_classification({"label": [0, 1, 0, 1], "score": s}) for s in ([3, 2, 1, 4], [1, 3, 2, 4]))
    >>> compare(old, new)["auc"]
    0.25
    """
    return compare_stored(_stored(old), _stored(new), confidence)


def compare_stored(old: StoredReport, new: StoredReport, confidence: float = 0.95) -> Comparison:
    Options(confidence=confidence)  # which checks it
    new.require_a_task()
    if old.task != new.task:
        raise InputError(f"A report of {old.task} cannot be compared with one of {new.task}.")
    if how := other_set(old, new):
        raise InputError(f"The reports are of different evaluation sets ({how}). Evaluate both models on one.")
    return _Comparer(old, new, confidence).report()


def _stored(report: Report | FilePath) -> StoredReport:
    if isinstance(report, Report):
        return StoredReport.of(report)
    path = Path(report).expanduser()
    return read_stored(path / "report.json" if path.is_dir() else path, lambda _: StoredReport)


class _Differences(NamedTuple):
    """Of some figures. Without replicates, the interval and the p-value are NaN."""

    selectors: list[str]
    old: Floats
    new: Floats
    low: Floats
    high: Floats
    p: Floats
    units: Floats

    @property
    def difference(self) -> Floats:
        return np.asarray(self.new - self.old)

    @property
    def weight(self) -> Floats:
        """How much each difference stands out. One in a small slice counts for less, as it is noisier."""
        return np.asarray(np.nan_to_num(np.abs(self.difference)) * np.sqrt(np.maximum(self.units, 1)))

    def take(self, rows: Ints) -> Self:
        return type(self)([self.selectors[row] for row in rows], *(np.take(column, rows) for column in self[1:]))

    def columns(self, key: str, *, tested: bool) -> dict[str, Floats]:
        ends = {"low": self.low, "high": self.high, "p": self.p} if tested else {}
        return {key: self.difference} | {qualified(key, end): values for end, values in ends.items()}


class _Comparer:
    def __init__(self, old: StoredReport, new: StoredReport, confidence: float) -> None:
        self._old = old
        self._new = new
        self._confidence = confidence
        self._old_figures = old.figures()
        self._new_figures = new.figures()
        self._declared = new.declared_figures()
        self._unpaired = why_unpaired(old, new)
        drops = {
            key: (old.counts.get(key, 0), new.counts.get(key, 0))
            for key in old.counts | new.counts
            if key.endswith("dropped")
        }
        self._dropped = ", ".join(
            f"`{key}` was {was:,} and is {now:,}" for key, (was, now) in drops.items() if was or now
        )
        self._drops_differ = any(was != now for was, now in drops.values())

    def report(self) -> Comparison:
        old, new = self._old, self._new
        keys = [key for key in new.metrics | new.counts if key in self._old_figures and not is_derived(key)]
        headline = next(filter(self._is_main, keys), None)
        if headline is None:
            raise InputError("The reports have no main figure in common. Give both the same `rank` or `far`.")
        overall = self._differences(keys)
        metrics: dict[str, float] = {}
        for place, key in enumerate(keys):
            if key in new.metrics:
                columns = overall.take(np.array([place])).columns(key, tested=self._is_tested(key))
                metrics |= {name: float(values[0]) for name, values in columns.items()}
        counts = {key: new.counts[key] - old.counts[key] for key in keys if key in new.counts}

        tables = {"figures": self._table(overall)}
        standouts = []
        for column in (column for column in new.slices if column in old.slices):
            if found := self._by_slice(column):
                tables[f"by_{column}"], own = found
                standouts.append(own)
        tables["standouts"] = self._weightiest_first(standouts)
        if (movers := _movers(old, new)) is not None:
            tables["movers"] = movers
        options = {"task": new.task, "confidence": self._confidence}
        notes = list(self._notes(tables, headline))
        declared = functools.partial(list[Figure], list(self._declared.values()))
        return Comparison("comparison", options, metrics, counts, tables, notes, CHARTS, declared=declared)

    def _is_main(self, selector: str) -> bool:
        figure = self._declared.get(Selector.of(selector).name)
        return figure is not None and figure.resampled

    def _is_tested(self, selector: str) -> bool:
        return not self._unpaired and None not in (self._old.sample(selector), self._new.sample(selector))

    def _differences(self, selectors: list[str]) -> _Differences:
        old, new = (
            np.array([figures.get(selector) for selector in selectors], float)
            for figures in (self._old_figures, self._new_figures)
        )
        estimate = paired(self._old, self._new, selectors, new - old)
        return _Differences(
            selectors, old, new, *estimate.interval(self._confidence), estimate.p_value(), estimate.units
        )

    def _by_slice(self, column: str) -> tuple[pa.Table, _Differences] | None:
        """Every slice's differences, and the standouts: the slices that moved, and the first even if it may be noise.

        Both go by the first main figure, the weightiest difference first.
        """
        old, new = self._old.slices[column], self._new.slices[column]
        names = [name for name in new if name in old]
        keys = [key for name in names[:1] for key in new[name] if key in old[name] and self._is_main(key)]
        if not keys:
            return None
        by_key = {key: self._differences([f"{key}[{column}={name}]" for name in names]) for key in keys}
        leads = by_key[keys[0]]._replace(p=holm(by_key[keys[0]].p))
        is_tested = np.array([self._is_tested(selector) for selector in leads.selectors])
        stands_out = np.where(is_tested, leads.p < 1 - self._confidence, leads.weight > 0)
        order = np.argsort(-leads.weight, kind="stable")
        columns: dict[str, Floats] = {}
        for key, differences in by_key.items():
            columns |= differences.take(order).columns(key, tested=any(map(self._is_tested, differences.selectors)))
        table = slice_table(column, text_array([names[place] for place in order]), columns)
        stands_out[order[0]] |= leads.weight[order[0]] > 0
        return table, leads.take(order[stands_out[order]])

    def _weightiest_first(self, parts: list[_Differences]) -> pa.Table:
        parts = [self._differences([]), *parts]
        order = np.argsort(-np.concatenate([part.weight for part in parts]), kind="stable")
        return pa.concat_tables(map(self._table, parts)).take(to_arrow(order))

    def _table(self, differences: _Differences) -> pa.Table:
        selectors, old, new, low, high, p, _ = differences
        verdicts = [self._verdict(*row) for row in zip(selectors, old.tolist(), new.tolist(), p.tolist(), strict=True)]
        return make_table(
            {
                "figure": text_array(selectors),
                "old": old,
                "new": new,
                "difference": differences.difference,
                "low": low,
                "high": high,
                "p": p,
                "verdict": text_array(verdicts),
                "main": np.array([self._is_main(selector) for selector in selectors], bool),
                "is_count": np.array([selector in self._new.counts for selector in selectors], bool),
            }
        )

    def _verdict(self, selector: str, old: float, new: float, p: float) -> str:
        was, now = (None if math.isnan(value) else value for value in (old, new))
        if was == now:
            return "same"
        way = way_of(was, now, self._declared.get(Selector.of(selector).name))
        if way not in ("better", "worse") or selector in self._new.counts:
            return way
        if self._is_tested(selector) and not p < 1 - self._confidence:
            return UNCLEAR
        if self._drops_differ:
            return f"{way}, on other rows"
        return way if self._is_tested(selector) else f"{way}, untested"

    def _notes(self, tables: Mapping[str, pa.Table], headline: str) -> Iterator[str]:
        old, new = self._old, self._new
        if self._dropped:
            yield f"Rows were dropped, so the figures may be of different rows: {self._dropped}."
        if differing := new.differences(old):
            yield f"The reports differ in `{'`, `'.join(differing)}`, so a figure may not mean the same in both."
        lone = [key for key in self._old_figures.keys() ^ self._new_figures.keys() if self._is_main(key)]
        if lone:
            yield f"These are in only one report, and are not compared: {listed(sorted(lone), 5)}."
        if self._unpaired or not old.replicates or not new.replicates:
            yield f"These differences may be noise. For intervals {self._unpaired}."
            return
        yield f"Intervals are at {self._confidence * 100:g}%, from paired replicates."
        if are_reordered(old, new):
            yield f"The rows differ or are in another order, so they are not paired. {REORDERED}"
        elif seem_unrelated(old, new, headline):
            yield f"The two vary as if they were not paired: the rows may have moved. {REORDERED}"
        if any(name.startswith("by_") for name in tables):
            yield "A class or slice has moved if its p-value holds after Holm's correction for all of its column."
        if "movers" in tables and new.replicates.shares:
            yield f"A mover's effect is on {new.replicates.shares.figure}."


def is_derived(selector: str) -> bool:
    """Whether a figure only describes the noise of another."""
    return Selector.of(selector).name.endswith(("_low", "_high", "_p", "_variance"))


def way_of(was: float | None, now: float | None, figure: Figure | None) -> str:
    """In one word, how a figure that differs has changed."""
    if now is None:
        return "lost"
    if was is None:
        return "new"
    if figure is None or figure.better == "neither" or (figure.better == "far from zero" and was * now < 0):
        return "changed"
    return "better" if figure.direction(was) * (now - was) > 0 else "worse"


def _movers(old: StoredReport, new: StoredReport) -> pa.Table | None:
    """The images, probes or videos whose share of the figure changed most."""
    before, after = (report.replicates.shares if report.replicates else None for report in (old, new))
    if not before or not after or (before.figure, list(before.keys)) != (after.figure, list(after.keys)):
        return None
    effects: dict[tuple[Any, ...], float] = defaultdict(float)
    for shares, sign in ((after, 1), (before, -1)):
        for key, share in zip(zip(*shares.keys.values(), strict=True), shares.numbers.tolist(), strict=True):
            effects[key] += sign * share
    largest = heapq.nlargest(_MOST_MOVERS, (key for key in effects if effects[key]), key=lambda key: abs(effects[key]))
    columns = {}
    for place, name in enumerate(after.keys):
        values = [key[place] for key in largest]
        columns[name] = np.array(values, np.int64) if name == "row" else text_array(values)
    return make_table(columns | {"effect": np.array([effects[key] for key in largest])})

"""From the combined shards to a report. docs/classification.md has the definitions."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from fastmetrics.classification import ranked
from fastmetrics.classification.confusion import Confusion
from fastmetrics.classification.groups import GroupAucs, group_aucs
from fastmetrics.classification.measures import LOSSES, Measures
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.shards import Combined
from fastmetrics.classification.sums import OVERALL, threshold_of
from fastmetrics.core.arrays import Array, Floats
from fastmetrics.core.errors import InputError
from fastmetrics.core.figures import spell
from fastmetrics.core.rows import joined
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.arrow import make_table, take, text_array
from fastmetrics.io.spelling import look_alike_notes
from fastmetrics.ranking.curve import Curve
from fastmetrics.ranking.runs import Ranking
from fastmetrics.report.calibration import BINS, reliability_table
from fastmetrics.report.evaluation_set import digest_of
from fastmetrics.report.report import Report
from fastmetrics.report.slices import ratio, slice_table

_BYTES_PER_CELL = 128  # of all the arrays that have a value for each slice and class


class Reporter:
    """A figure is an array with a value for each slice of a view. The view `OVERALL` has one slice."""

    def __init__(self, data: Combined, options: ClassificationOptions) -> None:
        self._data = data
        self._options = options
        self._classes = len(data.names["class"])
        self._is_binary = data.layout.kind == "binary"
        self._single_label = data.layout.is_single_label
        cells = max(len(sums.totals["rows"]) for sums in data.sums.values()) * self._classes
        if _BYTES_PER_CELL * cells > max(options.memory_bytes, 1 << 28):
            raise InputError(f"Slices × classes make {cells:,} cells, too many for `memory`. Raise it, or slice less.")
        self._confusion = {
            view: Confusion.of(sums, self._classes, single=self._single_label) for view, sums in data.sums.items()
        }

        self._flags = data.flags
        self._undecided = data.is_undecided(options)
        self._ranked = self._rank_each_class()
        self._pooled = self._rank_pooled() if len(data.rankings) > 1 else None
        self._overall = self._measures(OVERALL)
        self.groups = None
        if options.group:
            self.groups = group_aucs(data.rankings.first(), len(data.names["group"]), options)

    def _measures(self, view: str) -> Measures:
        of_classes = {code: own.figures[view] for code, own in self._ranked.items()}
        pooled = self._pooled.figures[view] if self._pooled else None
        return Measures(
            self._data, self._options, self._confusion[view], self._data.sums[view].totals, of_classes, pooled
        )

    def _rank_each_class(self) -> dict[int, ranked.Ranked]:
        """Each class that has scores, against the rest."""
        data, options = self._data, self._options
        codes = data.ranked_classes

        def measure(job: tuple[int, Ranking]) -> ranked.Ranked:
            code, ranking = job
            return ranked.measure(
                ranking,
                {view: confusion.of_class(code) for view, confusion in self._confusion.items()},
                options,
                threads=max(options.thread_count // len(codes), 1),
                thorough=code == data.positive,
                curve_points=max(options.curve_points // len(codes), 8),
            )

        jobs = zip(codes, data.rankings, strict=True)
        return dict(zip(codes, ordered_map(measure, jobs, options.thread_count), strict=True))

    def _rank_pooled(self) -> ranked.Ranked:
        """All (row, class) pairs as one ranking, for the micro averages."""
        views = {view: confusion.pooled() for view, confusion in self._confusion.items()}
        ranking = self._data.rankings.pooled
        return ranked.measure(ranking, views, self._options, threads=self._options.thread_count)

    def report(self) -> Report:
        options = self._options
        metrics = {name: float(values[0]) for name, values in self._overall.figures().items()}
        counts = self._counts()
        if options.versus:
            metrics |= ranked.paired_test(self._data.rankings.first(), metrics["auc"], options)
        if groups := self.groups:
            metrics["group_auc"] = groups.mean
            counts |= _group_counts(groups)
        tables = self._tables()
        notes = [*self._notes_on_reading(), *self._notes_on_figures(metrics), *self._notes_on_omissions(counts)]
        return Report(
            "classification", options.defining(), metrics, counts, tables, notes, evaluation_set=self._digest()
        )

    def _digest(self) -> str | None:
        """Rows stream, so the set is known by each class's support."""
        if self._data.dropped:
            return None
        [support] = self._confusion[OVERALL].support
        present = np.flatnonzero(support)
        rounded = text_array([f"{weight:.9g}" for weight in support[present]])
        return digest_of([("classes", [take(self._data.names["class"], present), rounded])])

    def _counts(self) -> dict[str, int]:
        data = self._data
        counts = {"rows": int(data.sums[OVERALL].totals["rows"][0])}
        if self._options.missing == "drop":
            counts["dropped"] = data.dropped
        if self._options.ignore is not None:
            counts["ignored"] = data.ignored
        if data.positive is None:
            counts["classes"] = self._classes
        elif not self._options.weight:
            confusion = self._confusion[OVERALL].of_class(data.positive)
            counts["positives"] = int(confusion.support[0])
            counts["negatives"] = int(confusion.fp[0] + confusion.tn[0])
            if not self._undecided:
                counts |= {name: int(cell[0]) for name, cell in confusion._asdict().items()}
        return counts

    def _tables(self) -> dict[str, pa.Table]:
        tables = {}
        if self._single_label and not self._undecided:
            tables["confusion"] = self._confusion_table()
        if not self._is_binary:
            tables["by_class"] = self._class_table()
        if curves := {code: of_class.curve for code, of_class in self._ranked.items() if of_class.curve}:
            tables["roc"] = self._curve_table(curves, roc_points)
            tables["pr"] = self._curve_table(curves, pr_points)
        if self._overall.is_calibrated:
            totals = self._data.sums[OVERALL].totals
            sums = [[totals[f"bin {index}:{k}"][0] for index in range(3)] for k in range(self._options.bins or BINS)]
            tables["reliability"] = reliability_table(np.array(sums))
        for column in self._options.by:
            view = f"by:{column}"
            figures = {"rows": self._data.sums[view].totals["rows"].astype(np.int64)} | self._measures(view).figures()
            tables[f"by_{column}"] = slice_table(column, self._data.names[view], figures)
        return tables

    def _confusion_table(self) -> pa.Table:
        classes = self._data.names["class"]
        cells = self._data.sums[OVERALL].cells
        names = {"truth": take(classes, cells.truth), "prediction": take(classes, cells.prediction)}
        return make_table(names | {"count": self._amounts(cells.weight)})

    def _class_table(self) -> pa.Table:
        confusion = self._confusion[OVERALL]
        figures = {"support": self._amounts(confusion.support)}
        figures |= self._overall.per_class()
        figures |= self._overall.if_decided(confusion.error_rates())
        if not self._undecided:
            figures |= {name: self._amounts(cell) for name, cell in confusion._asdict().items()}
        return slice_table("class", self._data.names["class"], {name: values[0] for name, values in figures.items()})

    def _curve_table(self, curves: dict[int, Curve], points: Callable[[Curve], dict[str, Floats]]) -> pa.Table:
        parts = [points(curve) for curve in curves.values()]
        if not self._pooled:
            return make_table(joined(parts))
        codes = np.repeat(list(curves), [len(part["threshold"]) for part in parts])
        return make_table({"class": take(self._data.names["class"], codes)} | joined(parts))

    def _amounts(self, values: Floats) -> Array:
        """Sums of weights as they are, and counts of rows as integers."""
        return values if self._options.weight else values.astype(np.int64)

    def _notes_on_reading(self) -> Iterator[str]:
        """What the labels and scores were taken to be."""
        data = self._data
        layout = f"The rows have {data.layout}."
        if data.positive is None:
            yield layout
        else:
            yield f"{layout} The positive class is {data.names['class'][data.positive].as_py()!r}."
        if self._undecided:
            yield "Threshold figures are undefined: scores lie outside [0, 1]. Set `threshold`."
        elif data.layout.is_thresholded:
            yield f"A row is predicted positive when its score ≥ {spell(float(threshold_of(self._options)))}."
        elif data.layout.width:
            yield "The predicted class is the first with the highest score."
        if "logit_rows" in self._flags:
            yield "The scores are logits. AUC and AP rank their softmax, and thresholds are its log-odds."

    def _notes_on_figures(self, metrics: dict[str, float]) -> Iterator[str]:
        """Which figures are undefined and why, and the conventions of some others."""
        one_class = self._data.positive is not None and not self._confusion[OVERALL].support.all()
        if one_class:
            yield "Only one class occurs, so AUC and every other figure that needs both is undefined."
        if math.isnan(metrics.get("brier", 0)):
            yield "Log loss and Brier score are undefined: the scores are not probabilities."
        elif "clipped" in self._flags:
            yield "Log loss takes a true class's probability under 2⁻⁵² as 2⁻⁵²."
        if "auc_low" in metrics and not self._options.bootstrap:
            yield f"Intervals of AUC are DeLong's, at {self._options.confidence * 100:g}%."
        if self._undecided:
            return
        undefined = [name for name, value in metrics.items() if math.isnan(value) and name not in LOSSES]
        if undefined and not one_class:
            yield f"Undefined, for want of rows to divide by or to reach: {', '.join(undefined)}."
        if not self._is_binary:
            for name, values in self._overall.per_class().items():
                if classes := np.isnan(values).sum():
                    treatment = "take 0" if self._overall.undefined_is_zero(name) else "skip them"
                    yield f"{name} is undefined for {classes:,} classes; means {treatment}."

    def _notes_on_omissions(self, counts: dict[str, int]) -> Iterator[str]:
        """What was left out, and classes that may have been kept apart by mistake."""
        if any(of_class.curve and of_class.curve.thinned for of_class in self._ranked.values()):
            yield "The curves are thinned for output, each point being exact. The figures use every score."
        if counts.get("groups_skipped"):
            yield f"Group AUC skips {counts['groups_skipped']:,} groups that have one class."
        if self._data.dropped:
            yield f"{self._data.dropped:,} rows with a null or NaN were dropped."
        if not self._is_binary:
            yield from look_alike_notes(self._data.names["class"])


def _group_counts(groups: GroupAucs) -> dict[str, int]:
    has_rows = groups.weight > 0
    return {"groups": int(has_rows.sum()), "groups_skipped": int(np.isnan(groups.auc[has_rows]).sum())}


def roc_points(curve: Curve) -> dict[str, Floats]:
    tp, fp = np.append(0, curve.tp), np.append(0, curve.fp)
    return {"threshold": np.append(np.inf, curve.threshold), "fpr": ratio(fp, fp[-1]), "tpr": ratio(tp, tp[-1])}


def pr_points(curve: Curve) -> dict[str, Floats]:
    recall = ratio(curve.tp, curve.tp.max(initial=0))
    return {"threshold": curve.threshold.astype(float), "precision": curve.tp / (curve.tp + curve.fp), "recall": recall}

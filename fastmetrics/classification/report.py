"""From the combined shards to a report. docs/classification.md has the definitions."""

import math

import numpy as np
import pyarrow as pa

from fastmetrics.classification import ranked
from fastmetrics.classification.confusion import Confusion, defined_mean
from fastmetrics.classification.findings import Combined
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.sums import OVERALL
from fastmetrics.core.arrays import Array, Floats
from fastmetrics.core.errors import InputError
from fastmetrics.core.threads import ordered_map
from fastmetrics.io.arrow import make_table, take
from fastmetrics.io.spelling import look_alike_notes
from fastmetrics.ranking.curve import Curve
from fastmetrics.ranking.runs import Ranking
from fastmetrics.report.report import Report, spell
from fastmetrics.report.slices import ratio, slice_table


class Reporter:
    def __init__(self, data: Combined, options: ClassificationOptions) -> None:
        self._data, self._options = data, options
        self._classes = len(data.names["class"])
        self._single = data.layout.kind != "multi-label"
        cells = max(len(sums.totals["rows"]) for sums in data.sums.values()) * self._classes
        if 128 * cells > max(options.memory_bytes, 1 << 28):
            raise InputError(f"Slices × classes make {cells:,} cells, too many for `memory`. Raise it, or slice less.")
        self._counts = {
            view: Confusion.of(sums, self._classes, single=self._single) for view, sums in data.sums.items()
        }

        self._flags = {name for name, total in data.sums[OVERALL].totals.items() if total[0]}
        self._thresholded = data.layout.width == 1 or (data.layout.width > 1 and not self._single)
        self._undecided = self._thresholded and options.threshold is None and "outside_unit" in self._flags
        self._ranked = self._rank()
        self._pooled = None
        if len(data.rankings) > 1:
            views = {view: counts.pooled() for view, counts in self._counts.items()}
            self._pooled = ranked.measure(Ranking.union(data.rankings), views, options, threads=options.thread_count)

    def _rank(self) -> dict[int, ranked.Ranked]:
        """Each class that has scores, against the rest."""
        data, options = self._data, self._options
        codes = [1] if len(data.rankings) == 1 else range(len(data.rankings))

        def measure(job: tuple[int, Ranking]) -> ranked.Ranked:
            return ranked.measure(
                job[1],
                {view: counts.of_class(job[0]) for view, counts in self._counts.items()},
                options,
                threads=max(options.thread_count // len(codes), 1),
                thorough=job[0] == data.positive,
                curve_points=max(options.curve_points // len(codes), 8),
                groups=len(data.names.get("group", ())),
            )

        jobs = zip(codes, data.rankings, strict=True)
        return dict(zip(codes, ordered_map(measure, jobs, options.thread_count), strict=True))

    def report(self) -> Report:
        data, options = self._data, self._options
        metrics = {name: float(values[0]) for name, values in self._figures(OVERALL).items()}
        counts = {"rows": int(data.sums[OVERALL].totals["rows"][0])}
        counts |= {"dropped": data.dropped} if options.missing == "drop" else {}
        if data.positive is None:
            counts["classes"] = self._classes
        elif not options.weight:
            own = self._counts[OVERALL].of_class(data.positive)
            counts |= {"positives": int(own.support[0]), "negatives": int(own.fp[0] + own.tn[0])}
            counts |= {} if self._undecided else {name: int(cell[0]) for name, cell in own._asdict().items()}
        if options.versus:
            metrics |= ranked.paired_test(data.rankings[0], metrics["auc"], options)
        if options.group and (groups := self._ranked[1].groups):
            metrics["group_auc"] = float(defined_mean(groups.auc, groups.positives + groups.negatives))
            present = groups.positives + groups.negatives > 0
            counts |= {"groups": int(present.sum()), "groups_skipped": int(np.isnan(groups.auc[present]).sum())}
        return Report(
            "classification", options.defining(), metrics, counts, self._tables(), self._notes(metrics, counts)
        )

    def _decided(self, figures: dict[str, Floats]) -> dict[str, Floats]:
        return {name: values * np.nan for name, values in figures.items()} if self._undecided else figures

    def _per_class(self, view: str) -> dict[str, Floats]:
        figures = self._decided(self._counts[view].retrieval(self._options.beta))
        for name in ("auc", "ap") if self._pooled else ():
            figures[name] = np.stack([own.figures[view][name] for own in self._ranked.values()], axis=1)
        return figures

    def _figures(self, view: str) -> dict[str, Floats]:
        data, options, counts, totals = self._data, self._options, self._counts[view], self._data.sums[view].totals
        ordered = dict(self._ranked[data.positive].figures[view]) if data.positive in self._ranked else {}
        figures = {name: ordered.pop(name) for name in ("auc", "ap") if ordered}
        if self._single:
            decided = counts.agreement()
        else:
            errors = ratio(counts.pooled().fp + counts.pooled().fn, totals["weight"] * self._classes)
            decided = {"accuracy": ratio(totals["accuracy"], totals["weight"]), "hamming_loss": errors}
        if data.positive is not None:
            own = counts.of_class(data.positive)
            decided = {"accuracy": decided["accuracy"]} | own.retrieval(options.beta) | own.error_rates() | decided
        figures |= self._decided(decided)
        figures |= {f"accuracy@{k}": ratio(totals[f"accuracy@{k}"], totals["weight"]) for k in options.top_k}
        if data.layout.kind != "binary":
            micro = self._decided(counts.pooled().retrieval(options.beta))
            micro |= self._pooled.figures[view] if self._pooled else {}
            for name, values in self._per_class(view).items():
                if options.zero_division == "zero" and name not in ("auc", "ap") and not self._undecided:
                    values = np.nan_to_num(values)
                figures[f"{name}_macro"] = defined_mean(values, np.ones_like(values))
                figures[f"{name}_micro"] = micro[name]
                figures[f"{name}_weighted"] = defined_mean(values, counts.support)
        if self._single and data.layout.width:
            probable = not self._flags & {"outside_unit", "not_normalised"}
            for name in ("log_loss", "brier"):
                figures[name] = ratio(totals[name], totals["weight"]) if probable else totals["weight"] * np.nan
        return figures | ordered

    def _amounts(self, values: Floats) -> Array:
        return values if self._options.weight else values.astype(np.int64)

    def _tables(self) -> dict[str, pa.Table]:
        data, classes = self._data, self._data.names["class"]
        tables = {}
        if self._single and not self._undecided:
            cells = data.sums[OVERALL].cells
            names = {"truth": take(classes, cells.truth), "prediction": take(classes, cells.prediction)}
            tables["confusion"] = make_table(names | {"count": self._amounts(cells.weight)})
        if data.layout.kind != "binary":
            counts = self._counts[OVERALL]
            figures = {"support": self._amounts(counts.support)} | self._per_class(OVERALL)
            figures |= self._decided(counts.error_rates())
            figures |= {} if self._undecided else {name: self._amounts(cell) for name, cell in counts._asdict().items()}
            tables["by_class"] = slice_table("class", classes, {name: values[0] for name, values in figures.items()})
        if curves := {code: own.curve for code, own in self._ranked.items() if own.curve}:
            for name, points in (("roc", roc_points), ("pr", pr_points)):
                parts = [points(curve) for curve in curves.values()]
                joined = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
                owner = np.repeat(list(curves), [len(part["threshold"]) for part in parts])
                tables[name] = make_table(({"class": take(classes, owner)} if self._pooled else {}) | joined)
        for column in self._options.by:
            view = f"by:{column}"
            figures = {"rows": data.sums[view].totals["rows"].astype(np.int64)} | self._figures(view)
            tables[f"by_{column}"] = slice_table(column, data.names[view], figures)
        return tables

    def _notes(self, metrics: dict[str, float], counts: dict[str, int]) -> list[str]:
        data, options, classes = self._data, self._options, self._data.names["class"]
        notes = [f"The rows have {data.layout}."]
        one_class = False
        if data.positive is not None:
            notes[0] += f" The positive class is {classes[data.positive].as_py()!r}."
            one_class = not self._counts[OVERALL].support.all()
        if self._undecided:
            notes.append("Threshold figures are undefined: scores lie outside [0, 1]. Set `threshold`.")
        elif self._thresholded:
            cut = 0.5 if options.threshold is None else options.threshold
            notes.append(f"A row is predicted positive when its score ≥ {spell(cut)}.")
        elif data.layout.width:
            notes.append("The predicted class is the first with the highest score.")
        if "logit_rows" in self._flags:
            notes.append("The scores are logits. AUC and AP rank their softmax, and thresholds are its log-odds.")
        if one_class:
            notes.append("Only one class occurs, so AUC and every other figure that needs both is undefined.")
        if math.isnan(metrics.get("brier", 0)):
            notes.append("Log loss and Brier score are undefined: the scores are not probabilities.")
        elif "clipped" in self._flags:
            notes.append("Log loss takes a true class's probability under 2⁻⁵² as 2⁻⁵².")
        if "auc_low" in metrics:
            notes.append(f"Intervals of AUC are DeLong's, at {options.confidence * 100:g}%.")
        if not one_class and not self._undecided:
            undefined = [
                name for name, value in metrics.items() if math.isnan(value) and name not in ("log_loss", "brier")
            ]
            notes += [f"Undefined, for want of rows to divide by or to reach: {', '.join(undefined)}."] * bool(
                undefined
            )
        if data.layout.kind != "binary" and not self._undecided:
            for name, values in self._per_class(OVERALL).items():
                if missing := np.isnan(values).sum():
                    zero = options.zero_division == "zero" and name not in ("auc", "ap")
                    notes.append(
                        f"{name} is undefined for {missing:,} classes; means {'take 0' if zero else 'skip them'}."
                    )
        if any(own.curve and own.curve.thinned for own in self._ranked.values()):
            notes.append("The curves are thinned for output, each point being exact. The figures use every score.")
        if counts.get("groups_skipped"):
            notes.append(f"Group AUC skips {counts['groups_skipped']:,} groups that have one class.")
        notes += [f"{data.dropped:,} rows with a null or NaN were dropped."] * bool(data.dropped)
        return notes + (look_alike_notes(classes) if data.layout.kind != "binary" else [])


def roc_points(curve: Curve) -> dict[str, Floats]:
    tp, fp = np.append(0, curve.tp), np.append(0, curve.fp)
    return {"threshold": np.append(np.inf, curve.threshold), "fpr": ratio(fp, fp[-1]), "tpr": ratio(tp, tp[-1])}


def pr_points(curve: Curve) -> dict[str, Floats]:
    recall = ratio(curve.tp, curve.tp.max(initial=0))
    return {"threshold": curve.threshold.astype(float), "precision": curve.tp / (curve.tp + curve.fp), "recall": recall}

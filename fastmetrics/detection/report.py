"""From each class's results to a report. docs/detection.md has the definitions."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.figures import spell
from fastmetrics.detection.calibration import Calibration
from fastmetrics.detection.errors import ErrorAnalysis
from fastmetrics.detection.geometry import named_area_ranges
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.truth import FLAGS, Truth
from fastmetrics.io.arrow import make_table, text_array
from fastmetrics.io.spelling import look_alike_notes
from fastmetrics.matching.accumulate import ClassResults
from fastmetrics.matching.figures import class_means, pr_table, precision_figures
from fastmetrics.matching.rules import NO_CAP, Rules
from fastmetrics.matching.whole_curves import FALSE_POSITIVES_PER_IMAGE
from fastmetrics.report.report import Report
from fastmetrics.report.slices import Slicing, ratio, slice_table

_HEADLINES: Sequence[str] = ("map", "map@0.5", "map@0.75")
# What a note says after each count that is not 0.
_REMARKS = {
    "images_without_predictions": "images have no prediction. If that is a surprise, a shard may be missing.",
    "duplicates": "predictions repeat another exactly. If that is a surprise, a shard may be doubled.",
    "capped": "predictions are past the cap, and left out.",
    "unknown_class": "predictions are of a class that the truth lacks, and left out.",
    "outside_subset": "predictions are on images outside the subset, and left out.",
    "dropped": "unusable rows were dropped.",
}


class Reporter:
    def __init__(self, truth: Truth, slices: Mapping[str, Slicing], rules: Rules, options: DetectionOptions) -> None:
        self._truth = truth
        self._slices = slices
        self._rules = rules
        self._options = options
        self._thresholds = np.array(options.iou) if options.iou else rules.thresholds  # as given, to name the figures

    def report(
        self, results: Mapping[str, ClassResults], seen: Counter[str], analyses: Sequence[ErrorAnalysis | Calibration]
    ) -> Report:
        """`results` has those of all images under "class", and those of each `by` column's slices under its name."""
        overall = results["class"]
        names = self._class_names()
        figures = self.per_class(overall)
        outcomes = _outcomes(overall)
        totals = {name: int(values.sum()) for name, values in outcomes.items()}
        metrics = {name: float(values[0]) for name, values in class_means(figures, overall, 1).items()}
        metrics |= {name: float(value) for name, value in _rates(**totals).items()}
        counts = self._counts(overall, seen) | totals
        notes = self._notes(metrics, counts) + look_alike_notes(names)

        by_class = {"objects": overall.objects[:, 0]} | figures | _rates(**outcomes) | outcomes | _best_f1(overall)
        tables = {
            "by_class": slice_table("class", names, by_class).append_column("id", self._truth.classes.ids),
            "pr": pr_table(overall, names, self._thresholds, self._rules.recalls),
        }
        if overall.miss_rates is not None:
            rates = ratio(np.nansum(overall.miss_rates, axis=0), counts["classes"])
            tables["miss_rate"] = make_table({"fppi": FALSE_POSITIVES_PER_IMAGE, "miss_rate": rates})
        for column, slices in self._slices.items():
            means = class_means(self.per_class(results[column]), results[column], len(slices.values))
            images = np.bincount(slices.codes)
            tables[f"by_{column}"] = slice_table(column, slices.values, {"images": images} | means)

        for analysis in analyses:
            breakdown = analysis.breakdown(self._truth.images.ids, names)
            metrics |= breakdown.metrics
            counts |= breakdown.counts
            tables |= breakdown.tables
        return Report("detection", self._options.defining(), metrics, counts, tables, notes)

    def _class_names(self) -> pa.Array:
        """A name that two classes share gets each one's id."""
        names = self._truth.classes.names.to_pylist()
        ids = self._truth.classes.ids.to_pylist()
        uses = Counter(names)
        return text_array(
            [name if uses[name] == 1 else f"{name} ({class_id})" for name, class_id in zip(names, ids, strict=True)]
        )

    def _counts(self, overall: ClassResults, seen: Counter[str]) -> dict[str, int]:
        objects = int(overall.objects[:, 0].sum())
        counts = {
            "images": len(self._truth.images.ids),
            "objects": objects,
            "objects_ignored": len(self._truth.objects.item) - objects,
            "classes": int(np.count_nonzero(overall.objects[:, 0])),
        }
        for name in ("predictions", "capped", "duplicates", "unknown_class", "images_without_predictions"):
            counts[name] = seen[name]
        if self._truth.all_images:
            counts["outside_subset"] = seen["outside_subset"]
        if self._options.missing == "drop":
            counts["dropped"] = seen["dropped"] + self._truth.dropped
        return counts

    def per_class(self, results: ClassResults) -> dict[str, Floats]:
        """Each figure of each row of `results`, in the order of the report. Range 0 is that of all sizes.

        Results of replicates give figures with their last axis.
        """
        area_ranges = list(
            enumerate(named_area_ranges(self._truth, self._options) or self._options.chosen_protocol.settings, 1)
        )
        precisions = precision_figures(results, self._thresholds)
        figures = {name: precisions[name] for name in _HEADLINES if name in precisions}
        if results.miss_rates is not None:
            with np.errstate(divide="ignore"):
                figures["miss_rate"] = np.exp(np.log(results.miss_rates).mean(axis=1))
        for index, name in area_ranges:
            figures[f"map_{name}"] = results.ap[:, index].mean(axis=1)
        for name, members in self._options.chosen_protocol.class_groups.items():
            is_member = members(self._truth)
            figures[f"map_{name}"] = figures["map"].copy()
            figures[f"map_{name}"][~is_member[results.label]] = np.nan

        for index, cap in enumerate(np.minimum(self._rules.caps, self._rules.item_cap)):
            figures["ar" if cap == NO_CAP else f"ar@{cap}"] = results.recall[:, 0, index].mean(axis=1)
        for index, name in area_ranges:
            figures[f"ar_{name}"] = results.recall[:, index, -1].mean(axis=1)
        for index, threshold in enumerate(self._thresholds):
            if threshold in self._options.chosen_shape.recall_thresholds:
                figures[f"ar@iou={threshold}"] = results.recall[:, 0, -1, index]
        return figures | precisions

    def _notes(self, metrics: dict[str, float], counts: dict[str, int]) -> list[str]:
        options = self._options
        passes = ">" if self._rules.strict else "≥"
        notes = [
            f"The protocol is {options.protocol}, and an overlap passes when {passes} the IoU threshold. "
            f"Means are over the {counts['classes']:,} classes that have objects.",
            f"TP, FP, FN, precision, recall and F1 are at IoU {spell(float(self._thresholds[0]))} "
            f"and score ≥ {spell(options.threshold)}.",
        ]
        if undefined := [name for name, value in metrics.items() if math.isnan(value)]:
            notes.append(f"Undefined, for want of objects or predictions to divide by: {', '.join(undefined)}.")
        if metrics["map"] == 0 and counts["predictions"] > 0:
            notes.append("Nothing matches. Check that both sides' shapes have the same units, and `box_format`.")
        if "hierarchy" in options.chosen_protocol.options and "verified" not in self._truth.protocol_arrays:
            notes.append("Without `image_labels`, every class counts as verified in every image, which lowers mAP.")
        if self._truth.unit_square:
            notes.append("There are no figures by size, since the images' sizes are unknown. Give a table of `images`.")
        notes += self._notes_on_discarded_flags()
        notes += [f"{counts[name]:,} {remark}" for name, remark in _REMARKS.items() if counts.get(name)]
        if self._truth.has_id_zero:
            notes.append("An annotation has the id 0. pycocotools never counts a match with it, and so scores lower.")
        return notes

    def _notes_on_discarded_flags(self) -> list[str]:
        objects = self._truth.objects
        protocol = self._options.chosen_protocol
        honoured = (*protocol.ignored_flags, "iscrowd") if protocol.has_crowds else protocol.ignored_flags
        notes = []
        for flag in FLAGS:
            if flag in honoured:
                continue
            is_flagged = getattr(objects, flag)
            if "iscrowd" in honoured:
                is_flagged = is_flagged & ~objects.iscrowd
            if count := np.count_nonzero(is_flagged):
                notes.append(
                    f"The {self._options.protocol} protocol discards `{flag}`: "
                    f"{count:,} such objects count as any other."
                )
        return notes


def _outcomes(results: ClassResults) -> dict[str, Ints]:
    """Each class's counts at the score threshold."""
    hits, misses, _, _ = results.operating.T
    true_positives = hits.astype(int)
    return {"tp": true_positives, "fp": misses.astype(int), "fn": results.objects[:, 0] - true_positives}


def _best_f1(results: ClassResults) -> dict[str, Floats]:
    _, _, f1, threshold = results.operating.T
    return {
        "best_f1": np.where(results.objects[:, 0] > 0, f1, np.nan),
        "best_threshold": np.where(f1 != 0, threshold, np.nan),
    }


def _rates(tp: Ints | int, fp: Ints | int, fn: Ints | int) -> dict[str, Floats]:
    return {"precision": ratio(tp, tp + fp), "recall": ratio(tp, tp + fn), "f1": ratio(2 * tp, 2 * tp + fp + fn)}

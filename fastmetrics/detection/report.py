"""From each class's results to a report. docs/detection.md has the definitions."""

import math
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Floats
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.io.arrow import text_array
from fastmetrics.io.spelling import look_alike_notes
from fastmetrics.matching.accumulate import ClassResults
from fastmetrics.matching.figures import class_means, pr_table, precision_figures
from fastmetrics.matching.rules import NO_CAP, Rules
from fastmetrics.report.report import Report, spell
from fastmetrics.report.slices import ratio, slice_table


class Reporter:
    def __init__(self, truth: dict[str, Any], sizes: list[str], rules: Rules, options: DetectionOptions) -> None:
        self._truth, self._sizes, self._rules, self._options = truth, sizes, rules, options
        self._thresholds = np.array(options.iou) if options.iou else rules.thresholds

    def report(
        self, overall: ClassResults, sliced: dict[str, tuple[pa.Array, Array, ClassResults]], seen: Counter[str]
    ) -> Report:
        """`sliced` has, for each `by` column, its values, each image's slice, and the results."""
        truth, names, figures = self._truth, self._class_names(), self._per_class(overall)
        hits, misses, best_f1, best_threshold = overall.operating.T
        cells = {"tp": hits.astype(int), "fp": misses.astype(int), "fn": overall.objects[:, 0] - hits.astype(int)}
        totals = {name: int(values.sum()) for name, values in cells.items()}
        metrics = {name: float(values[0]) for name, values in class_means(figures, overall, 1).items()}
        metrics |= {name: float(value) for name, value in _rates(**totals).items()}
        counts = {
            "images": len(truth["image_id"]),
            "objects": int(overall.objects[:, 0].sum()),
            "objects_ignored": len(truth["item"]) - int(overall.objects[:, 0].sum()),
            "classes": int(np.count_nonzero(overall.objects[:, 0])),
            **{name: seen[name] for name in ("predictions", "capped", "duplicates", "unknown_class")},
            "images_without_predictions": seen["unpredicted"],
            **({"dropped": seen["dropped"] + truth["about"]["dropped"]} if self._options.missing == "drop" else {}),
            **totals,
        }
        best = {
            "best_f1": np.where(overall.objects[:, 0], best_f1, np.nan),
            "best_threshold": np.where(best_f1, best_threshold, np.nan),
        }
        by_class = slice_table(
            "class", names, {"objects": overall.objects[:, 0]} | figures | _rates(**cells) | cells | best
        )
        tables = {
            "by_class": by_class.append_column("id", truth["class_id"]),
            "pr": pr_table(overall, names, self._thresholds, self._rules.recalls),
        }
        for column, (values, slices, results) in sliced.items():
            means = class_means(self._per_class(results), results, len(values))
            tables[f"by_{column}"] = slice_table(column, values, {"images": np.bincount(slices)} | means)
        return Report(
            "detection",
            self._options.defining(),
            metrics,
            counts,
            tables,
            self._notes(metrics, counts) + look_alike_notes(names),
        )

    def _class_names(self) -> pa.Array:
        """A name that two classes share gets each one's id."""
        names, ids = (self._truth[key].to_pylist() for key in ("class_name", "class_id"))
        uses = Counter(names)
        return text_array(
            [name if uses[name] == 1 else f"{name} ({own})" for name, own in zip(names, ids, strict=True)]
        )

    def _per_class(self, results: ClassResults) -> dict[str, Floats]:
        at_each = precision_figures(results, self._thresholds)
        figures: dict[str, Floats] = {name: at_each[name] for name in ("map", "map@0.5", "map@0.75") if name in at_each}
        figures |= {f"map_{name}": results.ap[:, a].mean(axis=1) for a, name in enumerate(self._sizes, 1)}
        if "frequency" in self._truth:
            frequency = np.array(self._truth["frequency"].to_pylist())[results.label]
            figures |= {
                f"map_{name}": np.where(frequency == name[0], figures["map"], np.nan)
                for name in ("rare", "common", "frequent")
            }
        for m, cap in enumerate(np.minimum(self._rules.caps, self._rules.item_cap)):
            figures["ar" if cap == NO_CAP else f"ar@{cap}"] = results.recall[:, 0, m].mean(axis=1)
        figures |= {f"ar_{name}": results.recall[:, a, -1].mean(axis=1) for a, name in enumerate(self._sizes, 1)}
        if self._options.iou_type == "keypoints":
            figures |= {
                f"ar@iou={t}": results.recall[:, 0, -1, i] for i, t in enumerate(self._thresholds) if t in (0.5, 0.75)
            }
        return figures | at_each

    def _notes(self, metrics: dict[str, float], counts: dict[str, int]) -> list[str]:
        options, truth, passes = self._options, self._truth, ">" if self._options.strict else "≥"
        notes = [
            f"The protocol is {options.protocol}, and an overlap passes when {passes} the IoU threshold. "
            f"Means are over the {counts['classes']:,} classes that have objects.",
            f"TP, FP, FN, precision, recall and F1 are at IoU {spell(float(self._thresholds[0]))} "
            f"and score ≥ {spell(options.threshold)}.",
        ]
        if undefined := [name for name, value in metrics.items() if math.isnan(value)]:
            notes.append(f"Undefined, for want of objects or predictions to divide by: {', '.join(undefined)}.")
        if metrics["map"] == 0 < counts["predictions"]:
            notes.append("Nothing matches. Check that both sides' shapes have the same units, and `box_format`.")
        if truth["about"]["unit_square"]:
            notes.append("There are no figures by size, since the images' sizes are unknown. Give a table of `images`.")
        discarded = {"coco": ("ignore", "difficult"), "lvis": ("iscrowd", "difficult")}.get(
            options.protocol, ("ignore",)
        )
        for flag in discarded:
            if count := np.count_nonzero(truth[flag] & ~(truth["iscrowd"] & (options.protocol != "lvis"))):
                notes.append(
                    f"The {options.protocol} protocol discards `{flag}`: {count:,} such objects count as any other."
                )
        remarks = {
            "images_without_predictions": "images have no prediction. If that is a surprise, a shard may be missing.",
            "duplicates": "predictions repeat another exactly. If that is a surprise, a shard may be doubled.",
            "capped": "predictions are past the cap, and left out.",
            "unknown_class": "predictions are of a class that the truth lacks, and left out.",
            "dropped": "unusable rows were dropped.",
        }
        notes += [f"{counts[name]:,} {remark}" for name, remark in remarks.items() if counts.get(name)]
        if truth["about"].get("id_zero"):
            notes.append("An annotation has the id 0. pycocotools never counts a match with it, and so scores lower.")
        return notes


def _rates(tp: Any, fp: Any, fn: Any) -> dict[str, Floats]:
    return {"precision": ratio(tp, tp + fp), "recall": ratio(tp, tp + fn), "f1": ratio(2 * tp, 2 * tp + fp + fn)}

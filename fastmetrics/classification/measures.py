"""The metrics of one view, from its sums and its ranked figures. docs/classification.md has the definitions."""

from collections.abc import Mapping

import numpy as np

from fastmetrics.classification.confusion import Confusion, defined_mean
from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.classification.shards import Combined
from fastmetrics.core.arrays import Floats
from fastmetrics.report.calibration import BINS
from fastmetrics.report.slices import ratio

AREAS = "auc", "ap"
LOSSES = "log_loss", "brier"

type Figures = dict[str, Floats]


class Measures:
    """A figure is an array with a value for each slice; or in the bootstrap, for each slice in each replicate."""

    def __init__(
        self,
        data: Combined,
        options: ClassificationOptions,
        confusion: Confusion,
        totals: Figures,
        ranked: Mapping[int, Figures],
        pooled: Figures | None,
    ) -> None:
        """`ranked` has the figures of each class that has scores, and `pooled` those of all (row, class) pairs."""
        self._data = data
        self._options = options
        self._confusion = confusion
        self._totals = totals
        self._ranked = ranked
        self._pooled = pooled
        self._undecided = data.is_undecided(options)

    def figures(self) -> Figures:
        """Every metric, in the order of the report."""
        data, totals = self._data, self._totals
        of_ranking = {} if data.positive is None else self._ranked.get(data.positive, {})
        figures = {name: of_ranking[name] for name in AREAS if name in of_ranking}
        figures |= self.if_decided(self._threshold_figures())
        for k in self._options.top_k:
            figures[f"accuracy@{k}"] = ratio(totals[f"accuracy@{k}"], totals["weight"])
        if data.layout.kind != "binary":
            figures |= self._averages()
        if data.layout.is_single_label and data.layout.width:
            figures |= self._losses()
        if self.is_calibrated:
            gaps = sum(np.abs(totals[f"gap:{k}"]) for k in range(self._options.bins or BINS))
            figures["ece"] = ratio(gaps, totals["weight"])
        return figures | of_ranking  # AUC and AP keep their places at the head

    @property
    def is_calibrated(self) -> bool:
        """Whether every row has probabilities or logits, and has been binned. A state of 0.1.0 has not."""
        totals = self._totals
        is_whole = "binned_rows" in totals and np.array_equal(totals["binned_rows"], totals["rows"])
        return is_whole and ("logit_rows" in self._data.flags or "not_normalised" not in self._data.flags)

    def per_class(self) -> Figures:
        """Figures of shape (slices, classes)."""
        figures = self.if_decided(self._confusion.retrieval(self._options.beta))
        if self._pooled:
            figures |= {name: np.stack([own[name] for own in self._ranked.values()], axis=1) for name in AREAS}
        return figures

    def if_decided(self, figures: Figures) -> Figures:
        """Figures of predicted classes; or NaN in their place, if there are none."""
        if self._undecided:
            return {name: np.full(values.shape, np.nan) for name, values in figures.items()}
        return figures

    def undefined_is_zero(self, name: str) -> bool:
        """Whether means over classes take 0 for a class without this figure, or skip it."""
        return self._options.zero_division == "zero" and name not in AREAS and not self._undecided

    def _threshold_figures(self) -> Figures:
        data, confusion, totals = self._data, self._confusion, self._totals
        if data.layout.is_single_label:
            figures = confusion.agreement()
        else:
            pooled = confusion.pooled()
            figures = {
                "accuracy": ratio(totals["accuracy"], totals["weight"]),
                "hamming_loss": ratio(pooled.fp + pooled.fn, totals["weight"] * len(data.names["class"])),
            }
        if data.positive is None:
            return figures
        positive = confusion.of_class(data.positive)
        accuracy_first = {"accuracy": figures["accuracy"]}
        return accuracy_first | positive.retrieval(self._options.beta) | positive.error_rates() | figures

    def _averages(self) -> Figures:
        micro = self.if_decided(self._confusion.pooled().retrieval(self._options.beta)) | (self._pooled or {})
        figures = {}
        for name, values in self.per_class().items():
            if self.undefined_is_zero(name):
                values = np.nan_to_num(values)
            figures[f"{name}_macro"] = defined_mean(values, np.ones_like(values))
            figures[f"{name}_micro"] = micro[name]
            figures[f"{name}_weighted"] = defined_mean(values, self._confusion.support)
        return figures

    def _losses(self) -> Figures:
        totals = self._totals
        if self._data.flags & {"outside_unit", "not_normalised"}:  # the scores are not probabilities
            return {name: np.full(len(totals["weight"]), np.nan) for name in LOSSES}
        return {name: ratio(totals[name], totals["weight"]) for name in LOSSES}

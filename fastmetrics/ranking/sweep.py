"""AUC, AP and the other measures of a ranking, overall or for each group."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.rows import Rows
from fastmetrics.ranking import sweep_kernels as kernels
from fastmetrics.ranking.runs import Stripe
from fastmetrics.ranking.sweep_kernels import Side, SweepTargets, Tallies

_NO_FLOATS = np.empty(0)
_NO_CODES = np.empty(0, np.int32)
AREAS_ONLY = SweepTargets(thorough=False, max_fpr=0.0, precisions=_NO_FLOATS, fprs=_NO_FLOATS)


class Sweep:
    """Takes the stripes of one ranking. After `finish`, each measure has one value per group; NaN if undefined."""

    auc: Floats
    ap: Floats

    def __init__(self, groups: int = 1, column: str | None = None, targets: SweepTargets = AREAS_ONLY) -> None:
        """`column` is the payload that holds each row's group."""
        self._column = column
        self._targets = targets
        self._sums = np.zeros(groups, kernels.TALLY)
        self._reached = np.zeros((groups, len(targets.precisions) + len(targets.fprs), 2))
        self._tallies: Tallies | None = None

    def expect(self, positives: Floats, negatives: Floats) -> Self:
        """Give each group's total weights, which the thorough measures need from the start."""
        self._sums["positives"], self._sums["negatives"] = positives, negatives
        self._sums["f1_threshold"] = np.nan
        self._reached[..., kernels.REACHED_THRESHOLD] = np.nan
        return self

    def add(self, stripe: Stripe) -> None:
        positives, negatives = stripe
        if self._tallies is None:
            self._tallies = Tallies(self._sums, np.zeros(len(self._sums), positives["score"].dtype), self._reached)
        if self._column or "weight" in positives:
            kernels.sweep_rows(self._side(positives), self._side(negatives), self._targets, self._tallies)
        else:
            kernels.sweep_counts(positives["score"], negatives["score"], self._targets, self._tallies)

    def _side(self, rows: Rows) -> Side:
        groups = rows[self._column] if self._column else _NO_CODES
        return Side(rows["score"], rows.get("weight", _NO_FLOATS), groups)

    def finish(self, stripes: Iterable[Stripe] = ()) -> Self:
        for stripe in stripes:
            self.add(stripe)
        areas = np.empty((2, len(self._sums)))
        tallies = self._tallies or Tallies(self._sums, np.zeros(len(self._sums)), self._reached)
        kernels.finish(self._targets, tallies, areas)
        self.auc, self.ap = areas[0], areas[1]
        return self

    @property
    def positives(self) -> Floats:
        return self._sums["tp_above"]

    @property
    def negatives(self) -> Floats:
        return self._sums["fp_above"]

    @np.errstate(invalid="ignore", divide="ignore")
    def thorough(self) -> dict[str, Floats]:
        """The break-even point, Kolmogorov and Smirnov's statistic, the best F1, and the partial AUC if asked for."""
        sums = self._sums
        pairs = self.positives * self.negatives
        figures = {
            "bep": sums["even_hits"] / self.positives,
            "ks": sums["ks"] / pairs,
            "best_f1": np.where(self.positives > 0, sums["f1"], np.nan),
            "best_f1_threshold": sums["f1_threshold"].copy(),
        }
        if max_fpr := self._targets.max_fpr:
            # McClish's scale gives ½ for the area under the diagonal, and 1 for the whole strip.
            area = sums["partial_area"] / pairs
            diagonal = max_fpr * max_fpr / 2
            figures["pauc"] = (1 + (area - diagonal) / (max_fpr - diagonal)) / 2
        return figures

    @np.errstate(invalid="ignore", divide="ignore")
    def reached(self, target: int) -> tuple[Floats, Floats]:
        """The recall and threshold at one of the targets' precisions, or after those their FPRs."""
        recall = self._reached[:, target, kernels.REACHED_TP] / self.positives
        is_fpr = target >= len(self._targets.precisions)
        if is_fpr:
            recall[self.negatives == 0] = np.nan
        threshold = np.where(np.isnan(recall), np.nan, self._reached[:, target, kernels.REACHED_THRESHOLD])
        return recall, threshold

    @np.errstate(invalid="ignore", divide="ignore")
    def auc_variance(self) -> Floats:
        """DeLong's, for rows without weights: the variances of each side's share of the other that it misorders."""
        sums = self._sums
        p, n = self.positives, self.negatives
        # The tallies hold doubled counts, hence the 2 and the 4. On both sides the mean share is 1 − AUC.
        squared_mean = ((sums["misordered"] + sums["misordered_low"]) / (2 * p * n)) ** 2
        of_positives = (sums["positive_squares"] / (4 * n * n * p) - squared_mean) / (p - 1)
        of_negatives = (sums["negative_squares"] / (4 * p * p * n) - squared_mean) / (n - 1)
        return np.where((p > 1) & (n > 1), np.maximum(of_positives + of_negatives, 0), np.nan)

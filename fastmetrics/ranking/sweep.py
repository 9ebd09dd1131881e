"""AUC, AP and the other measures of a ranking, overall or for each group."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.rows import Rows
from fastmetrics.ranking import sweep_kernels as kernels
from fastmetrics.ranking.runs import Stripe
from fastmetrics.ranking.sweep_kernels import Aims, Side, Tallies

_NO_FLOATS, _NO_CODES = np.empty(0), np.empty(0, np.int32)
AREAS_ONLY = Aims(False, 0.0, _NO_FLOATS, _NO_FLOATS)


class Sweep:
    """Takes the stripes of one ranking. After `finish`, each measure has one value per group; NaN if undefined."""

    auc: Floats
    ap: Floats

    def __init__(self, groups: int = 1, column: str | None = None, aims: Aims = AREAS_ONLY) -> None:
        self._column, self._aims = column, aims
        self._sums = np.zeros(groups, kernels.TALLY)
        self._reached = np.zeros((groups, len(aims.precisions) + len(aims.fprs), 2))
        self._tallies: Tallies | None = None

    def expect(self, positives: Floats, negatives: Floats) -> Self:
        """Give each group's total weights, which the thorough measures need from the start."""
        self._sums["positives"], self._sums["negatives"] = positives, negatives
        self._sums["f1_threshold"] = self._reached[..., 1] = np.nan
        return self

    def add(self, stripe: Stripe) -> None:
        positives, negatives = stripe
        if self._tallies is None:
            self._tallies = Tallies(self._sums, np.zeros(len(self._sums), positives["score"].dtype), self._reached)
        if self._column or "weight" in positives:
            kernels.sweep_rows(self._side(positives), self._side(negatives), self._aims, self._tallies)
        else:
            kernels.sweep_counts(positives["score"], negatives["score"], self._aims, self._tallies)

    def _side(self, rows: Rows) -> Side:
        return Side(rows["score"], rows.get("weight", _NO_FLOATS), rows[self._column] if self._column else _NO_CODES)

    def finish(self, stripes: Iterable[Stripe] = ()) -> Self:
        for stripe in stripes:
            self.add(stripe)
        areas = np.empty((2, len(self._sums)))
        kernels.finish(
            self._aims, self._tallies or Tallies(self._sums, np.zeros(len(self._sums)), self._reached), areas
        )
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
        sums, p, n, limit = self._sums, self.positives, self.negatives, self._aims.max_fpr
        chance = limit * limit / 2
        return {
            "bep": sums["even_hits"] / p,
            "ks": sums["ks"] / (p * n),
            "best_f1": np.where(p > 0, sums["f1"], np.nan),
            "best_f1_threshold": sums["f1_threshold"].copy(),
            **({"pauc": (1 + (sums["partial_area"] / (p * n) - chance) / (limit - chance)) / 2} if limit else {}),
        }

    @np.errstate(invalid="ignore", divide="ignore")
    def reached(self, aim: int) -> tuple[Floats, Floats]:
        """The recall and threshold at one of the aims' precisions, or after those their FPRs."""
        needs_negatives = aim >= len(self._aims.precisions)
        recall = np.where(needs_negatives & (self.negatives == 0), np.nan, self._reached[:, aim, 0] / self.positives)
        return recall, np.where(np.isnan(recall), np.nan, self._reached[:, aim, 1])

    @np.errstate(invalid="ignore", divide="ignore")
    def auc_variance(self) -> Floats:
        """DeLong's, for rows without weights: the variances of each side's share of the other that it misorders."""
        sums, p, n = self._sums, self.positives, self.negatives
        mean_square = ((sums["misordered"] + sums["misordered_low"]) / (2 * p * n)) ** 2
        of_positives = (sums["positive_squares"] / (4 * n * n * p) - mean_square) / (p - 1)
        of_negatives = (sums["negative_squares"] / (4 * p * p * n) - mean_square) / (n - 1)
        return np.where((p > 1) & (n > 1), np.maximum(of_positives + of_negatives, 0), np.nan)

"""Figures from confusion counts. Arrays have a row per slice, and where it matters a column per class."""

from typing import NamedTuple, Self

import numpy as np

from fastmetrics.classification.sums import NONE, Sums
from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.report.slices import ratio


class Confusion(NamedTuple):
    """Each class against the rest."""

    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats

    @classmethod
    def of(cls, sums: Sums, classes: int, *, single: bool) -> Self:
        """`single` says that each row has one label."""
        cells = sums.cells
        total = sums.totals["weight"]
        slices = len(total)

        def by_class(codes: Ints, chosen: Bools) -> Floats:
            chosen = chosen & (codes != NONE)
            places = cells.slice[chosen] * classes + codes[chosen]
            weights = np.bincount(places, cells.weight[chosen], slices * classes)
            return weights.reshape(slices, classes).astype(np.float64)

        right = cells.truth == cells.prediction
        tp = by_class(cells.truth, right)
        fp = by_class(cells.prediction, ~right)
        fn = by_class(cells.truth, ~right)
        return cls.completed(tp, fp, fn, total, single=single)

    @classmethod
    def completed(cls, tp: Floats, fp: Floats, fn: Floats, total: Floats, *, single: bool) -> Self:
        """`total` is each slice's weight."""
        if single and tp.shape[1] == 2:  # one class's TN is the other's TP, which spares a rounded subtraction
            return cls(tp, fp, fn, tn=tp[:, ::-1])
        return cls(tp, fp, fn, tn=np.maximum(total[:, None] - tp - fp - fn, 0))

    @property
    def support(self) -> Floats:
        return np.asarray(self.tp + self.fn)

    def of_class(self, code: int) -> Self:
        return type(self)(*(counts[:, code] for counts in self))

    def pooled(self) -> Self:
        return type(self)(*(counts.sum(axis=1) for counts in self))

    def retrieval(self, beta: float | None) -> dict[str, Floats]:
        tp, fp, fn, _ = self
        figures = {"precision": ratio(tp, tp + fp), "recall": ratio(tp, tp + fn), "f1": ratio(2 * tp, 2 * tp + fn + fp)}
        figures["iou"] = ratio(tp, tp + fp + fn)
        if beta is not None:
            figures["fbeta"] = ratio((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp)
        return figures

    def error_rates(self) -> dict[str, Floats]:
        tp, fp, fn, tn = self
        return {"specificity": ratio(tn, tn + fp), "fpr": ratio(fp, tn + fp), "fnr": ratio(fn, tp + fn)}

    def agreement(self) -> dict[str, Floats]:
        """Figures over all classes, for one label per row. Sums run over classes, with nothing large cancelling."""
        tp, fp, fn, tn = self
        total = self.support.sum(axis=1)
        covariance = (tp * tn - fp * fn).sum(axis=1)
        predicted_variance = ((tp + fp) * (fn + tn)).sum(axis=1)
        true_variance = ((tp + fn) * (fp + tn)).sum(axis=1)
        chance_disagreement = ((tp + fn) * (fn + tn)).sum(axis=1)  # these four are scaled by the total squared
        recalls = ratio(tp, tp + fn)
        return {
            "accuracy": ratio(tp.sum(axis=1), total),
            "balanced_accuracy": defined_mean(recalls, np.ones_like(recalls)),
            "mcc": ratio(covariance, np.sqrt(predicted_variance) * np.sqrt(true_variance)).clip(-1, 1),
            "kappa": ratio(covariance, chance_disagreement),
        }


def defined_mean(values: Floats, weights: Floats) -> Floats:
    """A weighted mean of the values that are defined."""
    return ratio(np.nansum(values * weights, axis=-1), np.where(np.isnan(values), 0, weights).sum(axis=-1))

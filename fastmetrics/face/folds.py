"""K-fold accuracy, as on LFW: choose a threshold on some folds, and score it on the others."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Floats
from fastmetrics.core.errors import InputError
from fastmetrics.face.far import allowed_accepts
from fastmetrics.face.options import VerificationOptions
from fastmetrics.face.rates import roc_columns
from fastmetrics.io.arrow import make_table
from fastmetrics.ranking.points import count_above, stretches
from fastmetrics.ranking.runs import Ranking, Stripe, stripes
from fastmetrics.ranking.sweep import AREAS_ONLY, Sweep
from fastmetrics.report.report import spell


class Folds:
    """`ranking` has a "fold" column of codes for `names`."""

    def __init__(self, ranking: Ranking, names: pa.Array, options: VerificationOptions) -> None:
        self._ranking, self._names, self._options = ranking, names, options
        self._sizes = [counts[:, 0] for counts in self._above(np.empty(0))]
        if len(names) < 2:
            raise InputError("pairs: K-fold accuracy needs two folds or more. Check the fold column.")
        for sizes, kind in zip(self._sizes, ("genuine", "impostor"), strict=True):
            for fold in np.flatnonzero(sizes == 0)[:1]:
                raise InputError(f"pairs: fold {names[fold].as_py()!r} has no {kind} pair. Each fold needs both kinds.")

    def _above(self, cuts: Floats) -> list[Floats]:
        return [count_above(runs, cuts, "fold", len(self._names)) for runs in self._ranking]

    def _right(self, cuts: Floats) -> Floats:
        """(folds, cuts): the pairs that each cut decides rightly."""
        true, false = self._above(cuts)
        return np.asarray(true + false[:, -1:] - false)[:, :-1]

    def accuracy(self) -> tuple[dict[str, float], pa.Table]:
        options, count = self._options, len(self._names)
        fitting = np.eye(count, dtype=bool) == (options.fit_on == "one")
        if options.grid:
            grid = np.sort(options.sign * np.arange(*map(float, options.grid)))[::-1]  # the strictest first
            cuts = grid[(fitting @ self._right(grid)).argmax(axis=1)]
        else:
            cuts = np.array([self._best_cut(folds) for folds in fitting])
        accuracies = (~fitting * self._right(cuts).T).sum(axis=1) / (~fitting @ sum(self._sizes))
        metrics = {
            "accuracy": accuracies.mean(),
            "accuracy_std": accuracies.std(),
            "accuracy_se": accuracies.std(ddof=1) / count**0.5,
        }
        table = make_table({"fold": self._names, "threshold": options.sign * cuts, "accuracy": accuracies})
        return {name: float(value) for name, value in metrics.items()}, table

    def _best_cut(self, folds: Bools) -> float:
        """The midpoint between two scores of `folds` that is right most often; the strictest of the best."""

        def chosen() -> Iterator[Stripe]:
            for stripe in stripes(self._ranking, payload=["fold"]):
                yield Stripe(*({"score": rows["score"][folds[rows["fold"]]]} for rows in stripe))

        best, cut = -1, math.inf
        for score, tp, fp in stretches(chosen()):
            gains = tp - fp
            if len(gains) > 1 and gains[:-1].max() > best:
                i = gains[:-1].argmax()
                best, (upper, lower) = gains[i], score[i : i + 2].tolist()
                middle = upper / 2 + lower / 2
                cut = math.inf if not tp[i] + fp[i] else middle if middle < upper else lower
        return -math.inf if gains[-1] > best else cut

    def mean_roc(self, fars: Sequence[float], cuts: Floats) -> tuple[dict[str, float], pa.Table]:
        """The ROC averaged over folds at shared thresholds: its TAR at each FAR, and its points at `cuts`."""
        aims = AREAS_ONLY._replace(thorough=True, fprs=np.array(fars, float) * (1 + 1e-13))  # the weights are rounded
        sweep = Sweep(aims=aims).expect(*np.full((2, 1), len(self._names)))
        for stripe in stripes(self._ranking, payload=["fold"]):
            sweep.add(
                Stripe(
                    *(
                        rows | {"weight": 1 / sizes[rows["fold"]]}
                        for rows, sizes in zip(stripe, self._sizes, strict=True)
                    )
                )
            )
        sweep.finish()
        tars = {
            f"fold_tar@far={spell(far)}": math.nan
            if allowed_accepts(far, self._sizes[1].sum()) is None
            else min(sweep.reached(i)[0].item(), 1)
            for i, far in enumerate(fars)
        }
        cuts = cuts[np.unique(np.linspace(0, len(cuts) - 1, 10**6 // len(self._names)).round().astype(int))]
        true, false = ((counts[:, :-1] / counts[:, -1:]).mean(axis=0) for counts in self._above(cuts))
        return tars, make_table(roc_columns(true, false, cuts, self._options.sign))

"""K-fold accuracy, as on LFW: choose a threshold on some folds, and score it on the others."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Floats
from fastmetrics.core.errors import InputError
from fastmetrics.core.figures import spell
from fastmetrics.face.rates import roc_columns
from fastmetrics.face.thresholds import false_accepts_allowed
from fastmetrics.face.verification.options import VerificationOptions
from fastmetrics.io.arrow import make_table
from fastmetrics.ranking.points import count_above, stretches
from fastmetrics.ranking.runs import Ranking, Stripe, stripes
from fastmetrics.ranking.sweep import AREAS_ONLY, Sweep

_MOST_ROC_CELLS = 10**6  # folds × cuts


class Folds:
    """`ranking` has a "fold" column of codes for `names`. A pair is accepted if its score is above the cut."""

    def __init__(self, ranking: Ranking, names: pa.Array, options: VerificationOptions) -> None:
        self._ranking = ranking
        self._names = names
        self._options = options
        self._genuine, self._impostors = (counts[:, 0] for counts in self._accepted(np.empty(0)))  # in each fold
        if len(names) < 2:
            raise InputError("pairs: K-fold accuracy needs two folds or more. Check the fold column.")
        for sizes, kind in ((self._genuine, "genuine"), (self._impostors, "impostor")):
            if not sizes.all():
                name = names[int(sizes.argmin())].as_py()
                raise InputError(f"pairs: fold {name!r} has no {kind} pair. Each fold needs both kinds.")

    def _accepted(self, cuts: Floats) -> list[Floats]:
        """For the genuine and the impostor pairs, (folds, cuts + 1): those above each cut, and lastly all."""
        return [count_above(runs, cuts, "fold", len(self._names)) for runs in self._ranking]

    def _right(self, cuts: Floats) -> Floats:
        """(folds, cuts): the pairs that each cut decides rightly."""
        true_accepts, false_accepts = (counts[:, :-1] for counts in self._accepted(cuts))
        true_rejects = self._impostors[:, None] - false_accepts
        return np.asarray(true_accepts + true_rejects)

    def accuracy(self) -> tuple[dict[str, float], pa.Table]:
        options = self._options
        rounds = len(self._names)
        # Both are (rounds, folds): where each round chooses its cut, and where it is scored.
        one_fold = np.eye(rounds, dtype=bool)
        fitting = one_fold if options.fit_on == "one" else ~one_fold
        testing = ~fitting
        if options.grid:
            grid = np.sort(options.sign * np.arange(*map(float, options.grid)))[::-1]  # the strictest first
            cuts = grid[(fitting @ self._right(grid)).argmax(axis=1)]
        else:
            cuts = np.array([self._best_cut(folds) for folds in fitting])
        right = (testing * self._right(cuts).T).sum(axis=1)
        accuracies = right / (testing @ (self._genuine + self._impostors))
        metrics = {
            "accuracy": accuracies.mean(),
            "accuracy_std": accuracies.std(),
            "accuracy_se": accuracies.std(ddof=1) / rounds**0.5,
        }
        table = make_table({"fold": self._names, "threshold": options.sign * cuts, "accuracy": accuracies})
        return {name: float(value) for name, value in metrics.items()}, table

    def _best_cut(self, folds: Bools) -> float:
        """The midpoint between two scores of `folds` that is right most often; the strictest of the best."""

        def stripes_of_folds() -> Iterator[Stripe]:
            for stripe in stripes(self._ranking, payload=["fold"]):
                yield Stripe(*({"score": rows["score"][folds[rows["fold"]]]} for rows in stripe))

        best_gain, best_cut = -1, math.inf
        for score, tp, fp in stretches(stripes_of_folds()):
            gains = tp - fp  # the right decisions, over those of rejecting every pair
            # A stretch's last point has no lower score yet. It comes again as the first of the next.
            if len(gains) > 1 and gains[:-1].max() > best_gain:
                i = gains[:-1].argmax()
                best_gain = gains[i]
                accepts_none = tp[i] + fp[i] == 0
                best_cut = math.inf if accepts_none else _between(*score[i : i + 2].tolist())
        accepting_all_is_best = gains[-1] > best_gain
        return -math.inf if accepting_all_is_best else best_cut

    def mean_roc(self, fars: Sequence[float], cuts: Floats) -> tuple[dict[str, float], pa.Table]:
        """The ROC averaged over folds at shared thresholds: its TAR at each FAR, and its points at `cuts`."""
        sweep = self._sweep_with_equal_folds(fars)
        tars = {}
        for target, far in enumerate(fars):
            is_resolvable = false_accepts_allowed(far, self._impostors.sum()) is not None
            tar, _ = sweep.reached(target)
            tars[f"fold_tar@far={spell(far)}"] = min(tar.item(), 1) if is_resolvable else math.nan

        evenly_spaced = np.linspace(0, len(cuts) - 1, _MOST_ROC_CELLS // len(self._names))
        cuts = cuts[np.unique(evenly_spaced.round().astype(int))]
        mean_tar, mean_far = ((counts[:, :-1] / counts[:, -1:]).mean(axis=0) for counts in self._accepted(cuts))
        return tars, make_table(roc_columns(mean_tar, mean_far, cuts, self._options.sign))

    def _sweep_with_equal_folds(self, fars: Sequence[float]) -> Sweep:
        """Each side of each fold weighs 1 in all, which makes every rate the mean of the folds' rates."""
        targets = AREAS_ONLY._replace(
            thorough=True, fprs=np.array(fars, float) * (1 + 1e-13)
        )  # the weights are rounded
        side_weight = np.array([len(self._names)])
        sweep = Sweep(targets=targets).expect(side_weight, side_weight)
        for genuine, impostors in stripes(self._ranking, payload=["fold"]):
            genuine_weights = {"weight": 1 / self._genuine[genuine["fold"]]}
            impostor_weights = {"weight": 1 / self._impostors[impostors["fold"]]}
            sweep.add(Stripe(genuine | genuine_weights, impostors | impostor_weights))
        return sweep.finish()


def _between(upper: float, lower: float) -> float:
    """A cut that accepts `upper` and rejects `lower`: their midpoint, unless that rounds up to `upper`."""
    middle = upper / 2 + lower / 2
    return middle if middle < upper else lower

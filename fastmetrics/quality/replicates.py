"""Replicates resample the rows. Each is measured on its own, with its rows repeated."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fastmetrics.bootstrap.draws import UNIT, Units, Weights
from fastmetrics.bootstrap.resampling import ALL_ROWS, Plan, Replicated, Views
from fastmetrics.bootstrap.sums import one_by_one, weighted_sums
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import serial_blas
from fastmetrics.quality import mappings
from fastmetrics.quality.agreement import Scaled, rmse
from fastmetrics.quality.concordance import count_pairs, spearman
from fastmetrics.quality.moments import pearson
from fastmetrics.quality.options import QualityOptions
from fastmetrics.quality.reader import prediction_role
from fastmetrics.ranking.order import members
from fastmetrics.ranking.ranks import ranks_of
from fastmetrics.report.slices import Slicing


def quality_plan(rows: Rows, slicings: Mapping[str, Slicing], options: QualityOptions) -> Plan:
    """Slices get only the figures that need no mapping, since each would have to fit its own."""
    mos, units = rows["mos"], rows[UNIT]
    models = [_Sample(mos, rows[prediction_role(column)], units, options.mapping) for column in options.prediction]
    first = rows[prediction_role(options.prediction[0])]
    slices = {
        column: [_Sample(mos[own], first[own], units[own], None) for own in members(codes, len(values))]
        for column, (values, codes) in slicings.items()
    }

    def weigh(weights: Weights) -> Views:
        with serial_blas():  # once, and not for each pass of each fit
            of_models = _replicated(models, weights)
        headline = Replicated(of_models.size[:1], {name: own[:1] for name, own in of_models.figures.items()})
        views: Views = {ALL_ROWS: headline, **{column: _replicated(own, weights) for column, own in slices.items()}}
        return views | {"prediction": of_models} if len(models) > 1 else views

    return Plan(Units.of_rows(), weigh, pairing=[("rows", [units, mos])])


class _Sample:
    def __init__(self, mos: Floats, prediction: Floats, units: Ints, mapping: str | None) -> None:
        self.units = units
        self._mos = mos
        self._prediction = prediction
        self._mapping = mapping
        self._is_mappable = bool(np.isfinite(prediction).all() and np.ptp(prediction) and np.ptp(mos))
        self._step = None
        if self._is_mappable and mapping in ("logistic4", "logistic5") and len(mos) > mappings.PARAMETERS[mapping]:
            x, y = Scaled.of(prediction), Scaled.of(mos)
            self._scale = x.scale
            self._step = mappings.fit(mapping, x.values, y.values, ranks_of(prediction).dense, 1).step

    def measure(self, copies: Ints) -> dict[str, float]:
        times = copies[self.units]
        mos, prediction = np.repeat(self._mos, times), np.repeat(self._prediction, times)
        figures = dict.fromkeys(["srocc", "krocc", "plcc_raw", *(["plcc", "rmse"] if self._mapping else [])], math.nan)
        if len(mos) < 2 or mos.min() == mos.max() or prediction.min() == prediction.max():
            return figures
        prediction_ranks, mos_ranks = ranks_of(prediction), ranks_of(mos)
        figures["srocc"] = spearman(prediction_ranks, mos_ranks)
        figures["krocc"] = count_pairs(prediction_ranks, mos_ranks).tau_b
        figures["plcc_raw"] = pearson(prediction, mos, 1)
        if self._mapping and self._is_mappable and len(mos) > mappings.PARAMETERS[self._mapping]:
            mapped = self._mapped(self._mapping, mos, prediction, prediction_ranks.dense)
            figures |= {"plcc": pearson(mapped, mos, 1), "rmse": rmse(mapped, mos)}
        return figures

    def _mapped(self, mapping: str, mos: Floats, prediction: Floats, ranks: Ints) -> Floats:
        """The mapping is fitted again. A logistic starts from that of all rows, which is several times as quick."""
        if mapping == "none":
            return prediction
        x, y = Scaled.of(prediction), Scaled.of(mos)
        near = self._step
        if near:
            midpoint = (self._scale.restore(np.array(near.midpoint)).item() - x.scale.centre) / x.scale.half_range
            near = near._replace(midpoint=midpoint, slope=near.slope * x.scale.half_range / self._scale.half_range)
        return y.scale.restore(mappings.fit(mapping, x.values, y.values, ranks, 1, near).curve(x.values))


def _replicated(samples: Sequence[_Sample], weights: Weights) -> Replicated:
    sizes = np.vstack([weighted_sums(weights, sample.units) for sample in samples])
    return Replicated(sizes, one_by_one(lambda copies: [sample.measure(copies) for sample in samples], weights))

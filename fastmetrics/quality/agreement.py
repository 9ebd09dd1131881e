"""Every figure of one column of predictions against the opinion scores."""

import math
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.threads import ordered_map
from fastmetrics.quality import mappings
from fastmetrics.quality.concordance import PairCounts, count_pairs, kendall_z, spearman
from fastmetrics.quality.mappings import Scale
from fastmetrics.quality.moments import pearson, root_mean_square
from fastmetrics.quality.options import QualityOptions
from fastmetrics.ranking.ranks import Ranks, ranks_of

# The variance of each correlation's Fisher transform is a / (n − b): Fisher's, and Fieller's for ranks.
_FISHER = {"srocc": (1.06, 3), "krocc": (0.437, 4), "plcc_raw": (1, 3)}
_ROWS_PER_JOB = 1 << 15
_CURVE_POINTS = 201


class Agreement(NamedTuple):
    metrics: dict[str, float]
    counts: dict[str, int]
    parameters: dict[str, float]
    curve: tuple[Floats, Floats]  # points of the mapping
    notes: list[str]


def both_ranks(x: Floats, y: Floats, threads: int) -> list[Ranks]:
    if len(x) < 1 << 14:
        return [ranks_of(x), ranks_of(y)]
    return list(ordered_map(lambda values: ranks_of(values, max(threads // 2, 1)), (x, y), threads))


def rmse(a: Floats, b: Floats) -> float:
    with np.errstate(invalid="ignore"):
        return root_mean_square(np.subtract(a, b, dtype=np.float64))


class _Mapped(NamedTuple):
    """What comes of mapping the predictions onto the MOS scale. The defaults stand for no mapping."""

    plcc: float = math.nan
    errors: Floats | None = None  # the mapped predictions less the MOS
    parameters: dict[str, float] | None = None
    curve: tuple[Floats, Floats] = (np.empty(0), np.empty(0))
    monotone: bool | None = None


def measure(
    mos: Floats, prediction: Floats, interval: Floats | None, options: QualityOptions, threads: int
) -> Agreement:
    """`interval` is the half-width of each MOS's confidence interval."""
    n = len(mos)
    prediction_ranks, mos_ranks = both_ranks(prediction, mos, threads)
    pairs = count_pairs(prediction_ranks, mos_ranks, threads)
    levels = min(len(prediction_ranks.sizes), len(mos_ranks.sizes))  # the distinct values of the side with fewer
    finite = bool(np.isfinite([prediction.min(), prediction.max()]).all())
    plcc_raw = pearson(prediction, mos, threads)
    parameter_count = mappings.PARAMETERS[options.mapping]

    notes = []
    mapped = _Mapped()
    rmse_normalized = math.nan
    if options.mapping == "none" and finite:
        mapped = _Mapped(plcc=plcc_raw if levels > 1 else math.nan, errors=prediction - mos)
    if levels < 2:
        notes.append("One side is constant, so correlations and the mapping are undefined.")
    elif not finite:
        notes.append("Some predictions are infinite, so only the figures of ranks are defined.")
    else:
        x, y = Scaled.of(prediction), Scaled.of(mos)
        rmse_normalized = rmse(x.values, y.values) / 2  # as if over [0, 1]
        if n <= parameter_count:
            problem = f"{n} rows are too few for the {options.mapping} mapping"
            notes.append(f"{problem}, so the figures after it are undefined.")
        elif options.mapping != "none":
            mapped = _fit_mapping(options.mapping, x, y, prediction_ranks, threads)
            verdict = "monotone" if mapped.monotone else "not monotone"
            notes.append(f"The {options.mapping} mapping is {verdict} over the predictions.")
    if n < 5:
        notes.append("There are too few rows for some p-values and intervals.")

    metrics = {
        "srocc": spearman(prediction_ranks, mos_ranks, threads),
        "krocc": pairs.tau_b,
        "plcc": mapped.plcc,
        "rmse": math.nan if mapped.errors is None else root_mean_square(mapped.errors),
        "plcc_raw": plcc_raw,
        "rmse_raw": rmse(prediction, mos) if finite else math.nan,
        "rmse_normalized": rmse_normalized,
    }
    if interval is not None:
        metrics |= _beyond_interval(mapped.errors, interval, parameter_count)
    metrics["krocc_c"] = pairs.tau_c(n, levels)
    z = kendall_z(pairs, prediction_ranks, mos_ranks) if levels > 1 and n > 2 else math.nan
    metrics |= _inference(metrics, z, n, options.confidence)
    return Agreement(metrics, _counts(n, pairs, mapped.monotone), mapped.parameters or {}, mapped.curve, notes)


class Scaled(NamedTuple):
    values: Floats  # over [−1, 1]
    scale: Scale

    @classmethod
    def of(cls, values: Floats) -> Self:
        low, high = float(values.min()), float(values.max())
        scale = Scale(centre=low / 2 + high / 2, half_range=high / 2 - low / 2)  # halved first, against overflow
        return cls((values - scale.centre) / scale.half_range, scale)


def _fit_mapping(mapping: str, prediction: Scaled, mos: Scaled, prediction_ranks: Ranks, threads: int) -> _Mapped:
    fit = mappings.fit(mapping, prediction.values, mos.values, prediction_ranks.dense, threads)
    parts = np.array_split(prediction.values, len(prediction.values) // _ROWS_PER_JOB + 1)
    mapped = np.concatenate(list(ordered_map(fit.curve, parts, threads)))
    grid = np.linspace(-1, 1, _CURVE_POINTS)
    return _Mapped(
        plcc=pearson(mapped, mos.values, threads),
        errors=(mapped - mos.values) * mos.scale.half_range,
        parameters=mappings.parameters(mapping, fit, prediction.scale, mos.scale),
        curve=(prediction.scale.restore(grid), mos.scale.restore(fit.curve(grid))),
        monotone=fit.monotone,
    )


def _beyond_interval(errors: Floats | None, interval: Floats, parameter_count: int) -> dict[str, float]:
    """The share of errors that pass the MOS's interval, and the RMSE of what passes it, as ITU-T P.1401 has them."""
    if errors is None:
        return {"outlier_ratio": math.nan, "rmse_star": math.nan}
    excess = np.maximum(np.abs(errors) - interval, 0)
    degrees_of_freedom = len(errors) - parameter_count
    return {
        "outlier_ratio": float(np.mean(excess > 0)),
        "rmse_star": root_mean_square(excess) * math.sqrt(len(errors) / degrees_of_freedom),
    }


def _counts(n: int, pairs: PairCounts, monotone: bool | None) -> dict[str, int]:
    counts = {
        "rows": n,
        "concordant": pairs.concordant,
        "discordant": pairs.discordant,
        "tied_prediction": pairs.tied_x,
        "tied_mos": pairs.tied_y,
        "tied_both": pairs.tied_both,
    }
    if monotone is not None:
        counts["monotone"] = int(monotone)
    return counts


def _inference(metrics: dict[str, float], krocc_z: float, n: int, confidence: float) -> dict[str, float]:
    """Two-sided p-values against independence, and intervals through Fisher's transform."""
    critical = NormalDist().inv_cdf((1 + confidence) / 2)
    figures = {}
    for name, (a, b) in _FISHER.items():
        r = metrics[name]
        figures[f"{name}_p"] = math.erfc(abs(krocc_z) / math.sqrt(2)) if name == "krocc" else _t_test(r, n)
        # tanh(atanh(r) ± z) by the addition formula, which also holds at r = ±1.
        margin = math.tanh(critical * math.sqrt(a / (n - b))) if n > b else math.nan
        figures[f"{name}_low"] = (r - margin) / (1 - r * margin)
        figures[f"{name}_high"] = (r + margin) / (1 + r * margin)
    return figures


def _t_test(r: float, n: int) -> float:
    """Both tails of Student's t with n − 2 degrees of freedom, as an incomplete beta function of 1 − r²."""
    from scipy.special import betainc

    return float(betainc(n / 2 - 1, 0.5, (1 - r) * (1 + r))) if n > 2 else math.nan

"""Every figure of one column of predictions against the opinion scores."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.threads import ordered_map
from fastmetrics.quality import mappings
from fastmetrics.quality.concordance import count_pairs, kendall_z, spearman
from fastmetrics.quality.moments import pearson, root_mean_square
from fastmetrics.quality.options import QualityOptions
from fastmetrics.ranking.ranks import Ranks, ranks_of

# The variance of each correlation's Fisher transform is a / (n − b): Fisher's, and Fieller's for ranks.
_FISHER = {"srocc": (1.06, 3), "krocc": (0.437, 4), "plcc_raw": (1, 3)}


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


def _scaled(values: Floats) -> tuple[Floats, tuple[float, float]]:
    """`values` over [−1, 1], and their centre and half their range."""
    low, high = float(values.min()), float(values.max())
    centre, half = low / 2 + high / 2, high / 2 - low / 2
    return (values - centre) / half, (centre, half)


def measure(
    mos: Floats, prediction: Floats, interval: Floats | None, options: QualityOptions, threads: int
) -> Agreement:
    n, (x, y) = len(mos), both_ranks(prediction, mos, threads)
    pairs, kinds = count_pairs(x, y, threads), min(len(x.sizes), len(y.sizes))
    finite = bool(np.isfinite([prediction.min(), prediction.max()]).all())
    metrics = {"srocc": spearman(x, y, threads), "krocc": pairs.tau_b, "plcc": math.nan, "rmse": math.nan}
    metrics |= {
        "plcc_raw": pearson(prediction, mos, threads),
        "rmse_raw": rmse(prediction, mos) if finite else math.nan,
    }
    metrics |= {"rmse_normalized": math.nan} | (
        {} if interval is None else {"outlier_ratio": math.nan, "rmse_star": math.nan}
    )
    metrics["krocc_c"] = (
        2 * (pairs.concordant - pairs.discordant) * kinds / (n * n * (kinds - 1)) if kinds > 1 else math.nan
    )
    counts = {"rows": n} | dict(
        zip(["concordant", "discordant", "tied_prediction", "tied_mos", "tied_both"], pairs, strict=True)
    )
    parameters, curve, notes = dict[str, float](), (np.empty(0), np.empty(0)), []

    errors = prediction - mos if finite and options.mapping == "none" else None
    if kinds < 2:
        notes.append("One side is constant, so correlations and the mapping are undefined.")
    elif not finite:
        notes.append("Some predictions are infinite, so only the figures of ranks are defined.")
    else:
        (u, x_scale), (v, y_scale) = _scaled(prediction), _scaled(mos)
        metrics["rmse_normalized"] = rmse(u, v) / 2
        if options.mapping == "none":
            metrics["plcc"] = metrics["plcc_raw"]
        elif n <= mappings.PARAMETERS[options.mapping]:
            notes.append(
                f"{n} rows are too few for the {options.mapping} mapping, so the figures after it are undefined."
            )
        else:
            found = mappings.fit(options.mapping, u, v, x.dense, threads)
            mapped = np.concatenate(list(ordered_map(found.curve, np.array_split(u, n // 2**15 + 1), threads)))
            metrics["plcc"], errors = pearson(mapped, v, threads), (mapped - v) * y_scale[1]
            parameters, grid = mappings.parameters(options.mapping, found, x_scale, y_scale), np.linspace(-1, 1, 201)
            curve = x_scale[0] + x_scale[1] * grid, y_scale[0] + y_scale[1] * found.curve(grid)
            counts["monotone"] = int(found.monotone)
            notes.append(
                f"The {options.mapping} mapping is {'' if found.monotone else 'not '}monotone over the predictions."
            )
    if errors is not None:
        metrics["rmse"] = root_mean_square(errors)
        if interval is not None:
            excess = np.maximum(np.abs(errors) - interval, 0)
            degrees_of_freedom = n - mappings.PARAMETERS[options.mapping]  # as ITU-T P.1401 has it
            metrics["rmse_star"] = root_mean_square(excess) * math.sqrt(n / degrees_of_freedom)
            metrics["outlier_ratio"] = float(np.mean(excess > 0))
    z = kendall_z(pairs, x, y) if kinds > 1 and n > 2 else math.nan
    notes += ["There are too few rows for some p-values and intervals."] * (n < 5)
    return Agreement(metrics | _inference(metrics, z, n, options.confidence), counts, parameters, curve, notes)


def _inference(metrics: dict[str, float], kendall: float, n: int, confidence: float) -> dict[str, float]:
    """Two-sided p-values against independence, and intervals through Fisher's transform."""
    from scipy.special import betainc

    figures = {}
    for name, (a, b) in _FISHER.items():
        r = metrics[name]
        by_t = betainc(n / 2 - 1, 0.5, (1 - r) * (1 + r)) if n > 2 else math.nan
        figures[f"{name}_p"] = math.erfc(abs(kendall) / math.sqrt(2)) if name == "krocc" else float(by_t)
        margin = math.tanh(NormalDist().inv_cdf((1 + confidence) / 2) * math.sqrt(a / (n - b))) if n > b else math.nan
        figures |= {f"{name}_low": (r - margin) / (1 - r * margin), f"{name}_high": (r + margin) / (1 + r * margin)}
    return figures

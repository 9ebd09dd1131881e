"""The figures of quality. docs/quality.md has the definitions."""

from fastmetrics.core.figures import DROPPED, Figure
from fastmetrics.quality.options import QualityOptions

_TESTED = {"srocc": "SROCC", "krocc": "KROCC", "plcc_raw": "raw PLCC"}


def figures(options: QualityOptions) -> list[Figure]:
    metrics = [
        Figure("srocc", "far from zero", "Spearman's rank correlation.", resampled=True),
        Figure("krocc", "far from zero", "Kendall's rank correlation, tau-b.", resampled=True),
        Figure("krocc_c", "far from zero", "Stuart's tau-c, for scales with few levels."),
        Figure("plcc", "far from zero", "Pearson's correlation after the mapping.", resampled=True),
        Figure("plcc_raw", "far from zero", "Pearson's correlation of the raw predictions.", resampled=True),
        Figure("rmse", "low", "The root mean squared error after the mapping.", resampled=True),
        Figure("rmse_raw", "low", "The same, of the raw predictions."),
        Figure("rmse_normalized", "low", "The same, with both sides scaled to [0, 1]."),
        Figure("rmse_star", "low", "The same as `rmse`, of only what lies outside each MOS's interval."),
        Figure("outlier_ratio", "low", "The share of mapped predictions outside their MOS's interval."),
    ]
    for name, title in _TESTED.items():
        metrics += [
            Figure(f"{name}_p", "low", f"The p-value of {title}, against independence."),
            Figure(f"{name}_low", "far from zero", f"The lower end of the interval of {title}."),
            Figure(f"{name}_high", "far from zero", f"The upper end of the interval of {title}."),
        ]
    in_slices = ["", *(f"prediction={column}" for column in options.prediction[1:])]
    return [
        *(metric._replace(at=in_slices) for metric in metrics),
        Figure("rows", "high", "The rows that count."),
        Figure("concordant", "neither", "Pairs of rows that both sides order alike."),
        Figure("discordant", "neither", "Pairs of rows that the sides order differently."),
        Figure("tied_prediction", "neither", "Pairs that tie in the prediction alone."),
        Figure("tied_mos", "neither", "Pairs that tie in the MOS alone."),
        Figure("tied_both", "neither", "Pairs that tie in both."),
        Figure("monotone", "high", "1 if the mapping keeps the predictions' order, and otherwise 0."),
        DROPPED,
    ]

"""The options of verification."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from fastmetrics.core.declaring import Count, Key, Many, ManyOrNone, Rate, Source, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.face.options import FAR_HELP, LookupOptions, ScoringOptions


@options_class
class VerificationOptions(ScoringOptions, LookupOptions):
    sizes_of_set = (("genuine", "impostors", "dropped"),)

    far: ManyOrNone[Rate] = option(None, FAR_HELP, adds_figures=True)
    far_rule: Literal["at_most", "nearest"] = option(
        "at_most", "Nearest is the IJB-C scripts', and can exceed the FAR."
    )
    threshold: Many[float] = option(
        (), "A fixed threshold, such as one chosen on a development set.", adds_figures=True
    )
    prior: Many[Annotated[float, Meta(gt=0, lt=1)]] = option(
        (0.05,), "The share of genuine pairs that minDCF assumes.", adds_figures=True
    )
    quality: Many[str] = option(
        (), "For error against discard: a column of the embeddings, or one or two of the pairs.", adds_figures=True
    )
    hardest: Count = option(100, "How many of the hardest pairs of each kind to list.", adds_figures=True)
    list_pairs: bool = option(False, "Also give a table of every pair's score.", adds_figures=True)
    fold: str | None = option(None, "The column of folds, for K-fold accuracy. Default: fold, if it is there.")
    n_folds: Annotated[int, Meta(ge=2, le=1000)] | None = option(None, "Cut each class into so many folds, in order.")
    fit_on: Literal["rest", "one"] = option("rest", "The folds that choose the threshold.")
    grid: ManyOrNone[float | str] = option(None, "Choose fold thresholds from start:stop:step, not from the scores.")
    positive: Key | None = option(None, "The label of genuine pairs. Default: 1 or true.")
    label: str = option("label", "The column of labels.")
    score: str = option("score", "The column of scores.")
    left: str = option("left", "The column of each pair's first id.")
    right: str = option("right", "The column of each pair's second id.")
    curve_points: Annotated[int, Meta(ge=8)] = option(
        100_000, "Thin the curve in the report past this many points.", adds_figures=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fold and self.n_folds:
            raise OptionError("Give either `fold` or `n_folds`, not both.")
        if len(self.quality) > 2:
            raise OptionError("quality: give one column, or one for each side of a pair.")
        if self.grid is not None:
            object.__setattr__(self, "grid", _parsed_grid(self.grid))

    def refuse_idle(self) -> None:
        super().refuse_idle()
        has_embeddings = self.embeddings is not None
        self._only_with("`embeddings`", has_embeddings, "identity", "id", "embedding", "unlabelled")
        self._only_with("ready scores", not has_embeddings, "score")


@options_class
class VerificationJob(VerificationOptions):
    impostors: Source = option(None, "The impostor scores, when the input has only the genuine ones.", defining=False)
    scores: Source = option(None, "The pairs' scores, when they are stored apart with both ids.", defining=False)

    def refuse_idle(self) -> None:
        super().refuse_idle()
        self._only_with("a list of trials alone", self.embeddings is None and self.impostors is None, "scores")
        self._only_with("labels, which `impostors` replaces", self.impostors is None, "label", "positive")


def _parsed_grid(items: tuple[float | str, ...]) -> tuple[float, float, float]:
    """From three numbers, or from text such as 0:4:0.01."""
    try:
        start, stop, step = (float(word) for item in items for word in re.split("[:,]", str(item)))
        steps = (stop - start) / step
    except (ValueError, ZeroDivisionError):
        steps = 0
    if not 0 < steps <= 1e6:
        raise OptionError("grid: give a start, a stop and a step, like 0:4:0.01, for at most 1e6 steps.")
    return start, stop, step

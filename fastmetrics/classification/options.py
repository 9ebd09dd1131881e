"""The options of classification."""

from typing import Annotated, Literal

from msgspec import Meta

from fastmetrics.core.declaring import Count, Key, Many, ManyOrNone, Rate, Source, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import Options


@options_class
class ClassificationOptions(Options):
    table_by = "class"

    label: str = option("label", "The column of true labels.")
    score: str | None = option(None, "The column of scores: a number, or a vector per row. Default: score.")
    prediction: str | None = option(None, "The column of predicted labels, in place of scores. Default: prediction.")
    weight: str | None = option(None, "A column of sample weights.")
    group: str | None = option(None, "A column of groups, such as users, for group AUC.")
    versus: str | None = option(None, "A second column of scores, for DeLong's paired test.")
    positive: Key | None = option(None, "The positive class. Default: 1 or true.")
    classes: ManyOrNone[Key] = option(None, "The classes, in the order of a score vector. Default: 0, 1, 2 …")
    multilabel: Literal["indicator", "sets"] | None = option(
        None, "How a row holds several labels: a 0/1 vector, or a list of them. Default: from the column."
    )
    threshold: float | None = option(None, "Predict positive at score ≥ this. Default: 0.5 if scores lie in [0, 1].")
    logits: Literal["yes", "no"] | None = option(
        None, "Whether vectors of scores are logits, ranked by their softmax. Default: if they leave [0, 1]."
    )
    beta: Annotated[float, Meta(gt=0)] | None = option(None, "Also give F-beta.")
    max_fpr: Annotated[float, Meta(gt=0, le=1)] | None = option(None, "Also give the partial AUC up to this FPR.")
    at_precision: Many[Rate] = option((), "Also give the best recall at this precision or more.", adds_figures=True)
    at_fpr: Many[Rate] = option((), "Also give the best TPR at this FPR or less.", adds_figures=True)
    top_k: Many[Count] = option((), "Also give top-K accuracy.", adds_figures=True)
    bins: Annotated[int, Meta(ge=1, le=1000)] | None = option(
        None, "How many equal bins of probability `ece` has. If set, slices get it too. Default: 15."
    )
    ignore: Key | None = option(None, "A true label whose rows or pixels are left out, such as 255.")
    label_maps: bool = option(False, "Two-dimensional labels are a map of classes, as any with more dimensions are.")
    zero_division: Literal["skip", "zero"] = option("skip", "How means over classes treat an undefined figure.")
    curve_points: Annotated[int, Meta(ge=8)] = option(
        100_000, "Thin the curves in the report past this many points.", adds_figures=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.score is not None and self.prediction is not None:
            raise OptionError("Name either `score` or `prediction`, not both.")
        if self.versus and self.weight:
            raise OptionError("versus: DeLong's test is not defined with sample weights. Leave out `weight`.")

    @property
    def has_own_intervals(self) -> bool:
        return not self.weight


@options_class
class ClassificationJob(ClassificationOptions):
    """Adds what only a run over a whole input takes."""

    labels: Source = option(None, "The true labels, when they are stored apart from the scores.", defining=False)

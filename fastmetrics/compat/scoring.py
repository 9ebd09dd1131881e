"""The array functions as scikit-learn's scorers."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmetrics.core.errors import OptionError


@dataclasses.dataclass(frozen=True)
class _Scorer:
    function: Callable[..., Any]
    keywords: dict[str, Any]

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        keywords = self.keywords if sample_weight is None else self.keywords | {"weight": sample_weight}
        classes = np.asarray(estimator.classes_).tolist()
        has_probabilities = hasattr(estimator, "predict_proba")
        scores = estimator.predict_proba(X) if has_probabilities else estimator.decision_function(X)
        if len(classes) > 2:
            return float(self.function(y, scores, classes=classes, **keywords))
        positive = keywords.get("positive", classes[1])
        if positive not in classes:
            raise OptionError(f"positive: the estimator's classes are {classes}. Choose one of those.")
        if has_probabilities:
            scores = scores[:, classes.index(positive)]
        elif positive == classes[0]:
            scores = -scores
        return float(self.function(y, scores, **keywords | {"positive": positive}))


def scorer(function: Callable[..., Any], **keywords: Any) -> Callable[..., float]:
    """`roc_auc` or `average_precision` for `scoring=`. The estimator says which class each score is for."""
    return _Scorer(function, keywords)

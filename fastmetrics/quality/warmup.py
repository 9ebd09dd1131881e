"""Tiny jobs that between them call the task's kernels."""

import numpy as np

from fastmetrics.quality.evaluator import evaluate_quality


def warm_up() -> None:
    distinct = np.arange(20_000.0)
    for values in (distinct, distinct % 7):
        evaluate_quality({"mos": values, "prediction": values}, mapping="none", progress=False)

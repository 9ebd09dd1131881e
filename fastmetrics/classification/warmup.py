"""Tiny jobs that between them call the task's kernels, for every usual type."""

import tempfile
from pathlib import Path

import numpy as np

from fastmetrics.classification.evaluator import evaluate_classification


def warm_up() -> None:
    labels = np.arange(600) % 2
    for dtype in (np.float32, np.float64):
        scores = np.random.default_rng(0).random((600, 2)).astype(dtype)
        rows = {"label": labels, "score": scores[:, 0], "weight": labels + 1, "site": labels, "other": scores[:, 1]}
        evaluate_classification(rows, versus="other", progress=False)
        evaluate_classification(rows, weight="weight", by="site", progress=False)
        evaluate_classification({"label": labels, "score": scores}, progress=False)
    with tempfile.TemporaryDirectory() as folder:  # for the kernels that read text
        path = Path(folder, "rows.csv")
        path.write_text("label,score\n" + "true,0.75\nfalse,0.25\n" * 100_000)
        evaluate_classification(path, progress=False)

"""Tiny jobs that between them call the task's kernels."""

import numpy as np

from fastmetrics.temporal.proposals.evaluator import evaluate_proposals


def warm_up() -> None:
    rows = np.arange(300)
    segments = {"video": rows % 7, "start": rows, "end": rows + 2, "score": rows / 300}
    evaluate_proposals(segments, segments, progress=False)

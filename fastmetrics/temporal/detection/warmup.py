"""Tiny jobs that between them call the task's kernels."""

import numpy as np

from fastmetrics.temporal.detection.evaluator import evaluate_temporal


def warm_up() -> None:
    rows = np.arange(300)
    segments = {"video": rows % 7, "label": rows % 3, "start": rows, "end": rows + 2, "score": rows / 300}
    evaluate_temporal(segments, segments, progress=False)
    evaluate_temporal(segments, segments, protocol="thumos14", progress=False)

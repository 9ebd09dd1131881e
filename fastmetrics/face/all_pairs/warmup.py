"""Tiny jobs that between them call the task's kernels, for every usual type."""

from fastmetrics.face.all_pairs.evaluator import evaluate_all_pairs
from fastmetrics.face.synthetic import tiny_sets


def warm_up() -> None:
    for faces in tiny_sets():
        evaluate_all_pairs(faces, progress=False)

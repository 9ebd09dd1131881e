"""Tiny jobs that between them call the task's kernels, for every usual type."""

from fastmetrics.face.retrieval.evaluator import evaluate_retrieval
from fastmetrics.face.synthetic import tiny_sets


def warm_up() -> None:
    for faces in tiny_sets():
        evaluate_retrieval(faces, faces, exclude_self=True, progress=False)

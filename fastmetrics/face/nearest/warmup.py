"""Tiny jobs that between them call the task's kernels, for every usual type."""

from fastmetrics.face.nearest.evaluator import nearest
from fastmetrics.face.synthetic import tiny_sets


def warm_up() -> None:
    for faces in tiny_sets():
        nearest(faces, faces, progress=False)

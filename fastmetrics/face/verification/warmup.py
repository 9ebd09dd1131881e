"""Tiny jobs that between them call the task's kernels, for every usual type."""

from fastmetrics.face.synthetic import tiny_sets
from fastmetrics.face.verification.arrays import tar_at_far
from fastmetrics.face.verification.evaluator import evaluate_verification


def warm_up() -> None:
    for faces in tiny_sets():
        pairs = {"left": faces["id"], "right": faces["id"] ^ 1}
        evaluate_verification(pairs, embeddings=faces, n_folds=2, progress=False)
        tar_at_far(faces["id"] % 2, faces["embedding"][:, 0], 0.1)

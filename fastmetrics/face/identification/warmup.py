"""Tiny jobs that between them call the task's kernels, for every usual type."""

import itertools

import numpy as np

from fastmetrics.face.identification.evaluator import evaluate_identification


def warm_up() -> None:
    random = np.random.default_rng(0)
    for gallery_type, probe_type in itertools.product([np.float16, np.float64], repeat=2):
        # Equal rows defeat the int8 screen, which brings in the float32 one.
        gallery = {"identity": np.arange(2000), "embedding": np.ones((2000, 8), gallery_type)}
        probes = {"identity": np.arange(600), "embedding": random.normal(size=(600, 8)).astype(probe_type)}
        evaluate_identification(gallery, probes, threads=1, progress=False)

"""Before the kernels are trusted on a GPU, they must give the CPU's answers there."""

import functools

import numpy as np
import torch
import triton

from fastmetrics.core.errors import InputError
from fastmetrics.search.embeddings import measured
from fastmetrics.search.exact import Pairs
from fastmetrics.search.gpu.memory import uploaded
from fastmetrics.search.gpu.scan import GpuScan
from fastmetrics.search.race import Race
from fastmetrics.search.scan import exact_scores

_PROBES, _ROWS = 130, 141  # each fills one tile and starts another
_DEPTH = 3


@functools.cache
def check_known_answers(device: torch.device, similarity: str, width: int) -> None:
    """Kernels are compiled for each similarity and width, so each is checked once in a process."""
    values = np.random.default_rng(0).standard_normal((_PROBES + _ROWS, width), np.float32)
    probes, gallery = measured(values[:_PROBES]), measured(values[_PROBES:])
    probe, row = np.divmod(np.arange(_PROBES * _ROWS), _ROWS)
    known = exact_scores(similarity, probes, gallery, probe, row)
    cuts = np.sort(known.score.reshape(_PROBES, _ROWS))[:, -_DEPTH].copy()
    best = known.take(np.flatnonzero(known.score >= cuts[probe]))

    on_gpu, rows = measured(uploaded(gallery.values)), np.arange(_ROWS)
    scan = GpuScan(probes, similarity, _PROBES * _ROWS)
    reaching = Pairs.join(*scan.reaching(on_gpu, rows, cuts))
    raced = Pairs.join(*scan.reaching(on_gpu, rows, np.full(_PROBES, -np.inf), Race(_DEPTH, seen=0)))
    raced = raced.take(np.flatnonzero(raced.score >= cuts[raced.probe]))

    comparisons = {"norms": ([on_gpu.norms], [gallery.norms]), "screen": (reaching, best), "cuts": (raced, best)}
    for name, (found, expected) in comparisons.items():
        if not all(map(np.array_equal, found, expected)):
            raise InputError(
                f"The GPU failed its self-check ({name}) with PyTorch {torch.__version__} and Triton "
                f"{triton.__version__}, so its results cannot be trusted. Use device='cpu', or try other versions."
            )

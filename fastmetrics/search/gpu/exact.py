"""Exact scores on the GPU, bit for bit those of `search.exact`."""

import numpy as np
import torch
import triton.language as tl

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.tensors import Tensor
from fastmetrics.search import exact
from fastmetrics.search.gpu.language import UNFUSED, Block, Pointer, gpu_helper, gpu_kernel, programs
from fastmetrics.search.gpu.memory import uploaded

COSINE, EUCLIDEAN, LANES = tl.constexpr(exact.COSINE), tl.constexpr(exact.EUCLIDEAN), tl.constexpr(exact.LANES)


@gpu_helper
def _lanes(vectors: Block, start: Block, width: tl.constexpr) -> Block:
    """Sixteen dimensions of each vector, as float64."""
    dimensions = start + tl.arange(0, LANES)[None, :]
    return tl.load(vectors[:, None] + dimensions, mask=dimensions < width, other=0).to(tl.float64)


@gpu_helper
def _folded(lanes: Block) -> Block:
    """The sum of the lanes, folded in halves."""
    for _ in tl.static_range(4):
        lanes = tl.sum(tl.reshape(lanes, (lanes.shape[0], 2, lanes.shape[1] // 2)), axis=1)
    return tl.sum(lanes, axis=1)


@gpu_kernel
def norms_kernel(values: Pointer, count: int, norms: Pointer, width: tl.constexpr, size: tl.constexpr) -> None:
    row = tl.program_id(0).to(tl.int64) * size + tl.arange(0, size)
    vectors = values + tl.minimum(row, count - 1) * width
    squares = tl.zeros((size, LANES), tl.float64)
    for start in tl.range(0, width, LANES, loop_unroll_factor=4):
        lanes = _lanes(vectors, start, width)
        squares += lanes * lanes
    tl.store(norms + row, tl.sqrt(_folded(squares)), mask=row < count)


@gpu_kernel
def scores_kernel(
    probes: Pointer,
    gallery: Pointer,
    pair_probe: Pointer,
    pair_row: Pointer,
    count: int,
    scores: Pointer,
    similarity: tl.constexpr,
    width: tl.constexpr,
    size: tl.constexpr,
) -> None:
    """Loading the vectors is the whole cost, so the norms are worked out again on the way."""
    pair = tl.program_id(0) * size + tl.arange(0, size)
    probe = probes + tl.load(pair_probe + pair, mask=pair < count, other=0).to(tl.int64) * width
    row = gallery + tl.load(pair_row + pair, mask=pair < count, other=0).to(tl.int64) * width
    total = tl.zeros((size, LANES), tl.float64)
    probe_squares = tl.zeros((size, LANES), tl.float64)
    row_squares = tl.zeros((size, LANES), tl.float64)
    for start in tl.range(0, width, LANES, loop_unroll_factor=4):
        left = _lanes(probe, start, width)
        right = _lanes(row, start, width)
        if similarity == EUCLIDEAN:
            total += (left - right) * (left - right)
        else:
            total += left * right
        if similarity == COSINE:
            probe_squares += left * left
            row_squares += right * right
    score = _folded(total)
    if similarity == COSINE:
        score /= tl.sqrt(_folded(probe_squares)) * tl.sqrt(_folded(row_squares))
    if similarity == EUCLIDEAN:
        score = tl.sqrt(score) * -1.0  # Triton negates by subtracting from 0, which would lose the sign of −0
    tl.store(scores + pair, score, mask=pair < count)


def measure_norms(values: Tensor) -> Floats:
    count, width = values.shape
    grid, size = programs(count, 32)
    with torch.cuda.device_of(values):
        norms = values.new_empty(count, dtype=torch.float64)
        norms_kernel[grid](values, count, norms, width, size, **UNFUSED)
        return np.asarray(norms.cpu().numpy())


def score_pairs(similarity: int, probes: Tensor, gallery: Tensor, probe: Tensor, row: Tensor) -> Tensor:
    scores = gallery.new_empty(len(row), dtype=torch.float64)
    grid, size = programs(len(row), 32)
    scores_kernel[grid](probes, gallery, probe, row, len(row), scores, similarity, gallery.shape[1], size, **UNFUSED)
    return scores


def score_chosen(similarity: int, probes: Floats | Tensor, gallery: Tensor, probe: Ints, row: Ints) -> Floats:
    """As `score_pairs`, with the pairs and their scores on the host."""
    with torch.cuda.device_of(gallery):
        scores = score_pairs(similarity, uploaded(probes), gallery, uploaded(probe), uploaded(row))
        return np.asarray(scores.cpu().numpy())

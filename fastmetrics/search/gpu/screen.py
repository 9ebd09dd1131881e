"""The int8 screen on tensor cores. It computes the bound of `search.int8`, proved in docs/search.md."""

from typing import NamedTuple

import numpy as np
import torch
import triton.language as tl

from fastmetrics.core.arrays import rounded_up
from fastmetrics.core.tensors import Tensor
from fastmetrics.search import frame as frames
from fastmetrics.search.exact import Vectors
from fastmetrics.search.gpu.exact import COSINE, EUCLIDEAN
from fastmetrics.search.gpu.language import FUSED, INTERPRETED, Block, Pointer, gpu_helper, gpu_kernel, programs
from fastmetrics.search.gpu.memory import uploaded

SCALE, ERROR, NORM, OFFSET = map(tl.constexpr, (frames.SCALE, frames.ERROR, frames.NORM, frames.OFFSET))
ROUNDING, TINY, HUGE = map(tl.constexpr, (frames.ROUNDING, frames.TINY, frames.HUGE))

TILE = tl.constexpr(128)  # one program compares so many probes with so many rows, so many dimensions at a time
WORDS = tl.constexpr(4)  # of marks, for one probe in one tile
MARK_LAUNCH = FUSED | {"num_warps": 8, "num_stages": 3}  # two such programs fit a multiprocessor of an H100

_CENTRE_SAMPLE = 4096  # probes; any centre keeps the bound true


class Quantised(NamedTuple):
    """Vectors in whole tiles. The last one is repeated as padding."""

    codes: Tensor  # (vectors, width) int8
    terms: Tensor  # (4, vectors) float32
    offsets: Tensor  # float64


@gpu_helper
def _dimensions(vectors: Block, dimensions: Block, width: tl.constexpr) -> Block:
    return tl.load(vectors[:, None] + dimensions[None, :], mask=dimensions[None, :] < width, other=0).to(tl.float64)


@gpu_kernel
def quantise_kernel(
    values: Pointer,
    rows: Pointer,
    count: int,
    frame: Pointer,
    centre: Pointer,
    codes: Pointer,
    terms: Pointer,
    offsets: Pointer,
    similarity: tl.constexpr,
    width: tl.constexpr,
    size: tl.constexpr,
) -> None:
    """Centre `rows` of `values` and round them to int8. `frame` holds the unit, the centre's norm and the slack."""
    padded_width: tl.constexpr = (width + TILE - 1) // TILE * TILE
    place = tl.program_id(0) * size + tl.arange(0, size)
    vectors = values + tl.load(rows + tl.minimum(place, count - 1)).to(tl.int64) * width
    zeros = tl.zeros((size, TILE), tl.float64)

    unit = tl.load(frame) + tl.zeros((size,), tl.float64)
    if similarity == COSINE:
        squares = zeros
        for start in range(0, width, TILE):
            stored = _dimensions(vectors, start + tl.arange(0, TILE), width)
            squares += stored * stored
        unit = tl.sqrt(tl.sum(squares, axis=1))
    factor = (1 / unit)[:, None]

    squares, along, peaks = zeros, zeros, zeros.to(tl.float32)
    for start in range(0, width, TILE):
        dimensions = start + tl.arange(0, TILE)
        shift = tl.load(centre + dimensions)[None, :]
        centred = _dimensions(vectors, dimensions, width) * factor - shift
        squares += centred * centred
        along += centred * shift
        peaks = tl.maximum(peaks, tl.abs(centred.to(tl.float32)))
    square = tl.sum(squares, axis=1)
    norm = tl.sqrt(square)
    if similarity == EUCLIDEAN:
        share, reach = square * -0.5, norm
    else:
        share, reach = tl.sum(along, axis=1), norm + tl.load(frame + 1)
    fits = norm < HUGE  # a longer vector becomes zeros, and its pairs all pass
    offset = tl.where(fits, share + tl.load(frame + 2) * reach * reach + TINY * TINY, float("inf"))
    norm = tl.where(fits, norm + TINY, 0)
    peak = tl.where(fits, tl.max(peaks, axis=1), 0)
    scale = (tl.maximum(peak, TINY).to(tl.float64) / 127).to(tl.float32)

    inverse = (1 / scale.to(tl.float64)).to(tl.float32)[:, None]  # division in float32 is approximate on a GPU
    residuals = zeros.to(tl.float32)
    for start in range(0, width, TILE):
        dimensions = start + tl.arange(0, TILE)
        centred = _dimensions(vectors, dimensions, width) * factor - tl.load(centre + dimensions)[None, :]
        scaled = tl.where(fits[:, None], centred.to(tl.float32), 0) * inverse
        level = tl.floor(scaled + 0.5)
        residuals += (scaled - level) * (scaled - level)
        tl.store(codes + place[:, None].to(tl.int64) * padded_width + dimensions[None, :], level.to(tl.int8))
    residual = tl.sqrt(tl.sum(residuals, axis=1).to(tl.float64))
    margin = 1 + width * 2.0**-23 + ROUNDING  # the residual is summed in float32

    stride = tl.num_programs(0) * size
    tl.store(terms + SCALE * stride + place, scale)
    tl.store(terms + ERROR * stride + place, scale * residual * margin + norm * ROUNDING)
    tl.store(terms + NORM * stride + place, norm * (1 + ROUNDING))
    tl.store(terms + OFFSET * stride + place, offset + ROUNDING * tl.abs(offset))
    tl.store(offsets + place, offset)


@gpu_helper
def _terms(first: Block, stride: Block) -> Block:
    """The scale, error, norm and offset of some vectors. A probe has its cut in place of an offset."""
    scale, error = tl.load(first + SCALE * stride), tl.load(first + ERROR * stride)
    return scale, error, tl.load(first + NORM * stride), tl.load(first + OFFSET * stride)


@gpu_kernel
def mark_kernel(
    probe_codes: Pointer,
    probe_terms: Pointer,
    row_codes: Pointer,
    row_terms: Pointer,
    marks: Pointer,
    width: tl.constexpr,
) -> None:
    """Set a bit of `marks` (row tiles, probes, words) for each pair whose bound reaches its probe's cut."""
    probes, rows = tl.num_programs(0) * TILE, tl.num_programs(1) * TILE
    probe = tl.program_id(0) * TILE + tl.arange(0, TILE)
    row = tl.program_id(1) * TILE + tl.arange(0, TILE)

    left = probe_codes + probe[:, None].to(tl.int64) * width + tl.arange(0, TILE)[None, :]
    right = row_codes + row[None, :].to(tl.int64) * width + tl.arange(0, TILE)[:, None]
    dots = tl.zeros((TILE, TILE), tl.int32)
    for start in range(0, width, TILE):
        dots = tl.dot(tl.load(left + start), tl.load(right + start), dots, out_dtype=tl.int32)

    probe_scale, probe_error, probe_norm, cut = _terms(probe_terms + probe, probes)
    row_scale, row_error, row_norm, offset = _terms(row_terms + row, rows)
    bound = dots.to(tl.float32) * row_scale[None, :] * probe_scale[:, None] + offset[None, :]
    bound += probe_error[:, None] * row_norm[None, :]
    bound += probe_norm[:, None] * row_error[None, :]

    # A thread of a tensor core holds two neighbours in every eight rows. Those make one word, so no thread waits.
    place = tl.arange(0, TILE)
    bits = tl.where(bound < cut[:, None], 0, 1 << (place // 8 * 2 + place % 2)[None, :])
    words = tl.sum(tl.sum(tl.reshape(bits, (TILE, TILE // 8, WORDS, 2)), axis=3), axis=1)
    first = (tl.program_id(1) * probes + probe) * WORDS
    tl.store(marks + first[:, None] + tl.arange(0, WORDS)[None, :], words)


@gpu_kernel
def list_kernel(
    marks: Pointer,
    words: int,
    probes: int,
    rows: Pointer,
    row_count: int,
    pair_probe: Pointer,
    pair_row: Pointer,
    capacity: int,
    listed: Pointer,
    size: tl.constexpr,
) -> None:
    """List the marked pairs, in any order. `listed` counts them all, even those past the `capacity`."""
    word = tl.program_id(0) * size + tl.arange(0, size)
    bits = tl.load(marks + word, mask=word < words, other=0)
    while tl.max((bits != 0).to(tl.int32)) != 0:  # each round takes the lowest bit of every word
        lowest = bits & -bits
        bits ^= lowest
        bit = (lowest.to(tl.float32).to(tl.int32, bitcast=True) >> 23 & 0xFF) - 127  # the float's exponent
        padded_probes = (probes + TILE - 1) // TILE * TILE
        probe = word // WORDS % padded_probes
        place = word // WORDS // padded_probes * TILE + bit // 2 * 8 + word % WORDS * 2 + bit % 2
        real = (lowest != 0) & (probe < probes) & (place < row_count)
        first = tl.atomic_add(listed, tl.sum(real.to(tl.int32)).to(tl.int64), sem="relaxed")
        slot = first + tl.cumsum(real.to(tl.int32), axis=0) - 1
        stored = real & (slot < capacity)
        tl.store(pair_probe + slot, probe, mask=stored)
        tl.store(pair_row + slot, tl.load(rows + place, mask=stored), mask=stored)


def whole_tiles(count: int) -> int:
    return int(rounded_up(count, TILE.value))


class TensorCoreScreen:
    def __init__(self, probes: Vectors, similarity: int) -> None:
        """The probes' values are on the GPU."""
        self._count, width = probes.values.shape
        values: Tensor = probes.values
        sample = slice(None, None, -(-self._count // _CENTRE_SAMPLE))
        weights = frames.mean_weights(probes.norms, similarity, sample)
        centre = uploaded(weights) @ values[sample].double()
        self._frame = frames.frame_around(centre.cpu().numpy(), probes.norms, similarity)
        self._centre = torch.nn.functional.pad(centre, (0, whole_tiles(width) - width))
        self._frame_numbers = uploaded(np.array([self._frame.unit, self._frame.centre_norm, self._frame.slack]))
        self._probes = self._quantised(values, torch.arange(self._count, dtype=torch.int32, device=values.device))
        self._probes.terms[frames.NORM] += self._probes.terms[frames.ERROR]  # the rounded probe's norm

    def _quantised(self, values: Tensor, rows: Tensor) -> Quantised:
        count, width = whole_tiles(len(rows)), values.shape[1]
        codes = values.new_empty((count, whole_tiles(width)), dtype=torch.int8)
        terms = values.new_empty((4, count), dtype=torch.float32)
        offsets = values.new_empty(count, dtype=torch.float64)
        size = TILE.value if INTERPRETED else 8  # either divides the count
        frame = self._frame_numbers, self._centre
        quantise_kernel[(count // size,)](
            values, rows, len(rows), *frame, codes, terms, offsets, self._frame.similarity, width, size, **FUSED
        )
        return Quantised(codes, terms, offsets)

    def mark(self, gallery: Tensor, rows: Tensor, cuts: Tensor) -> Tensor:
        """A bit for each pair of a probe and one of `rows` that may reach the probe's cut."""
        probes, quantised = self._probes, self._quantised(gallery, rows)
        terms = probes.terms.clone()
        terms[frames.OFFSET, : self._count] = self._frame.screen_cuts(cuts, probes.offsets[: self._count])
        grid = len(probes.codes) // TILE.value, len(quantised.codes) // TILE.value
        marks = terms.new_empty((grid[1], len(probes.codes), WORDS.value), dtype=torch.int32)
        width = probes.codes.shape[1]
        mark_kernel[grid](probes.codes, terms, quantised.codes, quantised.terms, marks, width, **MARK_LAUNCH)
        return marks

    def list_marked(self, marks: Tensor, rows: Tensor, pairs: Tensor, listed: Tensor) -> None:
        """Fill in `pairs` (2, capacity) with probes and rows, as far as they fit. Add their number to `listed`."""
        grid, size = programs(marks.numel(), 1024)
        capacity = pairs.shape[1]
        list_kernel[grid](marks, marks.numel(), self._count, rows, len(rows), *pairs, capacity, listed, size, **FUSED)

"""Rounding centred vectors to bytes, with the error that this makes."""

import math
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Floats, Ints, aligned, rounded_up
from fastmetrics.core.kernel import helper, kernel, reordering_helper
from fastmetrics.search.frame import ERROR, NORM, ROUNDING, SCALE, TINY
from fastmetrics.search.tiles import PAIRED_STEPS, UNBIAS, Tile

# A 16-bit sum covers some of a span's dimensions. If both vectors' codes there are at most this long,
# then by Cauchy–Schwarz it cannot leave the range of int16: 181² < 2¹⁵.
_LONGEST_HALF = 181


class Format(NamedTuple):
    """How one side's vectors become codes."""

    spans: int
    steps: int  # in each span
    levels: int  # codes lie within ± this
    bias: int  # is added to each
    half_length: float  # the longest that the codes in one 16-bit sum may be before rounding; 0 without such sums
    low_halves: Floats  # for each dimension of a span: 1 if it goes to a lane's lower half, and otherwise 0

    @classmethod
    def of_rows(cls, tile: Tile, width: int) -> Self:
        all_steps = rounded_up(-(-width // 4), PAIRED_STEPS if tile.paired else 1)
        spans = -(-all_steps // tile.span) if tile.span else 1
        steps = -(-all_steps // spans)
        # Rounding moves each of a half's 2 × steps codes by at most a half. The 0.1 covers float32's errors.
        half_length = _LONGEST_HALF - math.sqrt(2 * steps) / 2 - 0.1 if tile.span else 0.0
        low_halves = np.tile(np.array([1, 1, 0, 0], np.float32), steps)
        return cls(spans, steps, tile.row_levels, tile.row_bias, half_length, low_halves)

    @property
    def width(self) -> int:
        """With its padding."""
        return 4 * self.spans * self.steps


class Rounded(NamedTuple):
    scale: float  # of a code
    error: float  # at least the distance from the rounded vector to the true one
    square: float  # the rounded vector's squared length, to within `summing_margin`


@helper
def summing_margin(terms: int) -> float:
    """The relative error of a float32 sum of so many squares, in any order."""
    return terms * 2.0**-23 + ROUNDING


@helper
def _peak(vector: Floats) -> float:
    """The largest magnitude. Bit patterns order as magnitudes do, and an integer maximum vectorises."""
    peak = np.int32(0)
    for j in range(len(vector)):
        peak = max(peak, np.int32(np.float32(vector[j]).view(np.int32) & 0x7FFFFFFF))
    return float(np.int32(peak).view(np.float32))


@reordering_helper
def _longest_half(vector: Floats, low_halves: Floats) -> float:
    longest = np.float32(0)
    for start in range(0, len(vector), len(low_halves)):
        span = vector[start:]
        low = both = np.float32(0)
        for j in range(len(low_halves)):
            square = span[j] * span[j]
            low += square * low_halves[j]
            both += square
        longest = max(longest, low, both - low)
    return float(np.sqrt(longest))


@reordering_helper
def _round(vector: Floats, scale: np.float32, bias: np.int32, codes: Ints) -> tuple[np.float32, np.float32]:
    inverse = np.float32(1) / scale
    residual = square = np.float32(0)
    for j in range(len(vector)):
        exact = vector[j] * inverse
        level = np.rint(exact)
        residual += (exact - level) * (exact - level)
        square += level * level
        codes[j] = np.int32(level) + bias
    return residual, square


@helper
def quantise(vector: Floats, norm: float, form: Format, codes: Ints) -> Rounded:
    """`vector` is padded with zeros to the format's width. `norm` is at least its length."""
    least_scale = max(_peak(vector), TINY) / form.levels
    if form.half_length:
        least_scale = max(least_scale, _longest_half(vector, form.low_halves) / form.half_length)
    scale = np.float32(least_scale)
    residual, square = _round(vector, scale, np.int32(form.bias), codes)
    error = float(scale) * np.sqrt(residual) * (1 + summing_margin(len(vector))) + norm * ROUNDING
    return Rounded(float(scale), error, np.float64(scale) ** 2 * square)


@kernel
def _quantise_probes(values: Floats, norms: Floats, form: Format, padded: Floats, codes: Ints, terms: Floats) -> None:
    for i in range(len(norms)):
        for j in range(values.shape[1]):
            padded[j] = values[i, j]
        rounded = quantise(padded, norms[i], form, codes[i])
        terms[i, SCALE] = rounded.scale
        terms[i, ERROR] = rounded.error
        terms[i, NORM] = norms[i] * (1 + ROUNDING) + rounded.error  # of the rounded probe


class PackedProbes(NamedTuple):
    """As a tile reads them. The last tile is padded with zeros."""

    codes: Ints  # (tiles, spans, 1 + steps, probes of a tile)
    terms: Floats  # (probes, 4)

    @classmethod
    def of(cls, values: Floats, norms: Floats, tile: Tile) -> Self:
        form = Format.of_rows(tile, values.shape[1])._replace(levels=tile.probe_levels, bias=0)
        tiles = -(-len(norms) // tile.probes)
        codes = np.zeros((tiles * tile.probes, form.width), np.int8)
        terms = np.zeros((len(codes), 4), np.float32)
        _quantise_probes(values, norms, form, aligned(np.float32, form.width), codes, terms)

        # A biased row adds the bias times the probe's codes to each sum, so each starts from minus that.
        by_step = codes.reshape(len(codes), form.spans, form.steps, 4)
        unbias = -tile.row_bias * np.einsum("psjb->psb", by_step, dtype=np.int32)
        if tile.span:
            starts = (unbias[..., ::2] + unbias[..., 1::2]).astype(np.int16).view(np.int32)  # it wraps, as the sums do
        else:
            starts = unbias.sum(axis=2, keepdims=True, dtype=np.int32)
        words = np.concatenate([starts, by_step.view(np.int32)[..., 0]], axis=2)
        if tile.paired:
            # Of a pair, only the second meets the rows' bias. Its bytes also unbias the row's first, which they join.
            first, second = by_step[:, 0, ::PAIRED_STEPS], by_step[:, 0, 1::PAIRED_STEPS]
            words[:, 0, 0] += tile.row_bias * first.sum(axis=(1, 2), dtype=np.int32)
            words[:, 0, 0] -= np.einsum("pjb,pjb->p", first, second, dtype=np.int32)
            words[:, 0, 2::PAIRED_STEPS] ^= UNBIAS
        by_tile = words.reshape(tiles, tile.probes, form.spans, 1 + form.steps)
        return cls(np.ascontiguousarray(by_tile.transpose(0, 2, 3, 1)), terms)

    def decoded(self, tile: Tile) -> Floats:
        """The rounded vectors as float64, padding included."""
        words = self.codes[:, :, 1:].transpose(0, 3, 1, 2).copy().reshape(len(self.terms), -1)
        if tile.paired:
            words[:, 1::PAIRED_STEPS] ^= UNBIAS
        return np.asarray(words.view(np.int8) * self.terms[:, SCALE, None].astype(np.float64))

"""Kernels of the screens. The bound that they compute is proved in docs/search.md."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.kernel import helper, kernel, reordering_helper
from fastmetrics.search.exact import COSINE, EUCLIDEAN, PANEL, Vectors
from fastmetrics.search.tiles import screen_tile

SCALE, ERROR, NORM, OFFSET = range(4)  # the terms of a vector; a probe has its cut in place of an offset
ROUNDING = 2.0**-20  # covers every float32 rounding in one evaluation of the bound
TINY = 2.0**-40  # covers underflow; vectors in the frame are about 1 long
HUGE = 2.0**40  # a longer vector could overflow float32, so its pairs all pass


class Frame(NamedTuple):
    """The coordinates in which screens see a vector v: v / unit − centre, the unit being ‖v‖ for cosine."""

    similarity: int
    unit: float  # a power of two
    centre: Floats
    centre_norm: float
    slack: float  # covers every float64 rounding, relative to a squared norm


@reordering_helper
def _shift(vector: Floats, factor: float, centre: Floats, out: Floats) -> tuple[float, float]:
    square = along = 0.0
    for j in range(len(vector)):
        value = vector[j] * factor - centre[j]
        square += value * value
        along += value * centre[j]
        out[j] = value
    return square, along


@kernel
def enter_frame(frame: Frame, vectors: Vectors, rows: Ints, centred: Floats, norms: Floats, offsets: Floats) -> None:
    """Write `rows` of `vectors` as centred float32, with their norms and their own share of each score."""
    for i in range(len(rows)):
        unit = vectors.norms[rows[i]] if frame.similarity == COSINE else frame.unit
        square, along = _shift(vectors.values[rows[i]], 1 / unit, frame.centre, centred[i])
        norm = np.sqrt(square)
        if norm < HUGE:
            norms[i] = norm + TINY
            share = -square / 2 if frame.similarity == EUCLIDEAN else along
            reach = norm if frame.similarity == EUCLIDEAN else norm + frame.centre_norm
            offsets[i] = share + frame.slack * reach**2 + TINY**2
        else:
            for j in range(centred.shape[1]):
                centred[i, j] = 0
            norms[i], offsets[i] = 0, np.inf


@helper
def _peak(vector: Floats) -> float:
    """The largest magnitude. Bit patterns order as magnitudes do, and an integer maximum vectorises."""
    peak = np.int32(0)
    for j in range(len(vector)):
        peak = max(peak, np.int32(np.float32(vector[j]).view(np.int32) & 0x7FFFFFFF))
    return float(np.int32(peak).view(np.float32))


@reordering_helper
def _round(vector: Floats, scale: np.float32, codes: Ints) -> tuple[np.float32, np.int32]:
    inverse = np.float32(1) / scale
    square, total = np.float32(0), np.int32(0)
    for j in range(len(vector)):
        exact = vector[j] * inverse
        level = np.rint(exact)
        square += (exact - level) * (exact - level)
        total = np.int32(total + np.int32(level))
        codes[j] = np.int32(level)
    return square, total


@kernel
def quantise(centred: Floats, norms: Floats, levels: int, codes: Ints, sums: Ints, terms: Floats) -> None:
    """Round each row to int8 `codes` within ±`levels`, and fill in its (rows, 4) `terms` but the offset."""
    margin = 1 + centred.shape[1] * 2.0**-23 + ROUNDING  # the residual is summed in float32
    for i in range(len(norms)):
        scale = np.float32(max(_peak(centred[i]), TINY) / levels)
        square, sums[i] = _round(centred[i], scale, codes[i])
        terms[i, SCALE] = scale
        terms[i, ERROR] = scale * np.sqrt(square) * margin + norms[i] * ROUNDING
        terms[i, NORM] = norms[i] * (1 + ROUNDING)


class Packed(NamedTuple):
    """Quantised vectors, grouped and ordered as `screen_tile` reads them."""

    codes: Ints
    terms: Floats


@kernel
def pack_rows(words: Ints, unbias: Ints, terms: Floats, packed: Packed) -> None:
    """Transpose each tile's worth of rows. `words` holds four codes each."""
    tiles, lines, rows = packed.codes.shape
    for t in range(tiles):
        for r in range(min(rows, len(unbias) - t * rows)):
            i = t * rows + r
            for step in range(lines - 1):
                packed.codes[t, step, r] = words[i, step]
            packed.codes[t, lines - 1, r] = unbias[i]
            for term in range(4):
                packed.terms[t, term, r] = terms[i, term]


@helper
def _address(array: Array, index: int) -> int:
    return int(np.int64(array.ctypes.data) + index * array.strides[0])


@kernel
def screen_int8(tile: str, probes: Packed, gallery: Packed, marks: Array) -> None:
    """Set the bits of `marks` (panels, probes) for the pairs that may reach their cut."""
    probe_tiles, steps, probes_per_tile = probes.codes.shape
    rows = gallery.codes.shape[2]
    for g in range(len(gallery.codes)):  # the rows stay in the first-level cache while the probes stream
        bits = _address(marks, g * rows // PANEL) + g * rows % PANEL // 8
        row_codes, row_terms = _address(gallery.codes, g), _address(gallery.terms, g)
        for p in range(probe_tiles):
            codes, terms = _address(probes.codes, p), _address(probes.terms, p * probes_per_tile)
            screen_tile(tile, (steps, codes, terms, row_codes, row_terms, bits + 8 * p * probes_per_tile))


@kernel
def screen_products(products: Floats, first: int, probes: Floats, rows: Floats, marks: Array) -> None:
    """As `screen_int8`, from the float32 `products` of the probes from `first` on. `rows` is (4, rows)."""
    norms, offsets = rows[NORM], rows[OFFSET]
    for p in range(len(products)):
        error, cut = probes[first + p, ERROR], probes[first + p, OFFSET]
        dots = products[p]
        for panel in range(len(dots) // PANEL):
            start = np.uint64(panel * PANEL)
            bits = np.uint64(0)
            for b in range(PANEL):
                i = start + np.uint64(b)
                bits |= np.uint64(dots[i] + (error * norms[i] + offsets[i]) >= cut) << np.uint64(b)
            marks[panel, first + p] = bits

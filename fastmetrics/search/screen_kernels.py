"""Kernels of the screens. The bound that they compute is proved in docs/search.md."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.intrinsics import address, prefetch
from fastmetrics.core.kernel import helper, kernel, reordering_helper
from fastmetrics.search.exact import COSINE, EUCLIDEAN, PANEL, Vectors
from fastmetrics.search.frame import ROUNDING, Frame
from fastmetrics.search.tiles import screen_tile

SCALE, ERROR, NORM, OFFSET = range(4)  # the terms of a vector; a probe has its cut in place of an offset
TINY = 2.0**-40  # covers underflow; vectors in the frame are about 1 long
HUGE = 2.0**40  # a longer vector could overflow float32, so its pairs all pass


class Packed(NamedTuple):
    """Quantised vectors, grouped and ordered as `screen_tile` reads them."""

    codes: Ints
    terms: Floats


class Workspace(NamedTuple):
    """Room for one gallery row on its way into a tile."""

    centred: Floats
    codes: Ints  # int8, padded to whole words
    words: Ints  # the same memory, four codes at a time
    tile: Packed


@reordering_helper
def _shift(vector: Floats, factor: float, centre: Floats, out: Floats) -> tuple[float, float]:
    square = along = 0.0
    for j in range(len(vector)):
        value = vector[j] * factor - centre[j]
        square += value * value
        along += value * centre[j]
        out[j] = value
    return square, along


@helper
def _enter(frame: Frame, vector: Floats, length: float, centred: Floats) -> tuple[float, float]:
    """Write `vector` in the frame. Returns its norm there, and its own share of each score."""
    square, along = _shift(vector, 1 / (length if frame.similarity == COSINE else frame.unit), frame.centre, centred)
    norm = np.sqrt(square)
    if not norm < HUGE:
        for j in range(len(centred)):
            centred[j] = 0
        return 0.0, np.inf
    share = -square / 2 if frame.similarity == EUCLIDEAN else along
    reach = norm if frame.similarity == EUCLIDEAN else norm + frame.centre_norm
    return norm + TINY, share + frame.slack * reach * reach + TINY * TINY


@kernel
def enter_frame(frame: Frame, vectors: Vectors, rows: Ints, centred: Floats, norms: Floats, offsets: Floats) -> None:
    for i in range(len(rows)):
        norms[i], offsets[i] = _enter(frame, vectors.values[rows[i]], vectors.norms[rows[i]], centred[i])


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


@helper
def _quantise(centred: Floats, norm: float, levels: int, codes: Ints) -> tuple[float, float, float, int]:
    """Round to int8 `codes` within ±`levels`. Returns the scale, error and norm terms, and the codes' sum."""
    scale = np.float32(max(_peak(centred), TINY) / levels)
    square, total = _round(centred, scale, codes)
    margin = 1 + len(centred) * 2.0**-23 + ROUNDING  # the residual is summed in float32
    return float(scale), scale * np.sqrt(square) * margin + norm * ROUNDING, norm * (1 + ROUNDING), int(total)


@kernel
def quantise_probes(centred: Floats, norms: Floats, levels: int, codes: Ints, terms: Floats) -> None:
    for i in range(len(norms)):
        scale, error, norm, _ = _quantise(centred[i], norms[i], levels, codes[i])
        terms[i, SCALE], terms[i, ERROR], terms[i, NORM] = scale, error, norm + error  # the rounded probe's norm


@kernel
def screen_int8(
    name: str, frame: Frame, probes: Packed, bias: int, gallery: Vectors, rows: Ints, room: Workspace, marks: Array
) -> None:
    """Set the bits of `marks` (panels, probes) for the pairs that may reach their cut.

    One tile's worth of rows is quantised at a time, and stays in the first-level cache while the probes stream.
    """
    probe_tiles, steps, probes_per_tile = probes.codes.shape
    codes, terms = room.tile
    for first in range(0, len(rows), codes.shape[1]):
        for r in range(min(codes.shape[1], len(rows) - first)):
            row, later = rows[first + r], address(gallery.values, rows[min(first + r + 2, len(rows) - 1)])
            for line in range(0, gallery.values.strides[0], 64):
                prefetch(later + line)
            norm, offset = _enter(frame, gallery.values[row], gallery.norms[row], room.centred)
            terms[SCALE, r], terms[ERROR, r], terms[NORM, r], total = _quantise(room.centred, norm, 127, room.codes)
            terms[OFFSET, r] = offset + ROUNDING * abs(offset)
            for step in range(steps):
                codes[step, r] = room.words[step]
            codes[steps, r] = -bias * total
        bits = address(marks, first // PANEL) + first % PANEL // 8
        for p in range(probe_tiles):
            tile = address(probes.codes, p), address(probes.terms, p * probes_per_tile)
            screen_tile(
                name, (steps, tile[0], tile[1], address(codes, 0), address(terms, 0), bits + 8 * p * probes_per_tile)
            )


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

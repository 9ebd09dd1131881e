"""Screens rule pairs out in low precision. None ever rules out a pair that reaches its probe's cut."""

import math
import os
from collections.abc import Iterator

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.errors import OptionError
from fastmetrics.core.kernel import cpu_features
from fastmetrics.core.threads import serial_blas
from fastmetrics.search import screen_kernels as kernels
from fastmetrics.search.exact import PANEL, Vectors
from fastmetrics.search.frame import ROUNDING, Frame, frame_around, mean_weights
from fastmetrics.search.ladder import Ladder, Undecided, count_products
from fastmetrics.search.screen_kernels import ERROR, NORM, OFFSET, TINY, Packed, Workspace
from fastmetrics.search.tiles import TILES

PORTABLE = "float32"
INT8_MAX_WIDTH = 65_536  # keeps the 32-bit sums exact


def available_screens() -> list[str]:
    """The screens that this CPU can run, fastest first."""
    return [name for name, tile in TILES.items() if tile.feature in cpu_features()] + [PORTABLE]


def chosen_screen() -> str:
    available = available_screens()
    name = os.environ.get("FASTMETRICS_SCREEN") or available[0]
    if name not in available:
        raise OptionError(f"FASTMETRICS_SCREEN is {name!r}, but this CPU offers {', '.join(available)}.")
    return name


def _centred(frame: Frame, vectors: Vectors, rows: Ints) -> tuple[Floats, Floats, Floats]:
    """`rows` in the frame: float32 values in whole panels, and each real row's norm and offset."""
    values = np.empty((_whole(len(rows), PANEL), len(frame.centre)), np.float32)
    values[len(rows) :] = 0
    norms, offsets = np.empty((2, len(rows)))
    kernels.enter_frame(frame, vectors, rows, values, norms, offsets)
    return values, norms, offsets


class CentredProbes:
    """The probes, in their own frame."""

    def __init__(self, vectors: Vectors, similarity: int) -> None:
        count, width = vectors.values.shape
        weights = mean_weights(vectors.norms, similarity)
        centre = np.einsum("i,ij->j", weights, vectors.values, out=_aligned(np.float64, width))
        self.frame = frame_around(centre, vectors.norms, similarity)
        self.values, self.norms, self.offsets = _centred(self.frame, vectors, np.arange(count))

    def screen_cuts(self, cuts: Floats, probes: Ints | slice = slice(None)) -> Floats:
        with np.errstate(over="ignore"):
            return self.frame.screen_cuts(cuts, self.offsets[probes]).astype(np.float32)


class Int8Screen:
    """Quantises both sides and multiplies them with the CPU's byte dot product."""

    def __init__(self, probes: CentredProbes, name: str) -> None:
        self._probes, self._name, self._tile = probes, name, TILES[name]
        tile = self._tile
        codes = np.zeros((_whole(len(probes.norms), tile.probes), _whole(probes.values.shape[1], 4)), np.int8)
        self._terms = np.zeros((len(codes), 4), np.float32)
        kernels.quantise_probes(probes.values, probes.norms, tile.probe_levels, codes, self._terms)
        words = (codes.view(np.uint8) + np.uint8(tile.probe_bias)).view(np.int32)
        self._codes = np.ascontiguousarray(words.reshape(-1, tile.probes, words.shape[1]).transpose(0, 2, 1))

    def mark(self, gallery: Vectors, rows: Ints, cuts: Floats) -> Array:
        tile, frame, steps = self._tile, self._probes.frame, self._codes.shape[1]
        probes = Packed(self._codes, _with_cuts(self._terms, self._probes.screen_cuts(cuts)))
        words = _aligned(np.int32, steps)
        packed = Packed(_aligned(np.int32, steps + 1, tile.rows), _aligned(np.float32, 4, tile.rows))
        room = Workspace(_aligned(np.float32, len(frame.centre)), words.view(np.int8), words, packed)
        marks = _no_marks(len(rows), len(self._terms))
        kernels.screen_int8(self._name, frame, probes, tile.probe_bias, gallery, rows, room, marks)
        return _trimmed(marks, len(rows), len(cuts))


class Float32Screen:
    """Multiplies the centred vectors with BLAS. It runs anywhere, and its bound is far tighter."""

    _PROBES_PER_PRODUCT = 1024

    def __init__(self, probes: CentredProbes) -> None:
        self._probes = probes
        self._terms = np.zeros((len(probes.norms), 4), np.float32)
        # In any order, a float32 dot product of n terms errs by at most ((1 + u)ⁿ − 1)‖q‖‖g‖.
        self._terms[:, ERROR] = probes.norms * (np.expm1(probes.values.shape[1] * 2.0**-23) + ROUNDING)

    def mark(self, gallery: Vectors, rows: Ints, cuts: Floats) -> Array:
        probes = _with_cuts(self._terms, self._probes.screen_cuts(cuts))
        marks = _no_marks(len(rows), len(cuts))
        with serial_blas():
            for panel, first, products, terms in self._products(gallery, rows):
                kernels.screen_products(products, first, probes, terms, marks[panel:])
        return _trimmed(marks, len(rows), len(cuts))

    def count(self, gallery: Vectors, rows: Ints, ladder: Ladder) -> tuple[Ints, Array]:
        """The rows that certainly count at each rung, and the marks of the pairs in doubt."""
        probes, frame, owners = self._probes, self._probes.frame, ladder.owners
        ladder = Ladder(ladder.starts, probes.screen_cuts(ladder.rungs, owners))
        counts, marks = np.zeros(len(owners), np.int64), _no_marks(len(rows), len(probes.norms))
        largest = np.zeros(len(probes.norms))
        np.maximum.at(largest, owners, np.abs(ladder.rungs))
        with serial_blas():
            for panel, first, products, terms in self._products(gallery, rows):
                # Every allowance was added to the bound or taken from the rung, and the error may go the other way.
                norm, offset = float(terms[NORM].max()), float(np.nanmax(np.abs(terms[OFFSET])))
                reach = (norm + frame.centre_norm) ** 2 + (probes.norms + frame.centre_norm) ** 2
                allowed = (
                    self._terms[:, ERROR] * norm + ROUNDING * (offset + largest) + frame.slack * reach + TINY**2 * 2
                )
                room = np.empty(products.shape[1], np.float32), np.empty(products.shape[1], np.int32)
                count_products(
                    products, first, self._terms, terms, ladder, Undecided(2.5 * allowed, *room, marks[panel:]), counts
                )
        return counts, marks

    def _products(self, gallery: Vectors, rows: Ints) -> Iterator[tuple[int, int, Floats, Floats]]:
        """Each tile's first panel, first probe, products and row terms. Padding has a NaN offset."""
        probes = self._probes.values[: len(self._probes.norms)]
        step = _whole(min(2**20 // probes.shape[1] or 1, 2048), PANEL)
        for start in range(0, len(rows), step):
            values, norms, offsets = _centred(self._probes.frame, gallery, rows[start : start + step])
            terms = np.zeros((4, len(values)), np.float32)
            terms[OFFSET] = np.nan
            terms[[NORM, OFFSET], : len(norms)] = norms, offsets + ROUNDING * np.abs(offsets)
            for first in range(0, len(probes), self._PROBES_PER_PRODUCT):
                yield start // PANEL, first, probes[first : first + self._PROBES_PER_PRODUCT] @ values.T, terms


def _whole(count: int, step: int) -> int:
    return -(-count // step) * step


def _aligned(kind: type, *shape: int) -> Array:
    """Zeros that start a cache line, so that no vector load straddles two."""
    spare = np.zeros(math.prod(shape) * np.dtype(kind).itemsize + 64, np.uint8)
    return np.ndarray(shape, kind, spare, -spare.ctypes.data % 64)


def _with_cuts(terms: Floats, cuts: Floats) -> Floats:
    terms = terms.copy()
    terms[: len(cuts), OFFSET] = cuts
    return terms


def _no_marks(rows: int, probes: int) -> Array:
    return np.zeros((-(-rows // PANEL), probes), np.uint64)


def _trimmed(marks: Array, rows: int, probes: int) -> Array:
    """Clear the marks of padding."""
    marks[:, probes:] = 0
    marks[-1] &= np.uint64(2 ** (rows % PANEL or PANEL) - 1)
    return marks

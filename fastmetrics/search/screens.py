"""Screens rule pairs out in low precision. None ever rules out a pair that reaches its probe's cut."""

import os
from collections.abc import Iterator

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.errors import OptionError
from fastmetrics.core.kernel import cpu_features
from fastmetrics.core.threads import serial_blas
from fastmetrics.search import screen_kernels as kernels
from fastmetrics.search.exact import COSINE, EUCLIDEAN, NORM_RANGE, PANEL, Vectors
from fastmetrics.search.screen_kernels import ERROR, NORM, OFFSET, ROUNDING, Frame, Packed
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


class Centred:
    """Vectors in a frame: float32 values in whole panels, with a norm and an offset for each real row."""

    def __init__(self, frame: Frame, vectors: Vectors, rows: Ints) -> None:
        self.values = np.empty((_whole(len(rows), PANEL), len(frame.centre)), np.float32)
        self.values[len(rows) :] = 0
        self.norms, self.offsets = np.empty((2, len(rows)))
        kernels.enter_frame(frame, vectors, rows, self.values, self.norms, self.offsets)

    def raised_offsets(self) -> Floats:
        return self.offsets + ROUNDING * np.abs(self.offsets)

    def quantised(self, levels: int, rows: int) -> tuple[Ints, Ints, Floats]:
        """int8 codes and terms, padded to `rows` rows, and the sum of each real row's codes."""
        codes = np.zeros((rows, _whole(self.values.shape[1], 4)), np.int8)
        sums, terms = np.empty(len(self.norms), np.int32), np.zeros((rows, 4), np.float32)
        kernels.quantise(self.values, self.norms, levels, codes, sums, terms)
        return codes, sums, terms


class CentredProbes(Centred):
    """The probes, in a frame centred on their mean: what all vectors share would only widen the bound."""

    def __init__(self, vectors: Vectors, similarity: int) -> None:
        count, width = vectors.values.shape
        unit = float(np.ldexp(1.0, np.frexp(max(vectors.norms.max(), NORM_RANGE[0]))[1]))
        weights = 1 / vectors.norms if similarity == COSINE else np.full(count, 1 / unit)
        centre = np.einsum("i,ij->j", weights / count, vectors.values)
        self.frame = Frame(similarity, unit, centre, float(np.linalg.norm(centre)), (width + 32) * 2.0**-50)
        super().__init__(self.frame, vectors, np.arange(count))

    def screen_cuts(self, cuts: Floats) -> Floats:
        """What a pair's bound must reach for its exact score to be able to reach `cuts`."""
        frame = self.frame
        with np.errstate(over="ignore"):
            if frame.similarity == EUCLIDEAN:
                cuts = -((cuts / frame.unit) ** 2) / 2
            else:
                cuts = (cuts if frame.similarity == COSINE else cuts / frame.unit**2) - frame.centre_norm**2
            cuts = np.minimum(cuts - self.offsets, 1e38)
            return (cuts - ROUNDING * np.abs(cuts)).astype(np.float32)

    def blocks(self, gallery: Vectors, rows: Ints, size: int) -> Iterator[tuple[int, Centred]]:
        """`rows` in the same frame, about `size` values at a time, each block with its first panel."""
        step = _whole(size // len(self.frame.centre) or 1, PANEL)
        for start in range(0, len(rows), step):
            yield start // PANEL, Centred(self.frame, gallery, rows[start : start + step])


class Int8Screen:
    """Quantises both sides and multiplies them with the CPU's byte dot product."""

    def __init__(self, probes: CentredProbes, name: str) -> None:
        self._probes, self._name, self._tile = probes, name, TILES[name]
        tile = self._tile
        codes, _, self._terms = probes.quantised(tile.probe_levels, _whole(len(probes.norms), tile.probes))
        self._terms[:, NORM] += self._terms[:, ERROR]  # the bound takes the norm of the rounded probe
        words = (codes.view(np.uint8) + np.uint8(tile.probe_bias)).view(np.int32)
        self._codes = np.ascontiguousarray(words.reshape(-1, tile.probes, words.shape[1]).transpose(0, 2, 1))

    def mark(self, gallery: Vectors, rows: Ints, cuts: Floats) -> Array:
        probes = Packed(self._codes, _with_cuts(self._terms, self._probes.screen_cuts(cuts)))
        marks = _no_marks(len(rows), len(self._terms))
        for panel, block in self._probes.blocks(gallery, rows, 2**18):
            kernels.screen_int8(self._name, probes, self._pack(block), marks[panel:])
        return _trimmed(marks, len(rows), len(cuts))

    def _pack(self, block: Centred) -> Packed:
        count, tile = len(block.norms), self._tile
        codes, sums, terms = block.quantised(127, count)
        terms[:, OFFSET] = block.raised_offsets()
        tiles = -(-count // tile.rows)
        packed = Packed(
            _cache_aligned((tiles, codes.shape[1] // 4 + 1, tile.rows)), np.zeros((tiles, 4, tile.rows), np.float32)
        )
        kernels.pack_rows(codes.view(np.int32), sums * np.int32(-tile.probe_bias), terms, packed)
        return packed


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
        with serial_blas:
            for panel, block in self._probes.blocks(gallery, rows, 2**20):
                terms = np.zeros((4, len(block.values)), np.float32)
                terms[[NORM, OFFSET], : len(block.norms)] = block.norms, block.raised_offsets()
                for first in range(0, len(cuts), self._PROBES_PER_PRODUCT):
                    last = min(first + self._PROBES_PER_PRODUCT, len(cuts))
                    products = self._probes.values[first:last] @ block.values.T
                    kernels.screen_products(products, first, probes, terms, marks[panel:])
        return _trimmed(marks, len(rows), len(cuts))


def _whole(count: int, step: int) -> int:
    return -(-count // step) * step


def _cache_aligned(shape: tuple[int, int, int]) -> Ints:
    """int32 zeros that start a cache line, so that no vector load straddles two."""
    size = shape[0] * shape[1] * shape[2]
    spare = np.zeros(size + 16, np.int32)
    return spare[-spare.ctypes.data % 64 // 4 :][:size].reshape(shape)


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

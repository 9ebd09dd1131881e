"""The probes' principal directions. Real embeddings lie mostly within some of them, so a screen can skip the rest."""

import threading
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.search.frame import ROUNDING, TINY, CentredProbes
from fastmetrics.search.quantise import PackedProbes
from fastmetrics.search.tiles import Tile

# A narrowed vector ends in the length of what lies outside the basis. That is spread over so many equal
# coordinates, since one large coordinate would make the rounding of all others coarse.
REST_WIDTH = 4
_PROBES_AT_ONCE = 256  # so that their float64 copies stay in the cache
_SAMPLE = 4096  # probes, from which the directions are found


class Basis(NamedTuple):
    """The columns of a matrix B. They are rounded to bytes, so they are only nearly orthonormal."""

    packed: PackedProbes
    size: int
    stretch: float  # at least ‖B‖
    orthonormal: Floats  # Q, whose columns span the same space
    from_orthonormal: Floats  # turns a row of coordinates in Q into one in B

    @classmethod
    def spanning(cls, directions: Floats, tile: Tile) -> Self:
        """`directions` is (width, size), and orthonormal."""
        width, size = directions.shape
        # A rotation within their span gives all coordinates about the same spread, which suits rounding best.
        rotation, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((size, size), np.float32))
        packed = PackedProbes.of(np.ascontiguousarray((directions @ rotation).T), np.ones(size), tile)
        matrix = packed.decoded(tile)[:size, :width].T
        squares, axes = np.linalg.eigh(matrix.T @ matrix)
        from_orthonormal = (axes / np.sqrt(squares)).T
        stretch = float(np.sqrt(squares[-1])) * (1 + ROUNDING)
        return cls(packed, size, stretch, matrix @ from_orthonormal.T, from_orthonormal)

    def narrowed(self, probes: CentredProbes) -> tuple[Floats, Floats]:
        """Each probe's least-squares coordinates and the length of its rest; and a norm that covers both its forms."""
        values = np.empty((len(probes.norms), self.size + REST_WIDTH), np.float32)
        for start in range(0, len(values), _PROBES_AT_ONCE):
            some = slice(start, start + _PROBES_AT_ONCE)
            projected = probes.values[some].astype(np.float64) @ self.orthonormal
            rest_squares = probes.norms[some] ** 2 * (1 + ROUNDING) - np.vecdot(projected, projected)
            values[some, : self.size] = projected @ self.from_orthonormal
            values[some, self.size :] = np.sqrt(rest_squares.clip(min=0) / REST_WIDTH)[:, None]
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=np.float64)) + TINY
        return values, np.maximum(lengths, probes.norms)


class Directions:
    """Found once, from the first probes that are worth it, and shared by a device's scans. Any give a true bound."""

    def __init__(self) -> None:
        self.work_done = 0  # byte products, by all those scans
        self._lock = threading.Lock()
        self._axes: Floats | None = None
        self._bases: dict[tuple[int, Tile], Basis] = {}

    def axes(self, probes: CentredProbes) -> Floats:
        """(width, width), by descending variance."""
        with self._lock:
            if self._axes is None:
                sample = probes.values[:: -(-len(probes.values) // _SAMPLE)]
                _, axes = np.linalg.eigh(sample.T @ sample)
                self._axes = np.ascontiguousarray(axes[:, ::-1])
            return self._axes

    def basis(self, probes: CentredProbes, size: int, tile: Tile) -> Basis:
        if (size, tile) not in self._bases:
            self._bases[size, tile] = Basis.spanning(self.axes(probes)[:, :size], tile)
        return self._bases[size, tile]

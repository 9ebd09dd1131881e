"""The int8 screen: both sides are rounded to bytes, and multiplied with the CPU's byte dot product.

The bound that it computes is proved in docs/search.md.
"""

from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints, aligned
from fastmetrics.core.intrinsics import address, prefetch
from fastmetrics.core.kernel import helper, kernel, reordering_helper
from fastmetrics.search.directions import REST_WIDTH, Basis
from fastmetrics.search.exact import PANEL, Vectors
from fastmetrics.search.frame import ERROR, NORM, OFFSET, ROUNDING, SCALE, CentredProbes, Frame, enter
from fastmetrics.search.marks import empty_marks, trimmed
from fastmetrics.search.quantise import Format, PackedProbes, quantise, summing_margin
from fastmetrics.search.tiles import TILES, Tile, complete_rows, mark_tile, multiply_tile

MAX_WIDTH = 65_536  # keeps the 32-bit sums exact
_ROWS_AHEAD = 2  # of the one being rounded, that are on their way into the cache
_CACHE_LINE = 64


class Int8Screen:
    """With a `basis`, it multiplies only the vectors' coordinates in that, and the lengths of what is left."""

    def __init__(self, probes: CentredProbes, name: str, basis: Basis | None = None) -> None:
        self._probes = probes
        self._name = name
        self._tile = TILES[name]
        self._basis = basis
        values, norms = basis.narrowed(probes) if basis else (probes.values, probes.norms)
        self.width = int(values.shape[1])
        self._packed = PackedProbes.of(values, norms, self._tile)

    def mark(self, gallery: Vectors, rows: Ints, cuts: Floats) -> Array:
        tile, frame = self._tile, self._probes.frame
        terms = self._packed.terms.copy()
        terms[: len(cuts), OFFSET] = self._probes.screen_cuts(cuts)
        probes = self._packed._replace(terms=terms)
        whole = _RowTile.of(tile, len(frame.centre))
        marks = empty_marks(len(rows), len(terms))
        if self._basis is None:
            _screen(self._name, frame, probes, gallery, rows, whole, marks)
        else:
            directions = self._basis.packed
            coordinates = aligned(np.float32, len(directions.terms), tile.rows)
            narrowing = _Narrowing(directions, self._basis.size, self._basis.stretch, coordinates)
            narrow = _RowTile.of(tile, self.width)
            _screen_narrowed(self._name, frame, probes, gallery, rows, whole, narrowing, narrow, marks)
        return trimmed(marks, len(rows), len(cuts))


class _RowTile(NamedTuple):
    """A tile's worth of gallery rows, which stays in the first-level cache while the probes stream."""

    form: Format
    codes: Ints  # (all steps + 1, rows)
    terms: Floats  # (4, rows)
    squares: Floats  # of the rounded rows
    # Room for one row on its way in:
    vector: Floats
    bytes: Ints
    words: Ints  # the same memory

    @classmethod
    def of(cls, tile: Tile, width: int) -> Self:
        form = Format.of_rows(tile, width)
        words = aligned(np.int32, form.width // 4)
        codes = aligned(np.int32, len(words) + 1, tile.rows)
        terms = aligned(np.float32, 4, tile.rows)
        return cls(
            form, codes, terms, np.zeros(tile.rows), aligned(np.float32, form.width), words.view(np.uint8), words
        )


class _Narrowing(NamedTuple):
    directions: PackedProbes
    size: int  # their number, without padding
    stretch: float
    coordinates: Floats  # room for (directions, rows)


@helper
def _put(tile: _RowTile, place: int, norm: float, offset: float, earlier_error: float) -> None:
    """Round `tile.vector`, and make it the row at `place`."""
    rounded = quantise(tile.vector, norm, tile.form, tile.bytes)
    for step in range(len(tile.words)):
        tile.codes[step, place] = tile.words[step]
    tile.terms[SCALE, place] = rounded.scale
    tile.terms[ERROR, place] = rounded.error + earlier_error
    tile.terms[NORM, place] = norm * (1 + ROUNDING)
    tile.terms[OFFSET, place] = offset + ROUNDING * abs(offset)
    tile.squares[place] = rounded.square


@helper
def _load(tile: _RowTile, frame: Frame, gallery: Vectors, rows: Ints, first: int) -> int:
    """Fill `tile` from `rows[first:]`, and return how many it got."""
    count = min(tile.codes.shape[1], len(rows) - first)
    for place in range(count):
        later = address(gallery.values, rows[min(first + place + _ROWS_AHEAD, len(rows) - 1)])
        for line in range(0, gallery.values.strides[0], _CACHE_LINE):
            prefetch(later + line)
        row = rows[first + place]
        norm, offset = enter(frame, gallery.values[row], gallery.norms[row], tile.vector)
        _put(tile, place, norm, offset, 0.0)
    return int(count)


@helper
def _operands(probes: PackedProbes, index: int, tile: _RowTile, out: int) -> tuple[int, ...]:
    """For the tile of probes at `index`, in the order that `tiles` describes."""
    probe_terms = address(probes.terms, index * probes.codes.shape[3])
    row_codes, row_terms = address(tile.codes, 0), address(tile.terms, 0)
    return tile.form.spans, tile.form.steps, address(probes.codes, index), probe_terms, row_codes, row_terms, out


@helper
def _complete(name: str, probes: PackedProbes, tile: _RowTile) -> None:
    complete_rows(name, _operands(probes, 0, tile, address(tile.codes, len(tile.words))))


@helper
def _first_bits(marks: Array, first: int) -> int:
    """The address of the first probe's marks for the rows from `first`."""
    return address(marks, first // PANEL) + first % PANEL // 8


@kernel
def _screen(
    name: str, frame: Frame, probes: PackedProbes, gallery: Vectors, rows: Ints, tile: _RowTile, marks: Array
) -> None:
    tile_bytes = 8 * probes.codes.shape[3]  # of marks
    for first in range(0, len(rows), tile.codes.shape[1]):
        _load(tile, frame, gallery, rows, first)
        _complete(name, probes, tile)
        bits = _first_bits(marks, first)
        for index in range(len(probes.codes)):
            mark_tile(name, _operands(probes, index, tile, bits + index * tile_bytes))


@reordering_helper
def _square(vector: Floats) -> float:
    total = np.float32(0)
    for j in range(len(vector)):
        total += vector[j] * vector[j]
    return float(total)


@helper
def _narrow(whole: _RowTile, place: int, narrowing: _Narrowing, narrow: _RowTile) -> None:
    """The row at `place` becomes its coordinates, followed by a bound on the length of the rest."""
    size = narrowing.size
    for j in range(size):
        narrow.vector[j] = narrowing.coordinates[j, place]
    square = _square(narrow.vector[:size])
    margin = summing_margin(len(whole.vector))
    within_basis = square * (1 - margin) / narrowing.stretch**2
    rest_square = max(whole.squares[place] * (1 + margin) - within_basis, 0.0)
    for j in range(size, size + REST_WIDTH):
        narrow.vector[j] = np.sqrt(rest_square / REST_WIDTH)

    error = np.float64(whole.terms[ERROR, place])
    norm = max(np.sqrt(square * (1 + margin) + rest_square), whole.terms[NORM, place] + error)
    _put(narrow, place, norm, np.float64(whole.terms[OFFSET, place]), error)


@kernel
def _screen_narrowed(
    name: str,
    frame: Frame,
    probes: PackedProbes,
    gallery: Vectors,
    rows: Ints,
    whole: _RowTile,
    narrowing: _Narrowing,
    narrow: _RowTile,
    marks: Array,
) -> None:
    """The directions are multiplied with the rows as so many more probes, which gives the rows' coordinates."""
    per_tile = probes.codes.shape[3]
    for first in range(0, len(rows), whole.codes.shape[1]):
        count = _load(whole, frame, gallery, rows, first)
        _complete(name, probes, whole)
        for index in range(len(narrowing.directions.codes)):
            out = address(narrowing.coordinates, index * per_tile)
            multiply_tile(name, _operands(narrowing.directions, index, whole, out))
        for place in range(count):
            _narrow(whole, place, narrowing, narrow)
        _complete(name, probes, narrow)
        bits = _first_bits(marks, first)
        for index in range(len(probes.codes)):
            mark_tile(name, _operands(probes, index, narrow, bits + 8 * index * per_tile))

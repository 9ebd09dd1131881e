"""The float32 screen: the centred vectors are multiplied with BLAS. It runs anywhere, and its bound is very tight."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Floats, Ints, rounded_up
from fastmetrics.core.intrinsics import address, set_bits, trailing_zeros
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.core.threads import serial_blas
from fastmetrics.search.exact import PANEL, Vectors
from fastmetrics.search.frame import NORM, OFFSET, ROUNDING, TINY, Centred, CentredProbes
from fastmetrics.search.ladder import Ladder, first_reached
from fastmetrics.search.marks import empty_marks, panel_bits, trimmed

_PROBES_PER_PRODUCT = 1024
_MOST_ROWS = 2048  # in one product
_MOST_NUMBERS = 1 << 20  # of those rows

# A bound is at most twice the allowances above the true score: they were added to it, and the errors that they
# allow for may have gone the same way. The further half covers rounding this estimate, and its sum with a rung.
_ALLOWANCES_TO_CERTAINTY = 2.5

_MOST_RUNGS_TO_CLIMB = 64
_FEW_CLIMBERS = 1  # a panel climbs only while it has more rows left


class _Product(NamedTuple):
    first_panel: int
    first_probe: int
    dots: Floats  # (probes, rows), in whole panels
    row_terms: Floats  # (4, rows). Padding has a NaN offset, which reaches no cut


class Float32Screen:
    def __init__(self, probes: CentredProbes) -> None:
        self._probes = probes
        # In any order, a float32 dot product of n terms errs by at most ((1 + 2⁻²⁴)ⁿ − 1)‖q‖‖g‖.
        relative_error = np.expm1(probes.values.shape[1] * 2.0**-24) * (1 + ROUNDING) + ROUNDING
        self._errors = (probes.norms * relative_error).astype(np.float32)

    def mark(self, gallery: Vectors, rows: Ints, cuts: Floats) -> Array:
        screen_cuts = self._probes.screen_cuts(cuts)
        marks = empty_marks(len(rows), len(cuts))
        with serial_blas():
            for product in self._products(gallery, rows):
                _mark_products(product, self._errors, screen_cuts, marks)
        return trimmed(marks, len(rows), len(cuts))

    def count(self, gallery: Vectors, rows: Ints, ladder: Ladder) -> tuple[Ints, Array]:
        """The rows that certainly count at each rung, and the marks of the pairs that are too near one to tell."""
        probes, owners = self._probes, ladder.owners
        ladder = Ladder(ladder.starts, probes.screen_cuts(ladder.rungs, owners))
        largest_rungs = np.zeros(len(probes.norms))
        with_rungs = np.flatnonzero(np.diff(ladder.starts))
        largest_rungs[with_rungs] = np.maximum.reduceat(np.abs(ladder.rungs), ladder.starts[with_rungs])
        counts = np.zeros(len(owners), np.int64)
        marks = np.zeros_like(empty_marks(len(rows), len(probes.norms)))
        with serial_blas():
            for product in self._products(gallery, rows):
                widths = _ALLOWANCES_TO_CERTAINTY * self._allowances(product.row_terms, largest_rungs)
                _count_products(product, self._errors, ladder, widths, counts, marks, np.empty(PANEL, np.int32))
        return counts, marks

    def _allowances(self, row_terms: Floats, largest_rungs: Floats) -> Floats:
        """For each probe, the most that was added to a bound with one of these rows, or taken from a rung."""
        frame = self._probes.frame
        norm = float(row_terms[NORM].max())
        offset = float(np.nanmax(np.abs(row_terms[OFFSET])))
        of_the_product = self._errors * norm
        of_float32 = ROUNDING * (offset + largest_rungs)
        of_float64 = frame.slack * ((norm + frame.centre_norm) ** 2 + (self._probes.norms + frame.centre_norm) ** 2)
        return np.asarray(of_the_product + of_float32 + of_float64 + 2 * TINY**2)

    def _products(self, gallery: Vectors, rows: Ints) -> Iterator[_Product]:
        probes = self._probes.values
        step = rounded_up(min(_MOST_NUMBERS // probes.shape[1] or 1, _MOST_ROWS), PANEL)
        for start in range(0, len(rows), step):
            chosen = rows[start : start + step]
            padded = np.resize(chosen, rounded_up(len(chosen), PANEL))
            values, norms, offsets = Centred.of(self._probes.frame, gallery, padded)
            terms = np.zeros((4, len(padded)), np.float32)
            terms[NORM] = norms
            terms[OFFSET] = offsets + ROUNDING * np.abs(offsets)
            terms[OFFSET, len(chosen) :] = np.nan
            for first in range(0, len(probes), _PROBES_PER_PRODUCT):
                yield _Product(start // PANEL, first, probes[first : first + _PROBES_PER_PRODUCT] @ values.T, terms)


@helper
def _add_margins(dots: Floats, error: np.float32, rows: Floats) -> None:
    """Turn one probe's products into bounds. `rows` are the rows' terms."""
    norms, offsets = rows[NORM], rows[OFFSET]
    for j in range(len(dots)):
        dots[j] += error * norms[j] + offsets[j]


@kernel
def _mark_products(product: _Product, errors: Floats, cuts: Floats, marks: Array) -> None:
    for place, bounds in enumerate(product.dots):
        probe = product.first_probe + place
        _add_margins(bounds, errors[probe], product.row_terms)
        for panel in range(len(bounds) // PANEL):
            marks[product.first_panel + panel, probe] = panel_bits(address(bounds, panel * PANEL), ">=", cuts[probe])


@kernel
def _count_products(
    product: _Product, errors: Floats, ladder: Ladder, widths: Floats, counts: Ints, marks: Array, places: Ints
) -> None:
    """Count the pairs whose rung is certain, and mark those in doubt. `places` is room for a panel."""
    for place, bounds in enumerate(product.dots):
        probe = product.first_probe + place
        start, stop = ladder.starts[probe], ladder.starts[probe + 1]
        if start == stop:
            continue
        _add_margins(bounds, errors[probe], product.row_terms)
        for panel in range(len(bounds) // PANEL):
            doubts = _climb(
                bounds[panel * PANEL :], ladder.rungs[start:stop], widths[probe], counts[start:stop], places
            )
            marks[product.first_panel + panel, probe] = doubts


@helper
def _climb(bounds: Floats, rungs: Floats, width: float, counts: Ints, places: Ints) -> np.uint64:
    """Count a panel of bounds at one probe's rungs. Returns the bits of those within `width` above their rung.

    Most rows stay on the lowest few rungs, so the panel climbs those together. Each row that is left then bisects.
    On a tall ladder all do.
    """
    panel = address(bounds, 0)
    doubts = np.uint64(0)
    rung = len(rungs) - 1
    climbing = panel_bits(panel, ">=", rungs[rung])
    is_short = len(rungs) <= _MOST_RUNGS_TO_CLIMB
    while is_short and rung > 0 and set_bits(climbing) > _FEW_CLIMBERS:
        higher = panel_bits(panel, ">=", rungs[rung - 1])
        staying = climbing & ~higher
        certain = panel_bits(panel, ">", np.float32(rungs[rung] + width))
        counts[rung] += np.int64(set_bits(staying & certain))
        doubts |= staying & ~certain
        climbing = higher
        rung -= 1
    if not is_short:
        _bisect_together(bounds, rungs, places)
    while climbing:
        row = trailing_zeros(climbing)
        own = first_reached(rungs, 0, rung + 1, bounds[row]) if is_short else places[row]
        if bounds[row] > np.float32(rungs[own] + width):
            counts[own] += 1
        else:
            doubts |= np.uint64(1) << row
        climbing &= climbing - np.uint64(1)
    return doubts


@helper
def _bisect_together(bounds: Floats, rungs: Floats, places: Ints) -> None:
    """As `first_reached` for a whole panel, a step at a time, so that no row waits for another's loads."""
    for row in range(PANEL):
        places[row] = 0
    size = len(rungs)
    while size > 1:
        half = np.int32(size // 2)
        for row in range(PANEL):
            places[row] += half if rungs[np.uint32(places[row] + half - 1)] > bounds[row] else np.int32(0)
        size -= size // 2

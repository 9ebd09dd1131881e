"""How many of the probes' principal directions to screen in. It is measured on samples as the gallery goes by.

Fewer directions make the screen quicker, but let more pairs through to be scored exactly. The choice only
affects speed. Costs are in byte products of the screen, and were measured on AVX2.
"""

import functools
import math
import threading

import numpy as np

from fastmetrics.core.arrays import Floats, Ints, rounded_up
from fastmetrics.core.threads import serial_blas
from fastmetrics.search.directions import REST_WIDTH, Directions
from fastmetrics.search.exact import Vectors
from fastmetrics.search.frame import Centred, CentredProbes
from fastmetrics.search.int8 import Int8Screen
from fastmetrics.search.tiles import TILES

_WIDTHS = range(48, 2049)  # that may be narrowed; finding the directions of wider vectors takes too long
_FEWEST_PROBES = 200  # for fewer, narrowing a row costs about as much as screening it
_SCORING_COST = 80  # of a pair, for each dimension
_NARROWING_COST = 200  # of a row, for each coordinate, besides its product with that direction
_WORTH_A_CHANGE = 0.93  # another width must cost at most this share of the present one's

_TRIAL_PROBES, _TRIAL_ROWS = 512, 128
_WORK_BETWEEN_TRIALS = 100  # times a trial's own cost
_FLOAT_COST = 8  # of one product in a trial
# What rounding adds to the bound, for vectors of length 1; and to the square of a row's rest.
_WHOLE_MARGIN, _NARROWED_MARGIN, _REST_MARGIN = 0.026, 0.04, 0.022


def scoring_cost(width: int) -> int:
    return _SCORING_COST * width


class Narrower:
    """Any thread may call it. While one makes a trial, the others go on with the last choice."""

    def __init__(self, probes: CentredProbes, name: str, directions: Directions) -> None:
        self._probes = probes
        self._name = name
        self._directions = directions
        self._count, self._width = map(int, probes.values.shape)
        self._sample = slice(None, None, -(-self._count // _TRIAL_PROBES))
        self._widths = self._useful_widths()
        self._screen: Int8Screen | None = None
        self._last_built: Int8Screen | None = None
        self._lock = threading.Lock()
        self._work_done = 0
        self._next_trial = 0

    def screen_for(self, gallery: Vectors, rows: Ints, cuts: Floats) -> Int8Screen | None:
        """A narrowed screen for these rows, if one is likely to be the quickest."""
        # A few rows are often of a kind of their own, such as the enrolled ones, with lower cuts than the trials saw.
        if not self._widths or len(rows) < _TRIAL_ROWS:
            return None
        work = len(rows) * self._count * self._width
        self._work_done += work
        self._directions.work_done += work
        is_due = self._work_done >= self._next_trial and self._directions.work_done >= self._setup_cost
        if is_due and self._lock.acquire(blocking=False):
            try:
                with serial_blas():
                    self._choose(self._costs(gallery, rows, cuts))
                self._next_trial = self._work_done + self._pause
            finally:
                self._lock.release()
        return self._screen

    def back_off(self) -> None:
        """The chosen screen has let too much through: the gallery has changed."""
        self._screen = None
        self._next_trial = 0

    @property
    def _pause(self) -> int:
        """The work until the next trial. Cuts rise fastest at first, so trials start often, and then become rare."""
        trial_cost = _FLOAT_COST * _TRIAL_ROWS * self._width * (self._width + 2 * _TRIAL_PROBES)
        usual = trial_cost * _WORK_BETWEEN_TRIALS
        return min(max(self._work_done, usual // 4), usual * 4)

    @property
    def _setup_cost(self) -> int:
        """Of finding the directions. A job that is shorter than this does without."""
        return _FLOAT_COST * self._width**2 * (min(self._count, 4096) + 10 * self._width)

    def _screening_cost(self, width: int) -> float:
        """Of a pair."""
        if width == self._width:
            return width
        return width + width * (self._width + _NARROWING_COST) / self._count

    def _useful_widths(self) -> list[int]:
        if self._width not in _WIDTHS or self._count < _FEWEST_PROBES:
            return []
        step = rounded_up(self._width // 32, 16)
        limit = _WORTH_A_CHANGE * self._width
        return [width for width in range(step, self._width, step) if self._screening_cost(width) < limit]

    def _choose(self, costs: dict[int, float]) -> None:
        best = min(costs, key=lambda width: costs[width])
        present = self._screen.width if self._screen else self._width
        if costs[best] > _WORTH_A_CHANGE * costs.get(present, math.inf):
            return
        self._screen = None if best == self._width else self._screen_of_width(best)

    def _screen_of_width(self, width: int) -> Int8Screen:
        """The last one built is kept, since a scan that has backed off often returns to it."""
        if self._last_built is None or self._last_built.width != width:
            basis = self._directions.basis(self._probes, width - REST_WIDTH, TILES[self._name])
            self._last_built = Int8Screen(self._probes, self._name, basis)
        return self._last_built

    @functools.cached_property
    def _sampled_probes(self) -> Floats:
        """In the directions' coordinates."""
        return np.asarray(self._probes.values[self._sample] @ self._directions.axes(self._probes))

    def _costs(self, gallery: Vectors, rows: Ints, cuts: Floats) -> dict[int, float]:
        """What a pair would cost at each width, from the share of a sample that would pass."""
        sample = Centred.of(self._probes.frame, gallery, rows[:: len(rows) // _TRIAL_ROWS][:_TRIAL_ROWS].copy())
        probes = self._sampled_probes
        sampled_rows = sample.values @ self._directions.axes(self._probes)
        probe_rests = np.sqrt(_tail_squares(probes))
        row_rests = np.sqrt(_tail_squares(sampled_rows) + _REST_MARGIN * sample.norms[:, None] ** 2).astype(np.float32)
        lengths = np.outer(self._probes.norms[self._sample], sample.norms).astype(np.float32)

        def cost(width: int, passes: Floats) -> float:
            return self._screening_cost(width) + scoring_cost(self._width) * np.count_nonzero(passes) / passes.size

        with np.errstate(all="ignore"):  # a row that is far too long has an infinite offset
            needed = self._probes.screen_cuts(cuts)[self._sample, None] - sample.offsets.astype(np.float32)
            costs = {self._width: cost(self._width, probes @ sampled_rows.T + _WHOLE_MARGIN * lengths >= needed)}
            needed -= _NARROWED_MARGIN * lengths
            used = 0
            for width in self._widths:
                size = width - REST_WIDTH
                needed -= probes[:, used:size] @ sampled_rows[:, used:size].T
                used = size
                costs[width] = cost(width, np.outer(probe_rests[:, size], row_rests[:, size]) >= needed)
        return costs


def _tail_squares(coordinates: Floats) -> Floats:
    """For each vector and place, the squared length of its coordinates from there on."""
    return np.asarray(np.square(coordinates)[:, ::-1].cumsum(axis=1)[:, ::-1])

"""Polygons, from JSON text to edges, pixel for pixel as pycocotools fills them.

It is a scanline fill by the even-odd rule, down the columns, on a grid of fifths of a pixel:
1. `trace_polygons` finds where each outline crosses the middle of each column.
2. Once those crossings are sorted, `spans_between` pairs them into spans.
3. Once their starts and stops are sorted, `unite_spans` sweeps over them to unite a mask's polygons.

Each step packs its fields into one integer, so that a plain sort orders them:
a crossing is polygon · 2³² + position, and an event is mask · 2³³ + position · 2 + (1 at a span's stop).
"""

from typing import NamedTuple

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.detection.mask_kernels import FAR_POINT, FEW_POINTS, FINE, NOT_A_MASK, POLYGONS
from fastmetrics.io.json import kernels as json
from fastmetrics.io.numbers import HARD, byte, read_number

SCALE = 5  # grid steps to a pixel
MAX_COORDINATE = 100_000
MIN_NUMBERS = 6  # x and y of three points
_MIDDLE = SCALE // 2  # pixel p has its middle between the fifths SCALE · p + _MIDDLE and the next
_POSITION_BITS = 32
_POSITION = (1 << _POSITION_BITS) - 1
_MASK_SHIFT = _POSITION_BITS + 1


class Polygons(NamedTuple):
    starts: Ints  # (polygons + 1,): of each polygon in `points`
    points: Ints  # x and y in turn, in fifths of a pixel
    mask: Ints  # (polygons,): the row that each belongs to


@helper
def _read_polygon(text: Array, at: int, stop: int, points: Ints, count: int) -> tuple[int, int, int]:
    """Append the numbers of the list at `at`. Returns the position after it, the new count and the fault."""
    first = count
    while byte(text, at) == (json.COMMA if count > first else json.OPEN_LIST):
        at, value, kind = read_number(text, json.space(text, at + 1))
        if not 0 <= at < stop:
            return at, first, FEW_POINTS
        if kind == HARD:  # the caller must shorten such numbers, and try again
            return at, first, POLYGONS
        if abs(value) > MAX_COORDINATE:
            return at, first, FAR_POINT
        points[count] = int(SCALE * value + 0.5)
        count += 1
        at = json.space(text, at)
    numbers = count - first
    if byte(text, at) != json.CLOSE_LIST or numbers < MIN_NUMBERS or numbers % 2:
        return at, first, FEW_POINTS
    return json.space(text, at + 1), count, FINE


@kernel
def read_polygons(text: Array, offsets: Ints, rows: Ints, out: Polygons, faults: Array) -> int:
    """Read the texts of `rows`, each a list of polygons, and set their faults. Returns the number of polygons."""
    polygons = 0
    numbers = 0
    for i in rows:
        at = json.space(text, offsets[i])
        stop = offsets[i + 1]
        mark = json.OPEN_LIST  # what comes before the next polygon
        fault = FINE
        while fault == FINE and byte(text, at) == mark:
            at, numbers, fault = _read_polygon(text, json.space(text, at + 1), stop, out.points, numbers)
            mark = json.COMMA
            if fault == FINE:
                out.mask[polygons] = i
                polygons += 1
                out.starts[polygons] = numbers
        if fault == FINE:
            is_closed = at < stop and byte(text, at) == json.CLOSE_LIST and json.space(text, at + 1) >= stop
            fault = FINE if is_closed else NOT_A_MASK
        faults[i] = fault
    return polygons


@helper
def _across(start: int, slope: float, step: int) -> int:
    """Where a side is on its shorter axis, after `step` steps along its longer one."""
    return int(start + slope * step + 0.5)


@helper
def _step_before(fifth: int, start: int, slope: float, steps: int) -> int:
    """The last step along a steep side before it moves between `fifth` and the next.

    Solving the line's equation gives a guess, which the loops correct for the rounding in `_across`.
    """
    step = min(max(int((fifth + 0.5 - start) / slope), 0), steps - 1)
    while (_across(start, slope, step) > fifth) == (slope > 0):
        step -= 1
    while (_across(start, slope, step + 1) > fifth) != (slope > 0):
        step += 1
    return step


@helper
def _pixel_from(fifth: int) -> int:
    """The first pixel whose middle lies past `fifth`."""
    return (fifth + _MIDDLE) // SCALE


@kernel
def trace_polygons(polygons: Polygons, sizes: Ints, crossings: Ints) -> int:
    """Write the crossings that there is room for, and return how many there are. `sizes` is as in `Masks`.

    pycocotools walks each side a fifth at a time along its longer axis, as a digital differential analyser (DDA).
    This visits only the steps that cross the middle of a column.
    """
    count = 0
    for p in range(len(polygons.mask)):
        points = polygons.points[polygons.starts[p] : polygons.starts[p + 1]]
        height, width = sizes[polygons.mask[p]]
        x1, y1 = points[-2], points[-1]
        for j in range(0, len(points), 2):
            x0, y0 = x1, y1
            x1, y1 = points[j], points[j + 1]
            is_level = abs(x1 - x0) >= abs(y1 - y0)
            along0, across0 = (x0, y0) if is_level else (y0, x0)
            along1, across1 = (x1, y1) if is_level else (y1, x1)
            if along0 > along1:
                along0, along1 = along1, along0
                across0, across1 = across1, across0
            steps = along1 - along0
            slope = (across1 - across0) / max(steps, 1)

            first_column = max(_pixel_from(min(x0, x1)), 0)
            stop_column = min(_pixel_from(max(x0, x1)), width)
            for column in range(first_column, stop_column):
                fifth = SCALE * column + _MIDDLE
                # Of the two ends of the step that crosses, the one with the lower y counts.
                if is_level:
                    step = fifth - along0 + 1 if slope < 0 else fifth - along0
                    y = _across(across0, slope, step)
                else:
                    y = along0 + _step_before(fifth, across0, slope, steps)
                if count < len(crossings):
                    row = min(max(_pixel_from(y), 0), height)
                    crossings[count] = (p << _POSITION_BITS) + column * height + row
                count += 1
    return count


@kernel
def spans_between(crossings: Ints, mask_of_polygon: Ints) -> int:
    """Overwrite sorted crossings with the events of the spans that are not empty. Returns the number of events.

    A closed outline crosses each column's middle an even number of times, so starts and stops alternate throughout.
    """
    count = 0
    for k in range(0, len(crossings), 2):
        start = crossings[k] & _POSITION
        stop = crossings[k + 1] & _POSITION
        mask_bits = mask_of_polygon[crossings[k] >> _POSITION_BITS] << _MASK_SHIFT
        crossings[count] = mask_bits + 2 * start
        crossings[count + 1] = mask_bits + 2 * stop + 1
        count += 2 if stop > start else 0
    return count


@kernel
def unite_spans(events: Ints, edges: Ints, counts: Ints) -> None:
    """From sorted events to each mask's edges and their number. An edge is where the depth leaves or reaches 0."""
    depth = 0
    count = 0
    for event in events:
        is_stop = event & 1
        depth += -1 if is_stop else 1
        if depth == (0 if is_stop else 1):
            edges[count] = (event >> 1) & _POSITION
            count += 1
            counts[event >> _MASK_SHIFT] += 1

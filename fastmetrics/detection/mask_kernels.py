"""Masks as edges: the ascending positions, down one column after another, where pixels turn on and off."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import helper, kernel, shared_helper
from fastmetrics.io.json import kernels as json
from fastmetrics.io.numbers import HARD, byte, read_number
from fastmetrics.matching.match_kernels import Candidates, Cells, offer

FINE, POLYGONS, NOT_A_MASK, CORRUPT, FEW_POINTS, FAR_POINT = range(6)
MAX_PIXELS, MAX_COORDINATE = 2**31 - 1, 100_000
_SIZE, _COUNTS = (np.frombuffer(key, np.uint8) for key in (b"size\0", b"counts\0"))


class Masks(NamedTuple):
    starts: Ints
    edges: Ints  # int32, an even number for each mask
    sizes: Ints  # (masks, 2): height and width


class Extents(NamedTuple):
    area: Floats
    box: Floats  # (masks, 4) as xywh
    digest: Floats


@shared_helper
def _next_number(text: Array, at: int) -> tuple[int, float]:
    """The number after a bracket or comma, and the position of the mark after it; negative if there is none."""
    at, value, _ = read_number(text, json.space(text, at + 1))
    return (json.space(text, at) if at >= 0 else at), value


@helper
def _listed_runs(text: Array, at: int, edges: Ints, count: int) -> tuple[int, int]:
    position = 0
    while byte(text, at) != json.CLOSE_LIST:
        at, run = _next_number(text, at)
        if at < 0 or not 0 <= run <= MAX_PIXELS or run != int(run) or position > MAX_PIXELS:
            return count, -1
        position += int(run)
        edges[count], count = position, count + 1
    return count, position


@helper
def _packed_runs(text: Array, at: int, edges: Ints, count: int) -> tuple[int, int, int]:
    """COCO's text: five bits a character, and from the fourth run on as the change from two runs before.

    Returns the position after it, the new count and the runs' sum. The sum is negative if the text is corrupt.
    """
    at, fourth, position, before, last, signs = at + 1, count + 3, 0, 0, 0, 0
    while True:
        code = byte(text, at) - 48
        if np.uint64(code) < 32:
            at, run = at + 1, (code ^ 16) - 16
        elif byte(text, at) == json.QUOTE:
            return at + 1, count, position if signs >= 0 else -1
        else:
            run, shift, code = 0, 0, 32
            while code & 32:
                at, code = json.escape(text, at) if byte(text, at) == json.BACKSLASH else (at + 1, byte(text, at))
                code -= 48
                if not 0 <= code < 64 or shift > 30:
                    return -1, count, -1
                run, shift = run | (code & 31) << shift, shift + 5
            run -= (code & 16) << shift - 4
        run += before if count >= fourth else 0
        position, before, last = position + run, last, run
        edges[np.uint64(count)], count, signs = position, count + 1, signs | run | position


@kernel
def read_runs(text: Array, offsets: Ints, stack: Array, out: Masks, faults: Array) -> None:
    """Decode each JSON text that is an RLE; polygons are only flagged. A text has fewer edges than bytes."""
    for i in range(len(faults)):
        at, stop, first = json.space(text, offsets[i]), offsets[i + 1], out.starts[i]
        size, total, count = -1, -1, first
        faults[i] = POLYGONS if at < stop and byte(text, at) == json.OPEN_LIST else NOT_A_MASK
        while 0 <= at < stop and (byte(text, at) == json.OPEN_OBJECT or byte(text, at) == json.COMMA):
            key = json.space(text, at + 1)
            value = json.after_colon(text, json.string(text, key)[0])
            if not 0 <= value < stop:
                break
            is_runs = json.is_key(text, key, _COUNTS)
            faults[i] = CORRUPT if is_runs else faults[i]
            if is_runs and byte(text, value) == json.QUOTE:
                at, count, total = _packed_runs(text, value, out.edges, first)
            else:
                at = json.skip(text, value, stack)
                is_list = 0 <= at <= stop and byte(text, value) == json.OPEN_LIST
                size = value if is_list and json.is_key(text, key, _SIZE) else size
                if is_list and is_runs:
                    count, total = _listed_runs(text, value, out.edges, first)
            at = json.space(text, at) if at >= 0 else at
        out.starts[i + 1] = first
        if faults[i] == CORRUPT and total >= 0 and (size < 0 or not 0 <= at < stop):
            faults[i] = NOT_A_MASK
        elif faults[i] == CORRUPT and total >= 0:
            at, height = _next_number(text, size)
            at, width = _next_number(text, max(at, size))
            if at >= 0 and min(height, width) >= 1 and total == height * width <= MAX_PIXELS:
                out.starts[i + 1], faults[i] = count - (count - first) % 2, FINE
                out.sizes[i, 0], out.sizes[i, 1] = int(height), int(width)


class Outlines(NamedTuple):
    starts: Ints  # of each polygon in `points`
    points: Ints  # x and y in turn, in fifths of a pixel
    owner: Ints


@helper
def _polygon(text: Array, at: int, stop: int, points: Ints, count: int) -> tuple[int, int, int]:
    """Append the numbers of the list at `at`. Returns the position after it, the new count and the fault."""
    first = count
    while byte(text, at) == (json.COMMA if count > first else json.OPEN_LIST):
        at, value, kind = read_number(text, json.space(text, at + 1))
        if not 0 <= at < stop:
            return at, first, FEW_POINTS
        if kind == HARD or abs(value) > MAX_COORDINATE:
            return at, first, POLYGONS if kind == HARD else FAR_POINT  # the caller must shorten hard numbers first
        points[count], count, at = int(5 * value + 0.5), count + 1, json.space(text, at)
    if byte(text, at) != json.CLOSE_LIST or count - first < 6 or (count - first) % 2:
        return at, first, FEW_POINTS
    return json.space(text, at + 1), count, FINE


@kernel
def read_polygons(text: Array, offsets: Ints, rows: Ints, out: Outlines, faults: Array) -> int:
    """Returns the number of polygons."""
    polygons = count = 0
    for i in rows:
        at, stop, mark, fault = json.space(text, offsets[i]), offsets[i + 1], json.OPEN_LIST, FINE
        while fault == FINE and byte(text, at) == mark:
            at, count, fault = _polygon(text, json.space(text, at + 1), stop, out.points, count)
            mark = json.COMMA
            if fault == FINE:
                out.owner[polygons], out.starts[polygons + 1], polygons = i, count, polygons + 1
        closed = fault == FINE and at < stop and byte(text, at) == json.CLOSE_LIST and json.space(text, at + 1) >= stop
        faults[i] = FINE if closed else fault or NOT_A_MASK
    return polygons


@helper
def _across(start: int, slope: float, step: int) -> int:
    return int(start + slope * step + 0.5)


@helper
def _step_before(fifth: int, start: int, slope: float, steps: int) -> int:
    """The last step along a steep side before it moves between `fifth` and the next."""
    step = min(max(int((fifth + 0.5 - start) / slope), 0), steps - 1)
    while (_across(start, slope, step) > fifth) == (slope > 0):
        step -= 1
    while (_across(start, slope, step + 1) > fifth) != (slope > 0):
        step += 1
    return step


@kernel
def trace_polygons(outlines: Outlines, sizes: Ints, crossings: Ints) -> int:
    """Where each outline crosses the middle of a pixel column, as polygon · 2³² + position. Returns how many there are.

    pycocotools walks each side in whole fifths of a pixel along its longer axis. These are the steps that cross.
    """
    count = 0
    for p in range(len(outlines.owner)):
        points, (height, width) = outlines.points[outlines.starts[p] : outlines.starts[p + 1]], sizes[outlines.owner[p]]
        x1, y1 = points[-2], points[-1]
        for j in range(0, len(points), 2):
            x0, y0, x1, y1 = x1, y1, points[j], points[j + 1]
            level = abs(x1 - x0) >= abs(y1 - y0)
            a0, b0, a1, b1 = (x0, y0, x1, y1) if level else (y0, x0, y1, x1)
            a0, b0, a1, b1 = (a1, b1, a0, b0) if a0 > a1 else (a0, b0, a1, b1)
            slope = (b1 - b0) / max(a1 - a0, 1)
            for column in range(max((min(x0, x1) + 2) // 5, 0), min((max(x0, x1) + 2) // 5, width)):
                fifth = 5 * column + 2
                if level:
                    y = _across(b0, slope, fifth - a0 + (slope < 0))
                else:
                    y = a0 + _step_before(fifth, b0, slope, a1 - a0)
                if count < len(crossings):
                    crossings[count] = (p << 32) + column * height + min(max((y + 2) // 5, 0), height)
                count += 1
    return count


@kernel
def spans_between(crossings: Ints, owner: Ints) -> int:
    """Overwrite sorted crossings with the events of the spans that are not empty. Returns the number of events.

    A closed outline crosses each column's middle an even number of times, so starts and ends alternate throughout.
    """
    count = 0
    for k in range(0, len(crossings), 2):
        start, stop, mask = crossings[k] & 0xFFFFFFFF, crossings[k + 1] & 0xFFFFFFFF, owner[crossings[k] >> 32] << 33
        crossings[count], crossings[count + 1] = mask + 2 * start, mask + 2 * stop + 1
        count += 2 * (stop > start)
    return count


@kernel
def unite_spans(events: Ints, edges: Ints, counts: Ints) -> None:
    """From sorted events, mask · 2³³ + position · 2 + (1 at a span's end), to each mask's edges and their number."""
    depth = count = 0
    for event in events:
        depth += 1 - 2 * (event & 1)
        if depth == 1 - (event & 1):
            edges[count], count = event >> 1 & 0xFFFFFFFF, count + 1
            counts[event >> 33] += 1


@kernel
def measure_masks(masks: Masks, out: Extents) -> None:
    for i in range(len(out.area)):
        edges, height = masks.edges[masks.starts[i] : masks.starts[i + 1]], masks.sizes[i, 0]
        first, last, top, bottom, area, digest, inverse = MAX_PIXELS, 0, height, 0, 0, 0, 1 / max(height, 1)
        for k in range(len(edges) // 2):  # free of branches, so that it is vectorised
            start, stop = int(np.int64(edges[2 * k])), int(np.int64(edges[2 * k + 1]))
            base, some = int((start + 0.5) * inverse) * height, stop > start
            first, last = min(first, start if some else MAX_PIXELS), max(last, stop if some else 0)
            top, bottom = min(top, start - base if some else height), max(bottom, stop - base if some else 0)
            mixed = (start << 32 | stop) * 0x1E3779B97F4A7C15
            area, digest = area + stop - start, digest + (mixed ^ mixed >> 29 if some else 0)
        left, right = (first // height, (last - 1) // height + 1) if area else (0, 0)
        top, bottom = (0, 0) if not area else (0, height) if bottom > height else (top, bottom)
        out.area[i], out.digest[i] = area, digest >> 11
        out.box[i, 0], out.box[i, 1], out.box[i, 2], out.box[i, 3] = left, top, right - left, bottom - top


@helper
def _shared_pixels(a: Ints, b: Ints) -> int:
    shared, i, j = 0, np.uint64(0), np.uint64(0)
    while i < len(a) and j < len(b):
        end_a, end_b = a[i + np.uint64(1)], b[j + np.uint64(1)]
        shared += max(min(end_a, end_b) - max(a[i], b[j]), 0)
        i, j = i + np.uint64(2 * (end_a <= end_b)), j + np.uint64(2 * (end_b <= end_a))
    return shared


@kernel
def offer_masks(
    masks: Masks,
    extents: Extents,
    truth: Masks,
    known: Extents,
    crowd: Bools,
    cells: Cells,
    least: float,
    out: Candidates,
) -> None:
    count = 0
    for i in range(len(extents.area)):
        a, own = extents.box[i], extents.area[i]
        for j in range(cells.first[i], cells.last[i]):
            b, overlap = known.box[j], 0.0
            width, height = (
                min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]),
                min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1]),
            )
            most = min(max(width, 0) * max(height, 0), own, known.area[j])  # pixels that they can share
            if most and most / (own if crowd[j] else own + known.area[j] - most) >= least:
                shared = _shared_pixels(
                    masks.edges[masks.starts[i] : masks.starts[i + 1]],
                    truth.edges[truth.starts[j] : truth.starts[j + 1]],
                )
                overlap = shared / (own if crowd[j] else own + known.area[j] - shared)
            if overlap >= least:
                count = offer(out, count, j, overlap)
        out.starts[i + 1] = count


@kernel
def pack_runs(runs: Ints, text: Array) -> int:
    """COCO's text for `runs`. Returns its length."""
    size = 0
    for i in range(len(runs)):
        value, more = runs[i] - (runs[i - 2] if i > 2 else 0), True
        while more:
            code, value = value & 31, value >> 5
            more = value != (-1 if code & 16 else 0)
            text[size], size = 48 + code + 32 * more, size + 1
    return size

"""Masks as edges: the ascending positions, down one column after another, where pixels turn on and off."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import helper, kernel, shared_helper
from fastmetrics.io.json import kernels as json
from fastmetrics.io.json.numbers import HARD, byte, read_number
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
        if at < 0 or not 0 <= run <= MAX_PIXELS or run % 1 or position > MAX_PIXELS:
            return count, -1
        position += int(run)
        edges[count], count = position, count + 1
    return count, position


@helper
def _packed_runs(text: Array, at: int, edges: Ints, count: int) -> tuple[int, int]:
    """COCO's text: five bits a character, and from the fourth run on as the change from two runs before."""
    at, first, position, before, last = at + 1, count, 0, 0, 0
    while byte(text, at) != json.QUOTE:
        run, shift, code = 0, 0, 32
        while code & 32:
            at, code = json.escape(text, at) if byte(text, at) == json.BACKSLASH else (at + 1, byte(text, at))
            code -= 48
            if not 0 <= code < 64 or shift > 30:
                return count, -1
            run, shift = run | (code & 31) << shift, shift + 5
        run += (before if count - first > 2 else 0) - ((code & 16) << shift - 4)
        position, before, last = position + run, last, run
        if run < 0 or position > MAX_PIXELS:
            return count, -1
        edges[np.uint64(count)], count = position, count + 1
    return count, position


@kernel
def read_runs(text: Array, offsets: Ints, stack: Array, out: Masks, faults: Array) -> None:
    """Decode each JSON text that is an RLE; polygons are only flagged. A text has fewer edges than bytes."""
    count = 0
    for i in range(len(faults)):
        at, size, counts = json.space(text, offsets[i]), -1, -1
        faults[i] = POLYGONS if at < offsets[i + 1] and byte(text, at) == json.OPEN_LIST else NOT_A_MASK
        while at < offsets[i + 1] and (byte(text, at) == json.OPEN_OBJECT or byte(text, at) == json.COMMA):
            key = json.space(text, at + 1)
            value = json.after_colon(text, json.string(text, key)[0])
            at = json.skip(text, value, stack) if value >= 0 else -1
            if at < 0 or at > offsets[i + 1]:
                size = -1
                break
            size, counts = (
                value if json.is_key(text, key, _SIZE) else size,
                value if json.is_key(text, key, _COUNTS) else counts,
            )
            at = json.space(text, at)
        if size >= 0 and counts >= 0 and byte(text, size) == json.OPEN_LIST:
            at, height = _next_number(text, size)
            at, width = _next_number(text, max(at, size))
            total, first = -1, count
            if byte(text, counts) == json.QUOTE:
                count, total = _packed_runs(text, counts, out.edges, count)
            elif byte(text, counts) == json.OPEN_LIST:
                count, total = _listed_runs(text, counts, out.edges, count)
            fits = at >= 0 and min(height, width) >= 1 and total == height * width <= MAX_PIXELS
            count, faults[i] = (count - (count - first) % 2, FINE) if fits else (first, CORRUPT)
            out.sizes[i, 0], out.sizes[i, 1] = (int(height), int(width)) if fits else (0, 0)
        out.starts[i + 1] = count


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
        height, area, digest = masks.sizes[i, 0], 0, np.uint64(0)
        left, top, right, bottom, column, base = -1, height, 0, 0, 0, 0
        for k in range(masks.starts[i], masks.starts[i + 1], 2):
            start, stop = masks.edges[np.uint64(k)], masks.edges[np.uint64(k + 1)]
            if stop == start:
                continue
            area, digest = (
                area + stop - start,
                (digest + np.uint64(start)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(stop),
            )
            column = column + 1 if height <= start - base < 2 * height else start // height
            base, left = column * height, column if left < 0 else left
            wraps = stop > base + height
            top, bottom = 0 if wraps else min(top, start - base), height if wraps else max(bottom, stop - base)
            right = (stop - 1) // height + 1 if wraps else column + 1
        out.area[i], out.digest[i] = area, digest >> np.uint64(11)
        out.box[i, 0], out.box[i, 1], out.box[i, 2], out.box[i, 3] = (
            (left, top, right - left, bottom - top) if area else (0, 0, 0, 0)
        )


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

"""Masks as edges: the ascending positions, down one column after another, where pixels turn on and off.

A position is column · height + row. From one edge to the next but not including it, a span of pixels is on.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.detection.boxes import overlap_ratio
from fastmetrics.matching.match_kernels import Candidates, Cells, offer

# What reading makes of a mask's text. POLYGONS says that it has yet to be read as such.
FINE, POLYGONS, NOT_A_MASK, CORRUPT, FEW_POINTS, FAR_POINT = range(6)
MAX_PIXELS = 2**31 - 1  # so that an edge fits int32
_MIXER = 0x1E3779B97F4A7C15  # 2⁶⁴ over the golden ratio, less the sign bit
_SPARE_BITS = 64 - 53  # what a float cannot hold of a digest


class Masks(NamedTuple):
    starts: Ints  # (masks + 1,): of each mask in `edges`
    edges: Ints  # int32, an even number for each mask
    sizes: Ints  # (masks, 2): height and width


class Extents(NamedTuple):
    area: Floats
    box: Floats  # (masks, 4) as xywh
    digest: Floats  # equal for equal edges


@kernel
def measure_masks(masks: Masks, out: Extents) -> None:
    """The digest is a sum of a multiplicative hash of each span, so an empty span can add nothing."""
    for i in range(len(out.area)):
        edges = masks.edges[masks.starts[i] : masks.starts[i + 1]]
        height = masks.sizes[i, 0]
        inverse_height = 1 / max(height, 1)
        first, last = MAX_PIXELS, 0
        top, bottom = height, 0
        area = 0
        digest = 0
        for k in range(len(edges) // 2):  # free of branches and of division, so that it is vectorised
            start = int(np.int64(edges[2 * k]))
            stop = int(np.int64(edges[2 * k + 1]))
            has_pixels = stop > start
            column_start = int((start + 0.5) * inverse_height) * height  # the half outweighs the inverse's rounding
            first = min(first, start if has_pixels else MAX_PIXELS)
            last = max(last, stop if has_pixels else 0)
            top = min(top, start - column_start if has_pixels else height)
            bottom = max(bottom, stop - column_start if has_pixels else 0)
            mixed = ((start << 32) | stop) * _MIXER
            digest += (mixed ^ (mixed >> 29)) if has_pixels else 0
            area += stop - start

        if area:
            left = first // height
            right = (last - 1) // height + 1
            if bottom > height:  # a span runs on into the next column, and so touches both borders
                top, bottom = 0, height
        else:
            left = right = top = bottom = 0
        out.area[i] = area
        out.digest[i] = digest >> _SPARE_BITS
        out.box[i, 0], out.box[i, 1] = left, top
        out.box[i, 2], out.box[i, 3] = right - left, bottom - top


@helper
def _shared_pixels(a: Ints, b: Ints) -> int:
    """Merges two masks' spans: whichever ends first is passed. Unsigned indices need no test for wrapping around."""
    one = np.uint64(1)
    i = np.uint64(0)
    j = np.uint64(0)
    shared = 0
    while i < len(a) and j < len(b):
        stop_a = a[i + one]
        stop_b = b[j + one]
        shared += max(min(stop_a, stop_b) - max(a[i], b[j]), 0)
        # A step of two edges or none. An `if` would be mispredicted half of the time.
        i += np.uint64(stop_a <= stop_b) << one
        j += np.uint64(stop_b <= stop_a) << one
    return shared


@helper
def _shared_box_area(a: Floats, b: Floats) -> float:
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    return float(max(width, 0) * max(height, 0))


@kernel
def offer_masks(
    masks: Masks,
    extents: Extents,
    true_masks: Masks,
    true_extents: Extents,
    crowd: Bools,
    cells: Cells,
    least: float,
    out: Candidates,
) -> None:
    """The overlap rises with the shared pixels, so a bound on those spares most pairs the merge."""
    count = 0
    for i in range(len(extents.area)):
        box = extents.box[i]
        area = extents.area[i]
        for j in range(cells.first[i], cells.last[i]):
            true_area = true_extents.area[j]
            most_shared = min(_shared_box_area(box, true_extents.box[j]), area, true_area)
            overlap = 0.0
            if most_shared and overlap_ratio(most_shared, area, true_area, crowd[j]) >= least:
                edges = masks.edges[masks.starts[i] : masks.starts[i + 1]]
                true_edges = true_masks.edges[true_masks.starts[j] : true_masks.starts[j + 1]]
                shared = _shared_pixels(edges, true_edges)
                overlap = overlap_ratio(shared, area, true_area, crowd[j])
            if overlap >= least:
                count = offer(out, count, j, overlap)
        out.starts[i + 1] = count

"""Polygons, plain and compressed RLE, and binary masks. Each becomes JSON text, which one set of kernels reads."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.detection import mask_kernels, polygon_kernels, rle_kernels
from fastmetrics.detection.mask_kernels import (
    CORRUPT,
    FAR_POINT,
    FEW_POINTS,
    FINE,
    MAX_PIXELS,
    NOT_A_MASK,
    POLYGONS,
    Extents,
    Masks,
)
from fastmetrics.detection.polygon_kernels import MAX_COORDINATE, MIN_NUMBERS, SCALE, Polygons
from fastmetrics.io.arrow import TEXT, text_array, text_buffers, to_numpy, validity, without_views
from fastmetrics.io.batch import Batch, Values
from fastmetrics.io.json.columns import new_stack
from fastmetrics.io.spans import gather
from fastmetrics.matching.match import find_candidates
from fastmetrics.matching.match_kernels import Candidates, Cells

ROLE = "segmentation"
_PROBLEMS = {
    NOT_A_MASK: "is missing, or neither a list of polygons nor an RLE with `size` and `counts`",
    CORRUPT: "the RLE is corrupt: its runs do not add up to its size",
    FEW_POINTS: "needs one or more polygons, each a list of x and y for at least three points",
    FAR_POINT: f"a polygon has a point more than {MAX_COORDINATE:,} pixels out",
}
_SHORT_POLYGON = r"\[[^][,]*(,[^][,]*){0,4}\]"  # of five numbers or fewer
_NO_MASK = rf"^\s*(null|\[[\s,]*({_SHORT_POLYGON}[\s,]*)*\])?\s*$"


def packed(edges: Ints, size: Sequence[int]) -> dict[str, Any]:
    """One mask as a compressed RLE."""
    height, width = map(int, size)
    reaches_the_end = len(edges) > 0 and edges[-1] == height * width
    run_ends = edges if reaches_the_end else np.append(edges, height * width)
    runs = np.diff(run_ends, prepend=0).astype(np.int64)
    text = np.empty(rle_kernels.MAX_CHARACTERS * len(runs), np.uint8)
    length = rle_kernels.pack_runs(runs, text)
    return {"size": [height, width], "counts": text[:length].tobytes()}


def encoded(pixels: Array) -> dict[str, Any]:
    """A (height, width) array as a compressed RLE."""
    is_on = (pixels > 0.5).ravel("F")
    return packed(np.flatnonzero(np.diff(is_on, prepend=False)), pixels.shape)


def as_text(mask: Any) -> str | None:
    """One mask in any form as JSON, or None if it is none."""
    if hasattr(mask, "shape") and np.ndim(mask) and np.asarray(mask).dtype != object:
        pixels = np.asarray(mask)
        is_one_plane = pixels.ndim == 2 or (pixels.ndim == 3 and len(pixels) == 1)
        if not is_one_plane:
            return None
        mask = encoded(pixels.reshape(pixels.shape[-2:]))
    if mask is None or isinstance(mask, str):
        return mask
    return json.dumps(mask, default=_json_value)


def _json_value(value: Any) -> Any:
    return value.decode("latin-1") if isinstance(value, bytes) else np.asarray(value).tolist()


def _texts(values: Values) -> pa.Array:
    if isinstance(values, pa.Array):
        if without_views(values).type in (pa.string(), TEXT):
            return values.cast(TEXT)
        values = values.to_pylist()
    return text_array([as_text(mask) for mask in values])


def are_absent(batch: Batch) -> Bools:
    """The rows that have no mask: a null, or no polygon of three points."""
    texts = _texts(batch.columns[ROLE])
    return ~validity(texts) | to_numpy(pc.match_substring_regex(texts, _NO_MASK))


def read_masks(batch: Batch, image_sizes: Ints) -> Masks:
    """`image_sizes` has the height and width of each row's image, or zeros where they are unknown."""
    texts = _texts(batch.columns[ROLE])
    offsets, data = text_buffers(texts)
    text = np.append(data[offsets[0] : offsets[-1]], np.uint8(0))  # the zero ends any scan
    offsets = offsets - offsets[0]
    faults = np.empty(len(texts), np.uint8)

    from_runs = _read_runs(text, offsets, image_sizes, faults)
    is_drawn = faults == POLYGONS
    polygons = _read_polygons(text, offsets, np.flatnonzero(is_drawn), faults)
    has_hard_numbers = faults == POLYGONS
    if has_hard_numbers.any():
        return read_masks(batch.with_column(ROLE, _shortened(texts, has_hard_numbers)), image_sizes)
    _refuse_faults(batch, faults)
    _refuse_wrong_sizes(batch, from_runs.sizes, image_sizes, is_drawn)
    if not len(polygons.mask):
        return from_runs

    # Each mask has its edges either among the drawn ones or, after those, among the ones from runs.
    drawn_counts, drawn_edges = _filled(polygons, image_sizes)
    drawn_firsts = drawn_counts.cumsum() - drawn_counts
    firsts = np.where(drawn_counts > 0, drawn_firsts, len(drawn_edges) + from_runs.starts[:-1])
    counts = drawn_counts + np.diff(from_runs.starts)
    return _gathered(np.append(drawn_edges, from_runs.edges), firsts, counts, from_runs.sizes)


def _read_runs(text: Array, offsets: Ints, image_sizes: Ints, faults: Array) -> Masks:
    """The masks that are RLEs. Any other is empty, and has its image's size."""
    edges = np.empty(len(text), np.int32)  # an edge takes at least a byte
    masks = Masks(np.zeros(len(offsets), np.int64), edges, image_sizes.copy())
    rle_kernels.read_runs(text, offsets, new_stack(), masks, faults)
    return masks._replace(edges=edges[: masks.starts[-1]])


def _read_polygons(text: Array, offsets: Ints, rows: Ints, faults: Array) -> Polygons:
    most_numbers = int(np.diff(offsets)[rows].sum()) // 2 + 1  # each takes a digit and a mark
    most_polygons = most_numbers // MIN_NUMBERS + 1
    polygons = Polygons(
        starts=np.zeros(most_polygons + 1, np.int64),
        points=np.empty(most_numbers, np.int64),
        mask=np.empty(most_polygons, np.int64),
    )
    count = polygon_kernels.read_polygons(text, offsets, rows, polygons, faults)
    return polygons._replace(starts=polygons.starts[: count + 1], mask=polygons.mask[:count])


def _refuse_faults(batch: Batch, faults: Array) -> None:
    is_faulty = faults != FINE
    if is_faulty.any():
        row = int(is_faulty.argmax())
        raise batch.error(ROLE, row, f"{_PROBLEMS[faults[row]]}. Fix the record.")


def _refuse_wrong_sizes(batch: Batch, sizes: Ints, image_sizes: Ints, is_drawn: Bools) -> None:
    differs = (sizes != image_sizes) & (image_sizes > 0)
    if differs.any():
        row = int(differs.any(axis=1).argmax())
        problem = f"the mask is {sizes[row].tolist()}, but its image is {image_sizes[row].tolist()}. Resize it."
        raise batch.error(ROLE, row, problem)
    heights, widths = image_sizes.T
    lacks_canvas = is_drawn & ((heights == 0) | (widths == 0) | (heights * widths > MAX_PIXELS))
    if lacks_canvas.any():
        problem = "a polygon needs its image's width and height, within 2³¹ pixels. Give them in `images`."
        raise batch.error(ROLE, int(lacks_canvas.argmax()), problem)


def _shortened(texts: pa.Array, chosen: Bools) -> pa.Array:
    """Polygons with numbers that the kernels cannot round, moved to the fifths of a pixel that they would give."""

    def on_grid(number: str) -> float:
        fifths = int(np.clip(SCALE * float(number) + 0.5, -1e7, 1e7))  # a clipped one is still past MAX_COORDINATE
        if fifths < 0:  # the kernel adds a half and truncates, which would lift it by one
            fifths -= 1
        return fifths / SCALE

    def rewritten(text: str) -> str | None:
        try:
            return json.dumps(json.loads(text, parse_float=on_grid, parse_int=on_grid))
        except (ValueError, RecursionError):
            return None

    each_text = texts.to_pylist()
    for row in np.flatnonzero(chosen):
        each_text[row] = rewritten(each_text[row])
    return text_array(each_text)


def _filled(polygons: Polygons, sizes: Ints) -> tuple[Ints, Ints]:
    """Each mask's number of edges, and the edges: those of its polygons united, each filled between crossings."""
    crossings = np.empty(16 * int(polygons.starts[-1]) + 4096, np.int64)  # a guess that is seldom too small
    count = polygon_kernels.trace_polygons(polygons, sizes, crossings)
    if count > len(crossings):
        crossings = np.empty(count, np.int64)
        polygon_kernels.trace_polygons(polygons, sizes, crossings)
    crossings = crossings[:count]
    crossings.sort()

    events = crossings[: polygon_kernels.spans_between(crossings, polygons.mask)]
    events.sort(kind="stable")  # a merge sort, as the events come in long sorted runs
    counts = np.zeros(len(sizes), np.int64)
    edges = np.empty(len(events), np.int32)
    polygon_kernels.unite_spans(events, edges, counts)
    return counts, edges[: counts.sum()]


def extents_of(masks: Masks) -> Extents:
    count = len(masks.sizes)
    extents = Extents(area=np.empty(count), box=np.empty((count, 4)), digest=np.empty(count))
    mask_kernels.measure_masks(masks, extents)
    return extents


def overlapping(
    masks: Masks, extents: Extents, true_masks: Masks, true_extents: Extents, crowd: Bools, cells: Cells, least: float
) -> Candidates:
    """The objects in each mask's cell that it overlaps by `least` or more."""
    return find_candidates(
        len(masks.sizes),
        lambda out: mask_kernels.offer_masks(masks, extents, true_masks, true_extents, crowd, cells, least, out),
    )


def taken(parts: Sequence[Masks], rows: Ints) -> Masks:
    """Some of the masks of all `parts`, in the order of `rows`."""
    counts = np.concatenate([np.empty(0, np.int64), *(np.diff(part.starts) for part in parts)])
    edges = np.concatenate([np.empty(0, np.int32), *(part.edges for part in parts)])
    sizes = np.concatenate([np.empty((0, 2), np.int64), *(part.sizes for part in parts)])
    firsts = counts.cumsum() - counts
    return _gathered(edges, firsts[rows], counts[rows], sizes[rows])


def _gathered(edges: Ints, firsts: Ints, counts: Ints, sizes: Ints) -> Masks:
    """Masks that have `counts` of `edges`, from `firsts` on."""
    starts = np.append(0, counts.cumsum())
    chosen = np.empty(starts[-1], np.int32)
    gather(edges, firsts, starts, chosen)
    return Masks(starts, chosen, sizes)

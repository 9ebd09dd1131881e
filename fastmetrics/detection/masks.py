"""Polygons, plain and compressed RLE, and binary masks. Each becomes JSON text, which one set of kernels reads."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.detection import mask_kernels as kernels
from fastmetrics.detection.mask_kernels import FINE, MAX_COORDINATE, POLYGONS, Extents, Masks, Outlines
from fastmetrics.io.arrow import TEXT, text_array, text_buffers, to_numpy, validity, without_views
from fastmetrics.io.batch import Batch, Values
from fastmetrics.io.json.columns import new_stack
from fastmetrics.io.spans import gather

ROLE = "segmentation"
_PROBLEMS = {
    kernels.NOT_A_MASK: "is missing, or neither a list of polygons nor an RLE with `size` and `counts`",
    kernels.CORRUPT: "the RLE is corrupt: its runs do not add up to its size",
    kernels.FEW_POINTS: "needs one or more polygons, each a list of x and y for at least three points",
    kernels.FAR_POINT: f"a polygon has a point more than {MAX_COORDINATE:,} pixels out",
}


def packed(edges: Ints, size: Sequence[int]) -> dict[str, Any]:
    """One mask as a compressed RLE."""
    ends = edges if len(edges) and edges[-1] == size[0] * size[1] else np.append(edges, size[0] * size[1])
    runs, text = np.diff(ends, prepend=0).astype(np.int64), np.empty(7 * len(ends), np.uint8)
    return {"size": [int(size[0]), int(size[1])], "counts": text[: kernels.pack_runs(runs, text)].tobytes()}


def encoded(pixels: Array) -> dict[str, Any]:
    flat = (pixels > 0.5).ravel("F")
    return packed(np.flatnonzero(np.diff(flat, prepend=False)), pixels.shape)


def as_text(mask: Any) -> str | None:
    if hasattr(mask, "shape") and np.ndim(mask) and np.asarray(mask).dtype != object:
        pixels = np.asarray(mask)
        mask = (
            encoded(pixels.reshape(pixels.shape[-2:])) if pixels.shape[:-2] in ((), (1,)) and pixels.ndim > 1 else None
        )
    if mask is None or isinstance(mask, str):
        return mask
    return json.dumps(
        mask, default=lambda own: own.decode("latin-1") if isinstance(own, bytes) else np.asarray(own).tolist()
    )


def _texts(values: Values) -> pa.Array:
    if isinstance(values, pa.Array) and without_views(values).type in (pa.string(), TEXT):
        return values.cast(TEXT)
    return text_array(list(map(as_text, values.to_pylist() if isinstance(values, pa.Array) else values)))


def are_absent(batch: Batch) -> Bools:
    """The rows that have no mask: a null, or no polygon of three points."""
    texts = _texts(batch.columns[ROLE])
    short_polygon = r"\[[^][,]*(,[^][,]*){0,4}\]"
    return ~validity(texts) | to_numpy(
        pc.match_substring_regex(texts, rf"^\s*(null|\[[\s,]*({short_polygon}[\s,]*)*\])?\s*$")
    )


def read_masks(batch: Batch, sizes: Ints) -> Masks:
    """`sizes` has the height and width of each row's image, or zeros where they are unknown."""
    texts = _texts(batch.columns[ROLE])
    offsets, data = text_buffers(texts)
    text, offsets = np.append(data[offsets[0] : offsets[-1]], np.uint8(0)), offsets - offsets[0]
    masks, faults = (
        Masks(np.zeros(len(texts) + 1, np.int64), np.empty(len(text), np.int32), sizes.copy()),
        np.empty(len(texts), np.uint8),
    )
    kernels.read_runs(text, offsets, new_stack(), masks, faults)
    drawn = np.flatnonzero(faults == POLYGONS)
    room = int(np.diff(offsets)[drawn].sum()) // 2 + 1
    outlines = Outlines(np.zeros(room // 6 + 2, np.int64), np.empty(room, np.int64), np.empty(room // 6 + 1, np.int64))
    count = kernels.read_polygons(text, offsets, drawn, outlines, faults)
    if (faults == POLYGONS).any():
        return read_masks(batch.with_column(ROLE, _shortened(texts, faults == POLYGONS)), sizes)
    for row in np.flatnonzero(faults != FINE)[:1]:
        raise batch.error(ROLE, row, f"{_PROBLEMS[faults[row]]}. Fix the record.")
    for row in np.flatnonzero((masks.sizes != sizes) & (sizes > 0))[:1] // 2:
        raise batch.error(
            ROLE, row, f"the mask is {masks.sizes[row].tolist()}, but its image is {sizes[row].tolist()}. Resize it."
        )
    for row in drawn[~sizes[drawn].all(axis=1) | (sizes[drawn].prod(axis=1) > kernels.MAX_PIXELS)][:1]:
        raise batch.error(
            ROLE, row, "a polygon needs its image's width and height, within 2³¹ pixels. Give them in `images`."
        )
    masks = masks._replace(edges=masks.edges[: masks.starts[-1]])
    if not count:
        return masks
    counts, edges = _filled(Outlines(outlines.starts, outlines.points, outlines.owner[:count]), sizes)
    firsts = np.where(counts > 0, counts.cumsum() - counts, len(edges) + masks.starts[:-1])
    return _gathered(np.append(edges, masks.edges), firsts, counts + np.diff(masks.starts), masks.sizes)


def _shortened(texts: pa.Array, chosen: Array) -> pa.Array:
    """Polygons with numbers that the kernels cannot round, moved to the fifths of a pixel that they would give."""

    def fifths(number: str) -> float:
        scaled = int(np.clip(5 * float(number) + 0.5, -1e7, 1e7))
        return (scaled - (scaled < 0)) / 5

    def rewritten(text: str) -> str | None:
        try:
            return json.dumps(json.loads(text, parse_float=fifths, parse_int=fifths))
        except (ValueError, RecursionError):
            return None

    return text_array([rewritten(text) if flag else text for text, flag in zip(texts.to_pylist(), chosen, strict=True)])


def _filled(outlines: Outlines, sizes: Ints) -> tuple[Ints, Ints]:
    """Each mask's number of edges, and the edges: those of its polygons united, each filled between crossings."""
    room = 16 * int(outlines.starts[len(outlines.owner)]) + 4096
    while (count := kernels.trace_polygons(outlines, sizes, crossings := np.empty(room, np.int64))) > room:
        room = count
    crossings = crossings[:count]
    crossings.sort()
    events = crossings[: kernels.spans_between(crossings, outlines.owner)]
    events.sort(kind="stable")  # a merge sort, as the events come in long sorted runs
    counts, edges = np.zeros(len(sizes), np.int64), np.empty(len(events), np.int32)
    kernels.unite_spans(events, edges, counts)
    return counts, edges[: counts.sum()]


def extents_of(masks: Masks) -> Extents:
    count = len(masks.sizes)
    kernels.measure_masks(masks, extents := Extents(np.empty(count), np.empty((count, 4)), np.empty(count)))
    return extents


def _gathered(edges: Ints, firsts: Ints, counts: Ints, sizes: Ints) -> Masks:
    starts = np.append(0, counts.cumsum())
    gather(edges, firsts, starts, chosen := np.empty(starts[-1], np.int32))
    return Masks(starts, chosen, sizes)


def taken(parts: Sequence[Masks], rows: Ints) -> Masks:
    """Some of the masks of all `parts`, in the order of `rows`."""
    counts = np.concatenate([np.empty(0, np.int64), *(np.diff(part.starts) for part in parts)])
    edges = np.concatenate([np.empty(0, np.int32), *(part.edges for part in parts)])
    sizes = np.concatenate([np.empty((0, 2), np.int64), *(part.sizes for part in parts)])
    return _gathered(edges, (counts.cumsum() - counts)[rows], counts[rows], sizes[rows])

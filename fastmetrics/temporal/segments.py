"""Segments of time: their checks and their overlap."""

from typing import Self

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.core.rows import Rows
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.matching.match_kernels import Candidates, Cells, offer


def read_segments(batch: Batch, missing: str) -> tuple[Floats, Bools | None]:
    """(rows, 2) starts and ends, and which are usable: None if all are."""
    start = columns.numbers(batch, "start")
    end = columns.numbers(batch, "end")
    segments = np.stack([start, end], axis=1, dtype=np.float64)
    usable = (start <= end) & (start > -np.inf) & (end < np.inf)
    if usable.all():
        return segments, None
    absent = np.isnan(start) | np.isnan(end)
    refused = ~usable & ~absent if missing == "drop" else ~usable
    if refused.any():
        row = int(refused.argmax())
        if absent[row]:
            raise batch.error("start" if np.isnan(start[row]) else "end", row, f"is NaN or null. {columns.DROP_HINT}")
        problem = f"the segment {segments[row].tolist()} is infinite, or ends before its start. Fix the row."
        raise batch.error("end", row, problem)
    return segments, usable


@helper
def _shared(a: Floats, b: Floats) -> float:
    """The time that two (start, end) segments share; negative if there is a gap."""
    return float(min(a[1], b[1]) - max(a[0], b[0]))


@helper
def _tiou(a: Floats, b: Floats) -> float:
    """Intersection over union; −1 for a segment of no length, which so matches at no threshold."""
    intersection = max(_shared(a, b), 0.0)
    union = (a[1] - a[0]) + (b[1] - b[0]) - intersection
    return float(intersection / union) if a[1] > a[0] and b[1] > b[0] else -1.0


@kernel
def _offer_segments(segments: Floats, truth: Floats, cells: Cells, least: float, out: Candidates) -> None:
    count = 0
    for i in range(len(segments)):
        for j in range(cells.first[i], cells.last[i]):
            overlap = _tiou(segments[i], truth[j])
            if overlap >= least:
                count = offer(out, count, j, overlap)
        out.starts[i + 1] = count


@kernel
def _mark_touching(items: Ints, segments: Floats, starts: Ints, spans: Floats, bits: Ints) -> None:
    """Set the lowest bit of each segment that shares time with a span of its video."""
    for i in range(len(items)):
        for j in range(starts[items[i]], starts[items[i] + 1]):
            bits[i] |= _shared(segments[i], spans[j]) > 0


@kernel
def first_hits(segments: Floats, starts: Ints, videos: Ints, truth: Floats, thresholds: Floats, out: Ints) -> None:
    """For each object and threshold, the place of the first of its video's ranked proposals that reaches it.

    `starts` gives each video's range of `segments`, and `videos` each object's video. The thresholds ascend.
    `out` is (objects, thresholds), and is left as it was where no proposal reaches one.
    """
    for j in range(len(truth)):
        first = starts[videos[j]]
        reached = 0
        for i in range(first, starts[videos[j] + 1]):
            overlap = _tiou(segments[i], truth[j])
            while reached < len(thresholds) and overlap >= thresholds[reached]:
                out[j, reached] = i - first
                reached += 1


class SegmentGeometry:
    """A miss that touches an Ambiguous span is excused. `span_starts` gives each video's range of `spans`."""

    def __init__(self, truth: Floats, spans: Floats, span_starts: Ints) -> None:
        self._truth, self._spans, self._span_starts = truth, spans, span_starts

    def gathered(self, rows: Rows) -> tuple[Rows, Self]:
        return rows, self

    def overlaps(self, rows: Rows, cells: Cells, least: float, out: Candidates) -> None:
        _offer_segments(rows["shape"], self._truth, cells, least, out)

    def excused(self, rows: Rows) -> Ints:
        bits = np.zeros(len(rows["item"]), np.int32)
        _mark_touching(rows["item"], rows["shape"], self._span_starts, self._spans, bits)
        return bits

    def evaluated(self, rows: Rows, cells: Cells) -> bool:
        return True

"""Masks and keypoints are too large to store, so each prediction meets the truth as it arrives.

What is stored is a link: a row for each object that a prediction overlaps, or one row if there is none.
Besides the prediction's item, label, score and area, a link has these columns:

    shape       (links, 1): the digest of the prediction's shape
    first_row   whether it is the prediction's first link; the others follow it
    object      the target's index, or NO_OBJECT
    overlap     with that target
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.core.rows import Rows
from fastmetrics.detection.boxes import stated_or
from fastmetrics.detection.errors import LEAST_OVERLAP
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import rules_of
from fastmetrics.detection.section_boxes import predicted_areas
from fastmetrics.detection.shapes import Targets
from fastmetrics.io.batch import Batch
from fastmetrics.matching.match import whole_items
from fastmetrics.matching.match_kernels import Candidates, Cells, locate, offer
from fastmetrics.matching.rules import Objects

NO_OBJECT = -1


class Comparison(NamedTuple):
    """What a shape finds out about a batch of predictions."""

    area: Floats
    digest: Floats  # equal for equal shapes
    candidates: Candidates


type Compare = Callable[[Batch, Ints, Cells, float], Comparison]
"""Takes a batch, each row's item, each row's cell of targets, and the least overlap that makes a candidate."""


class Links(NamedTuple):
    first_row: Bools
    object: Ints  # int32
    overlap: Floats


_NO_LINKS = Links(np.empty(0, bool), np.empty(0, np.int32), np.empty(0))


@dataclasses.dataclass(frozen=True)
class LinkComparer:
    compare: Compare
    objects: Objects
    least: float  # a smaller overlap can have no effect, and gets no link
    across_classes: bool
    links: Links = _NO_LINKS  # of the rows that were gathered

    @classmethod
    def of(cls, compare: Compare, targets: Targets, options: DetectionOptions) -> Self:
        least = float(rules_of(options).thresholds[0])
        if options.errors:  # their analysis also looks at near misses, and at other classes
            least = min(least, LEAST_OVERLAP)
        return cls(compare, targets.objects, least, across_classes=options.errors)

    def stored(self, batch: Batch, rows: Rows, boxes: Floats) -> Rows:
        stated_areas = predicted_areas(batch, boxes)
        comparison = self.compare(batch, rows["item"], self._cells(rows), self.least)
        rows = rows | {"area": stated_or(stated_areas, comparison.area), "shape": comparison.digest[:, None]}
        predictions, links = _links_of(comparison.candidates)
        return {name: column[predictions] for name, column in rows.items()} | links._asdict()

    def _cells(self, rows: Rows) -> Cells:
        if self.across_classes:
            return whole_items(rows["item"], self.objects)
        cells = Cells(*np.empty((3, len(rows["item"])), np.int32))
        locate(rows["item"], rows["label"], self.objects, cells)
        return cells

    def gathered(self, rows: Rows) -> tuple[Rows, Self]:
        overlap = rows["overlap"].astype(np.float64, copy=False)  # it may have been stored as float32
        links = Links(rows["first_row"], rows["object"], overlap)
        first_links = np.flatnonzero(links.first_row)
        predictions = {name: column[first_links] for name, column in rows.items() if name not in Links._fields}
        return predictions | {"first_link": first_links}, dataclasses.replace(self, links=links)

    def areas(self, rows: Rows) -> Floats:
        return np.asarray(rows["area"], np.float64)

    def overlaps(self, rows: Rows, cells: Cells, least: float, out: Candidates) -> None:
        _offer_links(rows["first_link"], self.links, cells, least, out)


def _links_of(candidates: Candidates) -> tuple[Ints, Links]:
    """Each link's prediction, and the links."""
    counts = np.diff(candidates.starts)
    predictions = np.repeat(np.arange(len(counts)), np.maximum(counts, 1))
    links = Links(
        first_row=np.diff(predictions, prepend=-1) > 0,
        object=np.full(len(predictions), NO_OBJECT, np.int32),
        overlap=np.zeros(len(predictions)),
    )
    with_object = np.flatnonzero(counts[predictions])
    links.object[with_object] = candidates.object[: len(with_object)]
    links.overlap[with_object] = candidates.overlap[: len(with_object)]
    return predictions, links


@kernel
def _offer_links(first_links: Ints, links: Links, cells: Cells, least: float, out: Candidates) -> None:
    count = 0
    for i in range(len(first_links)):
        for k in range(first_links[i], len(links.object)):
            if k > first_links[i] and links.first_row[k]:
                break
            if cells.first[i] <= links.object[k] < cells.last[i] and links.overlap[k] >= least:
                count = offer(out, count, links.object[k], links.overlap[k])
        out.starts[i + 1] = count

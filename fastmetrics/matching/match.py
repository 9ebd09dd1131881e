"""The predictions of a range of items, matched to their objects."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.matching import match_kernels as kernels
from fastmetrics.matching.accumulate_kernels import LEVEL_SHIFT
from fastmetrics.matching.match_kernels import Candidates, Cells
from fastmetrics.matching.rules import Objects, Rules
from fastmetrics.ranking.order import grouped_order, stable_order

_MATCHERS: dict[str, Callable[..., None]] = {
    "best free": kernels.match_best_free,
    "best overall": kernels.match_best_overall,
    "objects choose": kernels.match_by_object,
}


class Geometry(Protocol):
    """What a subject knows about its shapes. Rows have the columns item, label, score and shape."""

    def gathered(self, rows: Rows) -> tuple[Rows, Self]:
        """A row for each prediction among the stored `rows`, and the geometry that knows the rest."""

    def overlaps(self, rows: Rows, cells: Cells, least: float, out: Candidates) -> None:
        """Offer each pair of a prediction and an object of its cell that overlaps by `least` or more."""

    def excused(self, rows: Rows) -> Ints:
        """For each prediction, a bit for each size range in which it is ignored if it hits nothing."""

    def evaluated(self, rows: Rows, cells: Cells) -> Bools | bool:
        """Which predictions the protocol looks at."""


class Matched(NamedTuple):
    rows: Rows
    code: Ints  # see `accumulate_kernels`
    states: Array  # (predictions that match anywhere, ranges, thresholds)
    counts: Counter[str]
    taken: Ints  # the objects matched in the first range, at the first threshold
    geometry: Geometry


def match(rows: Rows, items: range, objects: Objects, rules: Rules, geometry: Geometry) -> Matched:
    """`rows` are in the order of input within each item. Those that count come back by item, class and score."""
    counts: Counter[str] = Counter()
    rows, geometry = geometry.gathered(rows)
    sizes = np.bincount(rows["item"] - items.start)
    order = best_first(rows, sizes)
    if sizes.max() > rules.item_cap:
        order = grouped_order(rows["item"], order)
        ordered = rows["item"][order]
        order = order[np.arange(len(order)) - ordered.searchsorted(ordered) < rules.item_cap]
    order = grouped_order(rows["item"], grouped_order(rows["label"], order))
    counts["capped"] = len(rows["item"]) - len(order)
    rows = {name: column.take(order, axis=0) for name, column in rows.items()}
    cells = Cells(*np.empty((3, len(order)), np.int32))
    kernels.locate(rows["item"], rows["label"], objects, cells)
    counts["duplicates"] = _duplicates(rows, cells.place)

    under_cap = cells.place < rules.caps[-1]
    kept = under_cap & geometry.evaluated(rows, cells)
    counts["capped"] += len(order) - int(np.count_nonzero(under_cap))
    if not kept.all():
        chosen = np.flatnonzero(kept)
        rows = {name: column.take(chosen, axis=0) for name, column in rows.items()}
        cells = Cells(*(column.take(chosen) for column in cells))

    least = np.nextafter(rules.thresholds, 2) if rules.strict else rules.thresholds
    candidates = find_candidates(len(cells.place), lambda out: geometry.overlaps(rows, cells, float(least[0]), out))
    has_candidate = np.diff(candidates.starts) > 0
    starts = np.append(candidates.starts[:-1][has_candidate], candidates.starts[-1])
    base, stop = objects.starts[[items.start, items.stop]].tolist()
    shape = objects.ignored.shape[1], len(least)
    states, taken = np.empty((len(starts) - 1, *shape), np.uint8), np.zeros((stop - base, *shape), bool)
    _MATCHERS[rules.matching](candidates._replace(starts=starts), least, objects, base, taken, states)
    matched = states.reshape(len(states), math.prod(shape)).any(
        axis=1
    )  # a prediction that misses everywhere needs no states
    has_candidate[has_candidate] = matched

    level = rules.caps.searchsorted(np.arange(cells.place.max(initial=0) + 1), "right").astype(np.int32)
    code = (level << LEVEL_SHIFT).take(cells.place) | geometry.excused(rows) << 1 | has_candidate
    return Matched(rows, code, states[matched], counts, base + np.flatnonzero(taken[:, 0, 0]), geometry)


def best_first(rows: Rows, sizes: Ints) -> Ints:
    """A stable order in which each item's scores descend. Most models write them so, and then nothing is sorted."""
    item, score = rows["item"], rows["score"]
    changes = item[1:] != item[:-1]
    if np.count_nonzero(changes) < np.count_nonzero(sizes) and (changes | (score[1:] <= score[:-1])).all():
        return np.arange(len(item))
    return stable_order(-score)


def find_candidates(rows: int, offer: Callable[[Candidates], None]) -> Candidates:
    room = rows
    while True:
        offer(found := Candidates(np.zeros(rows + 1, np.int64), np.empty(room, np.int32), np.empty(room)))
        if found.starts[-1] <= room:
            return found
        room = found.starts[-1]


def whole_items(items: Ints, objects: Objects) -> Cells:
    """Cells that span every class."""
    return Cells(items, objects.starts[items].astype(np.int32), objects.starts[items + 1].astype(np.int32))


def _duplicates(rows: Rows, place: Ints) -> int:
    """Predictions equal to an earlier one in every way, counted by a 64-bit digest of those that tie."""
    follows = np.append(False, (rows["score"][1:] == rows["score"][:-1]) & (place[1:] > 0))
    tied = np.flatnonzero(follows | np.append(follows[1:], False))
    digest = np.cumsum(~follows[tied]).astype(np.uint64)
    for column in rows["shape"].take(tied, axis=0).view(np.uint64).T:
        digest = (digest * np.uint64(0x9E3779B97F4A7C15) ^ column) * np.uint64(0xBF58476D1CE4E5B9)
        digest ^= digest >> np.uint64(29)
    digest.sort()
    return int(np.count_nonzero(digest[1:] == digest[:-1]))

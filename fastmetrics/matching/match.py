"""The predictions of a range of items, matched to their objects."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.matching import match_kernels as kernels
from fastmetrics.matching.accumulate_kernels import EXCUSED_SHIFT, FIRST_CAP_SHIFT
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
    score_range: tuple[float, float]  # of all predictions, those that do not count included; for the rule "levels"


def match(rows: Rows, items: range, objects: Objects, rules: Rules, geometry: Geometry) -> Matched:
    """`rows` are in the order of input within each item. Those that count come back by item, class and score."""
    rows, geometry = geometry.gathered(rows)
    given = len(rows["item"])
    score_range = (rows["score"].min(), rows["score"].max()) if rules.ap == "levels" else (1.0, 0.0)
    rows = _taken(rows, _matching_order(rows, items, rules.item_cap))
    cells = Cells(*np.empty((3, len(rows["item"])), np.int32))
    kernels.locate(rows["item"], rows["label"], objects, cells)

    under_cap = cells.place < rules.caps[-1]
    counts = Counter(capped=given - int(np.count_nonzero(under_cap)), duplicates=_duplicates(rows, cells.place))
    kept = under_cap & geometry.evaluated(rows, cells)
    if not kept.all():
        chosen = np.flatnonzero(kept)
        rows = _taken(rows, chosen)
        cells = Cells(*(column.take(chosen) for column in cells))

    # To exceed a threshold is to reach the next float.
    least_overlaps = np.nextafter(rules.thresholds, 2) if rules.strict else rules.thresholds
    lowest = float(least_overlaps[0])
    candidates = find_candidates(len(cells.place), lambda out: geometry.overlaps(rows, cells, lowest, out))
    has_states, states, taken = _assign(candidates, least_overlaps, items, objects, rules)
    code = _codes(has_states, geometry.excused(rows), cells.place, rules.caps)
    return Matched(rows, code, states, counts, taken, geometry, score_range)


def _taken(rows: Rows, chosen: Ints) -> Rows:
    return {name: column.take(chosen, axis=0) for name, column in rows.items()}


def _matching_order(rows: Rows, items: range, item_cap: int) -> Ints:
    """Each item's best `item_cap` predictions, by item, class and descending score."""
    sizes = np.bincount(rows["item"] - items.start)
    order = best_first(rows, sizes)
    if sizes.max() > item_cap:
        order = grouped_order(rows["item"], order)
        ordered_items = rows["item"][order]
        place_in_item = np.arange(len(order)) - ordered_items.searchsorted(ordered_items)
        order = order[place_in_item < item_cap]
    return grouped_order(rows["item"], grouped_order(rows["label"], order))


def _assign(
    candidates: Candidates, least_overlaps: Floats, items: range, objects: Objects, rules: Rules
) -> tuple[Bools, Array, Ints]:
    """Apply the rule of matching. Returns which predictions have states, then `Matched.states` and `Matched.taken`."""
    has_candidates = np.diff(candidates.starts) > 0
    starts = np.append(candidates.starts[:-1][has_candidates], candidates.starts[-1])
    first_object, last_object = objects.starts[[items.start, items.stop]].tolist()
    shape = objects.ignored.shape[1], len(least_overlaps)  # ranges, thresholds
    states = np.empty((len(starts) - 1, *shape), np.uint8)
    taken = np.zeros((last_object - first_object, *shape), bool)
    matcher = _MATCHERS[rules.matching]
    matcher(candidates._replace(starts=starts), least_overlaps, objects, first_object, taken, states)

    matches_anywhere = states.reshape(len(states), math.prod(shape)).any(axis=1)  # MISS is 0
    has_states = has_candidates.copy()
    has_states[has_candidates] = matches_anywhere
    return has_states, states[matches_anywhere], first_object + np.flatnonzero(taken[:, 0, 0])


def _codes(has_states: Bools, excused: Ints, place: Ints, caps: Ints) -> Ints:
    """Each prediction's code, as `accumulate_kernels` lays it out."""
    first_cap_of_place = caps.searchsorted(np.arange(place.max(initial=0) + 1), "right").astype(np.int32)
    return np.asarray((first_cap_of_place << FIRST_CAP_SHIFT).take(place) | (excused << EXCUSED_SHIFT) | has_states)


def best_first(rows: Rows, sizes: Ints) -> Ints:
    """A stable order in which each item's scores descend. Most models write them so, and then nothing is sorted."""
    item, score = rows["item"], rows["score"]
    item_changes = item[1:] != item[:-1]
    items_are_together = np.count_nonzero(item_changes) < np.count_nonzero(sizes)
    if items_are_together and (item_changes | (score[1:] <= score[:-1])).all():
        return np.arange(len(item))
    return stable_order(-score)


def find_candidates(rows: int, offer: Callable[[Candidates], None]) -> Candidates:
    """What `offer` writes. It runs again, with the room that it asked for, if one candidate a row is not enough."""
    room = rows
    while True:
        candidates = Candidates(np.zeros(rows + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        offer(candidates)
        if candidates.starts[-1] <= room:
            return candidates
        room = candidates.starts[-1]


def whole_items(items: Ints, objects: Objects) -> Cells:
    """Cells that span every class."""
    return Cells(items, objects.starts[items].astype(np.int32), objects.starts[items + 1].astype(np.int32))


def _duplicates(rows: Rows, place: Ints) -> int:
    """Predictions equal to an earlier one in every way, counted by a 64-bit digest of those that tie."""
    ties_with_previous = np.append(False, (rows["score"][1:] == rows["score"][:-1]) & (place[1:] > 0))
    ties_with_next = np.append(ties_with_previous[1:], False)
    tied = np.flatnonzero(ties_with_previous | ties_with_next)
    digest = np.cumsum(~ties_with_previous[tied]).astype(np.uint64)  # the tie's number stands for item, class and score
    for column in rows["shape"].take(tied, axis=0).view(np.uint64).T:  # mixed in with SplitMix64's multipliers
        digest = ((digest * np.uint64(0x9E3779B97F4A7C15)) ^ column) * np.uint64(0xBF58476D1CE4E5B9)
        digest ^= digest >> np.uint64(29)
    digest.sort()
    return int(np.count_nonzero(digest[1:] == digest[:-1]))

"""Kernels that decide what each prediction hits. Predictions come by item, class and descending score.

The three rules of matching take the same arguments:
- `candidates`, of only those predictions that have any.
- `least_overlaps`: what a match needs at each threshold.
- `taken`: (objects from `first_object` on, ranges, thresholds), all False at the start.
- `states`: (predictions, ranges, thresholds), to be filled with MISS, HIT or IGNORED.
"""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.matching.rules import Objects

MISS, HIT, IGNORED = range(3)


class Cells(NamedTuple):
    """For each prediction: its place among those of its item and class, and the range of their objects."""

    place: Ints
    first: Ints
    last: Ints


class Candidates(NamedTuple):
    """The objects that each prediction overlaps enough for the lowest threshold, in the objects' order."""

    starts: Ints
    object: Ints
    overlap: Floats


@kernel
def locate(items: Ints, labels: Ints, objects: Objects, cells: Cells) -> None:
    """Fill `cells`. An item's objects are sorted by class, so the scan for the next class goes on from the last."""
    place = first = last = 0
    for i in range(len(items)):
        same_item = i > 0 and items[i] == items[i - 1]
        if same_item and labels[i] == labels[i - 1]:
            place += 1
        else:
            place = 0
            first = last if same_item and labels[i] > labels[i - 1] else objects.starts[items[i]]
            stop = objects.starts[items[i] + 1]
            while first < stop and objects.label[first] < labels[i]:
                first += 1
            last = first
            while last < stop and objects.label[last] == labels[i]:
                last += 1
        cells.place[i], cells.first[i], cells.last[i] = place, first, last


@helper
def offer(candidates: Candidates, count: int, index: int, overlap: float) -> int:
    """Add a candidate if there is room. The count goes on, so that the caller can make room and try again."""
    if count < len(candidates.object):
        candidates.object[count], candidates.overlap[count] = index, overlap
    return count + 1


@helper
def _take_best_free(
    candidates: Candidates, i: int, least: float, objects: Objects, first_object: int, taken: Bools, size: int, t: int
) -> tuple[int, int]:
    """The object that prediction `i` takes, or −1; and the prediction's state."""
    best_object, best_overlap, best_state = -1, 0.0, MISS
    for c in range(candidates.starts[i], candidates.starts[i + 1]):
        index, overlap = candidates.object[c], candidates.overlap[c]
        if overlap < least:
            continue
        if taken[index - first_object, size, t] and not objects.crowd[index]:
            continue
        state = IGNORED if objects.ignored[index, size] else HIT
        better_state = best_state == MISS or state < best_state  # HIT comes before IGNORED
        if better_state or (state == best_state and overlap >= best_overlap):
            best_object, best_overlap, best_state = index, overlap, state
    if best_object >= 0:
        taken[best_object - first_object, size, t] = True
    return best_object, best_state


@kernel
def match_best_free(
    candidates: Candidates, least_overlaps: Floats, objects: Objects, first_object: int, taken: Bools, states: Array
) -> None:
    """Each prediction takes the free object that it overlaps most, the last of equals; an ignored one only if it must.

    A crowd is always free.
    """
    for i in range(len(states)):
        for size in range(states.shape[1]):
            for t, least in enumerate(least_overlaps):
                _, states[i, size, t] = _take_best_free(candidates, i, least, objects, first_object, taken, size, t)


@kernel
def name_best_free(
    candidates: Candidates, least_overlaps: Floats, objects: Objects, taken: Bools, states: Array, matches: Ints
) -> None:
    """The same, and beside each state the object that is taken, or −1."""
    for i in range(len(states)):
        for size in range(states.shape[1]):
            for t, least in enumerate(least_overlaps):
                matches[i, size, t], states[i, size, t] = _take_best_free(
                    candidates, i, least, objects, 0, taken, size, t
                )


@helper
def _closest(candidates: Candidates, i: int, objects: Objects, crowd: bool) -> tuple[int, float]:
    """Among the crowds or among the others, the object that a prediction overlaps most; the first of equals."""
    best_object, best_overlap = -1, -1.0
    for c in range(candidates.starts[i], candidates.starts[i + 1]):
        if objects.crowd[candidates.object[c]] == crowd and candidates.overlap[c] > best_overlap:
            best_object, best_overlap = candidates.object[c], candidates.overlap[c]
    return best_object, best_overlap


@kernel
def match_best_overall(
    candidates: Candidates, least_overlaps: Floats, objects: Objects, first_object: int, taken: Bools, states: Array
) -> None:
    """Each prediction aims at the object that it overlaps most, and misses if that is taken.

    A miss then goes to its closest crowd, which counts as one object: the first hits, and others are ignored.
    """
    for i in range(len(states)):
        index, overlap = _closest(candidates, i, objects, False)
        crowd, covered = _closest(candidates, i, objects, True)
        for size in range(states.shape[1]):
            for t, least in enumerate(least_overlaps):
                state = MISS
                if overlap >= least and objects.ignored[index, size]:
                    state = IGNORED
                elif overlap >= least and not taken[index - first_object, size, t]:
                    state = HIT
                    taken[index - first_object, size, t] = True
                elif covered >= least:
                    is_spent = objects.ignored[crowd, size] or taken[crowd - first_object, size, t]
                    state = IGNORED if is_spent else HIT
                    taken[crowd - first_object, size, t] = True
                states[i, size, t] = state


def match_by_object(
    candidates: Candidates, least_overlaps: Floats, objects: Objects, first_object: int, taken: Bools, states: Array
) -> None:
    """Each object in turn takes the free prediction that overlaps it most, the better scored of equals.

    This rule knows one size range, and no ignored objects.
    """
    count = candidates.starts[-1]
    predictions = np.repeat(np.arange(len(states)), np.diff(candidates.starts))
    by_object_and_overlap = np.lexsort([-candidates.overlap[:count], candidates.object[:count]])
    states[:] = MISS
    _take_in_turn(by_object_and_overlap, predictions, candidates, least_overlaps, first_object, taken, states)


@kernel
def _take_in_turn(
    order: Ints,
    predictions: Ints,
    candidates: Candidates,
    least_overlaps: Floats,
    first_object: int,
    taken: Bools,
    states: Array,
) -> None:
    """Match the candidates in `order` whose two sides are both free. `predictions` has each one's prediction."""
    for c in order:
        index = candidates.object[c] - first_object
        i = predictions[c]
        for t in range(len(least_overlaps)):
            if candidates.overlap[c] >= least_overlaps[t] and not taken[index, 0, t] and states[i, 0, t] == MISS:
                taken[index, 0, t] = True
                states[i, 0, t] = HIT

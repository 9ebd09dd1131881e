"""Kernels that decide what each prediction hits. Predictions come by item, class and descending score."""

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
    place = first = last = 0
    for i in range(len(items)):
        place += 1
        if not i or items[i] != items[i - 1] or labels[i] != labels[i - 1]:
            first = last if i and items[i] == items[i - 1] and labels[i] > labels[i - 1] else objects.starts[items[i]]
            stop = objects.starts[items[i] + 1]
            while first < stop and objects.label[first] < labels[i]:
                first += 1
            place, last = 0, first
            while last < stop and objects.label[last] == labels[i]:
                last += 1
        cells.place[i], cells.first[i], cells.last[i] = place, first, last


@helper
def offer(candidates: Candidates, count: int, index: int, overlap: float) -> int:
    """Add a candidate if there is room. The count goes on, so that the caller can make room and try again."""
    if count < len(candidates.object):
        candidates.object[count], candidates.overlap[count] = index, overlap
    return count + 1


@kernel
def match_best_free(
    candidates: Candidates, least: Floats, objects: Objects, base: int, taken: Bools, states: Array
) -> None:
    """Each prediction takes the free object that it overlaps most, the last of equals; an ignored one only if it must.

    `states` is (predictions with candidates, ranges, thresholds), and `taken` the same for objects from `base` on.
    """
    for i in range(len(states)):
        for a in range(states.shape[1]):
            for t in range(len(least)):
                best, most, state = -1, 0.0, MISS
                for c in range(candidates.starts[i], candidates.starts[i + 1]):
                    index, overlap = candidates.object[c], candidates.overlap[c]
                    if overlap < least[t] or (taken[index - base, a, t] and not objects.crowd[index]):
                        continue
                    own = IGNORED if objects.ignored[index, a] else HIT
                    if state == MISS or own < state or (own == state and overlap >= most):
                        best, most, state = index, overlap, own
                states[i, a, t] = state
                if best >= 0:
                    taken[best - base, a, t] = True


@kernel
def match_best_overall(
    candidates: Candidates, least: Floats, objects: Objects, base: int, taken: Bools, states: Array
) -> None:
    """Each prediction aims at the object that it overlaps most, the first of equals, and misses if that is taken."""
    for i in range(len(states)):
        best = candidates.starts[i]
        for c in range(best + 1, candidates.starts[i + 1]):
            best = c if candidates.overlap[c] > candidates.overlap[best] else best
        index = candidates.object[best]
        for a in range(states.shape[1]):
            for t in range(len(least)):
                if candidates.overlap[best] < least[t]:
                    states[i, a, t] = MISS
                elif objects.ignored[index, a]:
                    states[i, a, t] = IGNORED
                else:
                    states[i, a, t] = MISS if taken[index - base, a, t] else HIT
                    taken[index - base, a, t] = True


def match_by_object(
    candidates: Candidates, least: Floats, objects: Objects, base: int, taken: Bools, states: Array
) -> None:
    """Each object in turn takes the free prediction that overlaps it most, the better scored of equals."""
    count = candidates.starts[-1]
    owners = np.repeat(np.arange(len(states)), np.diff(candidates.starts))
    states[:] = MISS
    _take_in_turn(
        np.lexsort([-candidates.overlap[:count], candidates.object[:count]]),
        owners,
        candidates,
        least,
        base,
        taken,
        states,
    )


@kernel
def _take_in_turn(
    order: Ints, owners: Ints, candidates: Candidates, least: Floats, base: int, taken: Bools, states: Array
) -> None:
    for c in order:
        index = candidates.object[c] - base
        for t in range(len(least)):
            if candidates.overlap[c] >= least[t] and not taken[index, 0, t] and states[owners[c], 0, t] == MISS:
                taken[index, 0, t], states[owners[c], 0, t] = True, HIT

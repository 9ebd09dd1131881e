"""From the rivals of all shards to each probe's rank."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.face.identification.state import BEFORE_ALL, Rivals, SearchState
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.matching.buckets import key_ranges, key_sizes, read
from fastmetrics.ranking.order import stable_order

_RIVALS_AT_A_TIME = 1 << 18


class Overtakings(NamedTuple):
    """Each time that a further wrong identity reaches some probe's mate."""

    nth: Ints  # for that probe, from 1 to the largest K
    order: Ints  # of the row that does it, as in `Rivals`


class Outcomes(NamedTuple):
    """What became of each probe. Scores are higher-is-better, and −inf where there is none."""

    mated: Bools
    rank: Ints  # one past the largest K where it is beyond that, or there is no mate
    mate_score: Floats
    wrong_score: Floats
    overtakings: Overtakings

    @property
    def top_score(self) -> Floats:
        return np.asarray(np.maximum(self.mate_score, self.wrong_score))


def outcomes_of(states: list[SearchState], depth: int, failed: Bools) -> Outcomes:
    """The `failed` probes have no score."""
    mated = np.sum([state.mates for state in states], axis=0) > 0
    mate_score = np.max([state.best.mate_score for state in states], axis=0)
    wrong_score = np.max([state.best.wrong_score for state in states], axis=0)
    mate_score[failed] = wrong_score[failed] = -np.inf
    has_score = mate_score > -np.inf

    counts = np.zeros(len(mated), np.int64)
    overtakings = []
    for rivals in rivals_by_probes(states, np.where(has_score, mate_score, np.inf)):
        orders = rivals.order.max(initial=0) + 1 - BEFORE_ALL
        firsts = first_of_each_identity(rivals, stable_order(rivals.probe * orders + rivals.order))
        probe = rivals.probe[firsts]
        counts += np.bincount(probe, minlength=len(mated))
        nth = np.arange(1, len(probe) + 1) - probe.searchsorted(probe)
        overtakings.append(Overtakings(nth[nth <= depth], rivals.order[firsts[nth <= depth]]))

    rank = np.where(has_score, np.minimum(counts, depth), depth) + 1
    return Outcomes(
        mated, rank, mate_score, wrong_score, Overtakings(*map(np.concatenate, zip(*overtakings, strict=True)))
    )


def rivals_by_probes(states: list[SearchState], mate_score: Floats) -> Iterator[Rivals]:
    """The rivals that reach each probe's mate, numbered as in one gallery: all those of some probes at a time."""
    identities = Codebook()
    codes = [np.append(identities.add(state.identities.keys), np.int32(ABSENT)) for state in states]
    others_before = np.cumsum([0, *(state.others for state in states[:-1])])
    runs = []
    for state in states:
        recent = Rivals.reaching(state.rivals, mate_score)
        runs.append(state.parked_rivals.runs + ([recent.keyed()] if len(recent.probe) else []))

    sizes = key_sizes([run for of_state in runs for run in of_state])
    for keys in list(key_ranges(sizes, _RIVALS_AT_A_TIME)) or [range(0)]:
        parts = []
        for of_state, table, before in zip(runs, codes, others_before, strict=True):
            if rows := read(of_state, keys)[1]:
                order = np.where(rows["order"] == BEFORE_ALL, BEFORE_ALL, rows["order"] + before)
                parts.append(Rivals(rows["probe"], table[rows["identity"]], order, rows["score"]))
        yield Rivals.reaching(parts, mate_score)


def first_of_each_identity(rivals: Rivals, rows: Ints) -> Ints:
    """Those of `rows` whose probe meets their identity for the first time."""
    meetings = (rivals.probe[rows].astype(np.int64) << 32) + rivals.identity[rows]
    order = stable_order(meetings)
    repeats = order[1:][np.diff(meetings[order]) == 0]
    is_first = np.ones(len(rows), bool)
    is_first[repeats] = rivals.identity[rows[repeats]] == ABSENT
    return rows.compress(is_first)


def gallery_sizes(least: int, most: int) -> Ints:
    """Both ends, and 1, 2, 5, 10, 20 … between them."""
    steps = (step * 10**power for power in range(len(str(most))) for step in (1, 2, 5))
    return np.array(sorted({least, most, *(size for size in steps if least < size < most)}))

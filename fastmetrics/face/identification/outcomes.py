"""From the rivals of all shards to each probe's rank."""

from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.face.identification.state import BEFORE_ALL, Rivals, SearchState
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.ranking.order import stable_order


class Overtakings(NamedTuple):
    """Each time that a further wrong identity reaches some probe's mate."""

    nth: Ints  # for that probe, from 1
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


def outcomes_of(states: list[SearchState], depth: int) -> Outcomes:
    mated = np.sum([state.mates for state in states], axis=0) > 0
    mate_score = np.max([state.best.mate_score for state in states], axis=0)
    wrong_score = np.max([state.best.wrong_score for state in states], axis=0)
    has_score = mate_score > -np.inf

    rivals = all_rivals(states, np.where(has_score, mate_score, np.inf))
    orders = rivals.order.max(initial=0) + 1 - BEFORE_ALL
    by_probe_and_order = stable_order(rivals.probe * orders + rivals.order)
    firsts = first_of_each_identity(rivals, by_probe_and_order)
    counts = np.bincount(rivals.probe[firsts], minlength=len(mated))
    nth = np.arange(1, len(firsts) + 1) - np.repeat(counts.cumsum() - counts, counts)

    rank = np.where(has_score, np.minimum(counts, depth), depth) + 1
    return Outcomes(mated, rank, mate_score, wrong_score, Overtakings(nth, rivals.order[firsts]))


def all_rivals(states: list[SearchState], mate_score: Floats) -> Rivals:
    """The rivals that reach each probe's mate, numbered as in one gallery."""
    if len(states) == 1:
        return Rivals.reaching(states[0].rivals, mate_score)
    identities = Codebook()
    others_before = 0
    parts = []
    for state in states:
        rivals = Rivals.reaching(state.rivals, mate_score)
        codes = np.append(identities.add(state.identities.keys), np.int32(ABSENT))
        order = np.where(rivals.order == BEFORE_ALL, BEFORE_ALL, rivals.order + others_before)
        parts.append(rivals._replace(identity=codes[rivals.identity], order=order))
        others_before += state.others
    return Rivals.reaching(parts, mate_score)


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

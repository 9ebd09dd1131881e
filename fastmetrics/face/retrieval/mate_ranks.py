"""The rank of every mate of some probes.

A probe's mates are scored first. Their scores are the rungs of a ladder, and one scan counts the rows that
reach each rung. So no score but a mate's is ever held.
"""

import math
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints, rounded_up
from fastmetrics.face.faces import Faces
from fastmetrics.face.retrieval.gallery import Gallery
from fastmetrics.io.codebook import ABSENT
from fastmetrics.ranking.order import equal_pairs, grouped_order, stable_order
from fastmetrics.search.devices import Device, Scan, pieces_of
from fastmetrics.search.exact import PANEL, Pairs, Vectors
from fastmetrics.search.ladder import Ladder

_SAMPLE_ROWS = 192
_HARD_SHARE = 0.02  # of the rows; where more reach a probe's lowest mate, scoring them all exactly does not pay


class MateRanks(NamedTuple):
    """By probe, and then by rank."""

    probe: Ints
    rank: Floats  # from 1; infinite for a mate without a score


def rank_mates(probes: Faces, gallery: Gallery, vectors: Vectors, device: Device, depth: int | None) -> MateRanks:
    """`vectors` are the gallery's embeddings, or its ready scores for these probes.

    With a `depth`, a rank past both that and the probe's number of mates counts as infinite.
    """
    links = gallery.linker.link(probes)
    scan = device.scan(probes.vectors)
    same_person = scan.score(vectors, *equal_pairs(links.person, gallery.person))
    same_person.score[probes.failures[same_person.probe] | gallery.faces.failures[same_person.row]] = -np.inf

    camera = gallery.cameras.find(probes.camera)[same_person.probe]
    image = links.image[same_person.probe]
    is_other_camera = (camera == ABSENT) | (camera != gallery.camera[same_person.row])
    is_other_image = (image == ABSENT) | (image != gallery.linker.held.image[same_person.row])
    mates = _best_first(same_person.take(np.flatnonzero(is_other_camera & is_other_image)))
    has_score = mates.score > -np.inf
    ladder = Ladder(mates.probe[has_score].searchsorted(np.arange(len(probes.row) + 1)), mates.score[has_score])

    # The scan counts the rows of a probe's own identity too, but those overtake no mate.
    own_rows = ladder.tally(same_person)
    ranks = np.full(len(mates.probe), np.inf)
    if depth is None:
        ranks[has_score] = _ranks(ladder, _rows_at_each_rung(probes, gallery, vectors, ladder, device, scan) - own_rows)
    else:
        limits = np.maximum(np.bincount(mates.probe), depth)[mates.probe[has_score]]
        ranks[has_score] = _top_ranks(gallery.ranked_rows, vectors, ladder, own_rows, limits, device, scan)
    return MateRanks(mates.probe, ranks)


def _ranks(ladder: Ladder, overtakers: Ints) -> Ints:
    """Each rung's, from the other people's rows at each."""
    rows_so_far = np.append(0, np.cumsum(overtakers + 1))  # with each mate itself
    return np.asarray(rows_so_far[1:] - rows_so_far[ladder.starts[ladder.owners]])


def _top_ranks(
    rows: Ints, vectors: Vectors, ladder: Ladder, own_rows: Ints, limits: Ints, device: Device, scan: Scan
) -> Floats:
    """A mate that is already past its limit is given up, which raises its probe's cut."""
    cuts, owners = ladder.lowest, ladder.owners
    overtakers = -own_rows  # too few, until all the probe's own rows have been met

    def counted(piece: Ints) -> list[Ints]:
        counts = np.zeros(len(ladder.rungs), np.int64)
        for pairs in scan.reaching(vectors, piece, cuts):
            ladder.add_tally(pairs, counts)
        return [counts]

    probes = len(cuts)
    pieces = pieces_of(rows, device, probes, 0, last=True)
    for counts in device.map(counted, pieces, lambda piece: len(piece) * probes):
        overtakers += counts
        is_open = _ranks(ladder, overtakers) <= limits
        raised = np.full(len(cuts), np.inf)
        np.minimum.at(raised, owners[is_open], ladder.rungs[is_open])
        cuts = raised
    ranks = _ranks(ladder, overtakers)
    return np.where(ranks <= limits, ranks, np.inf)


def _best_first(pairs: Pairs) -> Pairs:
    return pairs.take(grouped_order(pairs.probe, stable_order(-pairs.score)))


def _rows_at_each_rung(
    probes: Faces, gallery: Gallery, vectors: Vectors, ladder: Ladder, device: Device, scan: Scan
) -> Ints:
    """Hard probes and the others each get the kind of scan that suits them."""
    is_hard = _are_hard(gallery, ladder, scan) if probes.width else np.zeros(1, bool)
    if is_hard.all() or not is_hard.any():
        return _count(gallery.ranked_rows, vectors, ladder, device, scan, dense=bool(is_hard.any()))
    counts = np.zeros(len(ladder.rungs), np.int64)
    for dense in (False, True):
        chosen = np.flatnonzero(is_hard == dense)
        their_ladder, rungs = ladder.of(chosen)
        their_scan = device.scan(probes.vectors.take(chosen))
        counts[rungs] = _count(gallery.ranked_rows, vectors, their_ladder, device, their_scan, dense=dense)
    return counts


def _are_hard(gallery: Gallery, ladder: Ladder, scan: Scan) -> Bools:
    """Judged on an even sample of the gallery."""
    sample = gallery.ranked_rows[:: len(gallery.ranked_rows) // _SAMPLE_ROWS + 1].copy()
    reaching = np.zeros(len(ladder.starts) - 1, np.int64)
    if len(sample):
        for pairs in scan.reaching(gallery.faces.vectors.take(sample), np.arange(len(sample)), ladder.lowest):
            reaching += np.bincount(pairs.probe, minlength=len(reaching))
    return reaching > _HARD_SHARE * len(sample)


def _count(rows: Ints, vectors: Vectors, ladder: Ladder, device: Device, scan: Scan, *, dense: bool) -> Ints:
    probes = len(ladder.starts) - 1
    pairs_at_once = device.pairs_at_once // 4  # counting costs more for each pair than a search does
    step = rounded_up(math.ceil(pairs_at_once / probes), PANEL)
    pieces = (rows[first : first + step] for first in range(0, len(rows), step))
    counts = device.map(
        lambda piece: [scan.count(vectors, piece, ladder, dense=dense)], pieces, lambda piece: len(piece) * probes
    )
    return sum(counts, np.zeros(len(ladder.rungs), np.int64))

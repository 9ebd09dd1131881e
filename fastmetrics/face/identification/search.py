"""One pass over gallery rows, keeping only what can still change a rank."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.face.faces import Faces, no_keys
from fastmetrics.face.held import Links
from fastmetrics.face.identification.options import IdentificationOptions
from fastmetrics.face.identification.reader import GalleryBlock
from fastmetrics.face.identification.rival_kernels import Best, Heaps, admit
from fastmetrics.face.identification.state import BEFORE_ALL, Rivals, SearchState, distinct_below
from fastmetrics.face.thresholds import scores_needed
from fastmetrics.io.arrow import take
from fastmetrics.io.codebook import ABSENT
from fastmetrics.io.spill import Room
from fastmetrics.ranking.order import equal_pairs
from fastmetrics.search.devices import Device, Scan, pairs_in_hand, pieces_of
from fastmetrics.search.exact import Pairs
from fastmetrics.search.race import People, Race

_BYTES_PER_ENTRY = 24  # of a rival; and of one rank of one probe, in both heaps
_ENTRIES_PER_PART = 100  # what a part of the rivals counts as even if it is empty, so that such parts are swept up
_MOST_DISTRACTORS, _MOST_WRONG_SCORES = 1 << 24, 1 << 19  # for TAR under MegaFace's protocol
_FEW_RIVALS = 100_000  # not worth pruning


def empty_state(probes: Faces, mate_floor: Floats | float, options: IdentificationOptions) -> SearchState:
    """`mate_floor` stands in for the mates' scores until better ones come."""
    count = len(probes.row)
    _check_budget(count * max(options.rank), count, options)
    wrong_scores = 0
    if options.by_wrong_scores:
        wrong_scores = scores_needed(options.far or (), count, "insightface")
    elif options.keeps_wrong_scores:  # the number of distractors is not yet known
        wrong_scores = min(scores_needed(options.far or (), count * _MOST_DISTRACTORS, "at_most"), _MOST_WRONG_SCORES)
    return SearchState(
        width=probes.width,
        mates=np.zeros(count, np.int64),
        best=Best(np.full(count, mate_floor), np.full(count, -np.inf), np.full(count, -1, np.int64)),
        wrong_identity=no_keys(count),
        wrong_id=no_keys(count),
        highest_wrong=np.full(wrong_scores, -np.inf),
    )


class _Piece(NamedTuple):
    """Rows of one block that are all enrolled, or all not."""

    block: GalleryBlock
    enrolled: bool
    rows: Ints
    first: int  # how many rows of that kind come before


class Search:
    def __init__(
        self, state: SearchState, probes: Links, device: Device, scan: Scan, room: Room, options: IdentificationOptions
    ) -> None:
        """The search changes `state`, to which it first gives its own copies of the arrays that it writes into."""
        self._state = state
        self._probes = probes
        self._count = len(probes.person)
        self._device = device
        self._scan = scan
        self._room = room  # for rivals
        self._options = options
        state.best = Best(*map(np.copy, state.best))
        heaps = state.heaps or [Heaps.empty(self._count, max(options.rank))] * 2
        state.heaps = [Heaps(*map(np.copy, kind)) for kind in heaps]
        self._rivals_held = sum(len(part.probe) + _ENTRIES_PER_PART for part in state.rivals)
        self._rivals_after_pruning = len(state.rivals[0].probe) if state.rivals else 0

    def run(self, blocks: Iterable[GalleryBlock]) -> None:
        self._device.sweep(self._search, blocks)

    def _search(self, blocks: Iterable[GalleryBlock]) -> None:
        compared = self._device.map(self._compare, self._pieces(blocks), lambda piece: len(piece.rows) * self._count)
        for _, of_one_block in itertools.groupby(compared, lambda result: result[0].block.faces.row[0]):
            for piece, pairs in of_one_block:
                self._absorb(piece, pairs)
            self._name_best_wrong(piece.block.faces)

    def _heaps_for(self, piece: _Piece) -> Heaps:
        return self._state.heaps[0 if piece.enrolled else 1]

    def _pieces(self, blocks: Iterable[GalleryBlock]) -> Iterator[_Piece]:
        state = self._state
        for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
            assert block is not None
            is_last = following is None
            is_enrolled = block.links.person != ABSENT
            enrolled = np.flatnonzero(is_enrolled)
            others = np.flatnonzero(~is_enrolled)
            if state.example is None and (named := block.faces.identity.drop_null()):
                state.example = named[0].as_py()
            if len(enrolled):
                self._count_mates(block, enrolled)
            if (failed := block.faces.failed) is not None:  # such a row makes its probes mated, and meets none
                state.failed += int(failed.sum())
                enrolled, others = enrolled[~failed[enrolled]], others[~failed[others]]
            if len(enrolled):
                self._score_first_mates(block, enrolled)
            for rows in pieces_of(enrolled, self._device, self._count, state.enrolled, last=is_last):
                yield _Piece(block, True, rows, state.enrolled)
                state.enrolled += len(rows)
            for rows in pieces_of(others, self._device, self._count, state.others, last=is_last):
                yield _Piece(block, False, rows, state.others)
                state.others += len(rows)

    def _count_mates(self, block: GalleryBlock, enrolled: Ints) -> None:
        state, probes = self._state, self._probes
        rows_of_person = np.bincount(block.links.person[enrolled], minlength=self._count + 1)  # the last is ABSENT's
        mates = rows_of_person[probes.person]
        if self._options.exclude_self:
            images = np.sort(block.links.image[block.links.image != ABSENT])
            same_image = np.searchsorted(images, probes.image, "right") - np.searchsorted(images, probes.image)
            mates -= same_image
            state.self_pairs += int(same_image.sum())
        state.mates = state.mates + mates

    def _score_first_mates(self, block: GalleryBlock, enrolled: Ints) -> None:
        """Score one mate of each probe that has none yet, which lifts its cut before the block is screened."""
        mate_score = self._state.best.mate_score
        row_of_person = np.full(self._count + 1, -1)
        row_of_person[block.links.person[enrolled]] = enrolled
        row = row_of_person[self._probes.person]
        probe = np.flatnonzero((row >= 0) & (mate_score == -np.inf))
        image = self._probes.image[probe]
        probe = probe[(image == ABSENT) | (image != block.links.image[row[probe]])]
        mate_score[probe] = self._scan.score(block.faces.vectors, probe, row[probe]).score

    def _compare(self, piece: _Piece) -> Iterator[tuple[_Piece, Pairs]]:
        """The pairs of `piece` that matter. This is the part that runs on the pool."""
        options, best = self._options, self._state.best
        faces, links = piece.block
        # These scores only rise, so any mix of old and new values gives cuts that are safe.
        mate_score = best.mate_score.copy()
        rival_floors = np.maximum(self._heaps_for(piece).score[:, 0], mate_score)
        cuts = np.minimum(best.wrong_score, rival_floors)

        people = None
        if piece.enrolled:
            people = People(self._probes.person, links.person)
            may_miss_a_better_mate = (mate_score < cuts) | self._scan.raises_cuts
            for pairs in self._mate_pairs(piece, np.flatnonzero(may_miss_a_better_mate)):
                yield piece, pairs

        if options.keeps_wrong_scores:  # which count whatever their rank, so there is no race
            cuts = np.minimum(cuts, self._state.highest_wrong[-1])
            race = None
        else:
            identities = faces.identity if options.rank_by == "identity" else None
            race = Race(max(options.rank), piece.first, identities, rival_floors, in_order=True, people=people)
        for pairs in self._scan.reaching(faces.vectors, piece.rows, cuts, race):
            yield piece, pairs

    def _mate_pairs(self, piece: _Piece, probes: Ints) -> Iterator[Pairs]:
        """The scores of `probes` with all their mates in `piece`."""
        if not len(probes):
            return
        sought = self._probes.person[probes]
        most_of_one_person = int(np.bincount(sought - ABSENT).max())
        step = max(pairs_in_hand(self._options) // most_of_one_person, 1)
        for start in range(0, len(piece.rows), step):
            rows = piece.rows[start : start + step]
            probe, row = equal_pairs(sought, piece.block.links.person[rows])
            yield self._scan.score(piece.block.faces.vectors, probes[probe], rows[row])

    def _absorb(self, piece: _Piece, pairs: Pairs) -> None:
        state = self._state
        faces, links = piece.block
        identities = np.full(len(faces.row), ABSENT, np.int32)
        if self._options.rank_by == "identity":  # only rows that may be rivals need a code
            rows = distinct_below(pairs.row[pairs.score >= state.best.mate_score[pairs.probe]], len(faces.row))
            identities[rows] = state.identities.add(take(faces.identity, rows))
        if self._options.keeps_wrong_scores:
            self._keep_highest_wrong(pairs, links)
        is_rival = np.empty(len(pairs.row), bool)
        admit(pairs, self._probes, links, faces.row, identities, state.best, self._heaps_for(piece), is_rival)

        probe, row, score = pairs.take(np.flatnonzero(is_rival))
        if piece.enrolled:
            order = np.full(len(row), BEFORE_ALL)
        else:
            place_in_piece = np.empty(len(faces.row), np.int32)
            place_in_piece[piece.rows] = np.arange(len(piece.rows), dtype=np.int32)
            order = place_in_piece[row] + np.int64(piece.first)
        self._keep_rivals(Rivals(probe, identities[row], order, score))

    def _keep_highest_wrong(self, pairs: Pairs, links: Links) -> None:
        person = self._probes.person[pairs.probe]
        is_wrong = (person == ABSENT) | (person != links.person[pairs.row])
        is_wrong &= pairs.score > self._state.highest_wrong[-1]
        if not is_wrong.any():
            return
        scores = np.concatenate([self._state.highest_wrong, pairs.score[is_wrong]])
        self._state.highest_wrong = -np.sort(-scores, kind="stable")[: len(self._state.highest_wrong)]

    def _keep_rivals(self, rivals: Rivals) -> None:
        """Each time they have doubled, those that a better mate has overtaken are removed."""
        state = self._state
        state.rivals.append(rivals)
        self._rivals_held += len(rivals.probe) + _ENTRIES_PER_PART
        if self._rivals_held <= 2 * self._rivals_after_pruning + _FEW_RIVALS:
            return
        pruned = Rivals.reaching(state.rivals, state.best.mate_score)
        state.rivals = [pruned]
        self._rivals_held = self._rivals_after_pruning = len(pruned.probe)
        if _BYTES_PER_ENTRY * self._rivals_held > self._room.size:
            state.parked_rivals.add(pruned.keyed(), self._room._replace(size=0))
            state.rivals = []
            self._rivals_held = self._rivals_after_pruning = 0

    def _name_best_wrong(self, faces: Faces) -> None:
        """Keep the names of the best wrong rows that are among `faces`, the latest searched."""
        state = self._state
        changed = np.flatnonzero(state.best.wrong_row >= faces.row[0])
        if not len(changed):
            return
        places = faces.row.searchsorted(state.best.wrong_row[changed])
        picks = np.arange(self._count)
        picks[changed] = self._count + np.arange(len(changed))
        state.wrong_identity = take(pa.concat_arrays([state.wrong_identity, take(faces.identity, places)]), picks)
        state.wrong_id = take(pa.concat_arrays([state.wrong_id, take(faces.id, places)]), picks)


def _check_budget(entries: int, probes: int, options: IdentificationOptions) -> None:
    size = _BYTES_PER_ENTRY * entries
    if size > options.memory_bytes:
        raise InputError(
            f"Rank {max(options.rank):,} for {probes:,} probes needs over {size / 1e6:,.1f} MB, "
            f"past the budget of {options.memory_bytes / 1e6:,.1f} MB. Raise `memory`, or lower `rank`."
        )

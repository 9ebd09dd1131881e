"""One pass over a gallery, keeping only what can still change a rank.

A rival is a wrong row that scores at least its probe's best mate so far, and that is among the best K
distinct identities of the rows up to it. The rivals give the exact rank in every prefix of the gallery.
Enrolled rows (of some probe's identity) belong to every prefix, so they compete only with each other.
"""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.face import best_wrong
from fastmetrics.face.faces import Faces, no_keys
from fastmetrics.face.fixed_side import FixedSide, Links
from fastmetrics.face.options import IdentificationOptions
from fastmetrics.face.rival_kernels import Best, Heaps, admit
from fastmetrics.io.arrow import take
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.ranking.order import equal_pairs
from fastmetrics.search.devices import MOST_PAIRS, Device, Scan
from fastmetrics.search.exact import Pairs
from fastmetrics.search.race import People, Race

ENROLLED, OTHER = 0, 1


class Rivals(NamedTuple):
    probe: Ints
    identity: Ints  # a code in the findings' identities; ABSENT for a row that is an identity of its own
    order: Ints  # how many other rows come before it; −1 for an enrolled row
    score: Floats

    @classmethod
    def reaching(cls, parts: Iterable[Self], mate_score: Floats) -> Self:
        """Those of `parts` that score at least their probe's mate."""
        kept = [cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))]
        for part in parts:
            reach = part.score >= mate_score.take(part.probe)
            kept.append(part if reach.all() else cls(*(column.compress(reach) for column in part)))
        return cls(*map(np.concatenate, zip(*kept, strict=True)))


@dataclass(frozen=True)
class Findings:
    """All that a report needs from one shard of the gallery."""

    counts: dict[str, int]
    mates: Ints  # how many each probe has
    best: Best
    wrong_keys: dict[str, pa.Array]  # the identity and id of each probe's best wrong row
    rivals: Rivals
    identities: pa.Array
    example: str | None  # one identity of the gallery, for messages
    highest_wrong: Floats = field(default_factory=lambda: np.empty(0))  # of all pairs, under insightface's rule


class Block(NamedTuple):
    faces: Faces
    links: Links

    @property
    def nbytes(self) -> int:
        return self.faces.nbytes

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        links = zip(*(block.links for block in blocks), strict=True)
        return cls(Faces.join([block.faces for block in blocks]), Links(*map(np.concatenate, links)))


class _Piece(NamedTuple):
    """Rows of one kind from one block."""

    block: Block
    kind: int
    rows: Ints
    first: int  # rows of this kind before it


class Search:
    """The running state of one shard."""

    def __init__(
        self, probes: FixedSide, device: Device, scan: Scan, options: IdentificationOptions, floor: Floats | float
    ) -> None:
        """`floor` stands in for the mates' scores until better ones come."""
        self._probes, self._device, self._scan, self._options = probes, device, scan, options
        count, depth = len(probes), max(options.rank)
        self._check_budget(24 * count * depth)
        self._best = Best(np.full(count, floor), np.full(count, -np.inf), np.full(count, -1, np.int64))
        self._heaps = [
            Heaps(np.full((count, depth), -np.inf), np.full((count, depth), ABSENT, np.int32)) for _ in range(2)
        ]
        self._wrong_keys = {"identity": no_keys(count), "id": no_keys(count)}
        self._mates = np.zeros(count, np.int64)
        wanted = best_wrong.wrong_scores_allowed(max(options.far or [0]), count) if options.by_wrong_scores else 0
        self._highest_wrong = np.full(wanted, -np.inf)
        self._seen = [0, 0]
        self._excluded = 0
        self._rivals: list[Rivals] = []
        self._logged = self._pruned_to = 0
        self._identities = Codebook()  # only ever grows, so copies share it
        self._example: str | None = None

    def continued(self, blocks: Iterable[Block]) -> Self:
        """A copy that has also searched `blocks`."""
        blocks = iter(blocks)
        if (first := next(blocks, None)) is None:
            return self
        twin = copy.copy(self)
        twin._best, twin._heaps, twin._seen = copy.deepcopy((self._best, self._heaps, self._seen))
        twin._rivals = list(self._rivals)
        self._device.sweep(twin._search, itertools.chain([first], blocks))
        return twin

    def _search(self, blocks: Iterable[Block]) -> None:
        count = len(self._probes)
        compared = self._device.map(self._compare, self._pieces(blocks), lambda piece: len(piece.rows) * count)
        for _, own in itertools.groupby(compared, lambda found: found[0].block.faces.row[0]):
            for piece, pairs in own:
                self._absorb(piece, pairs)
            self._name_best_wrong(piece.block.faces)

    def findings(self, counts: dict[str, int]) -> Findings:
        counts = counts | {"enrolled": self._seen[ENROLLED], "others": self._seen[OTHER], "excluded": self._excluded}
        rivals = Rivals.reaching(self._rivals, self._best.mate_score)
        used = _distinct(rivals.identity[rivals.identity != ABSENT], len(self._identities))
        codes = np.full(len(self._identities) + 1, ABSENT, np.int32)
        codes[used] = np.arange(len(used))
        rivals = rivals._replace(identity=codes[rivals.identity])
        identities = take(self._identities.keys, used)
        found = self._mates, self._best, self._wrong_keys, rivals, identities
        return Findings(counts, *found, self._example, self._highest_wrong)

    def _pieces(self, blocks: Iterable[Block]) -> Iterator[_Piece]:
        for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
            assert block is not None
            is_enrolled = block.links.person != ABSENT
            enrolled = np.flatnonzero(is_enrolled)
            self._note(block, enrolled)
            self._seed(block, enrolled)
            for kind, rows in ((ENROLLED, enrolled), (OTHER, np.flatnonzero(~is_enrolled))):
                total = len(rows)
                while len(rows):
                    size = self._device.piece_rows(len(self._probes), self._seen[kind], total, last=not following)
                    piece, rows = _Piece(block, kind, rows[:size], self._seen[kind]), rows[size:]
                    self._seen[kind] += len(piece.rows)
                    yield piece

    def _seed(self, block: Block, enrolled: Ints) -> None:
        """Score one mate of each probe that has none yet, which lifts its cut before the block is screened."""
        if len(enrolled):
            mate_row = np.full(len(self._probes) + 1, -1)
            mate_row[block.links.person[enrolled]] = enrolled
            row = mate_row[self._probes.links.person]
            probe = np.flatnonzero((row >= 0) & (self._best.mate_score == -np.inf))
            image = self._probes.links.image[probe]
            probe = probe[(image == ABSENT) | (image != block.links.image[row[probe]])]
            self._best.mate_score[probe] = self._scan.score(block.faces.vectors, probe, row[probe]).score

    def _note(self, block: Block, enrolled: Ints) -> None:
        """Count each probe's mates in `block`."""
        if self._example is None and (named := block.faces.keys["identity"].drop_null()):
            self._example = named[0].as_py()
        if len(enrolled):
            links = self._probes.links
            same_person = np.bincount(block.links.person[enrolled], minlength=len(links.person) + 1)[links.person]
            self._mates = self._mates + same_person
            if self._options.exclude_self:
                images = np.sort(block.links.image[block.links.image != ABSENT])
                same_image = np.searchsorted(images, links.image, "right") - np.searchsorted(images, links.image)
                self._mates -= same_image
                self._excluded += int(same_image.sum())

    def _compare(self, piece: _Piece) -> Iterator[tuple[_Piece, Pairs]]:
        """The pairs of `piece` that matter. This is the part that runs on the pool."""
        faces, links = piece.block
        # These only rise, so any mix of old and new values gives cuts that are safe.
        mate, wrong, kth = self._best.mate_score.copy(), self._best.wrong_score, self._heaps[piece.kind].score[:, 0]
        floors = np.maximum(kth, mate)
        cuts = np.minimum(wrong, floors)
        identities = faces.keys["identity"] if self._options.rank_by == "identity" else None
        race = Race(max(self._options.rank), piece.first, identities, floors, in_order=True)
        if piece.kind == ENROLLED:
            race = race._replace(people=People(self._probes.links.person, links.person))
            may_miss_a_better_mate = (mate < cuts) | self._scan.raises_cuts
            for pairs in self._mate_pairs(piece, np.flatnonzero(may_miss_a_better_mate)):
                yield piece, pairs
        by_wrong_scores = self._options.by_wrong_scores  # which count whatever their rank, so that there is no race
        if by_wrong_scores:
            cuts = np.minimum(cuts, self._highest_wrong[-1])
        for pairs in self._scan.reaching(faces.vectors, piece.rows, cuts, None if by_wrong_scores else race):
            yield piece, pairs

    def _mate_pairs(self, piece: _Piece, probes: Ints) -> Iterator[Pairs]:
        """The scores of `probes` with all their mates in `piece`."""
        if not len(probes):
            return
        sought = self._probes.links.person[probes]
        step = max(MOST_PAIRS // int(np.bincount(sought - ABSENT).max()), 1)
        for start in range(0, len(piece.rows), step):
            rows = piece.rows[start : start + step]
            probe, row = equal_pairs(sought, piece.block.links.person[rows])
            yield self._scan.score(piece.block.faces.vectors, probes[probe], rows[row])

    def _absorb(self, piece: _Piece, pairs: Pairs) -> None:
        faces, links = piece.block
        identities = np.full(len(faces.row), ABSENT, np.int32)
        if self._options.rank_by == "identity":  # only rows that came through need a code
            rows = _distinct(pairs.row[pairs.score >= self._best.mate_score[pairs.probe]], len(faces.row))
            identities[rows] = self._identities.add(take(faces.keys["identity"], rows))
        if self._options.by_wrong_scores:
            person = self._probes.links.person[pairs.probe]
            wrong = pairs.score[(person == ABSENT) | (person != links.person[pairs.row])]
            self._highest_wrong = best_wrong.highest([self._highest_wrong, wrong], len(self._highest_wrong))
        rival = np.empty(len(pairs.row), bool)
        admit(pairs, self._probes.links, links, faces.row, identities, self._best, self._heaps[piece.kind], rival)

        probe, row, score = pairs.take(np.flatnonzero(rival))
        order = np.full(len(row), -1)
        if piece.kind == OTHER:
            place = np.empty(len(faces.row), np.int32)
            place[piece.rows] = np.arange(len(piece.rows), dtype=np.int32)
            order = place[row] + np.int64(piece.first)
        self._log(Rivals(probe, identities[row], order, score))

    def _name_best_wrong(self, faces: Faces) -> None:
        """Keep the keys of the best wrong rows that are among `faces`, the latest searched."""
        rows = self._best.wrong_row
        if len(changed := np.flatnonzero(rows >= faces.row[0])):
            picks, places = np.arange(len(rows)), faces.row.searchsorted(rows[changed])
            picks[changed] = len(rows) + np.arange(len(changed))
            self._wrong_keys = {
                role: take(pa.concat_arrays([keys, take(faces.keys[role], places)]), picks)
                for role, keys in self._wrong_keys.items()
            }

    def _log(self, rivals: Rivals) -> None:
        self._rivals.append(rivals)
        self._logged += len(rivals.probe) + 100  # so that many empty parts are also swept up
        if self._logged > 2 * self._pruned_to + 100_000:
            self._rivals = [Rivals.reaching(self._rivals, self._best.mate_score)]
            self._logged = self._pruned_to = len(self._rivals[0].probe)
            self._check_budget(24 * (self._heaps[0].score.size + self._logged))

    def _check_budget(self, size: int) -> None:
        if size > self._options.memory_bytes:
            raise InputError(
                f"Rank {max(self._options.rank):,} for {len(self._probes):,} probes needs over {size / 1e6:,.1f} MB, "
                f"past the budget of {self._options.memory_bytes / 1e6:,.1f} MB. Raise `memory`, or lower `rank`."
            )


def _distinct(numbers: Ints, limit: int) -> Ints:
    """`np.unique` of numbers under `limit`, without its sort."""
    present = np.zeros(limit, bool)
    present[numbers] = True
    return np.flatnonzero(present)

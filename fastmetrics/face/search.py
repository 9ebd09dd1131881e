"""One pass over a gallery, keeping only what can still change a rank.

A rival is a wrong row that scores at least its probe's best mate so far, and that is among the best K
distinct identities of the rows up to it. The rivals give the exact rank in every prefix of the gallery.
Enrolled rows (of some probe's identity) belong to every prefix, so they compete only with each other.
"""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.threads import ordered_map
from fastmetrics.face.faces import Faces, no_keys
from fastmetrics.face.fixed_side import FixedSide, Links
from fastmetrics.face.options import IdentificationOptions
from fastmetrics.face.ready_scores import ScoreScan
from fastmetrics.face.rival_kernels import Best, Heaps, admit
from fastmetrics.io.arrow import take
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.ranking.order import equal_pairs
from fastmetrics.search.exact import PANEL, Pairs
from fastmetrics.search.scan import FEW_PAIRS, Scan

ENROLLED, OTHER = 0, 1
MOST_PAIRS = 1 << 24  # in one piece of work: tens of milliseconds


class Rivals(NamedTuple):
    probe: Ints
    identity: Ints  # a code in the findings' identities; ABSENT for a row that is an identity of its own
    order: Ints  # how many other rows come before it; −1 for an enrolled row
    score: Floats

    @classmethod
    def reaching(cls, parts: Iterable[Self], mate_score: Floats) -> Self:
        """Those of `parts` that score at least their probe's mate."""
        kept = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))]
        for part in parts:
            rows = np.flatnonzero(part.score >= mate_score[part.probe])
            kept.append((part.probe[rows], part.identity[rows], part.order[rows], part.score[rows]))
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
        self, probes: FixedSide, scan: Scan | ScoreScan, options: IdentificationOptions, floor: Floats | float
    ) -> None:
        """`floor` stands in for the mates' scores until better ones come."""
        self._probes, self._scan, self._options = probes, scan, options
        count, depth = len(probes), max(options.rank)
        self._check_budget(24 * count * depth)
        self._best = Best(np.full(count, floor), np.full(count, -np.inf), np.full(count, -1, np.int64))
        self._heaps = [
            Heaps(np.full((count, depth), -np.inf), np.full((count, depth), ABSENT, np.int32)) for _ in range(2)
        ]
        self._wrong_keys = {"identity": no_keys(count), "id": no_keys(count)}
        self._mates = np.zeros(count, np.int64)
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
        pieces = twin._pieces(itertools.chain([first], blocks))
        compared = ordered_map(
            twin._compare,
            pieces,
            self._options.thread_count,
            lambda piece: len(piece.rows) * len(self._probes) < FEW_PAIRS,
        )
        for _, own in itertools.groupby(compared, lambda found: found[0].block.faces.row[0]):
            for piece, pairs in own:
                twin._absorb(piece, pairs)
            twin._name_best_wrong(piece.block.faces)
        return twin

    def findings(self, counts: dict[str, int]) -> Findings:
        counts = counts | {"enrolled": self._seen[ENROLLED], "others": self._seen[OTHER], "excluded": self._excluded}
        rivals = Rivals.reaching(self._rivals, self._best.mate_score)
        used, codes = np.unique(np.append(rivals.identity, ABSENT), return_inverse=True)
        rivals = rivals._replace(identity=codes[:-1].astype(np.int32) - 1)
        identities = take(self._identities.keys, used[1:])
        return Findings(counts, self._mates, self._best, self._wrong_keys, rivals, identities, self._example)

    def _pieces(self, blocks: Iterable[Block]) -> Iterator[_Piece]:
        threads, count = self._options.thread_count, len(self._probes)
        # Every pair of a piece may pass its screen, and then takes about 50 bytes.
        most = min(MOST_PAIRS, self._options.memory_bytes // (50 * 3 * threads)) // count
        for block, following in itertools.pairwise(itertools.chain(blocks, [None])):
            assert block is not None
            enrolled = block.links.person != ABSENT
            self._note(block, np.flatnonzero(enrolled))
            self._seed(block, np.flatnonzero(enrolled))
            for kind, rows in ((ENROLLED, np.flatnonzero(enrolled)), (OTHER, np.flatnonzero(~enrolled))):
                share = len(rows) if following else -(-len(rows) // threads)  # the last block must fill all threads
                while len(rows):
                    # Cuts lag by the pieces in flight, so pieces stay small beside what has been seen.
                    seen = self._seen[kind]
                    size = min(
                        most, max(min(share, seen // (1 if seen * count < FEW_PAIRS else threads)), (1 << 14) // count)
                    )
                    size = max(-(-size // PANEL), 1) * PANEL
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

    def _compare(self, piece: _Piece) -> tuple[_Piece, Pairs]:
        """The pairs of `piece` that matter. This is the part that runs on the pool."""
        vectors, person = piece.block.faces.vectors, piece.block.links.person
        # These only rise, so any mix of old and new values gives cuts that are safe.
        mate, wrong, kth = self._best.mate_score.copy(), self._best.wrong_score, self._heaps[piece.kind].score[:, 0]
        cuts = np.minimum(wrong, np.maximum(kth, mate))
        pairs = self._scan.reaching(vectors, piece.rows, cuts)
        if piece.kind == ENROLLED and len(seeking := np.flatnonzero(mate < cuts)):  # a better mate may be under the cut
            probe, row = equal_pairs(self._probes.links.person[seeking], person[piece.rows])
            mates = self._scan.score(vectors, seeking[probe], piece.rows[row])
            pairs = Pairs.join(mates, pairs)
        return piece, pairs

    def _absorb(self, piece: _Piece, pairs: Pairs) -> None:
        faces, links = piece.block
        identities = np.full(len(faces.row), ABSENT, np.int32)
        if self._options.rank_by == "identity":  # only rows that came through need a code
            rows = np.flatnonzero(np.bincount(pairs.row[pairs.score >= self._best.mate_score[pairs.probe]]))
            identities[rows] = self._identities.add(take(faces.keys["identity"], rows))
        rival = np.empty(len(pairs.row), bool)
        admit(pairs, self._probes.links, links, faces.row, identities, self._best, self._heaps[piece.kind], rival)

        probe, row, score = pairs.take(np.flatnonzero(rival))
        order = np.full(len(faces.row), -1)
        if piece.kind == OTHER:
            order[piece.rows] = np.arange(piece.first, piece.first + len(piece.rows))
        self._log(Rivals(probe, identities[row], order[row], score))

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

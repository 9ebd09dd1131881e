"""One pass over every unordered pair of a set.

The pairs are the upper triangle of the set's score matrix. It is cut into bands of rows, and a band into tiles.
In a tile, the genuine pairs are scored exactly. The impostors are screened against the floor, a score that
enough earlier impostors are known to reach. So ever fewer pass: about `keep` in every doubling of the pairs seen.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastmetrics.bootstrap.draws import UNIT
from fastmetrics.core.arrays import Ints
from fastmetrics.core.progress import Progress
from fastmetrics.core.rows import Rows, joined, size_of
from fastmetrics.face.all_pairs.floor import Floor
from fastmetrics.face.all_pairs.options import AllPairsOptions
from fastmetrics.face.all_pairs.pair_scores import NO_PAIRS, PairScores, may_join
from fastmetrics.face.all_pairs.population import Population
from fastmetrics.io.spill import Room
from fastmetrics.ranking.order import equal_pairs, least
from fastmetrics.ranking.points import highest
from fastmetrics.ranking.runs import Ranking, stripes
from fastmetrics.ranking.store import Chunk
from fastmetrics.ranking.weighted import OTHER
from fastmetrics.report.slices import slice_role
from fastmetrics.search.devices import Scan, device_of, pairs_in_hand
from fastmetrics.search.exact import PANEL, Pairs, Vectors

_PASSING_PER_TILE = 1 << 14, 1 << 18  # the fewest impostors that are worth a tile, and the most that it should hold
_FEW_CANDIDATES = 1 << 24  # bytes that are not worth pruning


class Band(NamedTuple):
    """Consecutive rows of the set."""

    start: int
    vectors: Vectors

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.vectors.norms))


class _Tile(NamedTuple):
    """A band against some rows of itself, or of a later one."""

    probes: Band
    scan: Scan  # of those
    gallery: Band
    rows: Ints  # within that

    @property
    def height(self) -> int:
        return len(self.probes.vectors.norms)

    @property
    def probes_before(self) -> Ints:
        """For each of `rows`: how many of the probes come before it in the set, and so pair with it."""
        return np.asarray(np.minimum(self.rows + (self.gallery.start - self.probes.start), self.height))

    def numbered(self, pairs: Pairs) -> Pairs:
        """`pairs` of this tile, by their numbers in the whole set."""
        return Pairs(pairs.probe + np.int64(self.probes.start), pairs.row + np.int64(self.gallery.start), pairs.score)


class _Scored(NamedTuple):
    are_genuine: bool
    pairs: Pairs


class Triangle:
    def __init__(self, population: Population, scores: PairScores, room: Room, options: AllPairsOptions) -> None:
        """The pass goes on from `scores`, which it changes. Each of its two stores may use `room`."""
        self._person = population.person
        self._groups = population.groups
        self._failed = population.failed if population.failed.any() else None
        # Every impostor that a given threshold accepts is kept, whatever the floor.
        lowest_threshold = min((options.sign * value for value in options.threshold), default=np.inf)
        self._audited = np.nextafter(lowest_threshold, np.inf)
        self._keep = max(population.impostors_kept(options), options.hardest)
        self._scores = scores
        self._room = room
        self._options = options
        self._device = device_of(options)
        self._floor = Floor(self._keep)
        self._last_kept = -np.inf  # `keep` impostors are known to reach it, so no further one that ties with it matters
        self._raise_floor_by_earlier_scores()
        self._held_since_settling = 0
        self._candidate_bytes = self._bytes_after_pruning = sum(map(size_of, scores.candidates))
        self.bands = list(_bands(population.blocks, scores.rows_done, self._device.tile_rows))

    def run(self, bands: Iterable[int], progress: Progress) -> None:
        """Pair each of these bands, by their places in `self.bands`, with itself and all later ones."""
        scores, most = self._scores, self._options.hardest
        tiles = (tile for band in bands for tile in self._tiles(band, progress))
        for are_genuine, pairs in self._device.map(self._compare, tiles, lambda tile: tile.height * len(tile.rows)):
            if are_genuine:
                self._store_genuine(pairs)
                scores.consider_genuine(pairs.take(np.flatnonzero(pairs.score > -np.inf)), most)
            else:
                self._floor.add(pairs.score)
                self._hold(self._as_rows(pairs))
                scores.consider_impostors(pairs, most)

    def finish(self) -> None:
        """Leave all scores in the stores, sorted."""
        scores = self._scores
        self._store_genuine(NO_PAIRS)  # so that the store has its columns, even if this share had no such pair
        self._store_impostors(self._pruned())
        scores.candidates = []
        scores.genuine = scores.genuine.all_sorted(self._room.threads)
        scores.impostors = scores.impostors.all_sorted(self._room.threads)

    def _raise_floor_by_earlier_scores(self) -> None:
        for rows in self._scores.candidates:
            self._floor.add(rows["score"])
        for ranking in self._scores.impostors.rankings(self._room.threads):
            for stripe in stripes(Ranking([], ranking.negatives)):
                self._floor.add(stripe.negatives["score"])

    def _tiles(self, band: int, progress: Progress) -> Iterator[_Tile]:
        scores = self._scores
        probes = self.bands[band]
        scan = self._device.scan(probes.vectors)
        _, people_sizes = np.unique(self._person[probes.rows], return_counts=True)
        most_rows = (
            pairs_in_hand(self._options) // int(people_sizes.max()) + 1
        )  # so that a tile's genuine pairs stay few
        all_pairs = len(self._person) ** 2 / 2
        later = self.bands[band:]
        for (start, _), vectors in zip(later, self._device.fetched(other.vectors for other in later), strict=True):
            rows = np.arange(len(vectors.norms))
            while len(rows):
                size = min(self._rows_per_tile(len(probes.vectors.norms)), most_rows)
                tile = _Tile(probes, scan, Band(start, vectors), rows[-size:])  # furthest from the diagonal first
                yield tile
                rows = rows[:-size]
                scores.pairs_done += int(tile.probes_before.sum())
                progress.advance(len(tile.rows) if start == probes.start else 0, min(scores.pairs_done / all_pairs, 1))
        scores.rows_done = probes.rows.stop

    def _rows_per_tile(self, probes: int) -> int:
        """About `keep` in `pairs_done` of a tile's pairs pass the floor."""
        passing = np.clip(2 * self._keep, *_PASSING_PER_TILE)
        pairs = passing * max(self._scores.pairs_done / self._keep, 1)
        return int(pairs / probes // PANEL + 1) * PANEL

    def _compare(self, tile: _Tile) -> Iterator[_Scored]:
        """The tile's genuine pairs, and then its impostors that reach the floor. This runs on the pool."""
        person, gallery, hardest = self._person, tile.gallery.vectors, self._options.hardest
        probes_before = tile.probes_before
        probe, place = equal_pairs(person[tile.probes.rows], person[tile.gallery.rows][tile.rows])
        above_diagonal = probe < probes_before[place]
        genuine = tile.scan.score(gallery, probe[above_diagonal], tile.rows[place[above_diagonal]])
        genuine = tile.numbered(genuine)
        failed = self._failed
        if failed is not None:
            genuine.score[failed[genuine.probe] | failed[genuine.row]] = -np.inf
        yield _Scored(True, genuine)

        cuts = np.full(tile.height, self._least_kept)
        cuts[probes_before[-1] :] = np.inf  # these probes lie wholly under the diagonal
        if failed is not None:
            cuts[failed[tile.probes.rows]] = np.inf
        for pairs in map(tile.numbered, tile.scan.reaching(gallery, tile.rows, cuts)):
            is_impostor = (pairs.probe < pairs.row) & (person[pairs.probe] != person[pairs.row])
            pairs = pairs.take(np.flatnonzero(is_impostor if failed is None else is_impostor & ~failed[pairs.row]))
            matters = (pairs.score > self._last_kept) | may_join(self._scores.highest_impostors, pairs, -1, hardest)
            contenders = np.flatnonzero(matters)
            is_kept = pairs.score >= self._audited
            is_kept[contenders[least(-pairs.score[contenders], self._keep)]] = True
            yield _Scored(False, pairs.take(np.flatnonzero(is_kept)))

    @property
    def _least_kept(self) -> float:
        return float(min(max(self._floor.value, self._last_kept), self._audited))

    def _as_rows(self, pairs: Pairs) -> Rows:
        """The pairs' scores, with their payload."""
        rows = {"score": pairs.score}
        if self._options.bootstrap:
            rows |= {UNIT: self._person[pairs.probe], OTHER: self._person[pairs.row]}
        for column, groups in self._groups.items():
            rows[slice_role(column)] = groups.codes(pairs.probe, pairs.row)
        return rows

    def _hold(self, impostors: Rows) -> None:
        """Candidates are pruned whenever they have grown by half. Those that outgrow the budget are stored."""
        scores = self._scores
        budget = self._room.size / 2
        scores.candidates.append(impostors)
        self._candidate_bytes += size_of(impostors)
        self._held_since_settling += int(np.count_nonzero(impostors["score"] > self._last_kept))
        if self._held_since_settling > 2 * self._keep + _PASSING_PER_TILE[0]:
            self._settle()
        if self._candidate_bytes > 1.5 * self._bytes_after_pruning + min(_FEW_CANDIDATES, budget):
            scores.candidates = [self._pruned()]
            if size_of(scores.candidates[0]) > budget:
                self._store_impostors(scores.candidates.pop())
            self._candidate_bytes = self._bytes_after_pruning = sum(map(size_of, scores.candidates))

    def _settle(self) -> None:
        """Find the last kept score exactly. A collapsed model's scores all lie in one bin of the floor."""
        scores = self._scores
        stored = [run for ranking in scores.impostors.rankings(self._room.threads) for run in ranking.negatives]
        candidates = {"score": np.sort(np.concatenate([rows["score"] for rows in scores.candidates]))}
        [self._last_kept] = highest([*stored, candidates], np.array([self._keep - 1]))
        self._held_since_settling = 0

    def _pruned(self) -> Rows:
        """The candidates that reach the floor."""
        parts = []
        for rows in self._scores.candidates or [self._as_rows(NO_PAIRS)]:
            reaches = rows["score"] >= self._least_kept
            parts.append({name: column[reaches] for name, column in rows.items()})
        return joined(parts)

    def _store_genuine(self, pairs: Pairs) -> None:
        rows = self._as_rows(pairs)
        rows.pop(OTHER, None)  # both are of one person
        self._scores.genuine.add(_chunk(rows, are_genuine=True), self._room)

    def _store_impostors(self, rows: Rows) -> None:
        self._scores.impostors.add(_chunk(rows, are_genuine=False), self._room)


def _chunk(rows: Rows, *, are_genuine: bool) -> Chunk:
    payload = {name: column for name, column in rows.items() if name != "score"}
    return Chunk(np.full((1, len(rows["score"])), are_genuine), rows["score"][None], payload)


def _bands(blocks: Sequence[Vectors], first_row: int, height: int) -> Iterator[Band]:
    """The set from `first_row` on."""
    start = 0
    for block in blocks:
        size = len(block.norms)
        for offset in range(max(first_row - start, 0), size, height):
            yield Band(start + offset, block.take(slice(offset, offset + height)))
        start += size

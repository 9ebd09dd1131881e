"""One pass over every unordered pair of a set: all genuine scores, and the highest impostor scores."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.progress import Progress
from fastmetrics.core.rows import Rows, joined, size_of
from fastmetrics.face.options import AllPairsOptions
from fastmetrics.ranking.order import equal_pairs
from fastmetrics.ranking.runs import Ranking
from fastmetrics.ranking.store import Chunk, ScoreStore
from fastmetrics.search.devices import MOST_PAIRS, Device, Scan, device_of
from fastmetrics.search.exact import PANEL, Pairs, Vectors

_NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class _Floor:
    """A score that `keep` of those seen so far are known to reach, from a histogram of their leading bits."""

    def __init__(self, keep: int) -> None:
        self._keep, self._counts, self._lowest, self._reaching = keep, np.zeros(1 << 22, np.int64), 1 << 22, 0
        self.value = -np.inf

    def add(self, scores: Floats) -> None:
        bits = (scores + 0.0).view(np.int64)
        bins = ((bits ^ (bits >> 63 & (1 << 63) - 1)) >> 42) + (1 << 21)
        np.add.at(self._counts, bins, 1)
        if self._reaching < self._keep:
            self._lowest = int(bins.min(initial=self._lowest))
        self._reaching += int(np.count_nonzero(bins >= self._lowest))
        if self._reaching < self._keep:
            return
        while self._reaching - self._counts[self._lowest] >= self._keep:
            passed = self._counts[self._lowest : self._lowest + 4096].cumsum()
            steps = int(passed.searchsorted(self._reaching - self._keep, "right"))
            self._lowest, self._reaching = self._lowest + steps, self._reaching - int(passed[steps - 1])
        key = (self._lowest - (1 << 21)) << 42
        self.value = float(np.int64(key ^ (key >> 63 & (1 << 63) - 1)).view(np.float64))


def _least(values: Floats, count: int) -> Ints:
    """The places of the `count` least values, and of those that tie with them."""
    if len(values) <= count:
        return np.arange(len(values))
    return np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])


class _Tile(NamedTuple):
    scan: Scan
    probes: slice  # their numbers
    gallery: Vectors
    start: int  # the number of the gallery block's first row
    rows: Ints

    @property
    def height(self) -> int:
        return int(self.probes.stop - self.probes.start)

    def numbered(self, pairs: Pairs) -> Pairs:
        """`pairs` of this tile, by their numbers in the whole set."""
        return Pairs(pairs.probe + np.int64(self.probes.start), pairs.row + np.int64(self.start), pairs.score)


class Triangle:
    """`person` has a distinct code for each identity, and `slices` a code for each row in each view."""

    def __init__(self, person: Ints, slices: Mapping[str, Ints], keep: int, options: AllPairsOptions) -> None:
        self._person, self._slices, self._keep, self._options = person, slices, keep, options
        self._floor, self._seen = _Floor(keep), 0
        self._stores = ScoreStore(options, 0.25), ScoreStore(options, 0.25)
        self._held: list[Rows] = []
        self._held_size = self._pruned_size = 0
        self.hardest = [_NO_PAIRS, _NO_PAIRS]  # genuine, impostor

    def run(self, blocks: Sequence[Vectors], progress: Progress, share: slice = slice(None)) -> Ranking:
        """The positives have a "person" payload. Both sides have each view's slice; the last is for mixed pairs.

        `share` picks some of the triangle's rows of tiles.
        """
        device = device_of(self._options)
        side = device.tile_rows
        blocks = [block.take(slice(i, i + side)) for block in blocks for i in range(0, len(block.norms), side)]
        tiles = self._tiles(device, blocks, share, progress)
        for same_person, pairs in device.map(self._compare, tiles, lambda tile: tile.height * len(tile.rows)):
            if same_person:
                self._store(0, self._rows(pairs) | {"person": self._person[pairs.probe]})
                self.consider(pairs, _NO_PAIRS)
            else:
                self._floor.add(pairs.score)
                self._hold(self._rows(pairs))
                self.consider(_NO_PAIRS, pairs)
        self._store(0, self._rows(_NO_PAIRS) | {"person": self._person[:0]})
        self._store(1, self._pruned())
        return Ranking(self._stores[0].rankings()[0].positives, self._stores[1].rankings()[0].negatives)

    def _tiles(self, device: Device, blocks: Sequence[Vectors], share: slice, progress: Progress) -> Iterator[_Tile]:
        starts = np.cumsum([0, *(len(block.norms) for block in blocks)]).tolist()
        total = len(self._person) ** 2 / 2
        for i, probes in list(enumerate(blocks))[share]:
            scan, numbers = device.scan(probes), slice(starts[i], starts[i + 1])
            most_of_one_person = int(np.unique(self._person[numbers], return_counts=True)[1].max())
            for j, gallery in enumerate(device.fetched(blocks[i:]), i):
                rows = np.arange(len(gallery.norms))
                while len(rows):
                    size = min(self._rows_per_tile(len(probes.norms)), MOST_PAIRS // most_of_one_person + 1)
                    tile = _Tile(scan, numbers, gallery, starts[j], rows[-size:])  # furthest from the diagonal
                    yield tile
                    rows = rows[:-size]
                    self._seen += int(np.minimum(tile.rows + tile.start - numbers.start, tile.height).sum())
                    progress.advance(len(tile.rows) if i == j else 0, min(self._seen / total, 1))

    def _rows_per_tile(self, probes: int) -> int:
        """About keep / seen of a tile's pairs pass, and those should be few."""
        passing = np.clip(2 * self._keep, 1 << 14, 1 << 18)
        pairs = passing * max(self._seen / self._keep, 1)
        return int(pairs / probes // PANEL + 1) * PANEL

    def _compare(self, tile: _Tile) -> Iterator[tuple[bool, Pairs]]:
        """The tile's genuine pairs, marked True, and then its impostors that reach the floor."""
        lead = tile.start - tile.probes.start  # a pair is above the diagonal if probe < row + lead
        probe, place = equal_pairs(self._person[tile.probes], self._person[tile.start :][tile.rows])
        above = probe < tile.rows[place] + lead
        yield True, tile.numbered(tile.scan.score(tile.gallery, probe[above], tile.rows[place[above]]))

        cuts = np.full(tile.height, self._floor.value)
        cuts[tile.rows[-1] + lead :] = np.inf
        for found in map(tile.numbered, tile.scan.reaching(tile.gallery, tile.rows, cuts)):
            wrong = np.flatnonzero((found.probe < found.row) & (self._person[found.probe] != self._person[found.row]))
            yield False, found.take(wrong[_least(-found.score[wrong], self._keep)])

    def _rows(self, pairs: Pairs) -> Rows:
        within = {
            view: np.where(codes[pairs.probe] == codes[pairs.row], codes[pairs.probe], codes.max() + 1)
            for view, codes in self._slices.items()
        }
        return {"score": pairs.score} | within

    def consider(self, genuine: Pairs, impostors: Pairs) -> None:
        self.hardest = [self._harder(0, genuine, 1), self._harder(1, impostors, -1)]

    def _harder(self, kind: int, pairs: Pairs, sign: int) -> Pairs:
        held, most = self.hardest[kind], self._options.hardest
        if len(held.score) == most:
            pairs = pairs.take(np.flatnonzero(sign * pairs.score <= sign * held.score[-1]))
        if not len(pairs.score):
            return held
        both = Pairs.join(held, pairs.take(_least(sign * pairs.score, most)))
        return both.take(np.lexsort([both.row, both.probe, sign * both.score])[:most])

    def _hold(self, rows: Rows) -> None:
        """Keep impostors while the floor may yet rise past them; those that outgrow the budget go to disk."""
        self._held.append(rows)
        self._held_size += size_of(rows)
        if self._held_size > 1.5 * self._pruned_size + min(1 << 24, self._options.memory_bytes / 8):
            self._held = [self._pruned()]
            if size_of(self._held[0]) > self._options.memory_bytes / 8:
                self._store(1, self._held.pop())
            self._held_size = self._pruned_size = sum(map(size_of, self._held))

    def _pruned(self) -> Rows:
        parts = self._held or [self._rows(_NO_PAIRS)]
        return joined(
            [{name: column[rows["score"] >= self._floor.value] for name, column in rows.items()} for rows in parts]
        )

    def _store(self, kind: int, rows: Rows) -> None:
        scores = rows.pop("score")
        self._stores[kind].add(Chunk(np.full((1, len(scores)), not kind), scores[None], rows))

"""One pass over every unordered pair of a set: all genuine scores, and the highest impostor scores."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.progress import Progress
from fastmetrics.core.threads import ordered_map
from fastmetrics.face.options import AllPairsOptions
from fastmetrics.ranking.order import equal_pairs
from fastmetrics.ranking.runs import Ranking, Rows, joined, size_of
from fastmetrics.ranking.store import Chunk, ScoreStore
from fastmetrics.search.exact import PANEL, Pairs, Vectors
from fastmetrics.search.scan import FEW_PAIRS, Scan

BLOCK = 4096  # rows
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
    first: int  # the number of its first probe
    gallery: Vectors
    start: int  # the number of the gallery block's first row
    rows: Ints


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
        total = len(self._person) ** 2 / 2
        threads = self._options.thread_count if total > 2 * FEW_PAIRS else 1
        for tile, genuine, impostors in ordered_map(self._compare, self._tiles(blocks, share), threads):
            self._store(0, self._rows(genuine) | {"person": self._person[genuine.probe]})
            self._floor.add(impostors.score)
            self._hold(self._rows(impostors))
            self.consider(genuine, impostors)
            self._seen += int(np.minimum(tile.rows + tile.start - tile.first, len(tile.scan.probes.norms)).sum())
            progress.advance(len(tile.rows) * (tile.start == tile.first), min(self._seen / total, 1))
        self._store(0, self._rows(_NO_PAIRS) | {"person": self._person[:0]})
        self._store(1, self._pruned())
        return Ranking(self._stores[0].rankings()[0].positives, self._stores[1].rankings()[0].negatives)

    def _tiles(self, blocks: Sequence[Vectors], share: slice) -> Iterator[_Tile]:
        starts = np.cumsum([0, *(len(block.norms) for block in blocks)]).tolist()
        for i, probes in list(enumerate(blocks))[share]:
            scan = Scan(probes, self._options.similarity)
            for j in range(i, len(blocks)):
                rows = np.arange(len(blocks[j].norms))
                while len(rows):  # about keep / seen of a tile's pairs pass, and those should be few
                    pairs = np.clip(2 * self._keep, 1 << 14, 1 << 18) * max(self._seen / self._keep, 1)
                    size = int(min(pairs / len(probes.norms) // PANEL + 1, BLOCK)) * PANEL
                    yield _Tile(scan, starts[i], blocks[j], starts[j], rows[-size:])  # furthest from the diagonal
                    rows = rows[:-size]

    def _compare(self, tile: _Tile) -> tuple[_Tile, Pairs, Pairs]:
        scan, count = tile.scan, len(tile.scan.probes.norms)
        probe, place = equal_pairs(self._person[tile.first :][:count], self._person[tile.start :][tile.rows])
        above = probe + tile.first < tile.rows[place] + tile.start
        genuine = scan.score(tile.gallery, probe[above], tile.rows[place[above]])
        cuts = np.full(count, self._floor.value)
        cuts[tile.rows[-1] + tile.start - tile.first :] = np.inf  # under the diagonal
        found = scan.reaching(tile.gallery, tile.rows, cuts)
        genuine, found = (
            Pairs(p.probe + np.int64(tile.first), p.row + np.int64(tile.start), p.score) for p in (genuine, found)
        )
        wrong = np.flatnonzero((found.probe < found.row) & (self._person[found.probe] != self._person[found.row]))
        return tile, genuine, found.take(wrong[_least(-found.score[wrong], self._keep)])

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

"""Each class's ranking over all shards."""

import functools
from collections.abc import Iterator, Mapping, Sequence

from fastmetrics.core.arrays import Ints
from fastmetrics.core.options import Options
from fastmetrics.io.spill import Room
from fastmetrics.ranking.runs import Ranking
from fastmetrics.ranking.store import ScoreStore, recoded

_SHARE_OF_MEMORY = 0.2  # for sorting wide stores, beside what they hold


class Rankings:
    def __init__(self, stores: Sequence[ScoreStore], tables: Sequence[Mapping[str, Ints]], options: Options) -> None:
        """`tables` translate each store's payload."""
        self._stores = [store if store.is_wide else store.all_sorted(options.thread_count) for store in stores]
        self._tables = tables
        self._room = Room.of(options, _SHARE_OF_MEMORY / len(stores))

    def __len__(self) -> int:
        return self._stores[0].count

    def __iter__(self) -> Iterator[Ranking]:
        room = self._room
        shards = [
            store.wide_rankings(room) if store.is_wide else store.rankings(room.threads) for store in self._stores
        ]
        return map(self._united, zip(*shards, strict=True))

    def first(self) -> Ranking:
        return next(iter(self))

    @functools.cached_property
    def pooled(self) -> Ranking:
        """All (row, class) pairs as one ranking."""
        if not self._stores[0].is_wide:
            return Ranking.union(self)
        return self._united([store.pooled(self._room) for store in self._stores])

    def _united(self, of_shards: Sequence[Ranking]) -> Ranking:
        return Ranking.union(map(recoded, of_shards, self._tables))

"""The pairs of all shards, under one set of codes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.bootstrap.draws import UNIT, units_of_shard
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.engine.state import first_rows, united_books
from fastmetrics.face.verification.listed import ListedPairs
from fastmetrics.face.verification.options import VerificationOptions
from fastmetrics.face.verification.reader import PairState
from fastmetrics.io.arrow import text_array
from fastmetrics.ranking.labels import is_binary, not_binary, positive_label
from fastmetrics.ranking.runs import Ranking
from fastmetrics.ranking.store import recoded


class AllShards(NamedTuple):
    ranking: Ranking
    names: dict[str, pa.Array]  # by role: what the codes of "fold" and of each slice stand for
    dropped: int  # those without a label included
    genuine_dropped: int
    impostors_dropped: int
    failed: int
    listed: ListedPairs | None  # None if some shard has no list


def combine(states: list[PairState], options: VerificationOptions, *, of_rows: bool) -> AllShards:
    """`of_rows` says that the bootstrap's units are rows."""
    shards = [state for state in states if state.kept]
    if not shards:
        raise InputError("pairs: there is no usable row. Check the input.")
    labels = sorted(set().union(*(shard.labels for shard in shards)))
    positive = positive_label(options.positive)
    if not is_binary(set(labels), positive):
        raise InputError(f"The shards disagree: {not_binary(labels[:3], labels, positive)}")
    if len({shard.has_folds for shard in shards}) > 1:
        raise InputError("Only some shards have folds. Give all a fold, or none.")

    rankings = [shard.scores.rankings(options.thread_count)[0] for shard in shards]
    names = {}
    for role, (values, tables) in united_books(shards, options.by).items():
        names[role] = values
        rankings = [recoded(ranking, {role: table}) for ranking, table in zip(rankings, tables, strict=True)]
    if options.bootstrap and of_rows:
        starts = [start for start, state in zip(first_rows(states), states, strict=True) if state.kept]
        rankings = [
            recoded(ranking, {UNIT: units_of_shard(start)}) for ranking, start in zip(rankings, starts, strict=True)
        ]
    if options.n_folds:
        names["fold"] = text_array([str(fold) for fold in range(options.n_folds)])
        rankings = _cut_into_folds(rankings, shards, options.n_folds)
    if len(names.get("fold", ())) == 1 and not options.fold:  # as in one partition, fold=3, of a larger table
        del names["fold"]
    if options.grid and "fold" not in names:
        raise OptionError("grid: it needs folds. Set `fold` or `n_folds`.")
    return AllShards(
        Ranking.union(rankings),
        names,
        sum(state.dropped for state in states),
        sum(state.genuine_dropped for state in states),
        sum(state.impostors_dropped for state in states),
        sum(state.failed for state in states),
        _listed(states) if all(shard.listed for shard in shards) else None,
    )


def _listed(states: list[PairState]) -> ListedPairs:
    starts = zip(first_rows(states), states, strict=True)
    pairs = ListedPairs.join([part._replace(row=part.row + start) for start, state in starts for part in state.listed])
    return pairs.take(np.argsort(pairs.row, kind="stable"))


def _cut_into_folds(rankings: list[Ranking], shards: list[PairState], folds: int) -> list[Ranking]:
    """Turn each pair's place among its kind into a fold, so that every fold gets its share of both kinds."""

    def with_folds(one_kind: Ranking, before: int, total: int) -> Ranking:
        return recoded(one_kind, {"fold": lambda places: ((places + before) * folds // max(total, 1)).astype(np.int32)})

    genuine = np.cumsum([0, *(shard.genuine for shard in shards)])
    impostors = np.cumsum([0, *(shard.impostors for shard in shards)])
    parts = []
    for i, ranking in enumerate(rankings):
        parts.append(with_folds(Ranking(ranking.positives, []), genuine[i], genuine[-1]))
        parts.append(with_folds(Ranking([], ranking.negatives), impostors[i], impostors[-1]))
    return parts

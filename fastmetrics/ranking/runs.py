"""Sorted runs of positive and negative rows, and one pass over them from the highest score down."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Bools
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import ordered_map, run_all
from fastmetrics.io.spill import Sliceable, held
from fastmetrics.ranking.order import sort_in_place, split, stable_order

type Run = Mapping[str, Sliceable]
"""Rows by ascending "score" (float32, float64 or int64), with any payload such as "weight"."""

STRIPE_ROWS = 1 << 20


class Ranking(NamedTuple):
    positives: list[Run]
    negatives: list[Run]

    @classmethod
    def union(cls, rankings: Iterable[Self]) -> Self:
        united = cls([], [])
        for ranking in rankings:
            united.positives.extend(ranking.positives)
            united.negatives.extend(ranking.negatives)
        return united

    def sizes(self) -> list[int]:
        return [sum([len(run["score"]) for run in runs]) for runs in self]


class Stripe(NamedTuple):
    """The rows in one range of scores, each side ascending. A tie may continue in the next stripe."""

    positives: Rows
    negatives: Rows


def rank(chunks: Sequence[tuple[Bools, Rows]], threads: int) -> Ranking:
    """Sort chunks of rows, each with its flags of the positives, into one run per side."""
    if len(chunks) == 1 == len(chunks[0][1]) and len(chunks[0][0]) <= 4096:  # here the calls cost more than the work
        [(flags, rows)] = chunks
        positives, negatives = rows["score"].compress(flags), rows["score"].compress(~flags)
        positives.sort()
        negatives.sort()
        return Ranking([{"score": positives}], [{"score": negatives}])
    counts = [int(np.count_nonzero(flags)) for flags, _ in chunks]
    boundary, total = sum(counts), sum([len(flags) for flags, _ in chunks])
    out = {name: np.empty(total, np.result_type(*[rows[name] for _, rows in chunks])) for name in chunks[0][1]}
    jobs, positive, negative = [], 0, boundary
    for (flags, rows), count in zip(chunks, counts, strict=True):
        jobs += [(flags, rows[name], out[name], positive, negative) for name in out]
        positive, negative = positive + count, negative + len(flags) - count
    run_all(lambda job: split(*job), jobs, threads if total > STRIPE_ROWS // 8 else 1)
    sides = [{name: column[part] for name, column in out.items()} for part in (slice(boundary), slice(boundary, None))]
    if len(out) == 1:
        sort_in_place([side["score"] for side in sides], threads)
    else:
        shares = [(side, max(round(threads * len(side["score"]) / max(total, 1)), 1)) for side in sides]
        sides = list(ordered_map(lambda job: _sorted(*job), shares, threads if total > STRIPE_ROWS // 8 else 1))
    return Ranking([sides[0]], [sides[1]])


def _sorted(rows: Rows, threads: int = 1) -> Rows:
    if len(rows) == 1:
        rows["score"].sort()
        return rows
    order = stable_order(rows["score"], threads)
    return dict(zip(rows, ordered_map(lambda column: column.take(order), rows.values(), threads), strict=True))


def stripes(ranking: Ranking, threads: int = 1, payload: Sequence[str] = ()) -> Iterator[Stripe]:
    """All rows, from the highest scores down, with the `payload` columns."""
    runs = ranking.positives + ranking.negatives
    names = "score", *payload
    if len(ranking.positives) == 1 == len(ranking.negatives):
        if 0 < len(runs[0]["score"]) + len(runs[1]["score"]) <= STRIPE_ROWS:
            return iter([Stripe(*[{name: run[name][:] for name in names} for run in runs])])
        threads = 1  # nothing needs sorting again
    kinds = {name: np.result_type(*[run[name].dtype for run in runs]) for name in names}

    def gathered(pieces: list[Rows]) -> Rows:
        if len(pieces) == 1:
            return {name: pieces[0][name].astype(kind, copy=False) for name, kind in kinds.items()}
        # Sorting a stripe anew in vector registers beats a many-way merge.
        return _sorted(
            {
                name: np.concatenate([p[name] for p in pieces] or [np.empty(0, kind)], dtype=kind)
                for name, kind in kinds.items()
            }
        )

    return ordered_map(lambda sides: Stripe(gathered(sides[0]), gathered(sides[1])), _pieces(ranking, kinds), threads)


def _pieces(ranking: Ranking, kinds: Mapping[str, np.dtype]) -> Iterator[tuple[list[Rows], list[Rows]]]:
    """Each stripe's share of each run."""
    runs = ranking.positives + ranking.negatives
    stops = [len(run["score"]) for run in runs]
    step = max(STRIPE_ROWS // len(runs), 1024)
    while any(stops):
        # Every row above the highest of the rows that lie one step ahead is within a step.
        ahead = [
            run["score"][stop - step : stop - step + 1][0] for run, stop in zip(runs, stops, strict=True) if stop > step
        ]
        bound = np.array(ahead, kinds["score"]).max() if ahead else None
        sides: tuple[list[Rows], list[Rows]] = [], []
        for i in itertools.compress(range(len(runs)), stops):
            start = max(stops[i] - step, 0)
            if bound is not None:
                start += int(runs[i]["score"][start : stops[i]].astype(bound.dtype, copy=False).searchsorted(bound))
            if start < stops[i]:
                piece = {name: held(runs[i][name], start, stops[i]) for name in kinds}
                sides[i >= len(ranking.positives)].append(piece)
                stops[i] = start
        yield sides

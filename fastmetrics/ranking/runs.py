"""Sorted runs of positive and negative rows, and one pass over them from the highest score down."""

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
    flags, rows = chunks[0]
    has_payload = len(rows) > 1
    if len(chunks) == 1 and not has_payload and len(flags) <= 4096:  # here the calls cost more than the work
        positive_scores = rows["score"].compress(flags)
        negative_scores = rows["score"].compress(~flags)
        positive_scores.sort()
        negative_scores.sort()
        return Ranking([{"score": positive_scores}], [{"score": negative_scores}])

    total = sum([len(flags) for flags, _ in chunks])
    pool_threads = threads if total > STRIPE_ROWS // 8 else 1
    positives, negatives = _split_sides(chunks, total, pool_threads)

    def sort_side(side: Rows) -> Rows:
        share_of_threads = round(threads * len(side["score"]) / max(total, 1))
        return _sorted(side, max(share_of_threads, 1))

    if has_payload:
        positives, negatives = ordered_map(sort_side, (positives, negatives), pool_threads)
    else:
        sort_in_place([positives["score"], negatives["score"]], threads)
    return Ranking([positives], [negatives])


def _split_sides(chunks: Sequence[tuple[Bools, Rows]], total: int, threads: int) -> tuple[Rows, Rows]:
    """A copy of the positive rows and one of the negative rows, in the order of input."""
    positive_counts = [int(np.count_nonzero(flags)) for flags, _ in chunks]
    boundary = sum(positive_counts)
    _, first_rows = chunks[0]
    out = {name: np.empty(total, np.result_type(*[rows[name] for _, rows in chunks])) for name in first_rows}
    jobs = []
    next_positive, next_negative = 0, boundary
    for (flags, rows), count in zip(chunks, positive_counts, strict=True):
        jobs += [(flags, rows[name], out[name], next_positive, next_negative) for name in out]
        next_positive += count
        next_negative += len(flags) - count
    run_all(lambda job: split(*job), jobs, threads)
    positives = {name: column[:boundary] for name, column in out.items()}
    negatives = {name: column[boundary:] for name, column in out.items()}
    return positives, negatives


def _sorted(rows: Rows, threads: int = 1) -> Rows:
    if len(rows) == 1:
        rows["score"].sort()
        return rows
    order = stable_order(rows["score"], threads)
    return dict(zip(rows, ordered_map(lambda column: column.take(order), rows.values(), threads), strict=True))


def stripes(ranking: Ranking, threads: int = 1, payload: Sequence[str] = (), thinning: int = 1) -> Iterator[Stripe]:
    """All rows, from the highest scores down, with the `payload` columns. `thinning` divides the stripes' size."""
    size = STRIPE_ROWS // thinning
    runs = ranking.positives + ranking.negatives
    names = "score", *payload
    if len(ranking.positives) == 1 and len(ranking.negatives) == 1:
        if 0 < len(runs[0]["score"]) + len(runs[1]["score"]) <= size:
            return iter([Stripe(*[{name: run[name][:] for name in names} for run in runs])])
        threads = 1  # nothing needs sorting again
    dtypes = {name: np.result_type(*[run[name].dtype for run in runs]) for name in names}

    def stripe(pieces: _Pieces) -> Stripe:
        return Stripe(_merged(pieces.positives, dtypes), _merged(pieces.negatives, dtypes))

    return ordered_map(stripe, _pieces(ranking, dtypes, size), threads)


def _merged(pieces: list[Rows], dtypes: Mapping[str, np.dtype]) -> Rows:
    if not pieces:
        return {name: np.empty(0, dtype) for name, dtype in dtypes.items()}
    if len(pieces) == 1:
        return {name: pieces[0][name].astype(dtype, copy=False) for name, dtype in dtypes.items()}
    rows = {name: np.concatenate([piece[name] for piece in pieces], dtype=dtype) for name, dtype in dtypes.items()}
    return _sorted(rows)  # sorting anew in vector registers beats a many-way merge


class _Pieces(NamedTuple):
    """One stripe's share of each run."""

    positives: list[Rows]
    negatives: list[Rows]


def _pieces(ranking: Ranking, dtypes: Mapping[str, np.dtype], size: int) -> Iterator[_Pieces]:
    """Cut the runs from the top, at the same score in all, and by at most `step` rows of each at a time."""
    runs = ranking.positives + ranking.negatives
    remaining = [len(run["score"]) for run in runs]
    step = max(size // len(runs), 1024)
    while any(remaining):
        # Every row above the highest of the rows that lie one step ahead is within a step.
        one_step_ahead = [
            run["score"][stop - step : stop - step + 1][0]
            for run, stop in zip(runs, remaining, strict=True)
            if stop > step
        ]
        cut = np.array(one_step_ahead, dtypes["score"]).max() if one_step_ahead else None
        pieces = _Pieces([], [])
        for i, run in enumerate(runs):
            stop = remaining[i]
            if not stop:
                continue
            start = max(stop - step, 0)
            if cut is not None:
                start += int(run["score"][start:stop].astype(cut.dtype, copy=False).searchsorted(cut))
            if start < stop:
                side = pieces.positives if i < len(ranking.positives) else pieces.negatives
                side.append({name: held(run[name], start, stop) for name in dtypes})
                remaining[i] = start
        yield pieces

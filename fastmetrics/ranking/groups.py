"""A short cut for the AUCs of many groups in memory: in a small group, comparing every pair beats sorting."""

from collections.abc import Sequence

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import run_all
from fastmetrics.ranking.runs import Stripe
from fastmetrics.ranking.sweep import Sweep

_PAIRS_PER_ROW = 256
_GROUPS_PER_JOB = 4096


def group_aucs(chunks: Sequence[tuple[Bools, Rows]], groups: int, threads: int) -> tuple[Floats, Ints]:
    """Each group's AUC and number of rows, from rows with a "group" code and no weight."""
    sizes = np.zeros((groups, 2), np.int64)
    for flags, rows in chunks:
        _count(flags, rows["group"], sizes)
    edges = np.append(0, np.cumsum(sizes))  # of each group's negatives, then its positives
    scores, cursors = np.empty(edges[-1], np.result_type(*(rows["score"] for _, rows in chunks))), edges[:-1].copy()
    for flags, rows in chunks:
        _scatter(flags, rows["group"], rows["score"], cursors, scores)
    aucs, small = np.empty(groups), sizes.prod(axis=1) <= _PAIRS_PER_ROW * sizes.sum(axis=1)

    def measure(first: int) -> None:
        part = slice(first, first + _GROUPS_PER_JOB)
        _compare_pairs(scores, edges[2 * first :], small[part], aucs[part])
        for group in first + np.flatnonzero(~small[part]):
            start, middle, stop = edges[2 * group : 2 * group + 3]
            stripe = Stripe({"score": np.sort(scores[middle:stop])}, {"score": np.sort(scores[start:middle])})
            aucs[group] = Sweep().finish([stripe]).auc[0]

    run_all(measure, range(0, groups, _GROUPS_PER_JOB), threads)
    return aucs, sizes.sum(axis=1)


@kernel
def _count(flags: Bools, groups: Ints, sizes: Ints) -> None:
    for i in range(len(flags)):
        sizes[np.uint64(groups[i]), np.uint8(flags[i])] += 1


@kernel
def _scatter(flags: Bools, groups: Ints, scores: Array, cursors: Ints, out: Array) -> None:
    for i in range(len(flags)):
        side = np.uint64(2 * groups[i] + flags[i])
        out[np.uint64(cursors[side])] = scores[i]
        cursors[side] += 1


@kernel
def _compare_pairs(scores: Array, edges: Ints, chosen: Bools, aucs: Floats) -> None:
    for group in range(len(chosen)):
        start, middle, stop = edges[2 * group], edges[2 * group + 1], edges[2 * group + 2]
        negatives, ordered = scores[start:middle], 0
        for positive in scores[middle : stop if chosen[group] else middle]:
            for j in range(len(negatives)):
                ordered += (positive > negatives[j]) + (positive >= negatives[j])
        aucs[group] = ordered / (2.0 * (stop - middle) * (middle - start))

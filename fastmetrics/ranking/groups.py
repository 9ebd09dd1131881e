"""A short cut for the AUCs of many groups in memory: in a small group, comparing every pair beats sorting."""

from collections.abc import Sequence

import numpy as np

from fastmetrics.core.arrays import Array, Bools, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.core.rows import Rows
from fastmetrics.core.threads import run_all
from fastmetrics.ranking.runs import Stripe
from fastmetrics.ranking.sweep import Sweep

_PAIRS_PER_ROW = 256  # the most that a small group has
_GROUPS_PER_JOB = 4096


def group_aucs(chunks: Sequence[tuple[Bools, Rows]], groups: int, threads: int) -> tuple[Floats, Ints]:
    """Each group's AUC and number of rows, from rows with a "group" code and no weight."""
    scores, edges = _by_group_and_side(chunks, groups)
    negatives, positives = np.diff(edges).reshape(groups, 2).T
    sizes = negatives + positives
    is_small = negatives * positives <= _PAIRS_PER_ROW * sizes
    aucs = np.empty(groups)

    def measure(first: int) -> None:
        part = slice(first, first + _GROUPS_PER_JOB)
        _compare_pairs(scores, edges[2 * first :], is_small[part], aucs[part])
        for group in first + np.flatnonzero(~is_small[part]):
            start, middle, stop = edges[2 * group : 2 * group + 3]
            stripe = Stripe({"score": np.sort(scores[middle:stop])}, {"score": np.sort(scores[start:middle])})
            aucs[group] = Sweep().finish([stripe]).auc[0]

    run_all(measure, range(0, groups, _GROUPS_PER_JOB), threads)
    return aucs, sizes


def _by_group_and_side(chunks: Sequence[tuple[Bools, Rows]], groups: int) -> tuple[Array, Ints]:
    """A counting sort of the scores. Group g's negatives start at `edges[2g]`, and its positives at `edges[2g + 1]`."""
    sizes = np.zeros((groups, 2), np.int64)
    for flags, rows in chunks:
        _count(flags, rows["group"], sizes)
    edges = np.append(0, np.cumsum(sizes))
    scores = np.empty(edges[-1], np.result_type(*(rows["score"] for _, rows in chunks)))
    cursors = edges[:-1].copy()
    for flags, rows in chunks:
        _scatter(flags, rows["group"], rows["score"], cursors, scores)
    return scores, edges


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
    """The AUC of each chosen group by its definition; NaN if it has one class."""
    for group in range(len(chosen)):
        if not chosen[group]:
            continue
        start, middle, stop = edges[2 * group], edges[2 * group + 1], edges[2 * group + 2]
        negatives = scores[start:middle]
        twice_ordered = 0
        for positive in scores[middle:stop]:
            for j in range(len(negatives)):
                # 2 for a win and 1 for a tie, without a branch, so that the loop runs in vector registers.
                twice_ordered += (positive > negatives[j]) + (positive >= negatives[j])
        aucs[group] = twice_ordered / (2.0 * (stop - middle) * (middle - start))

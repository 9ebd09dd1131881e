"""Rank correlations. Each side is ranked once, and Spearman's and Kendall's share the ranks."""

import math
from typing import NamedTuple

import numpy as np

from fastmetrics.core.arrays import Ints
from fastmetrics.core.intrinsics import address, prefetch
from fastmetrics.core.kernel import kernel
from fastmetrics.core.threads import ordered_map
from fastmetrics.ranking.order import sort_in_place
from fastmetrics.ranking.ranks import Ranks

_ROWS_PER_CALL = 1 << 21


def spearman(x: Ranks, y: Ranks, threads: int = 1) -> float:
    """Pearson's r of average ranks. Doubled and centred, they are integers."""
    n = len(x.dense)
    left, right = (_NO_TIES if len(side.sizes) == n else 2 * side.sizes.cumsum() - side.sizes - n for side in (x, y))
    parts = (slice(start, start + _ROWS_PER_CALL) for start in range(0, n, _ROWS_PER_CALL))
    products = ordered_map(lambda rows: _rank_products(x.dense[rows], left, y.dense[rows], right, n), parts, threads)
    xx, yy, xy = map(math.fsum, zip(*products, strict=True))
    return min(max(xy / math.sqrt(xx * yy), -1), 1) if xx and yy else math.nan


_NO_TIES = np.empty(0, np.int64)


@kernel
def _rank_products(x: Ints, left: Ints, y: Ints, right: Ints, n: int) -> tuple[float, float, float]:
    xx = yy = xy = 0.0
    for start in range(0, len(x), 1024):  # short sums first, which keeps rounding small
        aa = bb = ab = 0.0
        for i in range(start, min(start + 1024, len(x))):
            a = float(left[x[i]] if len(left) else 2 * x[i] + 1 - n)
            b = float(right[y[i]] if len(right) else 2 * y[i] + 1 - n)
            aa, bb, ab = aa + a * a, bb + b * b, ab + a * b
        xx, yy, xy = xx + aa, yy + bb, xy + ab
    return xx, yy, xy


class PairCounts(NamedTuple):
    """How the n(n − 1)/2 pairs of rows divide."""

    concordant: int
    discordant: int
    tied_x: int  # in x only
    tied_y: int
    tied_both: int

    @property
    def tau_b(self) -> float:
        ordered = self.concordant + self.discordant
        product = (ordered + self.tied_x) * (ordered + self.tied_y)
        return (self.concordant - self.discordant) / math.sqrt(product) if product else math.nan


def count_pairs(x: Ranks, y: Ranks, threads: int = 1) -> PairCounts:
    """With rows in the order of x and then y, the discordant pairs are the inversions of y."""
    n, both = len(x.dense), 0
    if len(x.sizes) < len(y.sizes):  # the fewer values y has, the shallower the tree that counts them
        swapped = count_pairs(y, x, threads)
        return swapped._replace(tied_x=swapped.tied_y, tied_y=swapped.tied_x)
    if len(x.sizes) == n:
        sequence = np.empty(n, np.int32)
        _scatter(y.dense, x.dense, sequence)
    else:
        bits = len(y.sizes).bit_length()
        keys: Ints = x.dense.astype("i4" if len(x.sizes) << bits < 2**31 else "i8")
        keys <<= bits
        keys |= y.dense
        sort_in_place([keys], threads)
        both, sequence = _equal_pairs(keys), (keys & (1 << bits) - 1).astype(np.int32, copy=False)
    discordant = _inversions(sequence, len(y.sizes))
    in_x, in_y = (int(side.sizes @ (side.sizes - 1)) // 2 if len(side.sizes) < n else 0 for side in (x, y))
    return PairCounts(n * (n - 1) // 2 - in_x - in_y + both - discordant, discordant, in_x - both, in_y - both, both)


def _inversions(sequence: Ints, values: int) -> int:
    levels = max(-(-(values - 1).bit_length() // 4), 1)
    starts = [0]
    for level in range(1, levels + 1):
        starts.append(starts[-1] + (values - 1 >> 4 * level) + 1)
    tree = np.zeros((starts[-1] + 1) * 16, np.int32)
    tree = tree[-tree.ctypes.data % 64 // 4 :]  # a node to a cache line
    firsts = np.array(starts[:-1])
    return sum(
        _count_greater(sequence[i : i + _ROWS_PER_CALL], firsts, tree) for i in range(0, len(sequence), _ROWS_PER_CALL)
    )


@kernel
def _count_greater(sequence: Ints, firsts: Ints, tree: Ints) -> int:
    """For each value, the earlier ones that are greater.

    A node stands for a prefix of hexadecimal digits, and holds for each next digit how many values had a greater one.
    """
    total = 0
    for i in range(len(sequence)):
        later = sequence[min(i + 24, len(sequence) - 1)]
        prefetch(address(tree, later >> 4 << 4))
        prefetch(address(tree, firsts[min(1, len(firsts) - 1)] + (later >> 8) << 4))
        for level in range(len(firsts)):
            rest = sequence[i] >> 4 * level
            node, digit = np.uint64(firsts[level] + (rest >> 4) << 4), np.int32(rest & 15)
            total += tree[node + np.uint64(digit)]
            for k in range(16):
                tree[node + np.uint64(k)] += np.int32(np.int32(k) < digit)
    return total


@kernel
def _scatter(values: Ints, places: Ints, out: Ints) -> None:
    for i in range(len(values)):
        out[np.uint64(places[i])] = values[i]


@kernel
def _equal_pairs(ordered: Ints) -> int:
    pairs = run = 0
    for i in range(1, len(ordered)):
        run = run + 1 if ordered[i] == ordered[i - 1] else 0
        pairs += run
    return pairs


def kendall_z(pairs: PairCounts, x: Ranks, y: Ranks) -> float:
    """Concordant less discordant pairs, in standard deviations under independence, allowing for ties."""
    n = len(x.dense)
    (x2, x3, x5), (y2, y3, y5) = (
        [(t * (t - 1) * extra).sum() for extra in (1, t - 2, 2 * t + 5)]
        for t in (side.sizes[side.sizes > 1] * 1.0 for side in (x, y))
    )
    m = n * (n - 1)
    variance = (m * (2 * n + 5) - x5 - y5) / 18 + x2 * y2 / (2 * m) + x3 * y3 / (9 * m * (n - 2))
    return (pairs.concordant - pairs.discordant) / math.sqrt(variance)

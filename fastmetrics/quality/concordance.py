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
_ROWS_PER_SUM = 1024  # short sums first, which keeps rounding small
_NO_TIES = np.empty(0, np.int64)

_DIGIT_BITS = 4
_DIGITS = 1 << _DIGIT_BITS  # a node of the counting tree has an int32 for each, and so fills a cache line
_CACHE_LINE = 64  # bytes
_AHEAD = 24  # rows, to prefetch


def spearman(x: Ranks, y: Ranks, threads: int = 1) -> float:
    """Pearson's r of average ranks. Doubled and centred, they are integers."""
    n = len(x.dense)
    x_table, y_table = _centred_ranks(x), _centred_ranks(y)

    def products(start: int) -> tuple[float, float, float]:
        rows = slice(start, start + _ROWS_PER_CALL)
        return _rank_products(x.dense[rows], x_table, y.dense[rows], y_table, n)

    parts = ordered_map(products, range(0, n, _ROWS_PER_CALL), threads)
    xx, yy, xy = map(math.fsum, zip(*parts, strict=True))
    return min(max(xy / math.sqrt(xx * yy), -1), 1) if xx and yy else math.nan


def _centred_ranks(ranks: Ranks) -> Ints:
    """For each dense rank, twice its average rank less n + 1. Without ties the kernel needs no table."""
    n = len(ranks.dense)
    if len(ranks.sizes) == n:
        return _NO_TIES
    return np.asarray(2 * ranks.sizes.cumsum() - ranks.sizes - n)


@kernel
def _rank_products(x: Ints, x_table: Ints, y: Ints, y_table: Ints, n: int) -> tuple[float, float, float]:
    """The sums of squares and products of the centred ranks, from dense ones."""
    xx = yy = xy = 0.0
    for start in range(0, len(x), _ROWS_PER_SUM):
        part_xx = part_yy = part_xy = 0.0
        for i in range(start, min(start + _ROWS_PER_SUM, len(x))):
            x_rank = float(x_table[x[i]] if len(x_table) else 2 * x[i] + 1 - n)
            y_rank = float(y_table[y[i]] if len(y_table) else 2 * y[i] + 1 - n)
            part_xx += x_rank * x_rank
            part_yy += y_rank * y_rank
            part_xy += x_rank * y_rank
        xx += part_xx
        yy += part_yy
        xy += part_xy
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

    def tau_c(self, rows: int, levels: int) -> float:
        """Stuart's. `levels` is the number of distinct values of the side that has fewer."""
        if levels < 2:
            return math.nan
        return 2 * (self.concordant - self.discordant) * levels / (rows * rows * (levels - 1))


def count_pairs(x: Ranks, y: Ranks, threads: int = 1) -> PairCounts:
    """Knight's method: with rows in the order of x and then y, the discordant pairs are the inversions of y."""
    if len(x.sizes) < len(y.sizes):  # the fewer values y has, the shallower the tree that counts them
        swapped = count_pairs(y, x, threads)
        return swapped._replace(tied_x=swapped.tied_y, tied_y=swapped.tied_x)
    sequence, tied_both = _y_in_order_of_x(x, y, threads)
    discordant = _inversions(sequence, len(y.sizes))
    tied_x = _tied_pairs(x) - tied_both
    tied_y = _tied_pairs(y) - tied_both
    n = len(x.dense)
    concordant = n * (n - 1) // 2 - discordant - tied_x - tied_y - tied_both
    return PairCounts(concordant, discordant, tied_x, tied_y, tied_both)


def _y_in_order_of_x(x: Ranks, y: Ranks, threads: int) -> tuple[Ints, int]:
    """The dense ranks of y, with rows by x and then y; and the number of pairs that tie in both."""
    if len(x.sizes) == len(x.dense):  # without ties, a row's rank is its place
        sequence = np.empty(len(x.dense), np.int32)
        _scatter(y.dense, x.dense, sequence)
        return sequence, 0
    y_bits = len(y.sizes).bit_length()
    fits_int32 = (len(x.sizes) << y_bits) < 2**31
    keys: Ints = x.dense.astype(np.int32 if fits_int32 else np.int64)
    keys <<= y_bits
    keys |= y.dense
    sort_in_place([keys], threads)
    y_mask = (1 << y_bits) - 1
    return (keys & y_mask).astype(np.int32, copy=False), _equal_pairs(keys)


def _tied_pairs(ranks: Ranks) -> int:
    if len(ranks.sizes) == len(ranks.dense):
        return 0
    return int(ranks.sizes @ (ranks.sizes - 1)) // 2


def _inversions(sequence: Ints, distinct_values: int) -> int:
    """The pairs in which the earlier value is the greater. Values lie in `range(distinct_values)`."""
    highest = distinct_values - 1
    levels = max(math.ceil(highest.bit_length() / _DIGIT_BITS), 1)
    starts = [0]
    for level in range(levels):
        nodes = (highest >> (_DIGIT_BITS * (level + 1))) + 1
        starts.append(starts[-1] + nodes)
    tree = np.zeros((starts[-1] + 1) * _DIGITS, np.int32)  # with a spare node, to align the rest to cache lines
    padding = -tree.ctypes.data % _CACHE_LINE
    tree = tree[padding // tree.itemsize :]
    level_starts = np.array(starts[:-1])
    parts = range(0, len(sequence), _ROWS_PER_CALL)
    return sum(_count_greater(sequence[start : start + _ROWS_PER_CALL], level_starts, tree) for start in parts)


@kernel
def _count_greater(sequence: Ints, level_starts: Ints, tree: Ints) -> int:
    """For each value, the earlier ones that are greater, summed. `tree` carries them over from call to call.

    It is a radix tree of hexadecimal digits. A node stands for a prefix, and holds for each next digit how many values
    had a greater one. Level 0 is of the last digit, and `level_starts` has the first node of each level.
    """
    total = 0
    second_level = level_starts[min(1, len(level_starts) - 1)]
    for i in range(len(sequence)):
        later = sequence[min(i + _AHEAD, len(sequence) - 1)]  # only the two lowest levels outgrow the cache
        prefetch(address(tree, (later >> _DIGIT_BITS) << _DIGIT_BITS))
        prefetch(address(tree, (second_level + (later >> (2 * _DIGIT_BITS))) << _DIGIT_BITS))
        for level in range(len(level_starts)):
            leading_digits = sequence[i] >> (_DIGIT_BITS * level)
            prefix = leading_digits >> _DIGIT_BITS
            digit = np.int32(leading_digits & (_DIGITS - 1))
            node = np.uint64((level_starts[level] + prefix) << _DIGIT_BITS)
            total += tree[node + np.uint64(digit)]
            for k in range(_DIGITS):  # branch-free, so that it is one vector addition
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
    """Concordant less discordant pairs, in standard deviations under independence: Kendall's variance with ties."""
    n = len(x.dense)
    x_pairs, x_triples, x_variance = _tie_terms(x)
    y_pairs, y_triples, y_variance = _tie_terms(y)
    m = n * (n - 1)
    variance = (m * (2 * n + 5) - x_variance - y_variance) / 18
    variance += x_pairs * y_pairs / (2 * m)
    variance += x_triples * y_triples / (9 * m * (n - 2))
    return (pairs.concordant - pairs.discordant) / math.sqrt(variance)


def _tie_terms(ranks: Ranks) -> tuple[float, float, float]:
    """The sums of t(t − 1), t(t − 1)(t − 2) and t(t − 1)(2t + 5) over the sizes t of the ties."""
    t = ranks.sizes[ranks.sizes > 1].astype(np.float64)
    pairs = t * (t - 1)
    return pairs.sum(), (pairs * (t - 2)).sum(), (pairs * (2 * t + 5)).sum()

"""What a screen gives: a bit for each pair that it cannot rule out.

Marks are uint64 (panels, probes). Bit b of `marks[i, probe]` stands for the row at the place `PANEL * i + b`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.intrinsics import F32, I64, set_bits, splat, trailing_zeros
from fastmetrics.core.kernel import intrinsic, kernel
from fastmetrics.search.exact import PANEL, Pairs

PAIRS_AT_A_TIME = 1 << 16  # that a scan scores, and about the most that it gives


def empty_marks(rows: int, probes: int) -> Array:
    """Not yet written."""
    return np.empty((-(-rows // PANEL), probes), np.uint64)


def trimmed(marks: Array, rows: int, probes: int) -> Array:
    """Clear the marks of padding."""
    marks[:, probes:] = 0
    marks[-1] &= np.uint64(2 ** (rows % PANEL or PANEL) - 1)
    return marks


@intrinsic
def panel_bits(_: Any, at: Any, comparison: Any, value: Any) -> Any:
    """Compare each of a panel of float32 at an address with `value`. `comparison` is ">" or ">="; NaN fails both."""
    floats = ir.VectorType(F32, PANEL)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        panel = builder.load(builder.inttoptr(args[0], floats.as_pointer()), align=4)
        values = splat(builder, args[2], PANEL)
        return builder.bitcast(builder.fcmp_ordered(comparison.literal_value, panel, values), I64)

    return types.uint64(types.int64, comparison, types.float32), generate


@kernel
def count_marked(marks: Array) -> int:
    count = 0
    for panel in marks:
        for probe in range(len(panel)):
            count += int(np.int64(set_bits(panel[probe])))
    return count


@kernel
def list_marked(marks: Array, first_word: int, rows: Ints, pairs: Pairs) -> tuple[int, int]:
    """Fill in the probe and row of each set bit from `first_word` on, while a whole word's worth would fit.

    Returns the next word, and the number of pairs.
    """
    panels, probes = marks.shape
    count = 0
    for panel in range(first_word // probes, panels):
        for probe in range(max(first_word - panel * probes, 0), probes):
            bits = marks[panel, probe]
            if bits and count + PANEL > len(pairs.probe):
                return panel * probes + probe, count
            while bits:
                pairs.probe[count] = probe
                pairs.row[count] = rows[panel * PANEL + np.int64(trailing_zeros(bits))]
                count += 1
                bits &= bits - np.uint64(1)
    return marks.size, count


def marked_pairs(marks: Array, count: int, rows: Ints) -> Iterator[Pairs]:
    """The `count` marked pairs, unscored and a few at a time: with a collapsed model, they may be all."""
    room = min(count, PAIRS_AT_A_TIME) + PANEL
    word = 0
    while word < marks.size:
        pairs = Pairs(np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room))
        word, listed = list_marked(marks, word, rows, pairs)
        yield Pairs(*(column[:listed] for column in pairs))

"""Where sorted values fall among other sorted values, and the AUC and AP that follow from that alone."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from llvmlite import ir
from numba import types

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.intrinsics import I32, I64, call_llvm, splat
from fastmetrics.core.kernel import helper, intrinsic, kernel
from fastmetrics.core.threads import ordered_map

_WINDOW = 32  # items that one vector comparison covers; their flags fill an int32
_GROUP_SPAN = 12  # items that a group of values should span, so that one window nearly always holds it
_LARGEST_GROUP = 16
_ROWS_PER_JOB = 1 << 17


def places(ordered: Array, values: Array, side: Literal["left", "right"] = "left") -> Ints:
    """`ordered.searchsorted(values, side)` for ascending `values`, several times faster where they are many.

    It walks through both arrays once, as a merge does, where NumPy bisects for each value.
    """
    if len(values) < 256 or values.dtype != ordered.dtype:
        return ordered.searchsorted(values, side)
    first, last = ordered.searchsorted(values[[0, -1]], side).tolist()
    if last - first > 256 * len(values):  # so far apart that bisecting is quicker than walking
        return ordered.searchsorted(values, side)
    group = min(max(_GROUP_SPAN * len(values) // (last - first + 1), 1), _LARGEST_GROUP)
    out = np.empty(len(values), int)
    _locate(side == "right", np.ascontiguousarray(ordered), np.ascontiguousarray(values), first, group, out)
    return out


def auc(positives: Array, negatives: Array, threads: int) -> float:
    """The share of pairs with the positive on top, ties counting half. Each side ascends, and has no weights."""

    def twice_ordered(scores: Array) -> int:
        below = places(negatives, scores).sum()
        below_or_tied = places(negatives, scores, "right").sum()
        return int(below + below_or_tied)

    pairs = len(positives) * len(negatives)
    return sum(_in_parts(twice_ordered, positives, threads)) / (2 * pairs) if pairs else math.nan


def average_precision(positives: Array, negatives: Array, threads: int) -> float:
    """The mean precision at the positives' scores. Each side ascends, and has no weights."""

    def summed_precision(scores: Array) -> float:
        tp = len(positives) - places(positives, scores)
        fp = len(negatives) - places(negatives, scores)
        return float((tp / (tp + fp)).sum())

    if not len(positives):
        return math.nan
    return math.fsum(_in_parts(summed_precision, positives, threads)) / len(positives)


def _in_parts[T](function: Callable[[Array], T], values: Array, threads: int) -> Iterator[T]:
    return ordered_map(function, (values[i : i + _ROWS_PER_JOB] for i in range(0, len(values), _ROWS_PER_JOB)), threads)


@intrinsic
def _count_before(_: Any, side: Any, ordered: Any, at: Any, value: Any) -> Any:
    """How many of the `_WINDOW` items from `at` go before `value`: one vector comparison, and a count of its bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _, array, offset, scalar = args
        vector = ir.VectorType(scalar.type, _WINDOW)
        start = builder.gep(context.make_array(ordered)(context, builder, array).data, [offset])
        window = builder.load(builder.bitcast(start, vector.as_pointer()), align=1)
        every_lane = splat(builder, scalar, _WINDOW)
        # "Unordered" puts a NaN value after everything, as NumPy does.
        compare = builder.fcmp_unordered if isinstance(value, types.Float) else builder.icmp_signed
        operator = "<" if side.literal_value == "left" else "<="
        flags = builder.bitcast(compare(operator, window, every_lane), I32)
        return builder.zext(call_llvm(builder, "llvm.ctpop.i32", I32, flags), I64)

    return types.int64(side, ordered, types.int64, value), generate


@helper
def _place(right: bool, ordered: Array, at: int, value: Any) -> int:
    """The place of `value`, which is `at` or later: a window at a time, and through the last few items singly."""
    while at + _WINDOW <= len(ordered):
        count = _count_before("right", ordered, at, value) if right else _count_before("left", ordered, at, value)
        if count < _WINDOW:
            return int(at + count)
        at += _WINDOW
    while at < len(ordered) and not (ordered[at] > value if right else ordered[at] >= value):
        at += 1
    return at


@kernel
def _locate(right: bool, ordered: Array, values: Array, at: int, group: int, out: Ints) -> None:
    """A `group` of values starts from one place, so that none waits for the one before."""
    for start in range(0, len(values), group):
        place = at
        for i in range(start, min(start + group, len(values))):
            place = _place(right, ordered, at, values[np.uint64(i)])
            out[np.uint64(i)] = place
        at = place

"""Where sorted values fall among other sorted values, and the AUC and AP that follow from that alone."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numpy as np
from llvmlite import ir
from numba.core import types

from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.intrinsics import I32, I64, call_llvm
from fastmetrics.core.kernel import helper, intrinsic, kernel
from fastmetrics.core.threads import ordered_map

_WINDOW = 32
_ROWS_PER_JOB = 1 << 17


def places(ordered: Array, values: Array, side: Literal["left", "right"] = "left") -> Ints:
    """`ordered.searchsorted(values, side)` for ascending `values`, several times faster where they are many."""
    if len(values) < 256 or values.dtype != ordered.dtype:
        return ordered.searchsorted(values, side)
    first, last = ordered.searchsorted(values[[0, -1]], side).tolist()
    if last - first > 256 * len(values):
        return ordered.searchsorted(values, side)
    group = min(max(12 * len(values) // (last - first + 1), 1), 16)
    _locate(
        side == "right",
        np.ascontiguousarray(ordered),
        np.ascontiguousarray(values),
        first,
        group,
        out := np.empty(len(values), int),
    )
    return out


def auc(positives: Array, negatives: Array, threads: int) -> float:
    """Each side ascends, and has no weights."""

    def twice_ordered(own: Array) -> int:
        return int(places(negatives, own).sum() + places(negatives, own, "right").sum())

    pairs = len(positives) * len(negatives)
    return sum(_in_parts(twice_ordered, positives, threads)) / (2 * pairs) if pairs else math.nan


def average_precision(positives: Array, negatives: Array, threads: int) -> float:
    def precisions(own: Array) -> float:
        hits = len(positives) - places(positives, own)
        return float((hits / (hits + len(negatives) - places(negatives, own))).sum())

    return math.fsum(_in_parts(precisions, positives, threads)) / len(positives) if len(positives) else math.nan


def _in_parts[T](function: Callable[[Array], T], values: Array, threads: int) -> Iterator[T]:
    return ordered_map(function, (values[i : i + _ROWS_PER_JOB] for i in range(0, len(values), _ROWS_PER_JOB)), threads)


@intrinsic
def _count_before(_: Any, side: Any, ordered: Any, at: Any, value: Any) -> Any:
    """How many of the `_WINDOW` items from `at` go before `value`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(args[3].type, _WINDOW)
        start = builder.gep(context.make_array(ordered)(context, builder, args[1]).data, [args[2]])
        items = builder.load(builder.bitcast(start, kind.as_pointer()), align=1)
        one = builder.insert_element(kind(ir.Undefined), args[3], I32(0))
        compare = builder.fcmp_unordered if isinstance(value, types.Float) else builder.icmp_signed
        spread = builder.shuffle_vector(one, one, ir.VectorType(I32, _WINDOW)(None))
        flags = builder.bitcast(compare("<" if side.literal_value == "left" else "<=", items, spread), I32)
        return builder.zext(call_llvm(builder, "llvm.ctpop.i32", I32, flags), I64)

    return types.int64(side, ordered, types.int64, value), generate


@helper
def _place(right: bool, ordered: Array, at: int, value: Any) -> int:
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
            place = out[np.uint64(i)] = _place(right, ordered, at, values[np.uint64(i)])
        at = place

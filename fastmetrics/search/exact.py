"""Exact scores: float64, summed in one fixed order, so that equal vectors tie on every machine.

Dimension j goes to lane j mod 16. Lanes are folded in halves (16, 8, 4, 2, 1). Nothing is fused.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba import types

from fastmetrics.core.arrays import Array, Floats, Ints
from fastmetrics.core.intrinsics import I32, I64, for_range, variable
from fastmetrics.core.kernel import helper, intrinsic, kernel
from fastmetrics.core.tensors import is_tensor, on_host

COSINE, DOT, EUCLIDEAN = range(3)
SIMILARITIES = {"cosine": COSINE, "dot": DOT, "euclidean": EUCLIDEAN}
LANES = 16
NORM_RANGE = (1e-100, 1e100)  # squares and products of these are far inside float64
PANEL = 64  # gallery rows per word of marks


class Vectors(NamedTuple):
    values: Floats  # (rows, width) float32 or float64; or a tensor of any floats, on a GPU
    norms: Floats  # (rows,) float64, always on the host

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.values[rows], self.norms[rows])

    def on_host(self) -> Self:
        """On the host, and at least float32."""
        if not is_tensor(self.values):
            return self
        values = on_host(self.values)
        return type(self)(values.astype(np.promote_types(values.dtype, np.float32), copy=False), self.norms)


class Pairs(NamedTuple):
    """Comparisons of a probe with a gallery row. Higher scores are better: distances are negated."""

    probe: Ints
    row: Ints
    score: Floats

    @classmethod
    def join(cls, *parts: Self) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Ints) -> Self:
        return type(self)(self.probe.take(chosen), self.row.take(chosen), self.score.take(chosen))


@intrinsic
def _lane_sum(_: Any, term: Any, left: Any, right: Any) -> Any:
    """The sum over two vectors of `term`: "product" or "squared difference"."""
    wide = ir.VectorType(ir.DoubleType(), LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = [context.make_array(signature.args[i])(context, builder, args[i]) for i in (1, 2)]
        width = arrays[0].nitems
        total = variable(builder, wide(None))

        def add(pointers: list[Any]) -> None:
            kinds = [ir.VectorType(context.get_data_type(side.dtype), LANES) for side in (left, right)]
            a, b = (
                builder.fpext(builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1), wide)
                for pointer, kind in zip(pointers, kinds, strict=True)
            )
            if term.literal_value == "squared difference":
                a = b = builder.fsub(a, b)
            builder.store(builder.fadd(builder.load(total), builder.fmul(a, b)), total)

        whole = builder.and_(width, I64(-LANES))
        with for_range(builder, whole, LANES) as start:
            add([builder.gep(array.data, [start]) for array in arrays])
        with builder.if_then(builder.icmp_signed("<", whole, width)):
            tails = []
            for array, side in zip(arrays, (left, right), strict=True):
                item = context.get_data_type(side.dtype)
                padded = builder.bitcast(variable(builder, ir.VectorType(item, LANES)(None)), item.as_pointer())
                rest = builder.gep(array.data, [whole])
                with for_range(builder, builder.sub(width, whole)) as i:
                    builder.store(builder.load(builder.gep(rest, [i])), builder.gep(padded, [i]))
                tails.append(padded)
            add(tails)

        lanes = builder.load(total)
        while (half := lanes.type.count // 2) >= 1:
            picks = (ir.VectorType(I32, half)(list(range(start, start + half))) for start in (0, half))
            lanes = builder.fadd(*(builder.shuffle_vector(lanes, lanes, pick) for pick in picks))
        return builder.extract_element(lanes, I32(0))

    return types.float64(term, left, right), generate


@kernel
def measure_norms(values: Floats, norms: Floats) -> None:
    for i in range(len(values)):
        norms[i] = np.sqrt(_lane_sum("product", values[i], values[i]))


@kernel
def widen_halves(halves: Array, bits: Array) -> None:
    """float16 to float32, both flat and seen as unsigned integers. NumPy's cast is several times slower."""
    for i in range(len(halves)):
        size = np.uint32(halves[i] & 0x7FFF)
        subnormal = np.float32(np.float32(np.int32(size)) * np.float32(2.0**-24)).view(np.uint32)
        normal = np.uint32((size << 13) + (0x70000000 if size >= 0x7C00 else 0x38000000))
        bits[i] = (subnormal if size < 0x400 else normal) | np.uint32((halves[i] & 0x8000) << 16)


@helper
def _score(similarity: int, probe: Floats, row: Floats, norms: float) -> float:
    if similarity == EUCLIDEAN:
        return float(-np.sqrt(_lane_sum("squared difference", probe, row)))
    dot: float = _lane_sum("product", probe, row)
    return dot / norms if similarity == COSINE else dot


@kernel
def score_pairs(similarity: int, probes: Vectors, gallery: Vectors, pairs: Pairs) -> None:
    for i in range(len(pairs.score)):
        probe, row = pairs.probe[i], pairs.row[i]
        norms = probes.norms[probe] * gallery.norms[row]
        pairs.score[i] = _score(similarity, probes.values[probe], gallery.values[row], norms)

"""The int8 register tile, generated for each CPU's dot-product instruction."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import types

from fastmetrics.core.intrinsics import F32, I8, I16, I32, I64, call_llvm, for_range, variable
from fastmetrics.core.kernel import intrinsic


def _bytes(builder: Any, words: Any) -> Any:
    return builder.bitcast(words, ir.VectorType(I8, 4 * words.type.count))


def _vpdpbusd(builder: Any, total: Any, probe: Any, rows: Any) -> Any:
    # LLVM 22 wants byte operands, and upgrades this older spelling to them itself.
    return call_llvm(builder, f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}", total.type, total, probe, rows)


def _vpmaddubsw(builder: Any, total: Any, probe: Any, rows: Any) -> Any:
    halves = ir.VectorType(I16, 16)
    pairs = call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, _bytes(builder, probe), _bytes(builder, rows))
    return builder.add(total, call_llvm(builder, "llvm.x86.avx2.pmadd.wd", total.type, pairs, halves([1] * 16)))


def _sdot(builder: Any, total: Any, probe: Any, rows: Any) -> Any:
    # LLVM aborts on its own sdot intrinsic unless it knows the CPU by name; assembly works on any.
    binding.initialize_native_asmparser()
    code = ".arch_extension dotprod\nsdot $0.4s, $2.16b, $3.16b"
    signature = ir.FunctionType(total.type, [total.type] * 3)
    return builder.asm(signature, code, "=w,0,w,w", [total, rows, probe], side_effect=False)


class Tile(NamedTuple):
    """A block of probes × gallery rows whose running sums fit in the vector registers."""

    feature: str  # what the CPU must have
    add_dots: Callable[..., Any]  # adds four byte products to each 32-bit lane
    lanes: int
    vectors: int  # registers of gallery rows
    probes: int
    probe_levels: int = 127
    probe_bias: int = 128  # x86 multiplies unsigned bytes by signed ones

    @property
    def rows(self) -> int:
        return self.lanes * self.vectors


TILES = {  # fastest first
    "avx512-vnni": Tile("avx512vnni", _vpdpbusd, lanes=16, vectors=4, probes=6),
    "avx-vnni": Tile("avxvnni", _vpdpbusd, lanes=8, vectors=2, probes=6),
    # Seven-bit probes keep the 16-bit sums of two products from saturating.
    "avx2": Tile("avx2", _vpmaddubsw, lanes=8, vectors=2, probes=4, probe_levels=63, probe_bias=64),
    "neon-dot": Tile("dotprod", _sdot, lanes=4, vectors=4, probes=5, probe_bias=0),
}


@intrinsic
def screen_tile(_: Any, name: Any, operands: Any) -> Any:
    """Mark the pairs of one tile whose upper bound reaches the probe's cut.

    `operands` holds the number of steps (four dimensions each), then the addresses of:
    probe codes (steps, probes) int32; probe terms (probes, 4) float32: scale, error, norm, cut;
    row codes (steps + 1, rows) int32, the last step cancelling the probes' bias;
    row terms (4, rows) float32: scale, error, norm, offset; and the first probe's bits, 8 bytes per probe.
    """
    tile = TILES[name.literal_value]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        steps, probe_codes, probe_terms, row_codes, row_terms, marks = (
            builder.extract_value(args[1], i) for i in range(6)
        )
        words, floats = ir.VectorType(I32, tile.lanes), ir.VectorType(F32, tile.lanes)

        def load(kind: Any, address: Any, index: Any) -> Any:
            at = builder.gep(builder.inttoptr(address, I32.as_pointer()), [index])
            return builder.load(builder.bitcast(at, kind.as_pointer()), align=4)

        def splat(kind: Any, address: Any, index: Any) -> Any:
            first = builder.insert_element(kind(ir.Undefined), load(kind.element, address, index), I32(0))
            return builder.shuffle_vector(first, first, words(None))

        def row_vectors(kind: Any, address: Any, line: Any) -> list[Any]:
            start = builder.mul(line, I64(tile.rows))
            return [load(kind, address, builder.add(start, I64(v * tile.lanes))) for v in range(tile.vectors)]

        def add_product(total: Any, a: Any, b: Any) -> Any:
            return call_llvm(builder, f"llvm.fma.v{tile.lanes}f32", floats, a, b, total)

        unbias = row_vectors(words, row_codes, steps)
        sums = [[variable(builder, start) for start in unbias] for _ in range(tile.probes)]
        with for_range(builder, steps) as step:
            rows = row_vectors(words, row_codes, step)
            first = builder.mul(step, I64(tile.probes))
            for p, totals in enumerate(sums):
                probe = splat(words, probe_codes, builder.add(first, I64(p)))
                for total, row in zip(totals, rows, strict=True):
                    builder.store(tile.add_dots(builder, builder.load(total), probe, row), total)

        row_scale, row_error, row_norm, offset = (row_vectors(floats, row_terms, I64(i)) for i in range(4))
        mask = ir.IntType(tile.rows)
        for p, totals in enumerate(sums):
            scale, error, norm, cut = (splat(floats, probe_terms, I64(4 * p + i)) for i in range(4))
            bits = mask(0)
            for v, total in enumerate(totals):
                bound = add_product(add_product(offset[v], error, row_norm[v]), norm, row_error[v])
                dot = builder.fmul(builder.sitofp(builder.load(total), floats), row_scale[v])
                reached = builder.fcmp_unordered(">=", add_product(bound, dot, scale), cut)
                lane_bits = builder.zext(builder.bitcast(reached, ir.IntType(tile.lanes)), mask)
                bits = builder.or_(bits, builder.shl(lane_bits, mask(v * tile.lanes)))
            builder.store(bits, builder.inttoptr(builder.add(marks, I64(8 * p)), mask.as_pointer()), align=1)

    return types.void(name, types.UniTuple(types.int64, 6)), generate

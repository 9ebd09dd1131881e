"""The int8 register tile, generated for each CPU's dot-product instruction."""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import types

from fastmetrics.core.intrinsics import F32, I8, I16, I32, I64, call_llvm, for_range, splat, variable
from fastmetrics.core.kernel import intrinsic

_OPERANDS = 7
PAIRED_STEPS = 3  # two that share a multiplication, and a plain one
UNBIAS = -0x7F7F7F80  # four bytes of 128, which turn a row's biased codes into signed ones


def _bytes(builder: Any, words: Any) -> Any:
    return builder.bitcast(words, ir.VectorType(I8, 4 * words.type.count))


def _vpdpbusd(builder: Any, total: Any, rows: Any, probe: Any) -> Any:
    # LLVM 22 wants byte operands, and upgrades this older spelling to them itself.
    return call_llvm(builder, f"llvm.x86.avx512.vpdpbusd.{32 * total.type.count}", total.type, total, rows, probe)


def _vpmaddubsw(builder: Any, total: Any, rows: Any, probe: Any) -> Any:
    """Each half of a lane gets two products, and wraps."""
    halves = ir.VectorType(I16, 16)
    products = call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, _bytes(builder, rows), _bytes(builder, probe))
    # As assembly, so that LLVM does not regroup the sums, which takes more registers than there are.
    signature = ir.FunctionType(total.type, [total.type, halves])
    return builder.asm(signature, "vpaddw $2, $1, $0", "=x,0,x", [total, products], side_effect=False)


def _sum_of_halves(builder: Any, total: Any) -> Any:
    halves = ir.VectorType(I16, 16)
    return call_llvm(builder, "llvm.x86.avx2.pmadd.wd", total.type, builder.bitcast(total, halves), halves([1] * 16))


def _sdot(builder: Any, total: Any, rows: Any, probe: Any) -> Any:
    # LLVM aborts on its own sdot intrinsic unless it knows the CPU by name; assembly works on any.
    code = ".arch_extension dotprod\nsdot $0.4s, $2.16b, $3.16b"
    signature = ir.FunctionType(total.type, [total.type] * 3)
    return builder.asm(signature, code, "=w,0,w,w", [total, rows, probe], side_effect=False)


class Tile(NamedTuple):
    """A block of probes × gallery rows whose running sums fit in the vector registers.

    A step takes four dimensions: one 32-bit word of each vector's codes. A lane belongs to one row.
    """

    features: tuple[str, ...]  # that the CPU must have
    add_dots: Callable[..., Any]  # adds a step's four byte products to each lane
    lanes: int
    vectors: int  # registers of gallery rows
    probes: int
    probe_levels: int = 127
    row_levels: int = 127
    row_bias: int = 128  # x86 multiplies unsigned bytes by signed ones
    span: int = 0  # if a lane is two 16-bit sums: the most steps before they are added to a 32-bit one
    paired: bool = False  # whether two steps in every three share a multiplication, by Winograd's trick

    @property
    def rows(self) -> int:
        return self.lanes * self.vectors


TILES = {  # fastest first
    # Seven-bit codes keep the sum of two within a byte. Only Zen 5 has adders to spare, and these features name it.
    "avx512-paired": Tile(
        ("avx512vnni", "avx512vp2intersect", "sse4a"),
        _vpdpbusd,
        lanes=16,
        vectors=2,
        probes=8,
        probe_levels=63,
        row_levels=63,
        paired=True,
    ),
    "avx512-vnni": Tile(("avx512vnni",), _vpdpbusd, lanes=16, vectors=4, probes=6),
    "avx-vnni": Tile(("avxvnni",), _vpdpbusd, lanes=8, vectors=2, probes=6),
    # Seven-bit probes keep the sum of two products from saturating.
    "avx2": Tile(("avx2",), _vpmaddubsw, lanes=8, vectors=2, probes=6, probe_levels=63, span=32),
    "neon-dot": Tile(("dotprod",), _sdot, lanes=4, vectors=4, probes=5, row_bias=0),
}


class _Emitter:
    """Writes the IR of one tile. Its operands are 64-bit integers, which are as follows.

    spans, steps  the steps come in so many spans of so many; one span, unless the tile has a `span`
    probe codes   the address of int32 (spans, 1 + steps, probes). A span's first line has the sums' start
    probe terms   of float32 (probes, 4): scale, error, norm, cut
    row codes     of int32 (spans, steps, rows); for a paired tile, then a line of their own terms
    row terms     of float32 (4, rows): scale, error, norm, offset
    out           of the result
    """

    def __init__(self, tile: Tile, builder: Any, operands: Any) -> None:
        binding.initialize_native_asmparser()
        self._tile = tile
        self._builder = builder
        self._words = ir.VectorType(I32, tile.lanes)
        self._floats = ir.VectorType(F32, tile.lanes)
        values = [builder.extract_value(operands, i) for i in range(_OPERANDS)]
        self._spans, self._steps, self._probe_codes, self._probe_terms, self._row_codes, self._row_terms = values[:-1]
        self._out = values[-1]

    def write_marks(self) -> None:
        """For each probe, a bit for each row. Probes are 8 bytes apart."""
        builder, tile = self._builder, self._tile
        mask = ir.IntType(tile.rows)
        sums = self._sums()
        row_scale, row_error, row_norm, offset = (self._rows(self._floats, self._row_terms, I64(i)) for i in range(4))
        for p, totals in enumerate(sums):
            scale, error, norm, cut = (self._splat(self._floats, self._probe_terms, I64(4 * p + i)) for i in range(4))
            reached = []
            for v, total in enumerate(totals):
                margin = self._fused(norm, row_error[v], self._fused(error, row_norm[v], offset[v]))
                dot = builder.fmul(builder.sitofp(total, self._floats), row_scale[v])
                reached.append(builder.fcmp_unordered(">=", self._fused(dot, scale, margin), cut))
            bits = builder.bitcast(self._joined(reached), mask)
            builder.store(bits, self._pointer(mask, self._out, I64(2 * p)), align=1)

    def write_products(self) -> None:
        """float32 (probes, rows): the products of the rounded vectors."""
        builder, tile = self._builder, self._tile
        sums = self._sums()
        row_scale = self._rows(self._floats, self._row_terms, I64(0))
        for p, totals in enumerate(sums):
            scale = self._splat(self._floats, self._probe_terms, I64(4 * p))
            for v, total in enumerate(totals):
                product = builder.fmul(builder.fmul(builder.sitofp(total, self._floats), row_scale[v]), scale)
                place = I64(p * tile.rows + v * tile.lanes)
                builder.store(product, self._pointer(self._floats, self._out, place), align=4)

    def _sums(self) -> list[list[Any]]:
        """For each probe and register of rows, the dot products of the codes."""
        builder, tile = self._builder, self._tile
        if tile.paired:
            return self._paired_sums()
        if not tile.span:
            return self._span_sums(I64(0))
        # These stay in memory, since the 16-bit sums take all registers.
        totals = [[variable(builder, self._words(None)) for _ in range(tile.vectors)] for _ in range(tile.probes)]
        with for_range(builder, self._spans) as span:
            for slots, sums in zip(totals, self._span_sums(span), strict=True):
                for slot, halves in zip(slots, sums, strict=True):
                    builder.store(builder.add(builder.load(slot), _sum_of_halves(builder, halves)), slot)
        return [[builder.load(slot) for slot in slots] for slots in totals]

    def _span_sums(self, span: Any) -> list[list[Any]]:
        builder, tile = self._builder, self._tile
        row_line = builder.mul(span, self._steps)
        probe_line = builder.add(row_line, span)
        starts = [self._probe(probe_line, p) for p in range(tile.probes)]
        sums = [[variable(builder, start) for _ in range(tile.vectors)] for start in starts]
        with for_range(builder, self._steps) as step:
            rows = self._rows(self._words, self._row_codes, builder.add(row_line, step))
            line = builder.add(builder.add(probe_line, step), I64(1))
            for p, slots in enumerate(sums):
                probe = self._probe(line, p)
                for slot, row in zip(slots, rows, strict=True):
                    builder.store(tile.add_dots(builder, builder.load(slot), row, probe), slot)
        return [[builder.load(slot) for slot in slots] for slots in sums]

    def _paired_sums(self) -> list[list[Any]]:
        """(q₁ + g₂)(q₂ + g₁) is q₁g₁ + q₂g₂, and two terms of one vector each. The sums start from minus those."""
        builder, tile = self._builder, self._tile
        own_terms = self._rows(self._words, self._row_codes, self._steps)
        starts = [self._probe(I64(0), p) for p in range(tile.probes)]
        sums = [[variable(builder, builder.sub(start, own)) for own in own_terms] for start in starts]
        with for_range(builder, self._steps, PAIRED_STEPS) as step:
            lines = [builder.add(step, I64(i)) for i in range(PAIRED_STEPS + 1)]  # a probe's are one further on
            firsts, seconds = (self._rows(self._words, self._row_codes, line) for line in lines[:2])
            for p, slots in enumerate(sums):
                probe_first, probe_second = self._probe(lines[1], p), self._probe(lines[2], p)
                for slot, first, second in zip(slots, firsts, seconds, strict=True):
                    factors = self._byte_sums(second, probe_first), self._byte_sums(first, probe_second)
                    builder.store(tile.add_dots(builder, builder.load(slot), *factors), slot)
            thirds = self._rows(self._words, self._row_codes, lines[2])
            for p, slots in enumerate(sums):
                probe = self._probe(lines[3], p)
                for slot, third in zip(slots, thirds, strict=True):
                    builder.store(tile.add_dots(builder, builder.load(slot), third, probe), slot)
        return [[builder.load(slot) for slot in slots] for slots in sums]

    def write_own_terms(self) -> None:
        """int32 (rows): what the paired steps give for a probe of zeros."""
        builder, tile = self._builder, self._tile
        sums = [variable(builder, self._words(None)) for _ in range(tile.vectors)]
        unbias = self._words([UNBIAS] * tile.lanes)
        with for_range(builder, self._steps, PAIRED_STEPS) as step:
            firsts, seconds = (self._rows(self._words, self._row_codes, builder.add(step, I64(i))) for i in range(2))
            for slot, first, second in zip(sums, firsts, seconds, strict=True):
                builder.store(tile.add_dots(builder, builder.load(slot), second, self._byte_sums(first, unbias)), slot)
        for v, slot in enumerate(sums):
            builder.store(builder.load(slot), self._pointer(self._words, self._out, I64(v * tile.lanes)), align=4)

    def _byte_sums(self, a: Any, b: Any) -> Any:
        builder = self._builder
        return builder.bitcast(builder.add(_bytes(builder, a), _bytes(builder, b)), self._words)

    def _pointer(self, kind: Any, address: Any, word: Any) -> Any:
        """To a value of `kind`, so many 32-bit words past `address`."""
        at = self._builder.gep(self._builder.inttoptr(address, I32.as_pointer()), [word])
        return self._builder.bitcast(at, kind.as_pointer())

    def _splat(self, kind: Any, address: Any, word: Any) -> Any:
        value = self._builder.load(self._pointer(kind.element, address, word), align=4)
        return splat(self._builder, value, kind.count)

    def _probe(self, line: Any, probe: int) -> Any:
        word = self._builder.add(self._builder.mul(line, I64(self._tile.probes)), I64(probe))
        return self._splat(self._words, self._probe_codes, word)

    def _rows(self, kind: Any, address: Any, line: Any) -> list[Any]:
        builder, tile = self._builder, self._tile
        start = builder.mul(line, I64(tile.rows))
        words = (builder.add(start, I64(v * tile.lanes)) for v in range(tile.vectors))
        return [builder.load(self._pointer(kind, address, word), align=4) for word in words]

    def _fused(self, a: Any, b: Any, c: Any) -> Any:
        return call_llvm(self._builder, f"llvm.fma.v{self._tile.lanes}f32", self._floats, a, b, c)

    def _joined(self, vectors: list[Any]) -> Any:
        while len(vectors) > 1:
            count = 2 * vectors[0].type.count
            both = ir.VectorType(I32, count)(list(range(count)))
            vectors = [
                self._builder.shuffle_vector(a, b, both) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        return vectors[0]


@intrinsic
def mark_tile(_: Any, name: Any, operands: Any) -> Any:
    """Mark the pairs of one tile whose upper bound reaches the probe's cut."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _Emitter(TILES[name.literal_value], builder, args[1]).write_marks()

    return types.void(name, types.UniTuple(types.int64, _OPERANDS)), generate


@intrinsic
def multiply_tile(_: Any, name: Any, operands: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _Emitter(TILES[name.literal_value], builder, args[1]).write_products()

    return types.void(name, types.UniTuple(types.int64, _OPERANDS)), generate


@intrinsic
def complete_rows(_: Any, name: Any, operands: Any) -> Any:
    """Write the line of the rows' own terms, if the tile is paired."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if (tile := TILES[name.literal_value]).paired:
            _Emitter(tile, builder, args[1]).write_own_terms()

    return types.void(name, types.UniTuple(types.int64, _OPERANDS)), generate

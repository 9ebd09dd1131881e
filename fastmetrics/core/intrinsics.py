"""Machine operations that Numba does not offer, for use in kernels; and building blocks for writing more in LLVM IR."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastmetrics.core.arrays import Array
from fastmetrics.core.kernel import helper, intrinsic

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
_ZERO_IS_DEFINED = ir.IntType(1)(0)  # LLVM's `is_zero_poison` flag, turned off


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`, which returns the type `result`."""
    function = builder.module.globals.get(name)
    if function is None:
        function = ir.Function(builder.module, ir.FunctionType(result, [arg.type for arg in args]), name)
    return builder.call(function, args)


def variable(builder: Any, initial: Any) -> Any:
    """Emit a stack slot that holds `initial`. LLVM turns a slot into registers only if it is in the entry block."""
    with builder.goto_entry_block():
        slot = builder.alloca(initial.type)
    builder.store(initial, slot)
    return slot


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    """Emit a vector that has `scalar` in every lane."""
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))


@contextlib.contextmanager
def for_range(builder: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """Emit `for index in range(0, stop, step)` around what the `with` block emits. Gives the 64-bit index."""
    before = builder.block
    test, body, after = (builder.append_basic_block(name) for name in ("for.test", "for.body", "for.after"))
    builder.branch(test)

    builder.position_at_end(test)
    index = builder.phi(I64)
    index.add_incoming(I64(0), before)
    builder.cbranch(builder.icmp_signed("<", index, stop), body, after)

    builder.position_at_end(body)
    yield index
    index.add_incoming(builder.add(index, I64(step), flags=["nsw"]), builder.block)  # nsw: it never overflows
    builder.branch(test)

    builder.position_at_end(after)


@helper
def address(array: Array, index: int) -> int:
    return int(np.int64(array.ctypes.data) + index * array.strides[0])


@intrinsic
def prefetch(_: Any, at: Any) -> Any:
    """Start loading the cache line at an address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], I8.as_pointer())
        for_reading, into_level_2, as_data = I32(0), I32(2), I32(1)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, into_level_2, as_data)

    return types.void(types.int64), generate


@intrinsic
def fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, "llvm.fma.f64", ir.DoubleType(), *args)

    return types.float64(types.float64, types.float64, types.float64), generate


@intrinsic
def high_product(_: Any, a: Any, b: Any) -> Any:
    """The upper half of the product of two unsigned 64-bit integers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), I64)

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def leading_zeros(_: Any, word: Any) -> Any:
    """The zero bits above the highest set bit of a 64-bit word; 64 if none is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], _ZERO_IS_DEFINED)

    return types.uint64(types.uint64), generate


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """The zero bits below the lowest set bit of a 64-bit word; 64 if none is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], _ZERO_IS_DEFINED)

    return types.uint64(types.uint64), generate


@intrinsic
def set_bits(_: Any, word: Any) -> Any:
    """The ones in a 64-bit word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.uint64(types.uint64), generate


@intrinsic
def shifted_right(_: Any, word: Any, places: Any) -> Any:
    """A 32-bit word shifted by `places` modulo 32. Numba's own shift takes 64 bits, and so twice the vector lanes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.lshr(args[0], builder.and_(args[1], I32(31)))

    return types.uint32(types.uint32, types.int32), generate


@intrinsic
def load_word(_: Any, at: Any) -> Any:
    """The eight bytes at an address. Numba's platforms are all little-endian."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], I64.as_pointer()), align=1)

    return types.uint64(types.int64), generate

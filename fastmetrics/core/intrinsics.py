"""Machine operations that Numba does not offer, for use in kernels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from fastmetrics.core.arrays import Array
from fastmetrics.core.kernel import helper, intrinsic

I8, I16, I32, I64, F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()


def call_llvm(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@helper
def address(array: Array, index: int) -> int:
    return int(np.int64(array.ctypes.data) + index * array.strides[0])


@intrinsic
def prefetch(_: Any, at: Any) -> Any:
    """Start loading the cache line at an address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.inttoptr(args[0], I8.as_pointer())
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(2), I32(1))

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
        return builder.trunc(builder.lshr(builder.mul(*(builder.zext(arg, wide) for arg in args)), wide(64)), I64)

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def load_word(_: Any, at: Any) -> Any:
    """The eight bytes at an address. Numba's platforms are all little-endian."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.inttoptr(args[0], I64.as_pointer()), align=1)

    return types.uint64(types.int64), generate

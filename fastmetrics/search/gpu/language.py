"""How Triton kernels are declared. They are launched as `kernel[grid](arguments)`."""

import inspect
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl

INTERPRETED: bool = triton.knobs.runtime.interpret  # kernels then run on the CPU, slowly, for tests

# Every launch takes one of these. A fused multiply-add rounds once where an exact score rounds twice.
FUSED = {"enable_fp_fusion": True}
UNFUSED = {"enable_fp_fusion": False}

Pointer = tl.tensor  # a contiguous tensor, or None
Block = tl.tensor  # values that one program works on side by side


def gpu_kernel(function: Callable[..., Any]) -> Any:
    """Compile once for each type of tensor and each constant, but not again for the value of an `int`."""
    parameters = inspect.signature(function).parameters.values()
    return triton.jit(function, do_not_specialize=[own.name for own in parameters if own.annotation is int])


def gpu_helper(function: Callable[..., Any]) -> Any:
    return triton.jit(function)


def programs(count: int, size: int) -> tuple[tuple[int], int]:
    """The grid that covers `count` items at `size` for each program, and that size.

    The interpreter's cost is mostly for each program, so there the size grows to take nearly all.
    """
    if INTERPRETED:
        size = min(1 << (count // 2).bit_length(), 1 << 15)
    return (-(-count // size),), size

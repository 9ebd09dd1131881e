"""The one place that decides how kernels are compiled and cached.

Numba's own `cache=True` is unsafe in three ways: it misses an edit to a callee in another file, two cold
processes can swap the machine code of different signatures, and it raises where no folder is writable.
So each signature gets a dispatcher of its own, cached under a name that digests all that it depends on.
"""

import contextlib
import functools
import hashlib
import logging
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba.core import event, types
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

# Kernels allocate nothing, so they go without reference counts, which cost an atomic operation per slice.
_POLICY = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_ARRAY = np.ndarray


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use, once per signature, to run without the GIL.

    Arguments are positional: contiguous arrays (read-only ones share the writable ones' code), scalars,
    tuples of these, and strings, which become compile-time constants.
    """
    compiled: dict[Hashable, Callable[..., R]] = {}

    @functools.wraps(function)
    def call(*args: Any) -> R:
        key = tuple(_kinds(args, []))
        if (entry := compiled.get(key)) is None:
            with global_compiler_lock:
                entry = compiled[key] = compiled.get(key) or _compile(function, tuple(map(_numba_type, args)))
        return entry(*args)

    return cast(Callable[P, R], call)


def helper[F: Callable[..., Any]](function: F) -> F:
    """A function that only kernels call. It is compiled into them."""
    return cast(F, numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_POLICY))


def shared_helper[F: Callable[..., Any]](function: F) -> F:
    """A helper that is too large to copy into each caller."""
    return cast(F, numba.njit(function, no_cpython_wrapper=True, **_POLICY))


def reordering_helper[F: Callable[..., Any]](function: F) -> F:
    """A helper whose float sums may be reordered, for code with an error bound that allows for it."""
    flags = {"reassoc", "contract", "nsz"}
    return cast(F, numba.njit(function, no_cpython_wrapper=True, fastmath=flags, **_POLICY))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function that kernels call, written as LLVM IR."""
    return cast(Callable[..., Any], numba.extending.intrinsic(prefer_literal=True)(definition))


@functools.cache
def cpu_features() -> frozenset[str]:
    """The instruction sets that kernels may use, by their LLVM names."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()
        # LLVM does not list Arm's dot product; NumPy asks the operating system.
        features += ",+dotprod" * cast(Any, np)._core._multiarray_umath.__cpu_features__.get("ASIMDDP", False)
    return frozenset(name[1:] for name in features.split(",") if name.startswith("+"))


def _kinds(args: tuple[Any, ...], kinds: list[object]) -> list[object]:
    """Add to `kinds` a cheap stand-in for the signature of `args`."""
    for value in args:
        if isinstance(value, _ARRAY):
            if not value.flags.c_contiguous:
                raise TypeError("kernels take contiguous arrays")
            kinds += value.dtype, value.ndim
        else:
            kinds.append(value if type(value) is str else type(value))
            if isinstance(value, tuple):
                _kinds(value, kinds)
    return kinds


def _numba_type(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_numba_type(item) for item in value], type(value))
    return types.literal(value) if isinstance(value, str) else numba.typeof(value)


def _compile(function: Any, signature: tuple[Any, ...]) -> Any:
    """The machine code's entry point, from the disk cache where that works."""
    context = (
        _source_digest(function.__module__.partition(".")[0]),
        sorted(cpu_features()),
        (numba.__version__, np.__version__, numba.config.CPU_NAME, numba.config.BOUNDSCHECK),
        repr(signature),
    )
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ = f"{function.__name__}_{hashlib.sha256(repr(context).encode()).hexdigest()[:24]}"
    with contextlib.suppress(Exception):
        return _loaded(twin, signature)
    with event.install_listener("numba:compile", _CompileNotice()):
        # No folder may be writable, the disk full, or an entry damaged. A real fault recurs in the last line.
        with contextlib.suppress(Exception):
            cached = numba.njit(twin, cache=True, **_POLICY)
            with contextlib.suppress(Exception):
                return cached.compile(signature)
            cached.recompile()  # empties this signature's index
            return cached.compile(signature)
        return numba.njit(twin, **_POLICY).compile(signature)


def _loaded(function: Any, signature: tuple[Any, ...]) -> Any:
    """A cached entry point. A dispatcher would first import all that Numba can compile, which doubles a small job."""
    rtsys.initialize(context := cpu_target.target_context)
    return FunctionCache(function)._load_overload(signature, context).entry_point


@functools.cache
def _source_digest(package: str) -> str:
    """A digest of every module in `package` that can contribute code or constants to a kernel."""
    root = Path(str(sys.modules[package].__file__)).parent
    sources = (path.read_bytes() for path in sorted(root.rglob("*.py")))
    return hashlib.sha256(b"".join(s for s in sources if b"core.kernel" in s or b"numba" in s)).hexdigest()


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once per process."""

    given = False

    def on_start(self, _: Any) -> None:
        if not _CompileNotice.given:
            _CompileNotice.given = True
            logging.getLogger("fastmetrics").warning(
                "fastmetrics: compiling kernels for this CPU; later runs load them from the cache."
            )

    def on_end(self, _: Any) -> None:
        pass

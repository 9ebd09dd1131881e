"""The one place that decides how kernels are compiled and cached.

Numba's own `cache=True` is unsafe in three ways: it misses an edit to a callee in another file, two cold
processes can swap the machine code of different signatures, and it raises where no folder is writable.
So each signature gets a dispatcher of its own, cached under a name that digests all that it depends on.

Private names of Numba and NumPy are imported only inside the function that needs them, and each such function
says what is lost without them. It is never a result.
"""

import contextlib
import functools
import hashlib
import logging
import os
import sys
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import llvmlite.binding
import numba
import numba.extending
import numpy as np
from numba import types

from fastmetrics.core.errors import OptionError


def _if_supported(**options: bool) -> dict[str, bool]:
    """Those of Numba's undocumented `options` that it knows. Without them, kernels compile and run more slowly."""
    try:
        from numba.core.cpu import CPUTargetOptions
    except ImportError:
        return {}
    return {name: value for name, value in options.items() if hasattr(CPUTargetOptions, name)}


# Kernels allocate nothing, so they go without reference counts (`_nrt`), which cost an atomic operation per slice.
_KERNEL_OPTIONS = {"nogil": True, "error_model": "numpy", **_if_supported(no_cfunc_wrapper=True, _nrt=False)}
_HELPER_OPTIONS = {**_KERNEL_OPTIONS, **_if_supported(no_cpython_wrapper=True)}
_ARRAY = np.ndarray  # saves a look-up for each argument of each call

# A fork waits for this lock. A child forked in mid-compilation would inherit it, and Numba's own, held for good.
_COMPILING = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_COMPILING.acquire, after_in_parent=_COMPILING.release, after_in_child=_COMPILING.release
    )


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first use, once per signature, to run without the GIL.

    Arguments are positional: contiguous arrays (read-only ones share the writable ones' code), scalars,
    tuples of these, and strings, which become compile-time constants.
    """
    compiled: dict[Hashable, Callable[..., R]] = {}

    @functools.wraps(function)
    def call(*args: Any) -> R:
        key = tuple(_kinds(args, []))
        entry = compiled.get(key)
        if entry is None:
            with _COMPILING:
                if key not in compiled:  # another thread may have been first
                    compiled[key] = _entry_point(function, tuple(map(_numba_type, args)))
            entry = compiled[key]
        return entry(*args)

    return cast(Callable[P, R], call)


def helper[F: Callable[..., Any]](function: F) -> F:
    """A function that only kernels call. It is compiled into them."""
    return cast(F, numba.njit(function, forceinline=True, **_HELPER_OPTIONS))


def shared_helper[F: Callable[..., Any]](function: F) -> F:
    """A helper that is too large to copy into each caller."""
    return cast(F, numba.njit(function, **_HELPER_OPTIONS))


def reordering_helper[F: Callable[..., Any]](function: F) -> F:
    """A helper whose float sums may be reordered, for code with an error bound that allows for it."""
    flags = {"reassoc", "contract", "nsz"}
    return cast(F, numba.njit(function, fastmath=flags, **_HELPER_OPTIONS))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function that kernels call, written as LLVM IR."""
    return cast(Callable[..., Any], numba.extending.intrinsic(prefer_literal=True)(definition))


@functools.cache
def cpu_features() -> frozenset[str]:
    """The instruction sets that kernels may use, by their LLVM names."""
    chosen = numba.config.CPU_FEATURES  # such as "+avx2,-avx512f"
    if chosen is not None:
        return frozenset(name[1:] for name in chosen.split(",") if name.startswith("+"))
    features = set[str]()
    with contextlib.suppress(RuntimeError):  # LLVM cannot tell on every platform
        features = {name for name, present in llvmlite.binding.get_host_cpu_features().items() if present}
    if not numba.config.ENABLE_AVX:
        features = {name for name in features if not name.startswith("avx")}
    if _has_arm_dot_product():
        features.add("dotprod")
    return frozenset(features)


def _has_arm_dot_product() -> bool:
    """LLVM does not list this feature, but NumPy asks the operating system. Without it, Arm's search is slower.

    NumPy's public lists name only the features that its own build has code for.
    """
    try:
        from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]
    except ImportError:
        return False
    return bool(__cpu_features__.get("ASIMDDP"))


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


def _entry_point(function: Any, signature: tuple[Any, ...]) -> Any:
    """The machine code for one signature, from the disk cache where that works."""
    if numba.config.DISABLE_JIT:
        raise OptionError("NUMBA_DISABLE_JIT is set, but these kernels run only when compiled. Unset it.")
    dependencies = (
        _source_digest(function.__module__.partition(".")[0]),
        sorted(cpu_features()),
        (numba.__version__, np.__version__, numba.config.CPU_NAME, numba.config.BOUNDSCHECK),
        _HELPER_OPTIONS,
        repr(signature),
    )
    # Numba names a cache file after the function.
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{hashlib.sha256(repr(dependencies).encode()).hexdigest()[:24]}"
    with contextlib.suppress(Exception):
        return _load_quickly(renamed, signature)
    with _notice_of_compiling():
        return _load_or_compile(renamed, signature)


def _load_quickly(function: Any, signature: tuple[Any, ...]) -> Any:
    """A cached entry point. Raises if there is none, or if Numba lacks one of these names.

    A dispatcher loads the same code, but first imports all that Numba can compile, which doubles a small job.
    It also compiles anew where the cache has become read-only.
    """
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    with global_compiler_lock:  # the caller's other threads may be using Numba too
        context = cpu_target.target_context
        rtsys.initialize(context)
        found = (cache(function)._load_overload(signature, context) for cache in _readable_caches())
        return next(filter(None, found)).entry_point


@functools.cache
def _readable_caches() -> list[Any]:
    """A class of cache for each folder that Numba may have written to. Its own passes over those that are read-only."""
    from numba.core.caching import (
        CompileResultCacheImpl,
        FunctionCache,
        InTreeCacheLocator,
        UserProvidedCacheLocator,
        UserWideCacheLocator,
    )

    caches = []
    for place in (UserProvidedCacheLocator, InTreeCacheLocator, UserWideCacheLocator):
        locator = type("ReadOnly", (place,), {"ensure_cache_path": lambda self: None})
        files = type("Files", (CompileResultCacheImpl,), {"_locator_classes": [locator]})
        caches.append(type("Cache", (FunctionCache,), {"_impl_class": files}))
    return caches if numba.config.CACHE_DIR else caches[1:]


def _load_or_compile(function: Any, signature: tuple[Any, ...]) -> Any:
    # No folder may be writable, the disk full, or an entry damaged. A real fault recurs in the last line.
    with contextlib.suppress(Exception):
        dispatcher = numba.njit(function, cache=True, **_KERNEL_OPTIONS)
        with contextlib.suppress(Exception):
            return dispatcher.compile(signature)
        dispatcher.recompile()  # empties this signature's index
        return dispatcher.compile(signature)
    return numba.njit(function, **_KERNEL_OPTIONS).compile(signature)


@functools.cache
def _source_digest(package: str) -> str:
    """A digest of every module in `package` that can contribute code or constants to a kernel."""
    root = Path(str(sys.modules[package].__file__)).parent
    sources = (path.read_bytes() for path in sorted(root.rglob("*.py")))
    return hashlib.sha256(b"".join(s for s in sources if b"core.kernel" in s or b"numba" in s)).hexdigest()


def _notice_of_compiling() -> contextlib.AbstractContextManager[Any]:
    """While this is open, compiling explains its pause. Without Numba's events, it is silent."""
    try:
        from numba.core.event import Listener, install_listener
    except ImportError:
        return contextlib.nullcontext()

    class Notice(Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            _explain_pause()

        def on_end(self, _: Any) -> None:
            pass

    return cast(contextlib.AbstractContextManager[Any], install_listener("numba:compile", Notice()))


@functools.cache  # once per process
def _explain_pause() -> None:
    logging.getLogger("fastmetrics").warning(
        "fastmetrics: compiling kernels for this CPU; later runs load them from the cache."
    )

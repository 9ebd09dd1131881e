"""How many cores and how much memory this process may use."""

import contextlib
import functools
import math
import os
import re
import sys
from pathlib import Path

from fastmetrics.core.errors import OptionError

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    cpu_limit = _cgroup_limit("cpu.max")
    if not cpu_limit:
        return cores
    quota, period = cpu_limit
    return min(cores, math.ceil(quota / period))


@functools.cache
def usable_memory() -> int:
    if sys.platform == "win32":
        return 8 * 10**9
    import resource

    limits = [
        os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        resource.getrlimit(resource.RLIMIT_AS)[0],
        *_cgroup_limit("memory.max"),
        *_cgroup_limit("memory/memory.limit_in_bytes"),
    ]
    return min(limit for limit in limits if limit > 0)


@functools.cache
def _cgroup_limit(name: str) -> list[int]:
    """The numbers in a container's limit file; none if it is absent or says "max"."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    return []


def parse_size(size: int | str) -> int:
    """Bytes in a size such as 500000, "500MB" or "1.5 GiB"."""
    match = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match or not float(match[1]):
        raise OptionError(f"memory: {size!r} is not a size. Write it like '500MB' or '2GB'.")
    amount, prefix, binary = match.groups()
    base = 1024 if binary else 1000
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return math.ceil(float(amount) * math.pow(base, power))

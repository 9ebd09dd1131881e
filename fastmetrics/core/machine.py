"""How many cores and how much memory this process may use."""

import contextlib
import functools
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from fastmetrics.core.errors import OptionError

_PROCESS = Path("/proc/self")
_MEMORY_LIMITS = "memory.max", "memory.high", "memory.limit_in_bytes"  # the last is of cgroup v1


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_core_quotas()])


@functools.cache
def usable_memory() -> int:
    if sys.platform == "win32":
        import psutil

        return int(psutil.virtual_memory().total)
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    limits += [limit for group in _cgroups() for name in _MEMORY_LIMITS for limit in _numbers(group / name)]
    return min(limit for limit in limits if limit > 0)


@functools.cache
def _core_quotas() -> list[int]:
    quotas = []
    for group in _cgroups():
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period] if quota > 0:
                quotas.append(math.ceil(quota / period))
    return quotas


def _cgroups() -> Iterator[Path]:
    """The folders of this process's control groups and of all above them, since each one's limit holds."""
    memberships = [line.split(":", 2) for line in _lines(_PROCESS / "cgroup")]
    for mount in _lines(_PROCESS / "mountinfo"):
        _, _, _, root, mount_point, *_, kind, _, options = mount.split(" ")
        for _, controllers, group in memberships:
            is_version_1 = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
            is_version_2 = kind == "cgroup2" and not controllers
            if is_version_1 or is_version_2:
                own = PurePosixPath(group)
                inner = own.relative_to(root) if own.is_relative_to(root) else PurePosixPath()
                yield from (Path(mount_point, level) for level in (inner, *inner.parents))


def _lines(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return [os.fsdecode(line) for line in path.read_bytes().splitlines()]
    return []


def _numbers(path: Path) -> list[int]:
    """Those in a limit's file; none if it is absent or says "max"."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for word in path.read_bytes().split()]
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

"""Limits as schedulers set them, on a mock of /proc and /sys."""

import os
import sys

import psutil
import pytest

from fastmetrics.core import machine


@pytest.fixture
def limits(tmp_path, monkeypatch):
    def forget():
        machine.usable_memory.cache_clear()
        machine._core_quotas.cache_clear()

    def read(groups, mounts, files):
        lines = [
            f"30 24 0:26 {root} {tmp_path}/{point} rw shared:4 - {kind} cgroup {options}"
            for root, point, kind, options in mounts
        ]
        for name, text in {"cgroup": groups, "mountinfo": "\n".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        forget()
        return machine.usable_cores(), machine.usable_memory()

    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    yield read
    forget()


def test_version_2_under_slurm(limits):
    files = {
        "v2/slurm/cpu.max": "800000 100000",
        "v2/slurm/job_7/cpu.max": "250000 100000",
        "v2/slurm/job_7/memory.max": "3000",
        "v2/slurm/job_7/step_0/memory.max": "max",
        "v2/slurm/job_7/step_0/cpu.max": "max 100000",
        "v2/slurm/job_8/memory.max": "1000",
    }
    assert limits("0::/slurm/job_7/step_0", [("/", "v2", "cgroup2", "rw")], files) == (3, 3000)


def test_version_1_has_a_tree_for_each_controller(limits):
    mounts = [("/", "memory", "cgroup", "rw,memory"), ("/", "cpu", "cgroup", "rw,cpu,cpuacct")]
    files = {
        "memory/a/memory.limit_in_bytes": "5000",
        "memory/a/b/memory.limit_in_bytes": "9223372036854771712",
        "memory/c/memory.limit_in_bytes": "1000",
        "cpu/cpu.cfs_quota_us": "-1",
        "cpu/cpu.cfs_period_us": "100000",
        "cpu/c/cpu.cfs_quota_us": "400000",
        "cpu/c/cpu.cfs_period_us": "100000",
    }
    assert limits("4:memory:/a/b\n3:cpu,cpuacct:/c\n0::/", mounts, files) == (4, 5000)


def test_a_container_has_its_own_group_mounted(limits):
    mounts = [("/docker/ab", "memory", "cgroup", "rw,memory")]
    assert limits("4:memory:/docker/ab", mounts, {"memory/memory.limit_in_bytes": "7000"}) == (64, 7000)


def test_windows(limits, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert limits("0::/", [("/", "none", "tmpfs", "rw")], {})[1] == psutil.virtual_memory().total

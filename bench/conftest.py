"""Each benchmark times fastmetrics and its peers in one run, and checks that they agree."""

import subprocess
import sys
import time

import pytest
from threadpoolctl import threadpool_info

ROWS = []


def best_time(function):
    """The result and the best time of as many calls as fit in a second or two."""
    times, result = [], None
    while sum(times) < 1.5 and len(times) < 2000:
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
    return result, min(times)


@pytest.fixture
def race(benchmark, request):
    """`race(ours, peer=function, ...)`: every function must return the same figures."""

    def run(ours, *, tolerance=1e-9, **peers):
        ours()  # compiles
        started = time.perf_counter()
        ours()
        once = time.perf_counter() - started
        expected = benchmark.pedantic(ours, rounds=min(max(int(1 / once), 2), 2000))
        seconds = {}
        for name, peer in peers.items():
            result, seconds[name] = best_time(peer)
            assert result == pytest.approx(expected, abs=tolerance), name
        benchmark.extra_info.update(seconds)
        own, fastest = benchmark.stats["min"], min(seconds, key=seconds.get)
        ratio = f"{seconds[fastest] / own:.1f}×"
        ROWS.append([request.node.name[5:], f"{own:.3g} s", f"{fastest} {seconds[fastest]:.3g} s", ratio])

    return run


@pytest.fixture
def peak(request):
    """`peak(script)` runs Python code in a fresh process, and records its time and peak resident memory."""

    def run(script, label=""):
        report = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
        started = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", script + report], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        *output, kilobytes = done.stdout.splitlines()
        seconds, memory = time.perf_counter() - started, f"peak {int(kilobytes) * 1024 / 1e6:.0f} MB"
        ROWS.append([f"{request.node.name[5:]} {label}".strip(), f"{seconds:.3g} s, {memory}", "", ""])
        return output

    return run


def pytest_terminal_summary(terminalreporter):
    for pool in threadpool_info():
        terminalreporter.line(
            f"{pool['prefix']} {pool['version']}: {pool.get('architecture')}, {pool['num_threads']} threads"
        )
    for row in (["Job", "fastmetrics", "Fastest peer", "Ratio"], ["---"] * 4, *ROWS):
        terminalreporter.line(f"| {' | '.join(row)} |")

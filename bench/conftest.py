"""Each benchmark times fastmetrics and its peers in one run, and checks that they agree."""

import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info

ROWS = []
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"


def best_time(function, seconds=1.5):
    """The result and the best time of as many calls as fit in `seconds`."""
    times, result = [], None
    while sum(times) < seconds and len(times) < 2000:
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
        ROWS.append([job_name(request), f"{own:.3g} s", f"{fastest} {seconds[fastest]:.3g} s", ratio])

    return run


@pytest.fixture
def cost(benchmark, request):
    """`cost(plain, fuller)` records what a feature adds to our own time."""

    def run(plain, fuller):
        fuller()  # compiles
        without = min(best_time(plain)[1] for _ in range(2))
        result = benchmark.pedantic(fuller, rounds=2)
        seconds = benchmark.stats["min"]
        ROWS.append([job_name(request), f"{without:.3g} s", f"{seconds:.3g} s", f"{seconds / without:.3g}×"])
        return result

    return run


def in_a_process(script):
    """The lines that Python code prints in a fresh process, its time, and its peak resident memory in MB."""
    report = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", script + report], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    *output, kilobytes = done.stdout.splitlines()
    return output, time.perf_counter() - started, int(kilobytes) * 1024 / 1e6


def command(*words):
    """Code that runs the command line as its script does."""
    return f"import sys; from fastmetrics.cli.main import main; sys.argv[1:] = {list(words)}; sys.exit = bool; main()"


@pytest.fixture
def peak(request):
    """`peak(script)` records the time and memory of a fresh process."""

    def run(script, label=""):
        output, seconds, memory = in_a_process(script)
        ROWS.append([f"{job_name(request)} {label}".strip(), f"{seconds:.3g} s", f"{memory:.0f} MB"])
        return output

    return run


def job_name(request):
    return request.node.name[5:].replace("_", " ").replace("[", ", ").removesuffix("]")


def pytest_terminal_summary(terminalreporter, config):
    for pool in threadpool_info():
        terminalreporter.line(
            f"{pool['prefix']} {pool['version']}: {pool.get('architecture')}, {pool['num_threads']} threads"
        )
    cells = {name: " | ".join(figures) for name, *figures in ROWS}
    for name, figures in cells.items():
        terminalreporter.line(f"| {name} | {figures} |")
    if config.getoption("--write-page"):
        write_rows(cells)


def write_rows(cells):
    """A row of the page has its words, and then its job's name in a comment. New rows go at the end."""

    def renewed(row):
        return f"{row[1]} | {cells.pop(row[2])} |" if row[2] in cells else row[0]

    text = re.sub(r"(?m)^(\|[^|]*<!-- (.*?) -->) \|.*$", renewed, PAGE.read_text("utf-8"))
    added = [f"| {name} <!-- {name} --> | {figures} |\n" for name, figures in cells.items()]
    PAGE.write_text("".join([text, *added]), "utf-8")


def pytest_addoption(parser):
    parser.addoption("--write-page", action="store_true", help="Put the figures in docs/benchmarks.md.")

"""The three faults of Numba's own cache, and more."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastmetrics.core.kernel import kernel

pytestmark = pytest.mark.slow

CALLEE = "from fastmetrics.core.kernel import helper\n@helper\ndef factor():\n    return {}\n"
CALLER = """from fastmetrics.core.kernel import kernel
from toy.callee import factor
@kernel
def scaled(values):
    return values[0] * factor()
"""


@pytest.fixture
def toy(tmp_path, python):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").write_text(CALLER)
    (tmp_path / "toy/callee.py").write_text(CALLEE.format(2))

    def run(dtype="int64", **env):
        script = f"import numpy, toy; print(int(toy.scaled(numpy.array([3], '{dtype}'))))"
        done = python("-Bc", script, cwd=tmp_path, **{"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | env)
        return int(done.stdout), "compiling" in done.stderr

    return run


def test_compiles_once_until_a_callee_changes(toy, tmp_path):
    assert [toy(), toy()] == [(6, True), (6, False)]
    (tmp_path / "toy/callee.py").write_text(CALLEE.format(5))
    assert toy() == (15, True)


def test_loading_a_kernel_leaves_the_compiler_unimported(toy, python, tmp_path):
    toy()
    script = "import numpy, sys, toy; toy.scaled(numpy.array([3])); print('numba.np.linalg' in sys.modules)"
    assert python("-Bc", script, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")).stdout.strip() == "False"


def test_signatures_never_share_a_cache_file(toy, tmp_path):
    dtypes = ["int64", "float32", "float64"]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(toy, dtypes)) == [(6, True)] * 3
    assert len(list(tmp_path.rglob("*.nbi"))) == len(list(tmp_path.rglob("*.1.nbc"))) == 3
    assert [toy(dtype) for dtype in dtypes] == [(6, False)] * 3


def test_no_writable_folder(toy, tmp_path):
    (blocker := tmp_path / "toy/__pycache__").touch()  # a file where a folder must go stops even root
    assert toy(**dict.fromkeys(["NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"], str(blocker))) == (6, True)
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_damaged_cache_heals(toy, tmp_path):
    toy()
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:20])
    assert [toy(), toy()] == [(6, True), (6, False)]


def test_arrays_may_be_read_only_but_not_strided():
    last = kernel(lambda values: values[-1])
    assert last(np.frombuffer(b"abc", np.uint8)) == ord("c")
    with pytest.raises(TypeError, match="contiguous"):
        last(np.arange(4)[::2])


HIDE = """
import builtins, os

def guarded(name, globals=None, locals=None, fromlist=(), level=0, real=builtins.__import__):
    if (globals or {}).get("__name__", "").startswith("fastmetrics"):
        for item in fromlist or [""]:
            if f"{name}.{item}".startswith(tuple(os.environ["HIDDEN"].split())):
                print("hid", name)
                raise ImportError(name)
    return real(name, globals, locals, fromlist, level)

builtins.__import__ = guarded
"""


@pytest.mark.parametrize(
    "hidden",
    [
        *(f"numba.core.{name}." for name in ("caching", "compiler_lock", "cpu", "event", "registry", "runtime")),
        "numpy._core._multiarray_umath.",
    ],
)
def test_a_private_name_may_go(toy, python, tmp_path, hidden):
    script = HIDE + "import numpy, toy; print(toy.scaled(numpy.array([3])))"
    env = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "HIDDEN": hidden}
    cold, warm = (python("-Bc", script, cwd=tmp_path, **env) for _ in range(2))
    assert "hid" in cold.stdout
    assert cold.stdout.split()[-1] == warm.stdout.split()[-1] == "6"
    assert ("compiling" in cold.stderr) == ("event" not in hidden)
    assert "compiling" not in warm.stderr


def test_the_private_loader_may_go(toy, python, tmp_path):
    toy()
    script = """import numba.core.caching, numpy, toy
numba.core.caching.FunctionCache = object  # a dispatcher has imported the real one already
print(toy.scaled(numpy.array([3])))"""
    done = python("-Bc", script, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert (done.stdout.strip(), done.stderr) == ("6", "")


def test_real_kernels_need_no_private_name(python, tmp_path):
    (tmp_path / "a.json").write_text('[{"score": 0.12345678901234567}]')
    script = """
import numpy as np
from fastmetrics.io.files import InputFile
from fastmetrics.io.json import columns, stream
from fastmetrics.search import exact, tiles

with stream.open_json(InputFile("a.json"), "utf-8", 1) as opened:
    [scanned] = opened.records({"score": columns.Field(["score"])})
norms = np.empty(1)
exact.measure_norms(np.ones((1, 25)), norms)
print(scanned.columns["score"][0], norms[0])
"""
    hidden = "numba.core. numba.cpython. numba.np. numba.misc. numpy._core._multiarray_umath."
    done = python("-c", HIDE + script, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"), HIDDEN=hidden)
    assert list(map(float, done.stdout.split()[-2:])) == [0.12345678901234567, 5]


def test_cpu_features_follow_numbas_settings(python, monkeypatch):
    def features(**env):
        return python("-c", "from fastmetrics.core.kernel import cpu_features; print(*cpu_features())", **env).stdout

    monkeypatch.delenv("NUMBA_CPU_FEATURES", raising=False)
    assert features(NUMBA_CPU_FEATURES="+sse2,-avx2").split() == ["sse2"]
    without_avx = {name for name in features().split() if not name.startswith("avx")}
    assert set(features(NUMBA_ENABLE_AVX="0").split()) == without_avx


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_compilation_can_compile(toy, python, tmp_path):
    script = """import os, signal, threading, numpy, toy
from numba.core import event

class Started(event.Listener):
    on_start = on_end = lambda self, _: started.set()

started = threading.Event()
event.register("numba:compile", Started())
threading.Thread(target=toy.scaled, args=[numpy.array([3])]).start()
started.wait()
if not os.fork():
    signal.alarm(100)
    os._exit(int(toy.scaled(numpy.array([3.0]))))
print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert python("-Bc", script, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache")).stdout.strip() == "6"


@pytest.mark.parametrize("moved", [True, False])
def test_a_cache_that_has_become_read_only_is_used(toy, python, tmp_path, moved):
    env = {"NUMBA_CACHE_DIR": str(tmp_path / "cache") if moved else ""}
    assert toy(**env) == (6, True)
    script = """import sys, numpy, toy

def read_only(event, args):  # permissions would not stop root
    if event == "os.mkdir" or (event == "open" and args[2] & 3):
        raise OSError(30, "Read-only file system")

sys.addaudithook(read_only)
print(toy.scaled(numpy.array([3])))"""
    done = python("-Bc", script, cwd=tmp_path, **env)
    assert (done.stdout.strip(), done.stderr) == ("6", "")


def test_without_the_compiler(python, tmp_path):
    (tmp_path / "a.csv").write_text("label,score\n0,0.1\n1,0.9\n")
    done = python("-m", "fastmetrics", "classification", tmp_path / "a.csv", code=2, NUMBA_DISABLE_JIT="1")
    assert "NUMBA_DISABLE_JIT is set" in done.stderr

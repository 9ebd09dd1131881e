"""The three faults of Numba's own cache, and more."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastmetrics.core.kernel import kernel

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

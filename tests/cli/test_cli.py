import os
import pty
import signal
import subprocess
import sys

import pytest


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "g.csv").write_text("identity,embedding\n007,1 0\n7,0 1\n")
    (tmp_path / "p.csv").write_text("who,embedding\n007,1 0.1\n7,1 0.2\n")
    return "identification", tmp_path / "g.csv", tmp_path / "p.csv", "--identity=identity", "--identity=who"


def test_tables_json_and_files(cli, inputs, tmp_path):
    assert "0.5000" in cli(*inputs, "--out", tmp_path / "out")
    assert (tmp_path / "out/cmc.parquet").exists()
    assert cli(*inputs, "--rank=1", "--rank=2", "--json")["metrics"] == {"rank@1": 0.5, "rank@2": 1}


def test_exit_codes(cli, inputs):
    assert "rank" in cli(*inputs, "--rank=0", code=2)
    assert "--rnak" in cli(*inputs, "--rnak=1", code=2)
    assert "p.csv has no column 'identity'" in cli(*inputs[:3], code=3)


def test_tools(cli):
    assert "rank@1" in cli("demo", "--gallery=3000", "--probes=50", "--width=16")
    assert "float32" in cli("info")


@pytest.mark.slow
def test_nothing_compiles_after_warmup(python, inputs):
    python("-m", "fastmetrics", "warmup")
    assert python("-m", "fastmetrics", *inputs).stderr == ""


def test_imports_stay_light(python, inputs):
    def imported(*args):
        lines = python("-Ximporttime", "-m", "fastmetrics", *args).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    assert not imported("identification", "--help") & {"numba", "pyarrow", "numpy"}
    assert "pandas" not in imported(*inputs, "--by=who")


def test_progress_on_a_terminal_and_ctrl_c():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "fastmetrics", "demo", "--gallery=1000000000", "--probes=100"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        try:
            shown = b""
            while b" rows" not in shown:
                shown += os.read(ours, 1000)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
            os.close(ours)

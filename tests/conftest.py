import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fastmetrics.search.screens import available_screens


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets with known answers."""
    if not os.environ.get("FASTMETRICS_DATA"):
        pytest.skip("FASTMETRICS_DATA is not set")
    return Path(os.environ["FASTMETRICS_DATA"])


@pytest.fixture(params=available_screens())
def screen(request, monkeypatch):
    monkeypatch.setenv("FASTMETRICS_SCREEN", request.param)
    return request.param


@pytest.fixture
def python():
    """Run a fresh interpreter."""

    def run(*args, code=0, cwd=None, **env):
        command = [sys.executable, *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=os.environ | env, timeout=300)
        assert done.returncode == code, done.stderr or done.stdout
        return done

    return run


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process. Gives its output, parsed if JSON; or its error, if one is expected."""
    from fastmetrics.cli.main import main

    def run(*args, code=0):
        monkeypatch.setattr(sys, "argv", ["fastmetrics", *map(str, args)])
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert stopped.value.code == code, err
        assert "Traceback" not in err
        if code:
            return err or out
        return json.loads(out, parse_constant=pytest.fail) if "--json" in args else out

    return run

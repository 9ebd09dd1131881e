"""Running something in processes that are killed outright, again and again."""

import multiprocessing
import os
import pickle
import signal
import tempfile

from fastmetrics.engine.checkpoint import Checkpoint
from fastmetrics.io import binary, small_batches
from fastmetrics.search.devices import Cpu


def in_small_steps(monkeypatch, rows):
    monkeypatch.setattr(binary, "rows_per_batch", lambda *_: rows)
    monkeypatch.setattr(small_batches, "_SMALL_ROWS", 0)
    monkeypatch.setattr(Cpu, "tile_rows", rows)


def killed(run, saves):
    """What `run` returns; or None, if it gets past `saves` checkpoints. It is then killed while writing the next."""

    def child():
        save, replace, saved = Checkpoint._save, os.replace, []

        def counted(checkpoint, values):
            if len(saved) == saves:
                os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
            save(checkpoint, values)
            os.replace = replace
            saved.append(True)

        Checkpoint._save = counted
        pickle.dump(run(), result)
        result.flush()

    with tempfile.TemporaryFile() as result:
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(120)
        assert process.exitcode in (0, -signal.SIGKILL)
        result.seek(0)
        return None if process.exitcode else pickle.load(result)


def killed_until_done(run, saves):
    """The result, and how many processes were killed. Only runs that go on from their checkpoints can ever end."""
    for kills in range(40):
        if (result := killed(run, saves)) is not None:
            return result, kills
    raise AssertionError("the run gets no further")

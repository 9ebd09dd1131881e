"""A progress bar on standard error, for runs that are long enough and on a terminal."""

import sys
import time
from typing import Any, Self

_QUIET_SECONDS = 0.3


class Progress:
    def __init__(self, label: str, *, enabled: bool) -> None:
        self._label = label
        self._enabled = enabled and sys.stderr is not None and sys.stderr.isatty()
        self._started = time.monotonic()
        self._rows = 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, rows: int, done: float | None) -> None:
        """Count `rows` more; `done` is the share of the whole input read so far, where that is known."""
        self._rows += rows
        if self._enabled and time.monotonic() - self._started > _QUIET_SECONDS:
            self._bar = self._bar or self._open()
            self._bar.update(0, total=None if done is None else 1, completed=done or 0, rows=self._rows)

    def _open(self) -> Any:
        from rich import console, progress

        bar = progress.Progress(
            self._label,
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            "{task.fields[rows]:,} rows",
            progress.TimeRemainingColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bar.add_task(self._label, total=None, rows=0)
        bar.start()
        return bar

"""Spreading an input over a Dask cluster. Workers read their own files; only descriptors and states travel."""

import dataclasses
import itertools
import threading
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.engine.inputs import Input
from fastmetrics.io.files import InputFile
from fastmetrics.io.listing import files_of
from fastmetrics.io.row_groups import row_groups

_TASKS_TO_GROW_ON = 64
_PIECE_BYTES = 1 << 30  # so that workers who join a long job find a share of it

type Future = Any
"""A result that stays on a worker. Dask makes it again if that worker is lost."""


class Cluster:
    """The user's client; or one of our own to an address, which closes when nothing refers to this any more."""

    def __init__(self, given: Any) -> None:
        if not hasattr(given, "submit"):
            try:
                from distributed import Client
            except ImportError:
                fix = 'In a checkout of fastmetrics, run: pip install ".[cluster]"'
                raise InputError(f"A cluster needs Dask. {fix}") from None
            given = Client(given, set_as_default=False)
            weakref.finalize(self, _close, given)
        self._client = given

    @property
    def client(self) -> Any:
        if self._client.status.startswith("clos"):
            raise InputError("cluster: its client is closed. Keep it open until the last `compute` or `save`.")
        return self._client

    @property
    def slots(self) -> int:
        """How many tasks to cut a job into: one for each thread, and more if they may bring workers."""
        threads: int = sum(self.client.nthreads().values())
        return max(threads, _TASKS_TO_GROW_ON) if self._may_grow() else threads or 1

    def _may_grow(self) -> bool:
        """Whether it has no worker yet, has asked for more, or adapts. By its address, only the first can be told."""
        workers = len(self.client.nthreads())
        manager = self.client.cluster
        adaptive = getattr(manager, "_adaptive", None)
        adapts = getattr(adaptive, "periodic_callback", None) is not None
        return not workers or len(getattr(manager, "plan", ())) > workers or adapts

    def submit(self, function: Callable[..., object], *args: Any) -> Future:
        return self.client.submit(function, *args, pure=False)

    def spread(self, work: Callable[..., object], common: object, jobs: Iterable[Iterable[Any]]) -> list[Future]:
        """`work(common, *job)` for each job, dealt out in turn. Left alone, Dask would queue all beside `common`."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = self.submit(_same, common)  # unlike scattered data, a task can be made again
        places: list[Any] = [[worker] for worker, threads in self.client.nthreads().items() for _ in range(threads)]
        if self._may_grow():
            places = []
        return [
            self.client.submit(work, shared, *job, pure=False, workers=place, allow_other_workers=bool(place))
            for job, place in zip(jobs, itertools.cycle(places or [None]))
        ]

    def tree[T](
        self, work: Callable[[Any, Any], T], join: Callable[[T, T], T], common: Any, pieces: Sequence[Any]
    ) -> T:
        """`work(common, piece)` for every piece, joined pairwise in order."""
        futures = self.spread(work, common, zip(pieces))
        while len(futures) > 1:
            pairs = (futures[i : i + 2] for i in range(0, len(futures), 2))
            futures = [self.submit(join, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
        result: T = self.results(futures)[0]
        return result

    def results(self, futures: list[Future]) -> list[Any]:
        """The futures are spent. The client would keep a failure's traceback, and through it ourselves, for good."""
        try:
            return list(self.client.gather(futures))
        finally:
            for future in futures:
                future.release()


def _close(client: Any) -> None:
    if client.asynchronous:  # garbage is being collected on the client's own thread, which cannot wait for itself
        threading.Thread(target=client.close).start()
    else:
        client.close()


def _same[T](value: T) -> T:
    return value


def worker_settings() -> dict[str, Any]:
    """A task has the one thread that Dask runs it on, and that thread's share of the worker's memory."""
    from distributed import get_worker

    worker = get_worker()
    limit = worker.memory_manager.memory_limit
    return {"threads": 1, "progress": False, "memory": limit // 4 // worker.state.nthreads if limit else None}


def divided(given: Input, count: int, most_bytes: int = _PIECE_BYTES) -> list[Input]:
    """`given` as about `count` consecutive pieces of equal size, cut between files or Parquet's row groups.

    There are more pieces where those would pass `most_bytes`.
    """
    files = files_of(given.source)
    if files is None or given.labels is not None:
        raise OptionError(
            "cluster: workers read for themselves, so the input must be files that hold their own labels."
        )
    by_row_group = len(files) < 8 * count
    units = [unit for file in files for unit in _units(file, by_row_group=by_row_group)]
    sizes = np.array([unit.size + 1 for unit in units])
    count = max(count, sizes.sum() // most_bytes)
    middles = sizes.cumsum() - sizes / 2
    pieces: dict[float, list[InputFile]] = defaultdict(list)
    for unit, piece in zip(units, middles * count // sizes.sum(), strict=True):
        pieces[piece].append(unit.file)
    return [given._replace(source=_rejoined(piece)) for piece in pieces.values()]


class _Unit(NamedTuple):
    """The least that a worker reads."""

    file: InputFile
    size: int


def _units(file: InputFile, *, by_row_group: bool) -> list[_Unit]:
    groups = row_groups(file) if by_row_group else []
    if not groups:
        return [_Unit(file, file.size())]
    return [_Unit(dataclasses.replace(file, row_groups=range(i, i + 1)), group.size) for i, group in enumerate(groups)]


def _rejoined(units: list[InputFile]) -> list[InputFile]:
    """One descriptor for each file."""
    files = []
    for _, group in itertools.groupby(units, lambda unit: unit.location):
        parts = list(group)
        first, last = parts[0].row_groups, parts[-1].row_groups
        files.append(InputFile(parts[0].location, range(first.start, last.stop) if first and last else None).pinned())
    return files

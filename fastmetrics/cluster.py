"""Spreading an input over a Dask cluster. Workers read their own files; only descriptors and states travel."""

import dataclasses
import itertools
import math
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.options import Source
from fastmetrics.io.files import InputFile, format_of, reading
from fastmetrics.io.listing import files_of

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
        """How many tasks can run at once. A cluster that is still starting counts as one."""
        return max(sum(self.client.nthreads().values()), 1)

    def submit(self, function: Callable[..., object], *args: Any) -> Future:
        return self.client.submit(function, *args, pure=False)

    def spread(self, work: Callable[..., object], common: object, jobs: Iterable[Iterable[Any]]) -> list[Future]:
        """`work(common, *job)` for each job, dealt out in turn. Left alone, Dask would queue all beside `common`."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = self.submit(_same, common)  # unlike scattered data, a task can be made again
        places: list[Any] = [[worker] for worker, threads in self.client.nthreads().items() for _ in range(threads)]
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


def unwrapped(stream: Source) -> Source:
    """A task may wrap its source in a named tuple, as the field `source`."""
    return stream.source if isinstance(stream, tuple) and hasattr(stream, "source") else stream


def divided(stream: Source, count: int, most_bytes: float = math.inf) -> list[Source]:
    """`stream` as about `count` consecutive pieces of equal size, cut between files or Parquet's row groups.

    There are more pieces where those would pass `most_bytes`. A wrapped source gives wrapped pieces.
    """
    wrapped = unwrapped(stream) is not stream
    files = files_of(unwrapped(stream))
    if files is None or getattr(stream, "labels", None) is not None:
        raise OptionError(
            "cluster: workers read for themselves, so the input must be files that hold their own labels."
        )
    few = len(files) < 8 * count
    units = [unit for file in files for unit in (_row_groups(file) if few else [(file, file.size())])]
    sizes = np.array([size + 1 for _, size in units])
    owners = (sizes.cumsum() - sizes / 2) * max(count, sizes.sum() // most_bytes) // sizes.sum()
    pieces = [
        _rejoined([file for (file, _), _ in own])
        for _, own in itertools.groupby(zip(units, owners, strict=True), lambda u: u[1])
    ]
    return [stream._replace(source=piece) for piece in pieces] if wrapped else pieces


def _row_groups(file: InputFile) -> list[tuple[InputFile, int]]:
    import pyarrow.parquet as pq

    if format_of(file) not in (".parquet", ".pq"):
        return [(file, file.size())]
    with reading(file), file.open() as opened:
        about = pq.read_metadata(opened)
    groups = [
        (dataclasses.replace(file, row_groups=range(i, i + 1)), about.row_group(i).total_byte_size)
        for i in range(about.num_row_groups)
    ]
    return groups or [(file, 0)]


def _rejoined(units: list[InputFile]) -> list[InputFile]:
    """One descriptor for each file."""
    files = []
    for _, group in itertools.groupby(units, lambda unit: unit.location):
        own = list(group)
        first, last = own[0].row_groups, own[-1].row_groups
        files.append(InputFile(own[0].location, range(first.start, last.stop) if first and last else None).pinned())
    return files

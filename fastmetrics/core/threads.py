"""Parallelism: plain threads around kernels that release the GIL.

A pool lives only as long as one call, so nothing is left for a fork to break or for two callers to share.
"""

import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def ordered_map(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Yield `function(item)` in order, drawing only a few items ahead, on the calling thread."""
    items = iter(items)
    head = list(itertools.islice(items, 2 if threads > 1 else 0))
    if len(head) < 2:
        yield from map(function, itertools.chain(head, items))
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="fastmetrics")
    try:
        running: deque[Future[R]] = deque(pool.submit(function, item) for item in head)
        head.clear()
        for item in items:
            running.append(pool.submit(function, item))
            while running and (len(running) > 2 * threads or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _SerialBlas:
    """Holds BLAS to one thread while any of ours is inside it. The setting is global, so users are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @functools.cached_property
    def _controller(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()

    def forget_users(self) -> None:
        self._lock, self._users = threading.Lock(), 0


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_users)

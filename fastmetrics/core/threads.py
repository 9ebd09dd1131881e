"""Parallelism: plain threads around kernels that release the GIL.

A pool lives only as long as one call, so nothing is left for a fork to break or for two callers to share.
"""

import contextlib
import functools
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

_ROWS_WORTH_A_THREAD = 1 << 16  # at some tens of nanoseconds each


def ordered_map[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int, light: Callable[[T], bool] | None = None
) -> Iterator[R]:
    """Yield `function(item)` in order, drawing only a few items ahead, on the calling thread.

    No pool starts before the first item that is not `light`.
    """
    if threads == 1:
        return map(function, items)
    return _pooled(function, iter(items), threads, light)


def _pooled[T, R](
    function: Callable[[T], R], items: Iterator[T], threads: int, light: Callable[[T], bool] | None
) -> Iterator[R]:
    head = list(itertools.islice(items, 1))
    while head and light and light(head[0]):
        yield function(head[0])
        head = list(itertools.islice(items, 1))
    head += itertools.islice(items, 1)
    if len(head) < 2:  # one item is not worth a pool
        yield from map(function, head)
        return
    pool = ThreadPoolExecutor(threads, thread_name_prefix="fastmetrics")
    try:
        running: deque[Future[R]] = deque(pool.submit(function, item) for item in head)
        head.clear()  # so that these items are freed once they are done
        for item in items:
            running.append(pool.submit(function, item))
            while running and (len(running) > 2 * threads or running[0].done()):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_all[T](function: Callable[[T], object], items: Iterable[T], threads: int) -> None:
    for _ in ordered_map(function, items, threads):
        pass


def in_stretches[R](function: Callable[[slice], R], rows: int, threads: int) -> list[R]:
    """`function` of consecutive stretches that cover `rows`: just one, unless they are worth a thread each."""
    count = min(max(rows // _ROWS_WORTH_A_THREAD, 1), threads)
    if count == 1:
        return [function(slice(0, rows))]
    edges = [rows * i // count for i in range(count + 1)]
    stretches = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
    return list(ordered_map(function, stretches, count))


def one_ahead[T, R](function: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """Yield `function(item)` in order. A second thread works out each while the caller uses the one before."""
    with ThreadPoolExecutor(1, thread_name_prefix="fastmetrics") as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def one_behind[T](function: Callable[[T], object], items: Iterable[T]) -> None:
    """Call `function` on each item in turn, on a second thread, while the calling thread draws the next."""
    with ThreadPoolExecutor(1, thread_name_prefix="fastmetrics") as pool:
        running = None
        for item in items:
            if running:
                running.result()
            running = pool.submit(function, item)
        if running:
            running.result()


class _SerialBlas:
    """Holds BLAS to one thread while any of ours is inside it.

    Some libraries keep that limit per thread. Others keep it per process, and threadpoolctl then lets only
    the thread that set it lift it: so a thread of its own holds it from the first user to the last.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._hold = contextlib.ExitStack()  # closing it lifts the limit and ends the holding thread

    @functools.cached_property
    def _libraries(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas")

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                holder = self._hold.enter_context(ThreadPoolExecutor(1))
                limit = holder.submit(lambda: self._libraries.limit(limits=1).__enter__()).result()
                self._hold.callback(holder.submit, limit.__exit__, None, None, None)
            self._users += 1
        try:
            with self._libraries.limit(limits=1):
                yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._hold.close()


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset)

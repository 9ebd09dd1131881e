"""Arrays parked on disk when memory runs short."""

import mmap
import os
import tempfile
import threading
import weakref
from typing import IO, Any, Protocol

import numpy as np

from fastmetrics.core.arrays import Array


class Sliceable(Protocol):
    """An array, or anything that gives ranges of one."""

    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> Array: ...


class _File:
    """A temporary file without a name: the system frees it however the process ends."""

    def __init__(self, folder: str | None) -> None:
        self.stream: IO[bytes] = tempfile.TemporaryFile(buffering=0, prefix="fastmetrics-", dir=folder)  # noqa: SIM115
        self.owner = os.getpid()
        weakref.finalize(self, self.stream.close)


class Spilled:
    """Each range is mapped on its own, so only what is in use counts as the process's memory."""

    def __init__(self, file: _File, offset: int, array: Array) -> None:
        self._file, self._offset = file, offset
        self.dtype, self._shape = array.dtype, array.shape

    def __len__(self) -> int:
        return int(self._shape[0])

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        shape, row_size = (stop - start, *self._shape[1:]), self.dtype.itemsize * int(np.prod(self._shape[1:]))
        if stop <= start:
            return np.empty((0, *shape[1:]), self.dtype)
        page, skip = divmod(self._offset + start * row_size, mmap.ALLOCATIONGRANULARITY)
        size, offset = skip + shape[0] * row_size, page * mmap.ALLOCATIONGRANULARITY
        window = mmap.mmap(self._file.stream.fileno(), size, access=mmap.ACCESS_READ, offset=offset)
        return np.ndarray(shape, self.dtype, window, skip)


def held(column: Sliceable, start: int, stop: int) -> Array:
    """A range of a column, to keep for a while. One from disk is copied, as each map holds a file descriptor."""
    return column[start:stop] if isinstance(column, np.ndarray) else np.array(column[start:stop])


class SpillArea:
    def __init__(self, folder: str | None) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._file: _File | None = None

    def park(self, array: Array) -> Spilled:
        try:
            with self._lock:
                if self._file is None or self._file.owner != os.getpid():  # a forked child must not share an end
                    self._file = _File(self._folder)
                stream = self._file.stream
                offset = stream.seek(-(-stream.seek(0, os.SEEK_END) // 64) * 64)
                data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
                while data:
                    data = data[stream.write(data) :]
                return Spilled(self._file, offset, array)
        except OSError as error:
            raise OSError(
                error.errno,
                f"cannot spill to {self._folder or tempfile.gettempdir()}: {error.strerror}. "
                "Free some disk space, point `temp_dir` at a folder with more, or raise `memory`",
            ) from error

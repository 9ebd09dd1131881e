"""Arrays parked on disk when memory runs short."""

import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, rounded_up
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Options

_ALIGNMENT = 64  # bytes: a cache line
_TO_REMOVE_ONCE_CLOSED: dict[str | None, Path] = {}


class Sliceable(Protocol):
    """An array, or anything that gives ranges of one."""

    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> Array: ...


class SpillFile:
    """An open file, closed when no array refers to it any more. Only one that has a `name` outlasts the process."""

    def __init__(self, stream: IO[bytes], name: str | None) -> None:
        self.stream = stream
        self.name = name
        self.owner = os.getpid()
        weakref.finalize(self, _close, stream, name)

    @classmethod
    def reopened(cls, path: Path) -> Self:
        if not path.exists():
            raise InputError(f"{path} is missing, and its checkpoint needs it. Put it back, or delete the checkpoint.")
        return cls(path.open("rb", buffering=0), path.name)


def remove_spill(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except PermissionError:  # Windows keeps a file for as long as it is open
        _TO_REMOVE_ONCE_CLOSED[path.name] = path.absolute()


def _close(stream: IO[bytes], name: str | None) -> None:
    stream.close()
    if name in _TO_REMOVE_ONCE_CLOSED:
        _TO_REMOVE_ONCE_CLOSED.pop(name).unlink(missing_ok=True)


class Spilled:
    """Each range is mapped on its own, so only what is in use counts as the process's memory."""

    def __init__(self, file: SpillFile, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        self.file = file
        self.offset = offset
        self.dtype = dtype
        self.shape = shape
        self._row_bytes = dtype.itemsize * math.prod(shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        if stop <= start:
            return np.empty((0, *self.shape[1:]), self.dtype)
        page, skip = divmod(self.offset + start * self._row_bytes, mmap.ALLOCATIONGRANULARITY)
        size = skip + (stop - start) * self._row_bytes
        offset = page * mmap.ALLOCATIONGRANULARITY
        window = mmap.mmap(self.file.stream.fileno(), size, access=mmap.ACCESS_READ, offset=offset)
        return np.ndarray((stop - start, *self.shape[1:]), self.dtype, window, skip)

    def require_whole(self) -> None:
        if len(self) and os.fstat(self.file.stream.fileno()).st_size < self.offset + len(self) * self._row_bytes:
            raise InputError(f"{self.file.name} is cut short, and its checkpoint needs it. Delete the checkpoint.")


def held(column: Sliceable, start: int, stop: int) -> Array:
    """A range of a column, to keep for a while. One from disk is copied, as each map holds a file descriptor."""
    return column[start:stop] if isinstance(column, np.ndarray) else np.array(column[start:stop])


class SpillArea:
    """By default a temporary file without a name, which the system frees however the process ends."""

    def __init__(self, folder: str | None, name: str | None = None) -> None:
        self._folder = folder
        self._name = name
        self._lock = threading.Lock()
        self._file: SpillFile | None = None

    @classmethod
    def lasting(cls, path: Path) -> Self:
        return cls(str(path.parent), path.name)

    def another(self) -> "SpillArea":
        """A temporary one in the same folder."""
        return SpillArea(self._folder)

    def park(self, array: Array) -> Spilled:
        return self.park_parts([array])

    def park_parts(self, parts: Iterable[Array]) -> Spilled:
        """One array from consecutive ranges of it."""
        try:
            with self._lock:
                file = self._opened()
                end = file.stream.seek(0, os.SEEK_END)
                offset = file.stream.seek(rounded_up(end, _ALIGNMENT))
                rows = 0
                for part in parts:
                    unwritten = np.ascontiguousarray(part).reshape(-1).view(np.uint8).data
                    while unwritten:
                        unwritten = unwritten[file.stream.write(unwritten) :]
                    rows += len(part)
                return Spilled(file, offset, part.dtype, (rows, *part.shape[1:]))
        except OSError as error:
            option = "checkpoint" if self._name else "temp_dir"
            raise OSError(
                error.errno,
                f"cannot spill to {self._folder or tempfile.gettempdir()}: {error.strerror}. "
                f"Free some disk space, point `{option}` at a folder with more, or raise `memory`",
            ) from error

    def flush(self) -> None:
        """Make what is parked safe from a loss of power."""
        if self._file:
            os.fsync(self._file.stream.fileno())

    def _opened(self) -> SpillFile:
        if self._file is None or self._file.owner != os.getpid():  # a forked child must not share the file's end
            stream: IO[bytes]
            if self._name:
                stream = Path(self._folder or "", self._name).open("x+b", buffering=0)  # noqa: SIM115
            else:
                stream = tempfile.TemporaryFile(buffering=0, prefix="fastmetrics-", dir=self._folder)  # noqa: SIM115
            self._file = SpillFile(stream, self._name)
        return self._file


class Room(NamedTuple):
    """What a collection of rows may use."""

    size: float  # bytes of memory
    threads: int
    disk: SpillArea

    @classmethod
    def of(cls, options: Options, share: float) -> Self:
        """A `share` of the memory budget, and a spill file of its own."""
        return cls(share * options.memory_bytes, options.thread_count, SpillArea(options.temp_dir))


class Keeper:
    """Keeps arrays that are being loaded: in memory up to `size` bytes in all, and then on disk."""

    def __init__(self, size: float, disk: SpillArea) -> None:
        self._left = size
        self._disk = disk

    def keep(self, parts: Iterable[Array], size: int) -> Sliceable:
        """One array of `size` bytes, from consecutive ranges of it."""
        self._left -= size
        return np.concatenate(list(parts)) if self._left >= 0 else self._disk.park_parts(parts)


def gathered_table(parts: Iterator[pa.Table], room: Room) -> pa.Table:
    """Tables of one schema, end to end. Those that outgrow `room` are parked, and mapped from there."""
    tables: list[Any] = []
    size = 0
    for part in parts:
        size += part.nbytes
        if size > room.size:
            buffer = pa.BufferOutputStream()
            with pa.ipc.new_stream(buffer, part.schema) as writer:
                writer.write_table(part)
            tables.append(room.disk.park(np.frombuffer(buffer.getvalue(), np.uint8)))
        else:
            tables.append(part)
    parked = [table for table in tables if isinstance(table, Spilled)]
    if parked:  # under one map, since each holds a file descriptor
        whole = Spilled(parked[0].file, 0, np.dtype(np.uint8), (parked[-1].offset + len(parked[-1]),))[:]
        streams = (pa.py_buffer(whole[part.offset : part.offset + len(part)]) for part in parked)
        tables[-len(parked) :] = [pa.ipc.open_stream(stream).read_all() for stream in streams]
    return pa.concat_tables(tables)

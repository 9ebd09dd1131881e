"""Finding input files, explaining why one cannot be read, and writing output safely."""

import contextlib
import dataclasses
import fnmatch
import functools
import glob
import os
import re
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, BinaryIO, Self

import pyarrow as pa

from fastmetrics.core.errors import InputError

_COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_URI = re.compile(r"[a-z][a-z0-9]+://")


@dataclasses.dataclass(frozen=True)
class InputFile:
    """A local file, or one in an object store; of a Parquet file, perhaps only some row groups."""

    location: str
    row_groups: range | None = None
    stamp: tuple[int, int | None] | None = None  # the size and time that it must still have when it is opened

    def __str__(self) -> str:
        shown = (
            self.location if self.is_local else re.sub(r"//[^/]*@", "//", self.location).partition("?")[0]
        )  # no secrets
        return shown + (
            f" (from row group {self.row_groups.start})" if self.row_groups and self.row_groups.start else ""
        )

    @property
    def is_local(self) -> bool:
        return not _URI.match(self.location)

    @property
    def path(self) -> PurePath:
        return PurePath(self.location if self.is_local else self.location.partition("?")[0])

    def pinned(self) -> Self:
        """The file as it is now, for another process in another folder."""
        location = os.path.abspath(self.location) if self.is_local else self.location
        return dataclasses.replace(self, location=location, stamp=self._current_stamp())

    def _current_stamp(self) -> tuple[int, int | None]:
        if self.is_local:
            return (about := os.stat(self.location)).st_size, about.st_mtime_ns
        system, inner = _file_system(self.location)
        return (listed := system.get_file_info(inner)).size, listed.mtime_ns

    def open(self) -> Any:
        """The bytes as they are stored, for random access."""
        if self.stamp and self.stamp != self._current_stamp():
            raise InputError(f"{self} changed while a cluster was using it. Leave it until the last `compute`.")
        if self.is_local:
            return pa.OSFile(self.location)
        system, inner = _file_system(self.location)
        return system.open_input_file(inner)

    def stream(self) -> Any:
        """The bytes from front to back, decompressed."""
        return pa.input_stream(self.open(), _COMPRESSED.get(self.path.suffix.lower()))

    def size(self) -> int:
        with reading(self), self.open() as file:
            return int(file.size())


def _file_system(uri: str) -> tuple[Any, str]:
    """pyarrow's file system for a URI, and the path within it."""
    scheme, _, rest = uri.partition("://")
    inner, mark, query = rest.partition("?")
    host, _, path = inner.partition("/")
    system, root = _connected(f"{scheme}://{host}/{mark}{query}")
    return system, f"{root.rstrip('/')}/{path}"


@functools.cache
def _connected(root: str) -> Any:
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(root)


def expand(pattern: str | os.PathLike[str] | InputFile) -> list[InputFile]:
    """The files that a path, URI, folder or glob stands for, sorted. In folders, hidden and `_` files are left out."""
    if isinstance(pattern, InputFile):
        return [pattern]
    location = os.path.expanduser(pattern)
    found = _remote(location) if _URI.match(location) else _local(location)
    if not found:
        problem = (
            "matches no file"
            if "*" in location
            else "is an empty folder"
            if os.path.isdir(location)
            else "does not exist"
        )
        raise InputError(f"{InputFile(location)} {problem}. Check the path.")
    return [InputFile(own) for own in sorted(set(found), key=lambda own: own.split(os.sep))]


def _is_visible(relative: str) -> bool:
    return not any(part.startswith((".", "_")) for part in PurePath(relative).parts)


def _local(location: str) -> list[str]:
    if os.path.isdir(location):
        inside = (
            os.path.join(folder, name) for folder, _, names in os.walk(location, followlinks=True) for name in names
        )
        return [file for file in inside if _is_visible(file[len(location) :].lstrip(os.sep))]
    if os.path.lexists(location):
        return [location]
    return [file for match in glob.glob(location, recursive=True) for file in _local(match)]


def _remote(uri: str) -> list[str]:
    from pyarrow.fs import FileSelector

    plain, mark, query = uri.partition("?")
    folder = plain.partition("*")[0].rpartition("/")[0] if "*" in plain else plain.rstrip("/")
    with reading(InputFile(uri)):
        system, inner = _file_system(folder + mark + query)
        inner = inner.rstrip("/")
        if "*" not in plain and system.get_file_info(inner).is_file:
            return [uri]
        listed = system.get_file_info(FileSelector(inner, allow_not_found=True, recursive=True))
    files = (
        folder + own.path[len(inner) :] for own in listed if own.is_file and _is_visible(own.path[len(inner) + 1 :])
    )
    return [file + mark + query for file in files if "*" not in plain or fnmatch.fnmatchcase(file, plain)]


def format_of(file: InputFile) -> str:
    """The extension in lower case, under any compression."""
    path = file.path
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


@contextlib.contextmanager
def reading(origin: object) -> Iterator[None]:
    """Turn a library's complaint about an input into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(
            f"{origin} is not text in the expected encoding ({error}). "
            "Save it as UTF-8, or set the `encoding` option, such as utf-16 or cp1252."
        ) from error
    except (pa.ArrowException, OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, MemoryError):
            raise
        raise InputError(
            f"{origin} cannot be read: {str(error).strip().rstrip('.')}. "
            "Check that it is whole and in the format that its name says."
        ) from error


@contextlib.contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    path = Path(path)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)

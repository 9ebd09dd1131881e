"""Opening input files, explaining why one cannot be read, and writing output safely."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import re
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, BinaryIO, Literal, NamedTuple, Self
from urllib.parse import quote, unquote

import pyarrow as pa

from fastmetrics.core.errors import InputError

_COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# NumPy reads an array's header as Python, and `zipfile` knows only some kinds of compression.
_COMPLAINTS = (
    *(pa.ArrowException, OSError, EOFError, ValueError),
    *(SyntaxError, tokenize.TokenError),
    *(zipfile.BadZipFile, zlib.error, NotImplementedError),
)
# A question mark is a glob's, unless it starts settings such as ?region=eu-west-1.
_URI = re.compile(r"(?P<root>[a-z][a-z0-9]+://[^/?]*)(?P<path>.*?)(?P<query>\?[a-z_]+=.*)?$", re.DOTALL)


class _Uri(NamedTuple):
    root: str
    path: str  # unquoted
    query: str


@dataclasses.dataclass(frozen=True)
class InputFile:
    """A local path or a URI in an object store; of a Parquet file, perhaps only some row groups."""

    location: str
    row_groups: range | None = None
    stamp: tuple[int, int | None] | None = None  # the size and time that it must still have when it is opened
    content: bytes | None = dataclasses.field(default=None, repr=False)  # the bytes, if they were read beforehand

    @classmethod
    def named(cls, path: str | os.PathLike[str]) -> Self:
        """What a user's path or URI stands for. A `file://` URI is the local path."""
        location = os.path.expanduser(path)
        if local := re.match(r"file://(localhost)?(?=/)", location):
            location = re.sub(r"^/(?=[A-Za-z]:)", "", unquote(location[local.end() :]))  # no slash before a drive
        return cls(location)

    def __str__(self) -> str:
        shown = self.location
        if not self.is_local:  # without a user, password or settings
            shown = _without_credentials(self._uri.root) + self._uri.path
        if self.row_groups and self.row_groups.start:
            shown += f" (from row group {self.row_groups.start})"
        return shown

    @functools.cached_property
    def is_local(self) -> bool:
        return not _URI.match(self.location)

    @property
    def _uri(self) -> _Uri:
        parts = _URI.fullmatch(self.location)
        assert parts
        return _Uri(parts["root"], unquote(parts["path"]), parts["query"] or "")

    @property
    def inner_path(self) -> str:
        return self.location if self.is_local else self._uri.path

    @functools.cached_property
    def path(self) -> PurePath:
        return PurePath(self.inner_path)

    @functools.cached_property
    def real_location(self) -> str:
        """Equal for two names of one file. It holds no secret."""
        return os.path.realpath(self.location) if self.is_local else str(InputFile(self.location))

    def _at(self, inner_path: str) -> "InputFile":
        return InputFile(inner_path if self.is_local else self._uri.root + quote(inner_path) + self._uri.query)

    def child(self, name: str) -> "InputFile":
        if self.is_local:
            return self._at(os.path.join(self.location, name))
        return self._at(f"{self.inner_path.rstrip('/')}/{name}")

    def split_at(self, index: int) -> tuple["InputFile", tuple[str, ...]]:
        """The last folder that ends before `index` in the path, and the parts after it."""
        folder = os.path.dirname(self.inner_path[:index])
        return self._at(folder), PurePath(self.inner_path[len(folder) :].lstrip("/" + os.sep)).parts

    def kind(self) -> Literal["file", "folder"] | None:
        if self.is_local:
            if os.path.isdir(self.location or "."):
                return "folder"
            return "file" if os.path.lexists(self.location) else None
        with reading(self):
            system, inner = self._in_store()
            info = system.get_file_info(inner)
        if info.type.name == "Directory":
            return "folder"
        return "file" if info.is_file else None

    def children(self) -> list[tuple[str, bool]]:
        """The names in this folder, and whether each is a folder itself."""
        if self.is_local:
            with os.scandir(self.location or ".") as entries:
                return [(entry.name, entry.is_dir()) for entry in entries]
        from pyarrow.fs import FileSelector

        system, inner = self._in_store()
        return [(info.base_name, not info.is_file) for info in system.get_file_info(FileSelector(inner))]

    def _in_store(self) -> tuple[Any, str]:
        """pyarrow's file system, and the path within it."""
        system, root = _connected(f"{self._uri.root}/{self._uri.query}")
        return system, (root.rstrip("/") + self._uri.path).rstrip("/")

    def fingerprint(self) -> str:
        """Equal for two readings of one unchanged file."""
        if self.content is not None:
            return uuid.uuid4().hex
        start = b""
        with reading(self):
            stamp = self.size_and_time()
            if self.is_local and os.path.isfile(self.location):  # a quick rewrite may keep the size and the time
                with open(self.location, "rb") as file:
                    start = file.read(1 << 16)
        return hashlib.sha256(repr((self.real_location, self.row_groups, stamp)).encode() + start).hexdigest()[:20]

    def pinned(self) -> Self:
        """The file as it is now, for another process in another folder."""
        location = os.path.abspath(self.location) if self.is_local else self.location
        return dataclasses.replace(self, location=location, stamp=self.size_and_time())

    def size_and_time(self) -> tuple[int, int | None]:
        if self.is_local:
            stat = os.stat(self.location)
            return stat.st_size, stat.st_mtime_ns
        system, inner = self._in_store()
        info = system.get_file_info(inner)
        return info.size, info.mtime_ns

    def open(self) -> Any:
        """The bytes as they are stored, for random access."""
        if self.content is not None:
            return pa.BufferReader(self.content)
        if self.stamp and self.stamp != self.size_and_time():
            raise InputError(f"{self} changed while a cluster was using it. Leave it until the last `compute`.")
        if self.is_local:
            return pa.OSFile(self.location)
        system, inner = self._in_store()
        return system.open_input_file(inner)

    def stream(self) -> Any:
        """The bytes from front to back, decompressed."""
        return pa.input_stream(self.open(), _COMPRESSED.get(self.path.suffix.lower()))

    def size(self) -> int:
        with reading(self), self.open() as file:
            return int(file.size())


def _without_credentials(root: str) -> str:
    """Where other stores have a user's name, Azure has the container."""
    if root.startswith(("abfs://", "abfss://")):
        return re.sub(r"//([^/:@]*)(:[^/]*)?@", lambda parts: f"//{parts[1]}@" if parts[1] else "//", root)
    return re.sub(r"//[^/]*@", "//", root)


@functools.cache
def _connected(root: str) -> Any:
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(root)


def format_of(file: InputFile) -> str:
    """The extension in lower case, under any compression."""
    path = file.path
    if path.suffix.lower() in _COMPRESSED:
        path = path.with_suffix("")
    return path.suffix.lower()


def empty_file(path: InputFile) -> InputError:
    return InputError(f"{path} is empty, as a failed job leaves a file. Write it again, or remove it.")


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
    except _COMPLAINTS as error:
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
    partial = path.with_name(f"{_partial_prefix(path)}{uuid.uuid4().hex}.partial")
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


def remove_partials(path: Path) -> None:
    """Remove what killed processes left of their `writing` to `path`."""
    for partial in path.parent.glob(f"{_partial_prefix(path)}*.partial"):
        partial.unlink(missing_ok=True)


def _partial_prefix(path: Path) -> str:
    """Short, however long the name is."""
    return f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}-"

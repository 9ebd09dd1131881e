"""Finding input files, explaining why one cannot be read, and writing output safely."""

import contextlib
import glob
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fastmetrics.core.errors import InputError

_COMPRESSED = {".gz", ".bz2", ".zst", ".lz4"}


def expand(pattern: str | os.PathLike[str]) -> list[Path]:
    """The files that a path, folder or glob stands for, sorted. Hidden and `_` files in folders are left out."""
    path = Path(pattern).expanduser()
    if path.is_dir():
        inside = (file for file in path.rglob("*") if not file.is_dir())
        files = [file for file in inside if not any(p.startswith((".", "_")) for p in file.relative_to(path).parts)]
        problem = "is an empty folder"
    elif path.exists():
        return [path]
    else:
        matches = map(Path, glob.glob(str(path), recursive=True))
        files = list({file for match in matches if match.exists() for file in expand(match)})
        problem = "matches no file" if glob.has_magic(str(path)) else "does not exist"
    if not files:
        raise InputError(f"{path} {problem}. Check the path.")
    return sorted(files)


def format_of(path: Path) -> str:
    """The extension in lower case, under any compression."""
    return (path.with_suffix("") if path.suffix in _COMPRESSED else path).suffix.lower()


@contextlib.contextmanager
def reading(origin: object) -> Iterator[None]:
    """Turn a library's complaint about an input into an error that names it."""
    import pyarrow as pa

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

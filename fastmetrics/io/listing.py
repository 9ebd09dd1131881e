"""Which files a path, URI, folder or glob stands for. Local disks and object stores follow the same rules."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from fastmetrics.core.declaring import Source, is_path
from fastmetrics.core.errors import InputError
from fastmetrics.io.files import InputFile, format_of, reading

_WILDCARD = re.compile(r"[*?\[]")
_UNFINISHED = "_temporary"  # where Spark and Hadoop write until a task commits
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_LABEL_FORMATS = (".txt", ".xml")  # named after images, whose names may start with _


class _Entry(NamedTuple):
    name: str
    file: InputFile
    is_folder: bool


def files_of(source: Source) -> list[InputFile] | None:
    """The files that `source` names, if it names files. A list keeps its order."""
    if type(source) is dict:
        return None
    patterns = source if isinstance(source, list | tuple) else [source]
    if not patterns or not all(is_path(pattern) or isinstance(pattern, InputFile) for pattern in patterns):
        return None
    files = [file for pattern in patterns for file in expand(pattern)]
    seen = set()
    for file in files:
        name = re.sub(r"(?i)\.(gz|bz2|zst|lz4)$", "", file.real_location)
        if name in seen:
            raise InputError(f"{file} is given twice, or with a compressed copy. Its rows would count twice: give one.")
        seen.add(name)
    return files


def expand(pattern: str | os.PathLike[str] | InputFile) -> list[InputFile]:
    """The files of one path, URI, folder or glob, sorted by name."""
    if isinstance(pattern, InputFile):
        return [pattern]
    given = InputFile.named(pattern)
    if kind := given.kind():
        files = _in_folder(given) if kind == "folder" else [given]
        problem = "is an empty folder"
    elif wildcard := _WILDCARD.search(given.inner_path):
        files = list(_matching(*given.split_at(wildcard.start())))
        problem = "matches no file"
    else:
        files = []
        problem = "does not exist"
    if not files:
        raise InputError(f"{given} {problem}. Check the path.")
    return sorted(set(files), key=lambda file: file.path.parts)


def _entries(folder: InputFile) -> list[_Entry]:
    with reading(folder):
        entries = [_Entry(name, folder.child(name), is_folder) for name, is_folder in folder.children()]
    for entry in entries:
        if entry.name in _TABLE_LOGS:
            raise InputError(
                f"{folder} is a {_TABLE_LOGS[entry.name]} table, whose folder also holds files that it has removed. "
                "Open it with its own library, and pass its Arrow stream."
            )
    return entries


def _matching(folder: InputFile, parts: Sequence[str]) -> Iterator[InputFile]:
    """The files under `folder` that the parts of a glob reach. `**` stands for any depth of folders."""
    if folder.kind() != "folder":
        return
    if not parts:
        yield from _in_folder(folder)
        return
    part, rest = parts[0], parts[1:]
    if rest and _is_literal(folder, part):
        yield from _matching(folder.child(part), rest)
        return
    if part == "**":
        yield from _matching(folder, rest)
        rest = parts if rest else ()  # each subfolder meets the `**` again
    for entry in _entries(folder):
        hidden = entry.name.startswith(".") and not part.startswith(".")
        if hidden or entry.name == _UNFINISHED or not fnmatch.fnmatchcase(entry.name, part):
            continue
        if entry.is_folder:
            yield from _matching(entry.file, rest)
        elif not rest:
            is_marker = entry.name.startswith("_") and not format_of(entry.file)  # such as _SUCCESS
            if not is_marker:
                yield entry.file


def _is_literal(folder: InputFile, part: str) -> bool:
    """Whether a part of a glob is a plain name. run[1] is one if `folder` has an entry called so."""
    if not _WILDCARD.search(part):
        return True
    return "[" in part and folder.child(part).kind() is not None


def _in_folder(folder: InputFile) -> list[InputFile]:
    """Every file in depth, but for hidden ones and what writers leave beside their data, such as _SUCCESS."""
    files: list[InputFile] = []
    passed_over: list[InputFile] = []
    for file, relative in _walk(folder, PurePath()):
        in_marked_folder = any(part.startswith("_") for part in relative.parent.parts)
        has_marked_name = relative.name.startswith("_") and format_of(file) not in _LABEL_FORMATS
        if in_marked_folder or has_marked_name:
            passed_over.append(file)
        else:
            files.append(file)
    formats = {format_of(file) for file in files}
    for file in passed_over:
        if format_of(file) and (format_of(file) in formats or not files):
            raise InputError(
                f"{file} looks like data, but Spark and Arrow pass over names that start with _. "
                "Rename it, move it away, or pick the files with a glob."
            )
    return files


def _walk(folder: InputFile, relative: PurePath) -> Iterator[tuple[InputFile, PurePath]]:
    for entry in _entries(folder):
        if entry.name.startswith(".") or entry.name == _UNFINISHED:
            continue
        if entry.is_folder:
            yield from _walk(entry.file, relative / entry.name)
        else:
            yield entry.file, relative / entry.name


def require_one_order(*sources: Source) -> None:
    """For inputs whose rows correspond by position: part10 sorts before part2, which was hardly meant.

    Several inputs that are numbered alike stay in step either way.
    """
    orders = {}
    for source in sources:
        patterns = source if isinstance(source, list | tuple) and files_of(source) else [source]
        for pattern in patterns:
            files = expand(pattern) if is_path(pattern) else []
            by_number = sorted(range(len(files)), key=lambda i: _natural_sort_key(files[i].inner_path))
            orders[tuple(by_number)] = files
    if len(sources) > 1 and len(orders) == 1:
        return
    for order, files in orders.items():
        for place, index in enumerate(order):
            if place != index:
                raise InputError(
                    f"{files[place]} sorts before {files[index]}, and rows are matched by their position. "
                    "Pad the numbers with zeros, or list the files in their order."
                )


def _natural_sort_key(path: str) -> list[list[str | int]]:
    """Each part of `path` as text and numbers in turn."""
    return [
        [int(piece) if i % 2 else piece for i, piece in enumerate(re.split(r"([0-9]+)", part))]
        for part in PurePath(path).parts
    ]

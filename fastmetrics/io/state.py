"""State files and checkpoints: a tree of JSON values with arrays among its leaves. docs/streaming.md has the format.

The first record is the outline: the tree with a null for each array, and where each of them belongs.
The arrays follow in that order, so none needs to be held while another is read or written.
"""

import hashlib
import itertools
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.tensors import is_tensor
from fastmetrics.io.records import Record, encoded, format_of_records, read_records, write_records
from fastmetrics.io.spill import Keeper, Sliceable, SpillArea, Spilled, SpillFile

type Tree = Any
"""Dicts and lists of JSON scalars, NumPy arrays, tensors, Arrow arrays of text, and `LongArray`."""

type _Path = list[str | int]  # the keys and indices that lead to a leaf

_ROWS_PER_RECORD = 1 << 23  # of a long array


class LongArray(NamedTuple):
    """An array that may not fit in memory. It is written in parts, and may be loaded onto disk."""

    values: Sliceable


def write_tree(file: BinaryIO, tree: Tree, *, refer_to_spills: bool = False) -> None:
    """With `refer_to_spills`, an array that is in a lasting spill file stays there."""
    leaves: list[tuple[_Path, Any]] = []
    outline = _outline(tree, [], leaves)
    places: list[dict[str, Any]] = [{"path": path} | _layout(leaf, refer_to_spills) for path, leaf in leaves]

    def records() -> Iterator[Record]:
        yield "outline", {"tree": outline, "arrays": places}
        for place, (_, leaf) in zip(places, leaves, strict=True):
            if "parts" in place:
                for part in range(place["parts"]):
                    yield "part", leaf.values[part * _ROWS_PER_RECORD : (part + 1) * _ROWS_PER_RECORD]
            elif "file" not in place:
                yield "array", leaf

    write_records(file, records())


def digest(tree: Tree) -> str:
    """A fingerprint that is equal for equal trees, whatever the order of their keys."""
    leaves: list[tuple[_Path, Any]] = []
    total = hashlib.sha256(json.dumps(_outline(tree, [], leaves), sort_keys=True).encode())
    for path, leaf in sorted(leaves, key=lambda placed: json.dumps(placed[0])):
        about, data = encoded(json.dumps(path), leaf)
        total.update(about.encode())
        total.update(data)
    return total.hexdigest()


def _outline(tree: Tree, path: _Path, leaves: list[tuple[_Path, Any]]) -> Tree:
    """`tree` with a null for each array, which is added to `leaves`."""
    if isinstance(tree, LongArray | np.ndarray | pa.Array) or is_tensor(tree):
        leaves.append((path, tree))
        return None
    if isinstance(tree, dict):
        return {key: _outline(branch, [*path, key], leaves) for key, branch in tree.items()}
    if isinstance(tree, list):
        return [_outline(branch, [*path, index], leaves) for index, branch in enumerate(tree)]
    return tree.item() if isinstance(tree, np.generic) else tree


def _layout(leaf: Any, refer_to_spills: bool) -> dict[str, Any]:
    if not isinstance(leaf, LongArray):
        return {}
    values = leaf.values
    if refer_to_spills and isinstance(values, Spilled) and values.file.name:
        return {"file": values.file.name, "offset": values.offset, "dtype": values.dtype.str, "shape": values.shape}
    return {"parts": max(-(-len(values) // _ROWS_PER_RECORD), 1), "bytes": len(values) * values[:1].nbytes}


class StateFile:
    """A file, or its bytes, read once from front to back."""

    def __init__(self, file: str | os.PathLike[str] | bytes) -> None:
        self._origin = "the state" if isinstance(file, bytes) else str(file)
        self.format = format_of_records(file, self._origin)
        self.records = read_records(file, self._origin)  # a file of format 1 has nothing else
        if self.format > 1:
            _, first = next(self.records)
            self.outline: dict[str, Any] = first["tree"]
            self._places: list[dict[str, Any]] = first["arrays"]

    def __str__(self) -> str:
        return self._origin

    def tree(self, keeper: Keeper | None = None, *, spills: Path | None = None) -> Tree:
        """The outline with its arrays in place. Without a `keeper`, long ones are all held in memory.

        `spills` is the folder of the files that a checkpoint refers to.
        """
        keeper = keeper or Keeper(math.inf, SpillArea(None))
        spill_files: dict[str, SpillFile] = {}
        for place in self._places:
            if "parts" in place:
                parts = (part for _, part in itertools.islice(self.records, place["parts"]))
                leaf: Any = keeper.keep(parts, place["bytes"])
            elif "file" in place:
                assert spills is not None
                name = Path(place["file"]).name
                spill_files[name] = spill_files.get(name) or SpillFile.reopened(spills / name)
                leaf = Spilled(spill_files[name], place["offset"], np.dtype(place["dtype"]), tuple(place["shape"]))
                leaf.require_whole()
            else:
                _, leaf = next(self.records)
            *branches, last = place["path"]
            parent: Any = self.outline
            for key in branches:
                parent = parent[key]
            parent[last] = leaf
        next(self.records, None)  # checks the end of the file
        return self.outline

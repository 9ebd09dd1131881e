"""Saving a long run's place, so that the same command goes on from there.

A run works through its steps in legs, and between two legs its state is saved. What it spills goes to files
beside the checkpoint, which refers to them. So a save writes only what is in memory, however long the run is.
"""

import fnmatch
import functools
import glob
import logging
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastmetrics.core.declaring import Source, is_path
from fastmetrics.core.errors import InputError, OptionError, printable
from fastmetrics.core.options import Options
from fastmetrics.engine.fields import from_tree, to_tree
from fastmetrics.io.files import remove_partials, writing
from fastmetrics.io.listing import files_of
from fastmetrics.io.memory import as_values
from fastmetrics.io.spill import SpillArea, remove_spill
from fastmetrics.io.state import StateFile, Tree, digest, write_tree

DEFAULT_SECONDS = 300
_WORK_PER_SAVE = 50  # by default a leg also lasts so many times the last save, which holds their cost to 2%
_KIND = "checkpoint"


class Checkpoint:
    def __init__(self, task: str, options: Options, sources: Mapping[str, Source], fixed: Mapping[str, Tree]) -> None:
        """`sources` and `fixed` are all that the run reads, by name. It may go on only if they are unchanged."""
        assert options.checkpoint is not None
        self._path = Path(options.checkpoint).expanduser()
        for name, source in sources.items():
            _refuse_within(self._path, source, name)
        self._every = options.checkpoint_every
        self._options = {"task": task} | options.for_saving()
        self._inputs = {name: _identity(source, name) for name, source in sources.items()} | dict(fixed)
        self._due = time.monotonic() + self._interval(0)
        self._saved = self._read() if self._path.exists() else None
        if self._saved is None:
            _require_writable(self._path)
        # Each process spills to a file of its own, so that two runs at once cannot spoil each other's.
        self.disk = SpillArea.lasting(self._path.with_name(f"{self._path.name}.{uuid.uuid4().hex}.spill"))

    def restore(self, *values: Any) -> None:
        """Give the dataclasses `values` the fields that they had when they were last saved, if they were."""
        if self._saved is not None:
            for value, tree in zip(values, self._saved, strict=True):
                vars(value).update(vars(from_tree(type(value), tree)))
            self._saved = None
            logging.getLogger("fastmetrics").warning("fastmetrics: going on from %s.", printable(str(self._path)))

    def legs[T](self, steps: Iterable[T], *values: Any) -> Iterator[Iterator[T]]:
        """`steps` in stretches. The caller works through each, changing `values`, which are then saved."""
        remaining = iter(steps)
        finished = False

        def leg() -> Iterator[T]:
            nonlocal finished
            for step in remaining:
                yield step
                if time.monotonic() >= self._due:
                    return
            finished = True

        yield leg()
        while not finished:
            self._save(values)
            yield leg()

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
        remove_partials(self._path)
        for spill in self._path.parent.glob(f"{glob.escape(self._path.name)}.{'[0-9a-f]' * 32}.spill"):
            remove_spill(spill)

    def _interval(self, last_save: float) -> float:
        return max(DEFAULT_SECONDS, _WORK_PER_SAVE * last_save) if self._every is None else self._every

    @functools.cached_property
    def _digests(self) -> dict[str, str]:
        """Put off, since a short run never needs them."""
        return {name: digest(tree) for name, tree in self._inputs.items()}

    def _save(self, values: Iterable[Any]) -> None:
        started = time.monotonic()
        trees = [to_tree(type(value), value) for value in values]
        self.disk.flush()
        with writing(self._path) as file:
            tree = {"kind": _KIND, "options": self._options, "inputs": self._digests, "values": trees}
            write_tree(file, tree, refer_to_spills=True)
        now = time.monotonic()
        self._due = now + self._interval(now - started)

    def _read(self) -> list[Tree]:
        try:
            file = StateFile(self._path)
            if file.format < 2 or file.outline.get("kind") != _KIND:
                raise InputError(f"{self._path} is a saved state.")
        except InputError as error:
            raise InputError(f"checkpoint: {error} As a checkpoint, delete it or name another path.") from None
        options, inputs = file.outline["options"], file.outline["inputs"]
        # An option that only one of two releases has cannot differ.
        changed = [name for name in options if name in self._options and options[name] != self._options[name]]
        changed += [name for name in inputs | self._digests if inputs.get(name) != self._digests.get(name)]
        if changed:
            raise InputError(
                f"checkpoint: {self._path} is of a run that differs in `{'`, `'.join(changed)}`. "
                "Restore that, or delete the checkpoint to start afresh."
            )
        values: list[Tree] = file.tree(spills=self._path.parent)["values"]
        return values


def _identity(source: Source, name: str) -> Tree:
    """What is equal for two readings of an unchanged input: its files' fingerprints, or else its arrays."""
    if files := files_of(source):
        return [file.fingerprint() for file in files]
    if isinstance(source, np.ndarray):
        return _contents(source)
    if isinstance(source, Mapping):
        return {str(column): _contents(values) for column, values in source.items()}
    raise OptionError(
        f"checkpoint: {name} must be files or a dict of arrays, so that a later run can tell whether it has changed."
    )


def _contents(column: Any) -> Tree:
    values = as_values(column)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values
    return repr(values.tolist())


def _refuse_within(path: Path, source: Source, name: str) -> None:
    """A checkpoint in an input's folder, or under its glob, would become a part of that input."""
    for pattern in source if isinstance(source, list | tuple) else [source]:
        if is_path(pattern):
            place = os.path.realpath(os.path.expanduser(pattern))
            if path.resolve().is_relative_to(place) or fnmatch.fnmatchcase(str(path.resolve()), place):
                raise OptionError(f"checkpoint: {path} would be read as a part of {name}. Put it somewhere else.")


def _require_writable(path: Path) -> None:
    """Fail now, and not at the first save."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"checkpoint: {path.parent} is not writable. Name a file in another folder.")

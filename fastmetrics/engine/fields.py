"""Saving, loading and copying anything that is declared as typed fields.

A field may hold:
- a JSON scalar, a NumPy array, a tensor, an Arrow array of text, or None;
- a `Sliceable`, which is a long array that may be on disk;
- a `Codebook`, which only ever grows, so that copies can share it;
- a dataclass or a named tuple of such fields;
- a list, tuple, set, `Counter` or dict of these. Keys are text.

In a file a value is a tree of dicts and lists, whose fields go by name. One that is absent takes its default,
so adding a field with a default needs no new format.
"""

import dataclasses
import functools
import io
import operator
import typing
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, TypeAliasType

from fastmetrics.io.codebook import Codebook
from fastmetrics.io.spill import Keeper, Sliceable
from fastmetrics.io.state import LongArray, StateFile, Tree, write_tree

_SEQUENCES = {list: list, Sequence: list, tuple: tuple, set: set}  # what each kind of hint is built as
_MAPPINGS = {dict: dict, Mapping: dict, Counter: Counter}


def to_tree(hint: Any, value: Any) -> Tree:
    hint = _plain(hint)
    if value is None:
        return None
    if hint is Sliceable:
        return LongArray(value)
    if hint is Codebook:
        return value.keys
    if fields := _fields(hint):
        return {name: to_tree(kind, getattr(value, name)) for name, kind in fields.items()}
    container = typing.get_origin(hint)
    if container in _SEQUENCES:
        items = sorted(value) if container is set else value
        return [to_tree(_item(hint), item) for item in items]
    if container in _MAPPINGS:
        return {key: to_tree(_item(hint), item) for key, item in value.items()}
    return value


def from_tree(hint: Any, tree: Tree) -> Any:
    hint = _plain(hint)
    if tree is None:
        return None
    if hint is Codebook:
        return Codebook(tree)
    if fields := _fields(hint):
        return hint(**{name: from_tree(fields[name], branch) for name, branch in tree.items()})
    container = typing.get_origin(hint)
    if container in _SEQUENCES:
        return _SEQUENCES[container](from_tree(_item(hint), branch) for branch in tree)
    if container in _MAPPINGS:
        return _MAPPINGS[container]({key: from_tree(_item(hint), branch) for key, branch in tree.items()})
    return tree


def to_bytes(value: object) -> bytes:
    """A dataclass, for another process."""
    buffer = io.BytesIO()
    write_tree(buffer, to_tree(type(value), value))
    return buffer.getvalue()


def from_bytes[T](kind: type[T], data: bytes, keeper: Keeper) -> T:
    value: T = from_tree(kind, StateFile(data).tree(keeper))
    return value


def copied[T](value: T) -> T:
    """A dataclass whose containers can be changed without changing those of `value`. All else is shared."""
    record: Any = type(value)
    twin: T = object.__new__(record)
    attributes = vars(twin)
    attributes.update(vars(value))
    for name, copy in _copiers(record):
        attributes[name] = copy(attributes[name])
    return twin


@functools.cache
def _copiers(record: Any) -> list[tuple[str, Callable[[Any], Any]]]:
    """Worked out once for each class, since every update of a training loop starts with a copy."""
    copiers = ((name, _copier(hint)) for name, hint in _fields(record).items())
    return [(name, copy) for name, copy in copiers if copy]


def _copier(hint: Any) -> Callable[[Any], Any] | None:
    hint = _plain(hint)
    container = typing.get_origin(hint)
    if dataclasses.is_dataclass(hint):
        return copied
    if container is dict and (copy := _copier(_item(hint))):
        return lambda mapping: {key: copy(item) for key, item in mapping.items()}
    if container in (list, set, dict, Counter):
        return operator.methodcaller("copy")
    return None


@functools.cache
def _fields(hint: Any) -> dict[str, Any]:
    """The hint of each field of a dataclass or named tuple. Other types have none."""
    if dataclasses.is_dataclass(hint):
        names = [field.name for field in dataclasses.fields(hint)]
    elif isinstance(hint, type) and issubclass(hint, tuple):
        names = list(getattr(hint, "_fields", ()))
    else:
        return {}
    hints = typing.get_type_hints(hint)
    return {name: hints[name] for name in names}


@functools.cache
def _plain(hint: Any) -> Any:
    """`hint` without an alias or `| None` around it."""
    if isinstance(hint, TypeAliasType):
        return _plain(hint.__value__)
    if typing.get_origin(hint) in (typing.Union, UnionType):
        kinds = [kind for kind in typing.get_args(hint) if kind is not NoneType]
        return _plain(kinds[0]) if len(kinds) == 1 else hint
    return hint


def _item(hint: Any) -> Any:
    """The type of a container's items."""
    container, arguments = typing.get_origin(hint), typing.get_args(hint)
    if container is Counter:
        return int
    return arguments[1] if container in _MAPPINGS else arguments[0]

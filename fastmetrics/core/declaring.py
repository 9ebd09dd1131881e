"""How an option is declared, and what follows from that: its type, its check and its help."""

import dataclasses
import functools
import inspect
import operator
import os
import typing
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import msgspec

from fastmetrics.core.errors import OptionError

type Source = Any
"""A path, glob, folder, Arrow stream, dict of arrays, or an iterable of these."""

Count = Annotated[int, msgspec.Meta(ge=1)]
Rate = Annotated[float, msgspec.Meta(ge=0, le=1)]
Confidence = Annotated[float, msgspec.Meta(gt=0, lt=1)]
ReplicateCount = Annotated[int, msgspec.Meta(ge=0, le=100_000)]
Key = int | str


class Setting[Given, Held]:
    """For type checkers alone: an option that is given in one form, and held in another."""

    if TYPE_CHECKING:

        def __get__(self, options: object, owner: object) -> Held: ...
        def __set__(self, options: object, value: Given) -> None: ...


type FilePath = str | os.PathLike[str]
type Many[T] = Setting[T | Iterable[T], tuple[T, ...]]
type ManyOrNone[T] = Setting[T | Iterable[T] | None, tuple[T, ...] | None]
type ManyPaths = Setting[FilePath | Iterable[FilePath], tuple[str, ...]]
type PathOrNone = Setting[FilePath | None, str | None]


@typing.dataclass_transform(kw_only_default=True)
def options_class[T](kind: type[T]) -> type[T]:
    """A frozen dataclass. mypy is not told that it is frozen, since it would then misread an inherited `Setting`."""
    return dataclasses.dataclass(frozen=True, kw_only=True)(kind)


def option(
    default: object,
    help: str,
    *,
    defining: bool = True,
    adds_figures: bool = False,
    choices: Callable[[], Sequence[str]] = tuple,
) -> Any:
    """Declare an option. A `defining` one shapes the result, so states must agree on it to merge.

    One that only `adds_figures` changes no other, so reports that differ in it can be compared.
    `choices` gives the allowed values, where its type cannot list them.
    """
    metadata = {"help": help, "defining": defining, "adds_figures": adds_figures, "listing": choices}
    return dataclasses.field(default=default, metadata=metadata)


class Declared(NamedTuple):
    """One option, as the doors see it."""

    name: str
    item: Any  # the type of the value, or of each item where there are many
    many: bool
    default: Any
    help: str
    defining: bool
    adds_figures: bool
    listing: Callable[[], Sequence[str]]

    @property
    def choices(self) -> tuple[str, ...]:
        return typing.get_args(self.item) if typing.get_origin(self.item) is Literal else tuple(self.listing())

    @property
    def plain_type(self) -> Any:
        """`item` without its limits."""
        return typing.get_args(self.item)[0] if typing.get_origin(self.item) is Annotated else self.item

    @property
    def default_text(self) -> str:
        """A sentence on the default, if there is one to show."""
        if self.default in (None, ()) or self.item is bool:
            return ""
        return f" Default: {', '.join(map(str, self.default)) if self.many else self.default}."

    def normalise(self, value: Any) -> Any:
        """Check `value`; a list option becomes a tuple, and may be given a single item."""
        if self.item in (Source, object) or (value is None and self.default is None):
            return value
        value = as_python(value)
        if not self.many:
            return self._convert(value)
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(self._convert(as_python(item)) for item in items)

    def _convert(self, value: Any) -> Any:
        if self.item == Key and isinstance(value, int | float | str):
            return key_text(value)
        try:
            if value != value or (self.choices and value not in self.choices):
                raise msgspec.ValidationError("Expected a number")
            return msgspec.convert(value, self.item)
        except msgspec.ValidationError as error:
            fix = f"Choose from {', '.join(self.choices)}" if self.choices else error
            raise OptionError(f"{self.name}: {value!r} is not valid. {fix}.") from None


def key_text(value: object) -> str:
    """A label or id as it reads once a column has become text."""
    value = as_python(value)
    if isinstance(value, bool):
        return str(value).lower()
    return unicodedata.normalize("NFC", str(int(value) if isinstance(value, float) and value.is_integer() else value))


def as_python(value: Any) -> Any:
    """A path as text, and NumPy's values as Python's."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def declared(options: type) -> list[Declared]:
    """The options of a task: its own first, then those of its family, and last those of every task."""
    return _declared(options)


@functools.cache
def _declared(options: type) -> list[Declared]:
    entries = {}
    for field in dataclasses.fields(options):
        item, many = _item_of(field.type)
        entries[field.name] = Declared(field.name, item, many, field.default, **field.metadata)
    by_class = [entries[name] for kind in options.__mro__ for name in inspect.get_annotations(kind) if name in entries]
    common = inspect.get_annotations(options.__mro__[-2])  # the class of every task's options
    return sorted(dict.fromkeys(by_class), key=lambda entry: (entry.name in common, not entry.defining))


def _item_of(hint: Any) -> tuple[Any, bool]:
    """The type of an option's value or items, and whether it has many."""
    origin = typing.get_origin(hint)
    if origin in (Many, ManyOrNone):
        return typing.get_args(hint)[0], True
    if hint in (ManyPaths, PathOrNone):
        return str, hint is ManyPaths
    if origin in (typing.Union, UnionType):
        kinds = [kind for kind in typing.get_args(hint) if kind is not NoneType]
        return functools.reduce(operator.or_, kinds), False
    return hint, False


def is_path(value: object) -> typing.TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)

"""A task's options are declared once, as a dataclass. Signatures and the command line derive from it."""

import dataclasses
import functools
import inspect
import math
import os
import re
import typing
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Concatenate, Literal, NamedTuple, Protocol, overload

import msgspec

from fastmetrics.core.errors import OptionError
from fastmetrics.core.machine import parse_size, usable_cores, usable_memory

type Source = Any
"""A path, glob, folder, Arrow stream, dict of arrays, or an iterable of these."""

Count = Annotated[int, msgspec.Meta(ge=1)]
Rate = Annotated[float, msgspec.Meta(ge=0, le=1)]
Key = int | str


def option[T](default: T, help: str, *, defining: bool = True) -> T:
    """Declare an option. A `defining` one shapes the result, so states must agree on it to merge."""
    return dataclasses.field(default=default, metadata={"help": help, "defining": defining})


class Declared(NamedTuple):
    """One option, as the doors see it."""

    name: str
    item: Any  # the type of the value, or of each item where there are many
    many: bool
    default: Any
    help: str
    defining: bool

    @property
    def choices(self) -> tuple[str, ...]:
        return typing.get_args(self.item) if typing.get_origin(self.item) is Literal else ()

    def normalise(self, value: Any) -> Any:
        """Check `value`; a list option becomes a tuple, and may be given a single item."""
        if self.item in (Source, object) or (value is None and self.default is None):
            return value
        value = _plain(value)
        if not self.many:
            return self._convert(value)
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(self._convert(_plain(item)) for item in items)

    def _convert(self, value: Any) -> Any:
        if self.item == Key and isinstance(value, int | float | str):
            return key_text(value)
        try:
            if value != value:
                raise msgspec.ValidationError("Expected a number")
            return msgspec.convert(value, self.item)
        except msgspec.ValidationError as error:
            fix = f"Choose from {', '.join(self.choices)}" if self.choices else error
            raise OptionError(f"{self.name}: {value!r} is not valid. {fix}.") from None


def key_text(value: object) -> str:
    """A label or id as it reads once a column has become text."""
    value = _plain(value)
    if isinstance(value, bool):
        return str(value).lower()
    return unicodedata.normalize("NFC", str(int(value) if isinstance(value, float) and value.is_integer() else value))


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def declared(options: type) -> list[Declared]:
    """The options of a task, its own before the common ones."""
    return _declared(options)


@functools.cache
def _declared(options: type) -> list[Declared]:
    found = []
    for field in dataclasses.fields(options):
        hint: Any = field.type
        if typing.get_origin(hint) in (typing.Union, UnionType) and NoneType in typing.get_args(hint):
            kinds = [kind for kind in typing.get_args(hint) if kind is not NoneType]
            hint = kinds[0] if typing.get_origin(kinds[0]) is Sequence else functools.reduce(lambda a, b: a | b, kinds)
        many = typing.get_origin(hint) is Sequence
        item = typing.get_args(hint)[0] if many else hint
        found.append(Declared(field.name, item, many, field.default, **field.metadata))
    return sorted(found, key=lambda entry: entry.name in Options.__annotations__)


class Dialect(NamedTuple):
    """How text files are written. What is None is found from each file's first lines."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    headers: tuple[tuple[str, ...], ...] = ()  # for files that have none


class Place(NamedTuple):
    """A shard's number, and how many there are if that is known."""

    number: int
    total: int | None = None

    @classmethod
    def of(cls, shard: int | str) -> "Place":
        if not (found := re.fullmatch(r"(-?\d+)(?:/(\d+))?", str(_plain(shard)).strip())):
            raise OptionError(f"shard: {shard!r} is not valid. Give a number, or a number and a total such as 3/8.")
        place = cls(int(found[1]), int(found[2]) if found[2] else None)
        if place.total is not None and (place.total == 0 or not 0 <= place.number <= place.total):
            raise OptionError(f"shard: {shard} is outside its total. Count from 0 or from 1.")
        return place


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """The options that every task takes, and which way its figures are better."""

    # Patterns of the names of figures, before any "@" or "[". All others are better high.
    better_low: ClassVar[str] = ""
    better_away_from_zero: ClassVar[str] = ""  # correlations, whose sign is the metric's own affair
    neither: ClassVar[str] = ""
    # Counts that show the size of the evaluation set. Those in one tuple add up.
    sizes_of_set: ClassVar[tuple[tuple[str, ...], ...]] = (("rows", "dropped"),)
    table_by: ClassVar[str] = ""  # what the task itself slices by, as in its table "by_class"

    by: Sequence[str] = option((), "Also give the figures for each value of this column.")
    missing: Literal["error", "drop"] = option("error", "Stop at an unusable row, or drop and count it.")
    encoding: str = option("utf-8", "The encoding of text files.", defining=False)
    separator: str | None = option(None, "What parts the cells of text files, or `tab`.", defining=False)
    decimal: Literal[".", ","] | None = option(None, "The decimal mark of text files.", defining=False)
    columns: Sequence[str] = option(
        (), "The fields of a text file without a header, such as left,right,label,score.", defining=False
    )
    exact_names: bool = option(False, "Names that differ only in spelling are meant to differ.", defining=False)
    threads: Count | None = option(None, "Threads to use. Default: every usable core.", defining=False)
    memory: int | str | None = option(
        None, "A budget such as 2GB. Default: a quarter of usable memory.", defining=False
    )
    temp_dir: str | None = option(None, "Where to spill past the budget. Default: the system's.", defining=False)
    progress: bool = option(True, "Show a progress bar when standard error is a terminal.", defining=False)
    cluster: object = option(None, "A Dask client, or its scheduler's address.", defining=False)
    save_state: str | None = option(None, "Also save the state to this file, for merging.", defining=False)
    shard: Key | None = option(
        None, "This part's place in a split input, such as 3 or 3/8, for merging.", defining=False
    )

    def __post_init__(self) -> None:
        for entry in declared(type(self)):
            value = getattr(self, entry.name)
            if value is not entry.default:
                object.__setattr__(self, entry.name, entry.normalise(value))
        if self.table_by and self.table_by in self.by:
            raise OptionError(f"by: the report has a table by {self.table_by!r} of its own. Rename the column.")
        if self.memory is not None:
            parse_size(self.memory)
        if self.shard is not None:
            Place.of(self.shard)
        if self.separator not in (None, "tab", "\\t") and (len(self.separator or "") != 1 or self.separator in '"\r\n'):
            raise OptionError(f"separator: {self.separator!r} is not valid. Give one character, or `tab`.")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise OptionError(f"encoding: {self.encoding!r} is unknown. Try utf-16 or cp1252.") from None

    def refuse_idle(self) -> None:
        """Refuse the options that can have no effect beside the others. A saved state may still hold them."""

    def _only_with(self, what: str, given: object, *names: str) -> None:
        """Unless `what` is `given`, the options `names` must have their defaults."""
        if given:
            return
        for entry in declared(type(self)):
            if entry.name not in names:
                continue
            value = getattr(self, entry.name)
            unset = value is entry.default or (entry.item is not Source and value == entry.default)
            if not unset:
                raise OptionError(f"{entry.name}: it has no effect without {what}. Leave it out.")

    def _sort_distinct(self, name: str, most: float = math.inf) -> None:
        """Put a list option in order, unless it is None."""
        if (values := getattr(self, name)) is not None:
            if not 0 < len(values) <= most:
                raise OptionError(f"{name}: give {f'at most {most:,} values' if values else 'at least one value'}.")
            object.__setattr__(self, name, tuple(sorted(set(values))))

    @functools.cached_property
    def dialect(self) -> Dialect:
        lists = self.columns if any("," in own for own in self.columns) else [",".join(self.columns)]
        headers = tuple(tuple(name.strip() for name in own.split(",")) for own in lists if own)
        separator = "\t" if self.separator in ("tab", "\\t") else self.separator
        return Dialect(self.encoding, separator, self.decimal, headers)

    def for_reading(self) -> dict[str, Any]:
        """The options that say how to read the input. A state keeps them, for its further updates."""
        return {name: getattr(self, name) for name in ("encoding", "separator", "decimal", "columns", "exact_names")}

    @functools.cached_property
    def thread_count(self) -> int:
        return self.threads or usable_cores()

    @functools.cached_property
    def _derived(self) -> dict[Any, Any]:
        return {}

    @property
    def memory_bytes(self) -> int:
        return usable_memory() // 4 if self.memory is None else parse_size(self.memory)

    def column(self, name: str, side: int) -> str:
        """The column that option `name` picks in input number `side`."""
        names: Sequence[str] = getattr(self, name)
        if len(names) not in (1, 2):
            raise OptionError(f"{name}: give one column name, or one for each input, not {list(names)}.")
        return names[min(side, len(names) - 1)]

    @classmethod
    def direction(cls, selector: str, baseline: float = 1) -> int:
        """1 if a figure is better high, −1 if low, 0 if neither."""
        name = re.split(r"[@\[]", selector)[0]
        if re.fullmatch(f".*threshold|{cls.neither}", name):
            return 0
        low = f".*dropped|unknown_.*|.*_without_predictions|{cls.better_low}"
        return -1 if re.fullmatch(low, name) or (baseline < 0 and re.fullmatch(cls.better_away_from_zero, name)) else 1

    def hardware(self) -> dict[str, Any]:
        """The options that say what to compute on. They follow a state to another process, but are not saved."""
        return {}

    def shared_with(self, narrower: type["Options"]) -> dict[str, Any]:
        """The options that a class which this one extends has too."""
        return {entry.name: getattr(self, entry.name) for entry in declared(narrower)}

    def defining(self) -> dict[str, Any]:
        """The options that shape the result, as JSON values."""
        entries = (entry for entry in declared(type(self)) if entry.defining)
        return {entry.name: _describe(entry, getattr(self, entry.name)) for entry in entries}


def per_options[OptionsT: Options, **P, R](
    function: Callable[Concatenate[OptionsT, P], R],
) -> Callable[Concatenate[OptionsT, P], R]:
    """Remember what follows from the options, which a training loop would otherwise work out for every batch."""

    @functools.wraps(function)
    def call(options: OptionsT, /, *args: P.args, **keywords: P.kwargs) -> R:
        known: dict[Any, R] = options._derived
        if (key := (function, *args, *keywords.items())) not in known:
            known[key] = function(options, *args, **keywords)
        return known[key]

    return call


def _describe(entry: Declared, value: Any) -> Any:
    return list(value) if entry.many and value is not None else value


def is_path(value: object) -> typing.TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


class _Spreader[**P, Given](Protocol):
    @overload
    def __call__[A, R](self, function: Callable[[A, Given], R], /) -> Callable[Concatenate[A, P], R]: ...
    @overload
    def __call__[A, B, R](self, function: Callable[[A, B, Given], R], /) -> Callable[Concatenate[A, B, P], R]: ...


def takes[**P, T](options: Callable[P, T]) -> _Spreader[P, T]:
    """Spread a function's last parameter, an `options` value, into real keyword parameters."""

    def decorate(function: Any) -> Any:
        own = inspect.signature(function)
        inputs = list(own.parameters.values())[:-1]

        @functools.wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if len(args) > len(inputs):
                raise TypeError(f"{function.__qualname__}() takes its options as keywords")
            named = {given.name: keywords.pop(given.name) for given in inputs if given.name in keywords}
            chosen = typing.cast(Any, options)(**keywords)
            chosen.refuse_idle()
            return function(*args, **named, options=chosen)

        keywords = inspect.signature(options).parameters.values()
        vars(call)["__signature__"] = own.replace(parameters=[*inputs, *keywords])
        return call

    return decorate

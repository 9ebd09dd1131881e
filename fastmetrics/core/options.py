"""The options that every task takes. A task declares its own in a subclass, for Python, the command line and jobs."""

import functools
import math
import os
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Concatenate, Literal, NamedTuple

import msgspec

from fastmetrics.core.declaring import (
    Confidence,
    Count,
    Declared,
    Key,
    Many,
    PathOrNone,
    ReplicateCount,
    Source,
    as_python,
    declared,
    option,
    options_class,
)
from fastmetrics.core.errors import OptionError
from fastmetrics.core.machine import parse_size, usable_cores, usable_memory

BOOTSTRAP_HELP = "Give the main figures intervals, from so many replicates, such as 1000."


class Dialect(NamedTuple):
    """How text files are written. What is None is found from each file's first lines."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    headers: tuple[tuple[str, ...], ...] = ()  # for files that have none


class Place(NamedTuple):
    """A shard's number, and how many there are if that is known."""

    number: int | None
    total: int | None = None

    @classmethod
    def of(cls, shard: int | str) -> "Place":
        if not (found := re.fullmatch(r"(-?\d+)(?:/(\d+))?", str(as_python(shard)).strip())):
            raise OptionError(f"shard: {shard!r} is not valid. Give a number, or a number and a total such as 3/8.")
        place = cls(int(found[1]), int(found[2]) if found[2] else None)
        if place.total is not None and (place.total == 0 or not 0 <= int(found[1]) <= place.total):
            raise OptionError(f"shard: {shard} is outside its total. Count from 0 or from 1.")
        return place


@options_class
class Options:
    """The options that every task takes."""

    # Counts that show the size of the evaluation set. Those in one tuple add up.
    sizes_of_set: ClassVar[tuple[tuple[str, ...], ...]] = (("rows", "dropped"),)
    table_by: ClassVar[str] = ""  # what the task itself slices by, as in its table "by_class"

    by: Many[str] = option((), "Also give the figures for each value of this column, or of several crossed: sex*age.")
    missing: Literal["error", "drop"] = option("error", "Stop at an unusable row, or drop and count it.")
    bootstrap: ReplicateCount = option(0, BOOTSTRAP_HELP, adds_figures=True)
    confidence: Confidence = option(0.95, "The level of intervals.", adds_figures=True)
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] = option(
        0, "The seed of the bootstrap. Reports with one seed can be compared pair by pair.", adds_figures=True
    )
    encoding: str = option("utf-8", "The encoding of text files.", defining=False)
    separator: str | None = option(None, "What parts the cells of text files, or `tab`.", defining=False)
    decimal: Literal[".", ","] | None = option(None, "The decimal mark of text files.", defining=False)
    columns: Many[str] = option(
        (), "The fields of a text file without a header, such as left,right,label,score.", defining=False
    )
    exact_names: bool = option(False, "Names that differ only in spelling are meant to differ.", defining=False)
    threads: Count | None = option(None, "Threads to use. Default: every usable core.", defining=False)
    memory: int | str | None = option(
        None, "A budget such as 2GB. Default: a quarter of usable memory.", defining=False
    )
    temp_dir: PathOrNone = option(None, "Where to spill past the budget. Default: the system's.", defining=False)
    progress: bool = option(True, "Show a progress bar when standard error is a terminal.", defining=False)
    cluster: object = option(None, "A Dask client, or its scheduler's address.", defining=False)
    checkpoint: PathOrNone = option(None, "A file in which a run saves its place, and goes on from.", defining=False)
    checkpoint_every: Annotated[float, msgspec.Meta(ge=0)] | None = option(
        None, "Seconds between checkpoints. Default: 300, or more where saving is slow.", defining=False
    )
    save_state: PathOrNone = option(None, "Also save the state to this file, for merging.", defining=False)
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
        if self.checkpoint is not None and self.cluster is not None:
            raise OptionError("checkpoint: a cluster repeats a lost worker's share by itself. Leave one of them out.")
        if self.checkpoint and self.save_state and _real_path(self.checkpoint) == _real_path(self.save_state):
            raise OptionError("checkpoint: a finished run removes it, so it cannot be the file of `save_state`.")
        self._only_with("`checkpoint`", self.checkpoint is not None, "checkpoint_every")
        if self.bootstrap == 1:
            raise OptionError("bootstrap: it is the number of replicates. Give 1000, say, or 0 for none.")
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
        self._only_with("`bootstrap`", self.bootstrap, "seed")
        self._only_with("`bootstrap`", self.bootstrap or self.has_own_intervals, "confidence")

    @property
    def has_own_intervals(self) -> bool:
        """Whether the task has formulas for some intervals, which it gives without `bootstrap`."""
        return False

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
        lists = self.columns if any("," in names for names in self.columns) else [",".join(self.columns)]
        headers = tuple(tuple(name.strip() for name in names.split(",")) for names in lists if names)
        separator = "\t" if self.separator in ("tab", "\\t") else self.separator
        return Dialect(self.encoding, separator, self.decimal, headers)

    def for_reading(self) -> dict[str, Any]:
        """The options that say how to read the input. A state keeps them, for its further updates."""
        return {name: getattr(self, name) for name in ("encoding", "separator", "decimal", "columns", "exact_names")}

    def for_saving(self) -> dict[str, Any]:
        """The options that a state or a checkpoint records, as JSON values."""
        return self.defining() | self.for_reading() | {"columns": list(self.columns), "shard": self.shard}

    def resources(self) -> dict[str, Any]:
        """The options that say what this process may use. They follow a copy of an evaluator, but are not saved."""
        return {name: getattr(self, name) for name in ("threads", "memory", "temp_dir", "progress")}

    def sources(self) -> dict[str, Source]:
        """The inputs that are given as options."""
        values = {entry.name: getattr(self, entry.name) for entry in declared(type(self)) if entry.item is Source}
        return {name: source for name, source in values.items() if source is not None}

    @functools.cached_property
    def thread_count(self) -> int:
        return self.threads or usable_cores()

    @functools.cached_property
    def _derived(self) -> dict[Any, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_derived"}

    @functools.cached_property
    def memory_bytes(self) -> int:
        return usable_memory() // 4 if self.memory is None else parse_size(self.memory)

    def column(self, name: str, side: int) -> str:
        """The column that option `name` picks in input number `side`."""
        names: Sequence[str] = getattr(self, name)
        if len(names) not in (1, 2):
            raise OptionError(f"{name}: give one column name, or one for each input, not {list(names)}.")
        return names[min(side, len(names) - 1)]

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


def _real_path(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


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
    if isinstance(value, str):
        return str(value)  # and no subclass
    return list(value) if entry.many and value is not None else value

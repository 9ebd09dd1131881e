"""The contract of every task: update, merge, compute, save.

The laws, tested for every task in tests/test_laws.py:
- The result does not depend on batch size, thread count, or how the input is split into shards.
- No file or shard counts twice, and no shard is missing, without an error.
- Shards with a place merge in any order; those without one count in the order of merging.
- `compute` and `save` change nothing, `merge` leaves its argument as it was, and a failed `update` has no effect.
- A loaded state behaves as the one that was saved.
"""

import functools
import io
import itertools
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from fastmetrics.cluster import Cluster, divided, unwrapped, worker_settings
from fastmetrics.core.errors import InputError, OptionError, listed
from fastmetrics.core.options import Options, Place, Source
from fastmetrics.core.progress import Progress
from fastmetrics.io.files import writing
from fastmetrics.io.listing import files_of
from fastmetrics.io.spelling import look_alike_notes
from fastmetrics.io.state import Record, digest, read_records, write_records
from fastmetrics.report.report import Report

type Facts = tuple[str, Sequence[Any]]
"""The name of a part of an evaluation set, and columns of some of its rows: text, numbers or vectors."""


class Shard[PartT](NamedTuple):
    """What one evaluator learnt from consecutive rows. A part is never changed, so merging can share it."""

    place: int | None
    token: str  # shows when the same rows come back through another merge
    part: PartT
    total: int | None = None  # of shards, if that was given
    files: tuple[str, ...] = ()  # the fingerprints of those that it read


class Evaluator[OptionsT: Options, PartT](ABC):
    task: ClassVar[str]
    options_type: ClassVar[type[Options]]
    fixed_side: ClassVar[str] = "inputs"  # what the constructor takes, for messages

    def _begin(self, options: OptionsT, fixed: dict[str, Any]) -> None:
        """Start empty. `fixed` is the checked fixed side, as values that a state file can hold."""
        self.options = options
        self._fixed = fixed
        self._shards: list[Shard[PartT]] = []
        self._open: dict[int | None, int] = {}  # the shard that each place's updates extend
        self._partial = False  # whether shards may be missing

    @abstractmethod
    def _extend(self, part: PartT | None, source: Source, progress: Progress) -> PartT:
        """A new part: `part` followed by the rows of `source`."""

    @abstractmethod
    def _report(self, parts: list[PartT]) -> Report: ...

    @abstractmethod
    def _dump(self, part: PartT) -> Iterator[Record]: ...

    @abstractmethod
    def _load(self, records: Iterator[Record]) -> PartT: ...

    @classmethod
    @abstractmethod
    def peek(cls, source: Source, side: int, options: Any) -> Iterator[object]:
        """The batches of input number `side`, with their columns found but nothing computed."""

    @classmethod
    @abstractmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: Any) -> Iterator[Facts]:
        """The truth, labels or identities in `inputs`, which say what a run is measured on."""

    def update(self, batch: Source, *, shard: int | str | None = None) -> Self:
        """Take in more rows: one batch, or any whole source. `shard` overrides the option of that name."""
        shard = self.options.shard if shard is None else shard
        place, total = (None, None) if shard is None else Place.of(shard)
        files = self._unread_files(batch)
        if self.options.cluster is not None:
            self._update_on_cluster(batch, place)
        else:
            self._update_here(batch, place)
        if files or total:
            index = self._open.get(place, -1)
            own = self._shards[index]
            self._shards[index] = own._replace(total=total or own.total, files=own.files + files)
        return self

    def _files_read(self) -> set[str]:
        return {file for shard in self._shards for file in shard.files}

    def _unread_files(self, source: Source) -> tuple[str, ...]:
        """The fingerprints of the files that `source` names, none of which may have been read before."""
        if not (files := files_of(unwrapped(source))):
            return ()
        read, fingerprints = self._files_read(), tuple(file.fingerprint() for file in files)
        for file, fingerprint in zip(files, fingerprints, strict=True):
            if fingerprint in read:
                raise InputError(f"{file} was read before, and its rows would count twice. Give it once.")
        return fingerprints

    @functools.cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self.options.cluster)

    def _update_on_cluster(self, source: Source, place: int | None) -> None:
        self._shards += [Shard(place, uuid.uuid4().hex, part) for part in self._read_on_workers(source)]
        self._open.pop(place, None)

    def _read_on_workers(self, source: Source) -> list[PartT]:
        pieces = divided(source, self._cluster.slots)
        state = self._cluster.tree(self._work, self._join, (self._empty_state(), self.options.hardware()), pieces)
        return self._from_bytes(state, **self._settings)._parts()

    def _empty_state(self) -> bytes:
        """The options and the fixed side, from which a worker makes an evaluator of its own."""
        return self._as_bytes([])

    @classmethod
    def _on_worker(cls, state: bytes, **hardware: Any) -> Self:
        return cls._from_bytes(state, shard=None, **worker_settings(), **hardware)

    @classmethod
    def _work(cls, common: tuple[bytes, dict[str, Any]], piece: Source) -> bytes:
        empty, hardware = common
        return cls._on_worker(empty, **hardware).update(piece).to_bytes()

    @classmethod
    def _join(cls, first: bytes, second: bytes) -> bytes:
        return cls._on_worker(first).merge(cls._on_worker(second)).to_bytes()

    def _update_here(self, batch: Source, place: int | None) -> None:
        index = self._open.get(place)
        with Progress(self.task, enabled=self.options.progress) as progress:
            part = self._extend(None if index is None else self._shards[index].part, batch, progress)
        if index is None:
            self._open[place] = len(self._shards)
            self._shards.append(Shard(place, uuid.uuid4().hex, part))
        else:
            self._shards[index] = self._shards[index]._replace(part=part)

    def merge(self, other: Self, *, partial: bool = False) -> Self:
        """Take in everything that `other` has seen. `partial` lets every later `compute` do without some shards."""
        if type(other) is not type(self):
            raise InputError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.")
        mine, theirs = self.options.defining(), other.options.defining()
        if changes := [f"{name} is {mine[name]!r} and {theirs[name]!r}" for name in mine if mine[name] != theirs[name]]:
            raise InputError(f"Cannot merge states with different options: {'; '.join(changes)}.")
        if self._fingerprint != other._fingerprint:
            raise InputError(f"Cannot merge states of different {self.fixed_side}. Give each shard the same ones.")
        tokens, places = ({shard.token for shard in self._shards}, {shard.place for shard in self._shards} - {None})
        for shard in other._shards:
            if shard.token in tokens or shard.place in places:
                what = "the same shard" if shard.place is None else f"shard {shard.place}"
                raise InputError(f"Cannot merge {what} twice. Merge each once, and give each its own `shard`.")
        if not self._files_read().isdisjoint(other._files_read()):
            raise InputError("Cannot merge states that have read the same file. Give each shard its own files.")
        self._partial |= partial
        self._shards += other._shards
        self._open.pop(None, None)
        return self

    def compute(self, *, partial: bool = False) -> Report:
        """The report on all rows so far. More may follow. A missing shard is an error, unless `partial` is set."""
        missing = _missing_shards(self._shards)
        if missing and not (partial or self._partial):
            raise InputError(f"{missing}. Merge them all, or set `partial` to report on those that are there.")
        report = self._report(self._parts())
        for column in self.options.by:
            report.notes.extend(look_alike_notes(report.tables[f"by_{column}"].column(0).combine_chunks(), "slices"))
        if missing:
            report.notes.append(f"{missing}, so the report is partial.")
        return report

    def reset(self) -> Self:
        """Forget all rows, as at the end of an epoch. The fixed side and the options stay."""
        self._begin(self.options, self._fixed)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self)._from_bytes, **self._settings, **self.options.hardware()), (
            self.to_bytes(),
        )

    @property
    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self.options, name) for name in ("threads", "memory", "temp_dir", "progress")}

    def _parts(self) -> list[PartT]:
        return [shard.part for shard in sorted(self._shards, key=lambda s: (s.place is None, s.place or 0))]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state atomically, for `fastmetrics.load_state`."""
        with writing(path) as file:
            write_records(file, self._records(self._shards))

    def to_bytes(self) -> bytes:
        """What `save` writes, for sending to another process. `fastmetrics.load_state` takes it too."""
        return self._as_bytes(self._shards)

    def _as_bytes(self, shards: list[Shard[PartT]]) -> bytes:
        write_records(buffer := io.BytesIO(), self._records(shards))
        return buffer.getvalue()

    @classmethod
    def _from_bytes(cls, state: bytes, **settings: Any) -> Self:
        return cls.from_records(itertools.islice(read_records(state, "the state"), 1, None), **settings)

    def evaluate(self, *sources: Source, partial: bool = False) -> Report:
        """Take in `sources`, and report. With `save_state`, a shard that has no report of its own is no error."""
        for source in sources:
            self.update(source)
        partial |= bool(sources)  # a run over one shard is meant to be
        if self.options.save_state is None:
            return self.compute(partial=partial)
        self.save(self.options.save_state)
        try:
            return self.compute(partial=partial)
        except InputError as error:
            return Report(
                self.task,
                self.options.defining(),
                {},
                {},
                {},
                [f"The state is saved. On its own it has no report: {error}"],
            )

    @functools.cached_property
    def _fingerprint(self) -> str:
        return digest(self._fixed.items())

    def _records(self, shards: list[Shard[PartT]]) -> Iterator[Record]:
        yield "task", self.task
        yield ("options", self.options.defining() | self.options.for_reading() | {"shard": self.options.shard})
        yield from self._fixed.items()
        for shard in shards:
            yield "shard", {"place": shard.place, "token": shard.token, "total": shard.total, "files": shard.files}
            yield from self._dump(shard.part)
            yield "end of shard", None

    @classmethod
    def from_records(cls, records: Iterator[Record], **settings: Any) -> Self:
        """Rebuild a state from the records that follow its task's name."""
        options: Any = cls.options_type(**next(records)[1] | settings)
        if fixed_by_state := settings.keys() & options.defining().keys():
            raise OptionError(f"{', '.join(fixed_by_state)}: a saved state keeps the value that it was made with.")
        fixed = {}
        while (record := next(records, None)) and record[0] != "shard":
            fixed[record[0]] = record[1]
        evaluator = cls.__new__(cls)
        evaluator._begin(options, fixed)
        while record:
            part = evaluator._load(itertools.takewhile(lambda inner: inner[0] != "end of shard", records))
            about = record[1]
            files = tuple(about.get("files", ()))
            evaluator._shards.append(Shard(about["place"], about["token"], part, about.get("total"), files))
            record = next(records, None)
        return evaluator


def _missing_shards(shards: list[Shard[Any]]) -> str:
    """What shows that some shards are missing, if anything does. Numbers may start at 0 or at 1."""
    numbers = sorted({shard.place for shard in shards if shard.place is not None})
    totals = {shard.total for shard in shards if shard.total is not None}
    if len(totals) > 1 or len(numbers) > min(totals, default=len(numbers)):
        raise InputError(f"The shards {listed(numbers)} do not fit a total of {listed(sorted(totals))}. Check `shard`.")
    if gaps := [f"between {a} and {b}" for a, b in itertools.pairwise(numbers) if b > a + 1]:
        return f"Shards are missing {' and '.join(gaps[:5])}"
    if totals and len(numbers) < min(totals):
        return f"Shards are missing: there are {len(numbers):,} of {min(totals):,}, from {numbers[0]} to {numbers[-1]}"
    return ""

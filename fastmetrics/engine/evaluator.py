"""The contract of every task: update, merge, compute, save.

A task supplies a `Reader` that checks its rows, a `State` that they are absorbed into, and a report on states.
docs/architecture.md shows how these fit together.

The laws, tested for every task in tests/test_laws.py:
- The result does not depend on batch size, thread count, or how the input is split into shards.
- No file or shard counts twice, and no shard is missing, without an error.
- Shards with a place merge in any order; those without one count in the order of merging.
- `compute` and `save` change nothing, `merge` leaves its argument as it was, and a failed `update` has no effect.
- A loaded state behaves as the one that was saved, and a resumed run as one that never stopped.
"""

import dataclasses
import functools
import io
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.figures import Figure
from fastmetrics.core.options import Options, Place
from fastmetrics.core.progress import Progress
from fastmetrics.engine.backlog import Backlog
from fastmetrics.engine.bookmark import Bookmark, Step, steps_from
from fastmetrics.engine.checkpoint import Checkpoint
from fastmetrics.engine.cluster import Cluster, divided, worker_settings
from fastmetrics.engine.fields import copied, to_tree
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.intake import Reader
from fastmetrics.engine.saving import Contents, Schema
from fastmetrics.engine.shards import Shard, missing_shards, refuse_overlap, unread_files
from fastmetrics.engine.state import State
from fastmetrics.io.files import writing
from fastmetrics.io.spelling import look_alike_notes
from fastmetrics.io.spill import Room, SpillArea
from fastmetrics.io.state import StateFile, digest
from fastmetrics.report.drawing import Chart
from fastmetrics.report.evaluation_set import Facts
from fastmetrics.report.report import Report


class _Part[StateT](NamedTuple):
    """One shard in an evaluator. A part is never changed, so merging can share it."""

    shard: Shard
    state: StateT
    backlog: Backlog[Any] | None = None  # checked rows that the state has yet to absorb


class Evaluator[OptionsT: Options, FixedT, StateT: State](ABC):
    # What a task supplies.

    schema: ClassVar[Schema]
    charts: ClassVar[Mapping[str, Chart]] = {}
    figures: ClassVar[Callable[..., Sequence[Figure]]] = staticmethod(lambda *_: ())  # from its options
    streamed: ClassVar[Input]  # the part played by what `update` takes
    fixed_name: ClassVar[str] = "inputs"  # what the constructor takes, for messages
    _saves_place_in_reading: ClassVar[bool] = True  # if not, its long work comes later, and uses `_checkpoint` itself
    _consults: ClassVar[tuple[str, ...]] = ()  # the options whose inputs it reads as rows come, outside `_fixed`
    _reader: Reader[Any, Any]

    @abstractmethod
    def _prepare(self) -> None:
        """Set `_reader`, and whatever else follows from `options` and `_fixed`."""

    def _block_bytes(self) -> int:
        """Smaller blocks are joined before they are absorbed."""
        return 1 << 18

    def _new_state(self) -> StateT:
        return self.schema.state()  # type: ignore[return-value]

    @abstractmethod
    def _absorb(self, state: StateT, blocks: Iterable[Any]) -> None:
        """Add the reader's blocks to `state`. Their arrays may be the caller's, so copy those that are kept."""

    def _compacted(self, state: StateT) -> StateT:
        """`state` in the form that is best saved. It must stay as it is."""
        return state

    @abstractmethod
    def _report(self, states: list[StateT]) -> Report:
        """From each shard's state, in the order of their rows."""

    @classmethod
    @abstractmethod
    def peek(cls, source: Source, side: int, options: Any) -> Iterator[object]:
        """The batches of input number `side`, with their columns found but nothing computed."""

    @classmethod
    @abstractmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: Any) -> Iterator[Facts]:
        """The truth, labels or identities in `inputs`, which say what a run is measured on."""

    # What every task gets.

    def _begin(self, options: OptionsT, fixed: FixedT) -> None:
        """Start empty. A task's constructor ends with this."""
        self.options = options
        self._fixed = fixed
        self._parts: list[_Part[StateT]] = []
        self._open: dict[int | None, int] = {}  # for each place, the part that its updates extend
        self._has_read = False  # anything itself, as against loading or merging it
        self._partial = False  # whether shards may be missing
        self._disk = SpillArea(options.temp_dir)
        self._checkpoint: Checkpoint | None = None
        self._prepare()

    @property
    def task(self) -> str:
        """The task's name, as on the command line."""
        return self.schema.task

    def update(self, batch: Source, *, shard: int | str | None = None) -> Self:
        """Take in more rows: one batch, or any whole source. `shard` overrides the option of that name."""
        if self.options.checkpoint is not None:
            raise OptionError("checkpoint: it must know the whole input. Pass that to `evaluate`, not to `update`.")
        self._take_in([self._as_input(batch)], shard)
        return self

    def merge(self, other: Self, *, partial: bool = False) -> Self:
        """Take in everything that `other` has seen. `partial` lets every later `compute` do without some shards."""
        if type(other) is not type(self):
            raise InputError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.")
        mine, theirs = self.options.defining(), other.options.defining()
        if changes := [f"{name} is {mine[name]!r} and {theirs[name]!r}" for name in mine if mine[name] != theirs[name]]:
            raise InputError(f"Cannot merge states with different options: {'; '.join(changes)}.")
        if self._fixed_digest != other._fixed_digest:
            raise InputError(f"Cannot merge states of different {self.fixed_name}. Give each shard the same ones.")
        refuse_overlap(self._shards, other._shards)
        self._partial |= partial
        self._parts += other._parts
        self._open.pop(None, None)  # later rows come after the merged ones
        return self

    def compute(self, *, partial: bool = False) -> Report:
        """The report on all rows so far. More may follow. A missing shard is an error, unless `partial` is set."""
        missing = missing_shards(self._shards)
        if missing and not (partial or self._partial):
            raise InputError(f"{missing}. Merge them all, or set `partial` to report on those that are there.")
        report = self._report(self._states())
        for column in self.options.by:
            report.notes.extend(look_alike_notes(report.tables[f"by_{column}"].column(0).combine_chunks(), "slices"))
        if missing:
            report.notes.append(f"{missing}, so the report is partial.")
        return dataclasses.replace(report, charts=self.charts, declared=functools.partial(self.figures, self.options))

    def evaluate(self, *sources: Source, partial: bool = False) -> Report:
        """Take in `sources`, and report. This is the run that `checkpoint` and `save_state` apply to."""
        inputs = [self._as_input(source) for source in sources]
        if self.options.checkpoint is not None:
            self._checkpoint = self._open_checkpoint(inputs)
            self._disk = self._checkpoint.disk
        try:
            if inputs:
                self._take_in(inputs, None)
            report = self._save_and_compute(partial=partial or bool(inputs))  # a run over one shard is meant to be
            if self._checkpoint:
                self._checkpoint.remove()
            return report
        finally:
            if self._checkpoint:
                self._checkpoint = None
                self._disk = SpillArea(self.options.temp_dir)

    def reset(self) -> Self:
        """Forget all rows, as at the end of an epoch. The fixed side and the options stay."""
        self._begin(self.options, self._fixed)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state atomically, for `fastmetrics.load_state`."""
        with writing(path) as file:
            self.schema.write(file, self._contents(self._parts))

    def to_bytes(self) -> bytes:
        """What `save` writes, for sending to another process. `fastmetrics.load_state` takes it too."""
        return self._as_bytes(self._parts)

    # Reading.

    def _as_input(self, source: Source) -> Input:
        return source if isinstance(source, Input) else Input(source, *self.streamed[1:])

    def _take_in(self, inputs: Sequence[Input], shard: int | str | None) -> None:
        shard = self.options.shard if shard is None else shard
        place = Place(None) if shard is None else Place.of(shard)
        if self._checkpoint and self._saves_place_in_reading:
            self._read_in_legs(inputs, place, self._checkpoint)
            return
        before = self._parts.copy(), self._open.copy()
        try:
            for given in inputs:
                files = unread_files(given.source, self._shards)
                if self.options.cluster is None:
                    self._read_here(given, place, files)
                else:
                    self._read_on_cluster(given, place, files)
        except BaseException:
            self._parts, self._open = before  # without the inputs that came before the faulty one
            raise

    def _read_here(self, given: Input, place: Place, files: tuple[str, ...]) -> None:
        """The work is done on copies, so that a failure has no effect."""
        shard, state, backlog = self._continued(place, files)
        with Progress(self.task, enabled=self.options.progress) as progress:
            blocks = self._reader.intake(self._reader.batches(given), given, state, progress)
            self._absorb_any(state, backlog.feed(blocks))
        self._keep(_Part(shard, state, backlog))

    def _absorb_any(self, state: StateT, blocks: Iterator[Any]) -> None:
        """Most small updates only add to the backlog, and then the task has nothing to do."""
        first = next(blocks, None)
        if first is not None:
            blocks = itertools.chain(iter([first]), blocks)
            del first  # so that it is freed once it is absorbed
            self._absorb(state, blocks)

    def _continued(self, place: Place, files: tuple[str, ...]) -> tuple[Shard, StateT, Backlog[Any]]:
        """A copy of the part that is open at `place`, or a new one."""
        if place.number not in self._open:
            return Shard(place.number, place.total, files), self._new_state(), Backlog(self._block_bytes())
        shard, state, backlog = self._parts[self._open[place.number]]
        assert backlog is not None
        if None not in (place.total, shard.total) and place.total != shard.total:
            raise OptionError(f"shard: it was one of {shard.total}, and is now one of {place.total}. Keep one total.")
        if files or place.total:
            shard = dataclasses.replace(shard, total=place.total or shard.total, files=shard.files + files)
        return shard, copied(state), backlog.copy()

    def _keep(self, part: _Part[StateT]) -> None:
        index = self._open.setdefault(part.shard.place, len(self._parts))
        self._parts[index : index + 1] = [part]
        self._has_read = True

    @property
    def _shards(self) -> list[Shard]:
        return [part.shard for part in self._parts]

    def _states(self) -> list[StateT]:
        return [self._complete(part) for part in sorted(self._parts, key=lambda part: part.shard.order)]

    def _complete(self, part: _Part[StateT]) -> StateT:
        """The part's state, with its backlog absorbed."""
        if part.backlog is None:
            return part.state
        state = copied(part.state)
        self._absorb_any(state, part.backlog.copy().feed((), drain=True))
        return state

    def _room(self, share: float) -> Room:
        """A `share` of the memory budget, and the disk for what does not fit."""
        return Room(share * self.options.memory_bytes, self.options.thread_count, self._disk)

    # Checkpoints.

    def _open_checkpoint(self, inputs: Sequence[Input]) -> Checkpoint:
        if self._has_read:
            raise OptionError("checkpoint: it must know the whole input. Pass all sources to one call of `evaluate`.")
        sources = {name: source for name, source in self.options.sources().items() if name in self._consults}
        for number, given in enumerate(inputs, 1):
            name = f"{given.name} {number}" if given.name in sources else given.name
            sources[name] = given.source
            if given.labels is not None:
                sources[f"the labels of {name}"] = given.labels
        fixed = {} if self._fixed is None else {self.fixed_name: to_tree(self.schema.fixed, self._fixed)}
        return Checkpoint(self.task, self.options, sources, fixed)

    def _read_in_legs(self, inputs: Sequence[Input], place: Place, checkpoint: Checkpoint) -> None:
        files: tuple[str, ...] = ()
        for given in inputs:
            files += unread_files(given.source, [*self._shards, Shard(None, files=files)])
        shard, state, backlog = self._continued(place, files)
        bookmark = Bookmark()
        checkpoint.restore(bookmark, state)

        def marked(steps: Iterable[Step]) -> Iterator[Any]:
            for step in steps:
                vars(bookmark).update(vars(step.after))
                yield step.batch

        steps = steps_from(dataclasses.replace(bookmark), inputs, self._reader.batches)
        with Progress(self.task, enabled=self.options.progress) as progress:
            for leg in checkpoint.legs(steps, bookmark, state):
                for number, of_one_input in itertools.groupby(leg, lambda step: step.after.input):
                    blocks = self._reader.intake(marked(of_one_input), inputs[number], state, progress)
                    self._absorb_any(state, backlog.feed(blocks, drain=True))
        self._keep(_Part(shard, state, backlog))

    # Saving.

    def _save_and_compute(self, *, partial: bool) -> Report:
        """With `save_state`, a shard that has no report of its own is no error."""
        if self.options.save_state is None:
            return self.compute(partial=partial)
        self.save(self.options.save_state)
        try:
            return self.compute(partial=partial)
        except InputError as error:
            note = f"The state is saved. On its own it has no report: {error}"
            return Report(self.task, self.options.defining(), {}, {}, {}, [note])

    @functools.cached_property
    def _fixed_digest(self) -> str:
        return digest(to_tree(self.schema.fixed, self._fixed))

    def _contents(self, parts: list[_Part[StateT]]) -> Contents:
        shards: list[tuple[Shard, State]] = [(part.shard, self._compacted(self._complete(part))) for part in parts]
        return Contents(self.options, self._fixed, shards, self._partial)

    def _as_bytes(self, parts: list[_Part[StateT]]) -> bytes:
        buffer = io.BytesIO()
        self.schema.write(buffer, self._contents(parts))
        return buffer.getvalue()

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        """An evaluator of what a state file held. Users call `fastmetrics.load_state`."""
        evaluator: Any = cls.__new__(cls)
        evaluator._begin(contents.options, contents.fixed)
        evaluator._parts = [_Part(shard, state) for shard, state in contents.shards]
        evaluator._partial = contents.partial
        return evaluator  # type: ignore[no-any-return]

    @classmethod
    def _from_bytes(cls, state: bytes, **settings: Any) -> Self:
        return cls.from_contents(cls.schema.read(StateFile(state), settings))

    def __reduce__(self) -> tuple[Any, ...]:
        load = functools.partial(type(self)._from_bytes, **self.options.resources(), **self.options.hardware())
        return load, (self.to_bytes(),)

    # Clusters. A worker makes an evaluator of its own from the options and the fixed side.

    @functools.cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self.options.cluster)

    def _read_on_cluster(self, given: Input, place: Place, files: tuple[str, ...]) -> None:
        for state in self._states_from_workers(given):
            self._parts.append(_Part(Shard(place.number, place.total, files), state))
            files = ()  # the first part records them for all
        self._open.pop(place.number, None)

    def _states_from_workers(self, given: Input) -> list[StateT]:
        common = self._as_bytes([]), self.options.hardware()
        joined = self._cluster.tree(self._read_piece, self._join, common, divided(given, self._cluster.slots))
        return self._from_bytes(joined, **self.options.resources())._states()

    @classmethod
    def _on_worker(cls, state: bytes, **hardware: Any) -> Self:
        return cls._from_bytes(state, shard=None, **worker_settings(), **hardware)

    @classmethod
    def _read_piece(cls, common: tuple[bytes, dict[str, Any]], piece: Input) -> bytes:
        empty, hardware = common
        return cls._on_worker(empty, **hardware).update(piece).to_bytes()

    @classmethod
    def _join(cls, first: bytes, second: bytes) -> bytes:
        return cls._on_worker(first).merge(cls._on_worker(second)).to_bytes()

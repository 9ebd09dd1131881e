"""The parts of a split input, and what keeps any from counting twice or going missing."""

import itertools
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError, listed
from fastmetrics.io.listing import files_of


@dataclass(frozen=True)
class Shard:
    """Where some consecutive rows come from."""

    place: int | None
    total: int | None = None  # of shards, if that was given
    files: tuple[str, ...] = ()  # the fingerprints of those that were read
    token: str = field(default_factory=lambda: uuid.uuid4().hex)  # shows when it comes back through another merge

    @property
    def order(self) -> tuple[bool, int]:
        """Shards without a place come last."""
        return self.place is None, self.place or 0


def unread_files(source: Source, shards: Sequence[Shard]) -> tuple[str, ...]:
    """The fingerprints of the files that `source` names, none of which `shards` may have read."""
    files = files_of(source)
    if not files:
        return ()
    read = _files_read(shards)
    fingerprints = tuple(file.fingerprint() for file in files)
    for file, fingerprint in zip(files, fingerprints, strict=True):
        if fingerprint in read:
            raise InputError(f"{file} was read before, and its rows would count twice. Give it once.")
    return fingerprints


def refuse_overlap(mine: Sequence[Shard], theirs: Sequence[Shard]) -> None:
    tokens = {shard.token for shard in mine}
    places = {shard.place for shard in mine} - {None}
    for shard in theirs:
        if shard.token in tokens or shard.place in places:
            what = "the same shard" if shard.place is None else f"shard {shard.place}"
            raise InputError(f"Cannot merge {what} twice. Merge each once, and give each its own `shard`.")
    if _files_read(mine) & _files_read(theirs):
        raise InputError("Cannot merge states that have read the same file. Give each shard its own files.")


def missing_shards(shards: Sequence[Shard]) -> str:
    """What shows that some shards are missing, if anything does. Numbers may start at 0 or at 1."""
    numbers = sorted({shard.place for shard in shards if shard.place is not None})
    totals = {shard.total for shard in shards if shard.total is not None}
    if len(totals) > 1 or len(numbers) > min(totals, default=len(numbers)):
        raise InputError(f"The shards {listed(numbers)} do not fit a total of {listed(sorted(totals))}. Check `shard`.")
    gaps = [f"between {before} and {after}" for before, after in itertools.pairwise(numbers) if after > before + 1]
    if gaps:
        return f"Shards are missing {' and '.join(gaps[:5])}"
    if totals and len(numbers) < min(totals):
        return f"Shards are missing: there are {len(numbers):,} of {min(totals):,}, from {numbers[0]} to {numbers[-1]}"
    return ""


def _files_read(shards: Sequence[Shard]) -> set[str]:
    return {file for shard in shards for file in shard.files}

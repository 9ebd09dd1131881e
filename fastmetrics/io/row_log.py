"""Rows that are only ever added to and read through, and that spill when they outgrow their room."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from fastmetrics.core.rows import Rows, size_of
from fastmetrics.io.spill import Room, Sliceable


@dataclass
class RowLog:
    on_disk: list[Mapping[str, Sliceable]] = field(default_factory=list)
    recent: list[Mapping[str, Sliceable]] = field(default_factory=list)
    size: int = 0  # of those

    def add(self, rows: Rows, room: Room) -> None:
        """Take over `rows`, whose arrays must not change afterwards."""
        self.recent.append(rows)
        self.size += size_of(rows)
        if self.size > room.size:
            self.on_disk += [
                {name: room.disk.park(column[:]) for name, column in block.items()} for block in self.recent
            ]
            self.recent = []
            self.size = 0

    def blocks(self) -> Iterator[Rows]:
        return ({name: column[:] for name, column in block.items()} for block in self.on_disk + self.recent)

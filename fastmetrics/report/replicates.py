"""What a report keeps of its bootstrap, so that it can be compared without its predictions."""

from typing import Self

import msgspec
import numpy as np

from fastmetrics.core.arrays import Floats

_STORED = "<f4"


class Sample(msgspec.Struct):
    """One figure in each replicate."""

    units: int  # how many it rests on
    values: bytes

    @classmethod
    def of(cls, units: float, values: Floats) -> Self:
        return cls(int(units), _packed(values))

    @property
    def numbers(self) -> Floats:
        return _unpacked(self.values)


class Shares(msgspec.Struct):
    """What each image, probe or video adds to one figure."""

    figure: str
    keys: dict[str, list[str | int | None]]  # the columns that name them
    values: bytes

    @classmethod
    def of(cls, figure: str, keys: dict[str, list[str | int | None]], values: Floats) -> Self:
        return cls(figure, keys, _packed(values))

    @property
    def numbers(self) -> Floats:
        return _unpacked(self.values)


class Replicates(msgspec.Struct):
    seed: int
    pairing: str | None  # where units are of rows: a digest of which labels are in which; empty if rows were dropped
    samples: dict[str, Sample]  # by selector
    shares: Shares | None = None


def _packed(values: Floats) -> bytes:
    with np.errstate(over="ignore"):
        return values.astype(_STORED).tobytes()


def _unpacked(data: bytes) -> Floats:
    return np.frombuffer(data, _STORED, len(data) // 4).astype(np.float64)

"""What a search for each probe's best rows tells its scan, so that the scan may raise the cuts by itself."""

from typing import NamedTuple

import pyarrow as pa

from fastmetrics.core.arrays import Floats, Ints


class People(NamedTuple):
    """Codes that are equal, and not negative, for a probe and a row of one person."""

    probe: Ints
    row: Ints  # of the whole gallery


class Race(NamedTuple):
    """A scan may leave out a pair once `depth` rows of distinct identities beat it."""

    depth: int
    seen: int  # the rows that the cuts already reflect
    identities: pa.Array | None = None  # of the whole gallery. A null, or None, makes a row an identity of its own
    floors: Floats | None = None  # under its floor, only a probe's very best row is wanted
    in_order: bool = False  # only earlier rows can beat a pair that reaches the floor
    people: People | None = None  # pairs of one person are not wanted, and beat nobody

"""Facts about images, videos or classes that may be repeated over many rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Ints
from fastmetrics.io import columns
from fastmetrics.io.arrow import TEXT, take, to_numpy, validity
from fastmetrics.io.batch import Batch


def attribute(batches: list[Batch], role: str, places: list[Ints], count: int) -> pa.Array:
    """One value for each of `count` ids, from the rows that give one. They must agree. `places` has each row's id."""
    values = pa.nulls(count, TEXT)
    for batch, ids in zip(batches, places, strict=True):
        if role not in batch:
            continue
        given = columns.keys(batch, role)
        rows = np.flatnonzero(validity(given))
        first_rows = np.full(count, -1)
        first_rows[ids[rows[::-1]]] = rows[::-1]  # backwards, since the last write stays
        values = pc.coalesce(values, take(given, first_rows))
        disagrees = to_numpy(pc.not_equal(take(values, ids[rows]), take(given, rows)))
        if disagrees.any():
            row = rows[disagrees.argmax()]
            problem = f"is {given[row].as_py()!r}, but {values[ids[row]].as_py()!r} in another row of the same id."
            raise batch.error(role, row, f"{problem} Each id must have one value.")
    return values

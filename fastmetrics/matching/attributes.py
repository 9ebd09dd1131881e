"""Facts about images, videos or classes that may be repeated over many rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Ints
from fastmetrics.io import columns
from fastmetrics.io.arrow import TEXT, take, to_numpy, validity
from fastmetrics.io.batch import Batch


def attribute(batches: list[Batch], role: str, places: list[Ints], count: int) -> pa.Array:
    """One value for each of `count` ids, from the rows that give one. They must agree."""
    values = pa.nulls(count, TEXT)
    for batch, own in zip(batches, places, strict=True):
        if role in batch:
            keys = columns.keys(batch, role)
            rows, picks = np.flatnonzero(validity(keys)), np.full(count, -1)
            picks[own[rows[::-1]]] = rows[::-1]
            values = pc.coalesce(values, take(keys, picks))
            for row in rows[to_numpy(pc.not_equal(take(values, own[rows]), take(keys, rows)))][:1]:
                problem = f"is {keys[row].as_py()!r}, but {values[own[row]].as_py()!r} in another row of the same id."
                raise batch.error(role, row, f"{problem} Each id must have one value.")
    return values

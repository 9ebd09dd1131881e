"""Rows of numbers, held as columns by name."""

from collections.abc import Sequence

import numpy as np

from fastmetrics.core.arrays import Array

type Rows = dict[str, Array]


def joined(parts: Sequence[Rows]) -> Rows:
    """A copy of all `parts`, end to end."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def size_of(rows: Rows) -> int:
    """Roughly the bytes that `rows` take, with the arrays' own overhead."""
    return 1024 + sum(column.nbytes for column in rows.values())

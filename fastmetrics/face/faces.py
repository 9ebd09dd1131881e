"""Checked rows of a gallery or of probes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.io.arrow import TEXT, take
from fastmetrics.search.embeddings import joined
from fastmetrics.search.exact import Vectors


class Faces(NamedTuple):
    """A `Block` of the engine."""

    vectors: Vectors  # of no width, where the scores are ready
    row: Ints  # each one's number in its shard, counting dropped rows too
    identity: pa.Array  # text; null for nobody in particular
    id: pa.Array
    camera: pa.Array | None = None  # in retrieval
    slices: dict[str, Ints] = {}  # noqa: RUF012
    failed: Bools | None = None  # under missing="miss": the rows whose vectors are only stand-ins

    @property
    def width(self) -> int:
        return int(self.vectors.values.shape[1])

    @property
    def nbytes(self) -> int:
        """With a rough allowance for the text, and for the arrays' own overhead."""
        return int(self.vectors.values.nbytes) + 100 * len(self.row) + 4096

    def take(self, rows: Ints | slice) -> Self:
        def text(column: pa.Array) -> pa.Array:
            return column[rows] if isinstance(rows, slice) else take(column, rows)

        camera = None if self.camera is None else text(self.camera)
        slices = {role: codes[rows] for role, codes in self.slices.items()}
        failed = None if self.failed is None else self.failed[rows]
        names = text(self.identity), text(self.id)
        return type(self)(self.vectors.take(rows), self.row[rows], *names, camera, slices, failed)

    @property
    def failures(self) -> Bools:
        return np.zeros(len(self.row), bool) if self.failed is None else self.failed

    def with_slices(self, codes: dict[str, Ints]) -> Self:
        return self._replace(slices=codes)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        vectors, rows, identities, ids, cameras, slices, failed = zip(*parts, strict=True)
        return cls(
            joined(vectors),
            np.concatenate(rows),
            pa.concat_arrays(identities),
            pa.concat_arrays(ids),
            None if cameras[0] is None else pa.concat_arrays(cameras),
            {role: np.concatenate([codes[role] for codes in slices]) for role in slices[0]},
            None if failed[0] is None else np.concatenate(failed),
        )


def no_keys(count: int) -> pa.Array:
    return pa.nulls(count, TEXT)

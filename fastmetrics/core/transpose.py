"""A transposed copy, made in bands of rows that stay in the cache, which NumPy does not do."""

import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.kernel import kernel


def transposed(matrix: Array) -> Array:
    _transpose(matrix, out := np.empty(matrix.shape[::-1], matrix.dtype))
    return out


@kernel
def _transpose(matrix: Array, out: Array) -> None:
    for start in range(0, len(matrix), 64):
        band = matrix[start : start + 64]
        for k in range(matrix.shape[1]):
            column = out[k, start : start + 64]
            for i in range(len(band)):
                column[i] = band[i, k]

"""A transposed copy, made in bands of rows that stay in the cache, which NumPy does not do."""

import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.kernel import kernel

_BAND_ROWS = 64


def transposed(matrix: Array) -> Array:
    out = np.empty(matrix.shape[::-1], matrix.dtype)
    _transpose(matrix, out)
    return out


@kernel
def _transpose(matrix: Array, out: Array) -> None:
    for start in range(0, len(matrix), _BAND_ROWS):
        band = matrix[start : start + _BAND_ROWS]
        for k in range(matrix.shape[1]):
            column = out[k, start : start + _BAND_ROWS]
            for i in range(len(band)):
                column[i] = band[i, k]

"""Names for the arrays that pass between layers. They tell the reader what an array holds."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Bools = Array
type Floats = Array
type Ints = Array


def aligned(dtype: type, *shape: int) -> Array:
    """Zeros that start a cache line, so that no vector load straddles two."""
    spare = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, spare, -spare.ctypes.data % 64)


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step

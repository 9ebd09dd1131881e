"""Names for the arrays that pass between layers. They tell the reader what an array holds."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Bools = Array
type Floats = Array
type Ints = Array

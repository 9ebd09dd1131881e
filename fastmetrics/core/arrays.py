"""Names for the arrays that pass between layers. They tell the reader what an array holds."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = Array
Floats: TypeAlias = Array
Ints: TypeAlias = Array

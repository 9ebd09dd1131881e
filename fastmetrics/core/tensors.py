"""PyTorch's tensors, handled without importing PyTorch."""

import sys
from typing import Any

from fastmetrics.core.arrays import Array

type Tensor = Any


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def on_host(values: Array | Tensor) -> Array:
    """`values` as a NumPy array. NumPy has no bfloat16, which float32 holds exactly."""
    if hasattr(values, "detach"):
        tensor = values.detach()
        values = (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).cpu().numpy()
    return values

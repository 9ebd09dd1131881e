"""The processes of a `torch.distributed` job. Without one, there is a single rank."""

import copy
import sys
from typing import Any


def from_every_rank[T](value: T, group: Any = None) -> list[T]:
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return [value]
    values: list[Any] = [None] * distributed.get_world_size(group)
    distributed.all_gather_object(values, value, group)
    values[distributed.get_rank(group)] = value  # itself, by which a caller can tell its own
    return values


def gather(evaluator: Any, group: Any = None) -> Any:
    """A new evaluator with the rows of every rank's. Each rank must call this, and each gets the same."""
    first, *others = from_every_rank(evaluator, group)
    merged = copy.copy(first)
    for other in others:
        merged.merge(other)
    return merged

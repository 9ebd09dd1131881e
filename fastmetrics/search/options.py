"""The options of everything that compares embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import Count, Options, option


@dataclass(frozen=True, kw_only=True)
class ScanOptions(Options):
    similarity: Literal["cosine", "dot", "euclidean"] = option("cosine", "How embeddings are compared.")
    embedding: Sequence[str] = option(("embedding",), "The embedding column, or a pattern such as 'e*' for many.")
    id: Sequence[str] = option(("id",), "The column that names each image.")
    device: Literal["cpu", "cuda"] = option("cpu", "Where embeddings are compared.", defining=False)

    @property
    def sign(self) -> int:
        """What turns a score into one where higher is better."""
        return -1 if self.similarity == "euclidean" else 1

    @property
    def uses_gpu(self) -> bool:
        """Whether this process does. With a cluster, only the workers need one."""
        return self.device == "cuda" and self.cluster is None

    def hardware(self) -> dict[str, Any]:
        return {"device": self.device}


@dataclass(frozen=True, kw_only=True)
class NearestOptions(ScanOptions):
    only_for_reports: ClassVar[tuple[str, ...]] = "by", "save_state", "shard"

    k: Count = option(10, "How many rows to list for each probe.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.only_for_reports:
            if getattr(self, name) not in (None, ()):
                raise OptionError(f"{name} does not apply to nearest, which lists rows. Leave it out.")

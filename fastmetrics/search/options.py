"""The options of everything that compares embeddings."""

from typing import Any, Literal

from fastmetrics.core.declaring import Many, option, options_class
from fastmetrics.core.options import Options


@options_class
class ScanOptions(Options):
    similarity: Literal["cosine", "dot", "euclidean"] = option("cosine", "How embeddings are compared.")
    embedding: Many[str] = option(("embedding",), "The embedding column, or a pattern such as 'e*' for many.")
    id: Many[str] = option(("id",), "The column that names each image.")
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

"""The options of everything that compares embeddings."""

from typing import Any, Literal

from fastmetrics.core.declaring import Many, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import Options


class _Unstated(str):
    """A default that can be told from the same word given by the user."""


@options_class
class ScanOptions(Options):
    similarity: Literal["cosine", "dot", "euclidean", "hamming"] = option(
        _Unstated("cosine"), "How embeddings are compared. Hamming is of packed bits."
    )
    embedding: Many[str] = option(("embedding",), "The embedding column, or a pattern such as 'e*' for many.")
    id: Many[str] = option(("id",), "The column that names each image.")
    device: Literal["cpu", "cuda"] = option("cpu", "Where embeddings are compared.", defining=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.similarity == "hamming" and self.device != "cpu":
            raise OptionError("device: Hamming distances are counted on the CPU. Leave it out.")

    @property
    def states_similarity(self) -> bool:
        return not isinstance(self.similarity, _Unstated)

    @property
    def is_distance(self) -> bool:
        return self.similarity in ("euclidean", "hamming")

    @property
    def sign(self) -> int:
        """What turns a score into one where higher is better."""
        return -1 if self.is_distance else 1

    @property
    def uses_gpu(self) -> bool:
        """Whether this process does. With a cluster, only the workers need one."""
        return self.device == "cuda" and self.cluster is None

    def hardware(self) -> dict[str, Any]:
        return {"device": self.device}

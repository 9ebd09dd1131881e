"""The options of the face tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import Count, Key, Options, Rate, Source, option


@dataclass(frozen=True, kw_only=True)
class IdentificationOptions(Options):
    rank: Sequence[Count] = option((1, 5, 10), "A K of rank-K. The CMC curve runs to the largest.")
    far: Sequence[Rate] | None = option(
        None, "A false-alarm rate for open-set figures. Default: the powers of ten that the data resolve."
    )
    threshold: Sequence[float] = option((), "A fixed threshold for open-set figures.")
    similarity: Literal["cosine", "dot", "euclidean"] = option("cosine", "How embeddings are compared.")
    rank_by: Literal["identity", "image"] = option("identity", "What a rank counts.")
    score_matrix: Source = option(
        None, "Ready scores in place of embeddings: a probes × gallery matrix, or a score list.", defining=False
    )
    lower_is_better: bool = option(False, "The ready scores are distances.")
    unlabelled: Sequence[Key] | None = option(None, "An identity, such as -1, that stands for nobody in particular.")
    exclude_self: bool = option(False, "Skip a gallery row that has the probe's own id and identity.")
    identity: Sequence[str] = option(("identity",), "The identity column: one name, or the gallery's and probes'.")
    embedding: Sequence[str] = option(("embedding",), "The embedding column, or a pattern such as 'e*' for many.")
    id: Sequence[str] = option(("id",), "The column that names each image, if there is one.")
    probe_labels: Source = option(None, "The probes' identities, when they are stored apart.", defining=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.rank:
            raise OptionError("rank: give at least one K.")
        object.__setattr__(self, "rank", tuple(sorted(set(self.rank))))

    @property
    def sign(self) -> int:
        """What turns a score into one where higher is better."""
        return -1 if self.lower_is_better or self.similarity == "euclidean" else 1


@dataclass(frozen=True, kw_only=True)
class IdentificationJob(IdentificationOptions):
    """Adds what only a run over a whole gallery takes."""

    gallery_labels: Source = option(None, "The gallery's identities, when they are stored apart.", defining=False)
    distractors: Source = option(None, "More gallery rows, of nobody among the probes.", defining=False)

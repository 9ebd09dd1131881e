"""The options that several face tasks share."""

from typing import Literal

from fastmetrics.core.declaring import Count, Key, Many, ManyOrNone, Source, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.search.options import ScanOptions


@options_class
class EmbeddingOptions(ScanOptions):
    missing: Literal["error", "drop", "miss"] = option(  # type: ignore[assignment]
        "error", "Stop at an unusable row; drop and count it; or keep it as one that matches nothing."
    )
    identity: Many[str] = option(("identity",), "The identity column: one name, or one for each input.")
    unlabelled: ManyOrNone[Key] = option(None, "An identity, such as -1, that stands for nobody in particular.")


@options_class
class ScoringOptions(EmbeddingOptions):
    """For tasks that take either embeddings or ready scores."""

    lower_is_better: bool = option(False, "Ready scores are distances.")

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else super().sign

    def check_scoring(self, *, ready: bool) -> None:
        if not ready and self.lower_is_better and not self.is_distance:
            raise OptionError("lower_is_better describes ready scores. For distances, set similarity='euclidean'.")
        if ready and self.similarity != "cosine":
            raise OptionError("similarity does not apply to ready scores. For distances, set lower_is_better.")
        if ready and self.device != "cpu":
            raise OptionError("device does not apply to ready scores. Leave it out.")


@options_class
class LookupOptions(EmbeddingOptions):
    """For inputs that name their embeddings by id."""

    embeddings: Source = option(None, "Embeddings by id, for an input that only names them.", defining=False)
    embedding_labels: Source = option(None, "Their ids, when they are stored apart.", defining=False)
    templates: Source = option(None, "Each image's template and media, to pool them as IJB does.", defining=False)
    detector_scores: Source = option(None, "Each image's weight in its template.", defining=False)

    def refuse_idle(self) -> None:
        super().refuse_idle()
        self._only_with("`embeddings`", self.embeddings is not None, "embedding_labels", "templates", "detector_scores")


@options_class
class SearchOptions(ScoringOptions):
    sizes_of_set = (("gallery", "gallery_dropped"), ("probes", "probes_dropped"))

    rank: Many[Count] = option((1, 5, 10), "A K of rank-K. The CMC curve runs to the largest.", adds_figures=True)
    score_matrix: Source = option(None, "Ready probes × gallery scores in place of embeddings.", defining=False)
    exclude_self: bool = option(False, "Skip a gallery row that has the probe's own id and identity.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cluster is not None and self.score_matrix is not None:
            raise OptionError("cluster: a score_matrix is read in one place. Leave one of them out.")
        self._sort_distinct("rank")

    def refuse_idle(self) -> None:
        super().refuse_idle()
        self._only_with("embeddings to compare", self.score_matrix is None, "embedding")


FAR_HELP = "A false-accept rate. Default: the powers of ten that the data resolve."
PROBE_LABELS_HELP = "The probes' identities, when they are stored apart."
GALLERY_LABELS_HELP = "The gallery's identities, when they are stored apart."
DISTRACTORS_HELP = "More gallery rows, of nobody among the probes."

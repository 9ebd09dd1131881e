"""The options of the face tasks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import Count, Key, Rate, Source, option
from fastmetrics.search.options import ScanOptions


@dataclass(frozen=True, kw_only=True)
class EmbeddingOptions(ScanOptions):
    better_low = "far|frr|fnir|eer|fta|accuracy_std|accuracy_se|ibe|is|ob|false_accepts|false_rejects|skipped"

    identity: Sequence[str] = option(("identity",), "The identity column: one name, or one for each input.")
    unlabelled: Sequence[Key] | None = option(None, "An identity, such as -1, that stands for nobody in particular.")


@dataclass(frozen=True, kw_only=True)
class _EitherScoring(EmbeddingOptions):
    lower_is_better: bool = option(False, "Ready scores are distances.")

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else super().sign

    def check_scoring(self, *, ready: bool) -> None:
        if not ready and self.lower_is_better and self.similarity != "euclidean":
            raise OptionError("lower_is_better describes ready scores. For distances, set similarity='euclidean'.")
        if ready and self.similarity != "cosine":
            raise OptionError("similarity does not apply to ready scores. For distances, set lower_is_better.")
        if ready and self.device != "cpu":
            raise OptionError("device does not apply to ready scores. Leave it out.")


@dataclass(frozen=True, kw_only=True)
class LookupOptions(EmbeddingOptions):
    """For inputs that name their embeddings by id."""

    embeddings: Source = option(None, "Embeddings by id, for an input that only names them.", defining=False)
    embedding_labels: Source = option(None, "Their ids, when they are stored apart.", defining=False)
    templates: Source = option(None, "Each image's template and media, to pool them as IJB does.", defining=False)
    detector_scores: Source = option(None, "Each image's weight in its template.", defining=False)

    def refuse_idle(self) -> None:
        super().refuse_idle()
        self._only_with("`embeddings`", self.embeddings is not None, "embedding_labels", "templates", "detector_scores")


@dataclass(frozen=True, kw_only=True)
class SearchOptions(_EitherScoring):
    sizes_of_set = (("gallery", "gallery_dropped"), ("probes", "probes_dropped"))

    rank: Sequence[Count] = option((1, 5, 10), "A K of rank-K. The CMC curve runs to the largest.")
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


_FAR = "A false-accept rate. Default: the powers of ten that the data resolve."
_PROBE_LABELS = "The probes' identities, when they are stored apart."
_GALLERY_LABELS = "The gallery's identities, when they are stored apart."
_DISTRACTORS = "More gallery rows, of nobody among the probes."


@dataclass(frozen=True, kw_only=True)
class IdentificationOptions(SearchOptions):
    far: Sequence[Rate] | None = option(None, _FAR)
    threshold: Sequence[float] = option((), "A fixed threshold for open-set figures.")
    far_rule: Literal["at_most", "insightface"] = option("at_most", "How a FAR gives a threshold.")
    rank_by: Literal["identity", "image"] = option("identity", "What a rank counts.")
    protocol: Literal["standard", "megaface"] = option("standard", "MegaFace's finds the mates among the probes.")
    probe_labels: Source = option(None, _PROBE_LABELS, defining=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.protocol == "megaface" and (self.far or self.threshold or self.score_matrix is not None):
            raise OptionError("protocol: MegaFace's is closed-set, and needs embeddings.")
        if self.by_wrong_scores and not all(self.far or [0]):
            raise OptionError("far_rule: insightface's needs `far`, each above 0. Its scripts use 0.01 and 0.1.")
        if self.by_wrong_scores and self.by:
            raise OptionError("far_rule: insightface's gives no figures for slices. Leave it out, or leave out `by`.")

    def refuse_idle(self) -> None:
        super().refuse_idle()
        self._only_with("mates in the gallery, which MegaFace's lacks", self.protocol != "megaface", "exclude_self")

    @property
    def by_wrong_scores(self) -> bool:
        return self.far_rule == "insightface"


@dataclass(frozen=True, kw_only=True)
class IdentificationJob(IdentificationOptions, LookupOptions):
    """Adds what only a run over a whole gallery takes."""

    gallery_labels: Source = option(None, _GALLERY_LABELS, defining=False)
    distractors: Source = option(None, _DISTRACTORS, defining=False)

    def refuse_idle(self) -> None:
        super().refuse_idle()
        self._only_with("embeddings to compare", self.score_matrix is None, "embeddings")
        self._only_with("bare embeddings as inputs", self.embeddings is None, "gallery_labels", "probe_labels")


@dataclass(frozen=True, kw_only=True)
class RetrievalOptions(SearchOptions):
    ap_rule: Literal["step", "trapezoid"] = option("step", "Step as in torchreid; trapezoid as in Market-1501.")
    camera: Sequence[str] = option(("camera",), "The camera column, if there is one.")
    gallery_labels: Source = option(None, _GALLERY_LABELS, defining=False)
    distractors: Source = option(None, _DISTRACTORS, defining=False)


@dataclass(frozen=True, kw_only=True)
class RetrievalJob(RetrievalOptions):
    probe_labels: Source = option(None, _PROBE_LABELS, defining=False)


@dataclass(frozen=True, kw_only=True)
class VerificationOptions(_EitherScoring, LookupOptions):
    sizes_of_set = (("genuine", "impostors", "dropped"),)

    far: Sequence[Rate] | None = option(None, _FAR)
    far_rule: Literal["at_most", "nearest"] = option(
        "at_most", "Nearest is the IJB-C scripts', and can exceed the FAR."
    )
    threshold: Sequence[float] = option((), "A fixed threshold, such as one chosen on a development set.")
    fold: str | None = option(None, "The column of folds, for K-fold accuracy. Default: fold, if it is there.")
    n_folds: Annotated[int, Meta(ge=2, le=1000)] | None = option(None, "Cut each class into so many folds, in order.")
    fit_on: Literal["rest", "one"] = option("rest", "The folds that choose the threshold.")
    grid: Sequence[float | str] | None = option(
        None, "Choose fold thresholds from start:stop:step, not from the scores."
    )
    positive: Key | None = option(None, "The label of genuine pairs. Default: 1 or true.")
    label: str = option("label", "The column of labels.")
    score: str = option("score", "The column of scores.")
    left: str = option("left", "The column of each pair's first id.")
    right: str = option("right", "The column of each pair's second id.")
    curve_points: Annotated[int, Meta(ge=8)] = option(100_000, "Thin the curve in the report past this many points.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fold and self.n_folds:
            raise OptionError("Give either `fold` or `n_folds`, not both.")
        if self.grid is not None:
            try:
                start, stop, step = grid = tuple(float(x) for item in self.grid for x in re.split("[:,]", str(item)))
                if not 0 < (stop - start) / step <= 1e6:
                    raise ValueError
            except (ValueError, ZeroDivisionError):
                raise OptionError(
                    "grid: give a start, a stop and a step, like 0:4:0.01, for at most 1e6 steps."
                ) from None
            object.__setattr__(self, "grid", grid)

    def refuse_idle(self) -> None:
        super().refuse_idle()
        has_embeddings = self.embeddings is not None
        self._only_with("`embeddings`", has_embeddings, "left", "right", "identity", "id", "embedding", "unlabelled")
        self._only_with("ready scores", not has_embeddings, "score")


@dataclass(frozen=True, kw_only=True)
class VerificationJob(VerificationOptions):
    impostors: Source = option(None, "The impostor scores, when the input has only the genuine ones.", defining=False)

    def refuse_idle(self) -> None:
        super().refuse_idle()
        self._only_with("labels, which `impostors` replaces", self.impostors is None, "label", "positive")


@dataclass(frozen=True, kw_only=True)
class AllPairsOptions(EmbeddingOptions):
    sizes_of_set = (("embeddings", "dropped"),)

    far: Sequence[Rate] | None = option(None, f"{_FAR[:-1]}; from 1e-4 past ten million pairs.")
    confidence: Annotated[float, Meta(gt=0, lt=1)] = option(0.95, "The level of intervals.")
    hardest: Count = option(100, "How many of the hardest pairs of each kind to list.")


@dataclass(frozen=True, kw_only=True)
class AllPairsJob(AllPairsOptions):
    labels: Source = option(None, "The identities, when they are stored apart.", defining=False)

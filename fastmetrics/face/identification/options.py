"""The options of identification."""

from typing import Literal

from fastmetrics.core.declaring import Many, ManyOrNone, ManyPaths, Rate, Source, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.face.options import (
    DISTRACTORS_HELP,
    FAR_HELP,
    GALLERY_LABELS_HELP,
    PROBE_LABELS_HELP,
    LookupOptions,
    SearchOptions,
)


@options_class
class IdentificationOptions(SearchOptions):
    far: ManyOrNone[Rate] = option(None, FAR_HELP, adds_figures=True)
    threshold: Many[float] = option((), "A fixed threshold for open-set figures.", adds_figures=True)
    far_rule: Literal["at_most", "insightface"] = option("at_most", "How a FAR gives a threshold.")
    rank_by: Literal["identity", "image"] = option("identity", "What a rank counts.")
    protocol: Literal["standard", "megaface"] = option("standard", "MegaFace's finds the mates among the probes.")
    noise: ManyPaths = option((), "Under MegaFace's protocol, a list of images to leave out.")
    probe_labels: Source = option(None, PROBE_LABELS_HELP, defining=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.protocol == "megaface" and (self.threshold or self.by_wrong_scores or self.score_matrix is not None):
            raise OptionError("protocol: MegaFace's needs embeddings, and takes no `threshold` or `far_rule`.")
        if self.missing == "miss" and self.keeps_wrong_scores:
            raise OptionError("missing: `miss` does not combine with a FAR of all wrong scores. Use `drop`.")
        if self.by_wrong_scores and (not self.far or 0 in self.far):
            raise OptionError("far_rule: insightface's needs `far`, each above 0. Its scripts use 0.01 and 0.1.")
        if self.by_wrong_scores and self.by:
            raise OptionError("far_rule: insightface's gives no figures for slices. Leave it out, or leave out `by`.")

    def refuse_idle(self) -> None:
        super().refuse_idle()
        self._only_with("mates in the gallery, which MegaFace's lacks", self.protocol != "megaface", "exclude_self")
        self._only_with("protocol='megaface'", self.protocol == "megaface", "noise")

    @property
    def keeps_wrong_scores(self) -> bool:
        """Whether the highest scores of all wrong pairs are needed, whatever their probes."""
        return self.by_wrong_scores or (self.protocol == "megaface" and bool(self.far))

    @property
    def by_wrong_scores(self) -> bool:
        """Whether a FAR counts the wrong scores of any probe and row, and not the non-mated probes."""
        return self.far_rule == "insightface"


@options_class
class IdentificationJob(IdentificationOptions, LookupOptions):
    """Adds what only a run over a whole gallery takes."""

    gallery_labels: Source = option(None, GALLERY_LABELS_HELP, defining=False)
    distractors: Source = option(None, DISTRACTORS_HELP, defining=False)

    def refuse_idle(self) -> None:
        super().refuse_idle()
        self._only_with("embeddings to compare", self.score_matrix is None, "embeddings")
        self._only_with("bare embeddings as inputs", self.embeddings is None, "gallery_labels", "probe_labels")

"""The options of retrieval."""

from typing import Literal

from fastmetrics.core.declaring import Many, Source, option, options_class
from fastmetrics.face.options import DISTRACTORS_HELP, GALLERY_LABELS_HELP, PROBE_LABELS_HELP, SearchOptions


@options_class
class RetrievalOptions(SearchOptions):
    ap_rule: Literal["step", "trapezoid"] = option("step", "Step as in torchreid; trapezoid as in Market-1501.")
    top_only: bool = option(False, "Rank no further than K or the number of mates: quicker, but no map, minp or mrr.")
    camera: Many[str] = option(("camera",), "The camera column, if there is one.")
    gallery_labels: Source = option(None, GALLERY_LABELS_HELP, defining=False)
    distractors: Source = option(None, DISTRACTORS_HELP, defining=False)


@options_class
class RetrievalJob(RetrievalOptions):
    probe_labels: Source = option(None, PROBE_LABELS_HELP, defining=False)

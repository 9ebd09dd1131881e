"""The options of all pairs."""

from fastmetrics.core.declaring import Count, Many, ManyOrNone, Rate, ReplicateCount, Source, option, options_class
from fastmetrics.core.options import BOOTSTRAP_HELP
from fastmetrics.face.options import FAR_HELP, EmbeddingOptions


@options_class
class AllPairsOptions(EmbeddingOptions):
    sizes_of_set = (("embeddings", "dropped"),)

    far: ManyOrNone[Rate] = option(None, f"{FAR_HELP[:-1]}; from 1e-4 past ten million pairs.", adds_figures=True)
    threshold: Many[float] = option((), "A fixed threshold, such as a deployed one.", adds_figures=True)
    bootstrap: ReplicateCount = option(1000, f"{BOOTSTRAP_HELP} 0 gives none.", adds_figures=True)
    hardest: Count = option(100, "How many of the hardest pairs of each kind to list.", adds_figures=True)


@options_class
class AllPairsJob(AllPairsOptions):
    labels: Source = option(None, "The identities, when they are stored apart.", defining=False)

"""The options of all pairs."""

from typing import Annotated

from msgspec import Meta

from fastmetrics.core.declaring import Count, ManyOrNone, Rate, Source, option, options_class
from fastmetrics.face.options import FAR_HELP, EmbeddingOptions


@options_class
class AllPairsOptions(EmbeddingOptions):
    sizes_of_set = (("embeddings", "dropped"),)

    far: ManyOrNone[Rate] = option(None, f"{FAR_HELP[:-1]}; from 1e-4 past ten million pairs.")
    confidence: Annotated[float, Meta(gt=0, lt=1)] = option(0.95, "The level of intervals.")
    hardest: Count = option(100, "How many of the hardest pairs of each kind to list.")


@options_class
class AllPairsJob(AllPairsOptions):
    labels: Source = option(None, "The identities, when they are stored apart.", defining=False)

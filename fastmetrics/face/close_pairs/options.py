"""The options of `close_pairs`."""

import math

from fastmetrics.core.declaring import Source, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.face.nearest.options import ListOptions


@options_class
class ClosePairsOptions(ListOptions):
    threshold: float | None = option(None, "List the pairs above this score, or under this distance. Required.")
    against: Source = option(None, "A second set, held in memory. Default: the first with itself.", defining=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is None or not math.isfinite(self.threshold):
            raise OptionError("threshold: give the score past which a pair is close, such as 0.6.")

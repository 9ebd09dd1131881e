"""The options of the temporal tasks."""

from typing import Literal

from fastmetrics.core.declaring import Count, Key, Many, ManyOrNone, Rate, option, options_class
from fastmetrics.core.options import Options


@options_class
class SegmentOptions(Options):
    sizes_of_set = (("videos",), ("objects",))

    iou: ManyOrNone[Rate] = option(None, "A tIoU threshold. Default: 0.5 to 0.95 by 0.05; THUMOS14 0.3 to 0.7.")
    subset: str | None = option(None, "Use only the truth's videos of this subset, such as validation.")
    exclude: Many[Key] = option((), "A video to leave out of both inputs, or a file that lists some.")
    video: Many[str] = option(("video",), "The video column: one name, or the truth's and the predictions'.")
    start: Many[str] = option(("start",), "The column of start times.")
    end: Many[str] = option(("end",), "The column of end times.")
    score: str = option("score", "The score column.")
    ambiguous: str = option("ambiguous", "The column that flags Ambiguous spans in the truth, if there is one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sort_distinct("iou", 1000)


@options_class
class TemporalOptions(SegmentOptions):
    table_by = "class"

    protocol: Literal["activitynet", "thumos14"] = option("activitynet", "The rules of matching and of AP.")
    label: Many[str] = option(("label",), "The class column.")


@options_class
class ProposalsOptions(SegmentOptions):
    max_proposals: Many[Count] = option(
        (), "An average number of proposals per video. The curve runs to the largest. Default: all there are."
    )
    average: Literal["instance", "video"] = option("instance", "Pool recall over objects, or average it per video.")

    @property
    def reported_numbers(self) -> list[int]:
        """Of proposals per video: those that are asked for, and the usual ones up to the largest of those."""
        most = max(self.max_proposals, default=100)
        return sorted({*self.max_proposals, *(k for k in (1, 5, 10, 50, 100) if k <= most)})

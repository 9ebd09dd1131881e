"""The options of the temporal tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fastmetrics.core.options import Count, Key, Options, Rate, option


@dataclass(frozen=True, kw_only=True)
class SegmentOptions(Options):
    sizes_of_set = (("videos",), ("objects",))

    iou: Sequence[Rate] | None = option(None, "A tIoU threshold. Default: 0.5 to 0.95 by 0.05; THUMOS14 0.3 to 0.7.")
    subset: str | None = option(None, "Use only the truth's videos of this subset, such as validation.")
    exclude: Sequence[Key] = option((), "A video to leave out of both inputs, or a file that lists some.")
    video: Sequence[str] = option(("video",), "The video column: one name, or the truth's and the predictions'.")
    start: Sequence[str] = option(("start",), "The column of start times.")
    end: Sequence[str] = option(("end",), "The column of end times.")
    score: str = option("score", "The score column.")
    ambiguous: str = option("ambiguous", "The column that flags Ambiguous spans in the truth, if there is one.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sort_distinct("iou", 1000)


@dataclass(frozen=True, kw_only=True)
class TemporalOptions(SegmentOptions):
    table_by = "class"

    protocol: Literal["activitynet", "thumos14"] = option("activitynet", "The rules of matching and of AP.")
    label: Sequence[str] = option(("label",), "The class column.")


@dataclass(frozen=True, kw_only=True)
class ProposalsOptions(SegmentOptions):
    max_proposals: Sequence[Count] = option(
        (), "An average number of proposals per video. The curve runs to the largest. Default: all there are."
    )
    average: Literal["instance", "video"] = option("instance", "Pool recall over objects, or average it per video.")

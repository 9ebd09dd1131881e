"""What both temporal tasks' figures share."""

from fastmetrics.core.figures import DROPPED, Figure, spell
from fastmetrics.temporal.options import SegmentOptions
from fastmetrics.temporal.protocols import rules_of

COUNTS = [
    Figure("videos", "high", "The truth's videos that have objects."),
    Figure("objects", "high", "The true segments, without Ambiguous spans."),
    Figure("predictions", "high", "The predictions that count."),
    Figure("videos_without_predictions", "low", "Videos that have objects but no prediction."),
    Figure("unknown_video", "low", "Predictions on videos that the truth lacks."),
    Figure("excluded", "high", "Predictions on excluded videos."),
    DROPPED,
]


def thresholds_of(options: SegmentOptions) -> list[str]:
    return [spell(iou) for iou in rules_of(options).thresholds.tolist()]

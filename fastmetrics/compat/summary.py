"""The table that `summarize` prints."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastmetrics.compat.params import Params


class Line(NamedTuple):
    """One figure."""

    measure: str  # "precision" or "recall"
    cap: int
    iou: float | None = None
    area: str = "all"
    classes: Sequence[int] | None = None  # their places; by default all

    def mean(self, arrays: Mapping[str, Any], params: Params) -> float:
        """−1 if it is undefined."""
        is_area = [label == self.area for label in params.areaRngLbl]
        values = arrays[self.measure]
        if self.classes is not None:
            values = values[..., list(self.classes), :, :]
        values = values[..., is_area, params.maxDets.index(self.cap)]
        if self.iou is not None:
            values = values[np.asarray(params.iouThrs) == self.iou]
        defined = values[values > -1]
        return float(defined.mean()) if defined.size else -1.0

    def text(self, mean: float, params: Params, remark: str = "") -> str:
        thresholds = f"{params.iouThrs[0]:.2f}:{params.iouThrs[-1]:.2f}" if self.iou is None else f"{self.iou:.2f}"
        title = "Average Precision  (AP)" if self.measure == "precision" else "Average Recall     (AR)"
        return f" {title} @[ IoU={thresholds:<9} | area={self.area:>6} | maxDets={self.cap:>3} {remark}] = {mean:.3f}"


def coco_lines(params: Params) -> list[Line]:
    return _keypoint_lines(params.maxDets) if params.iouType == "keypoints" else _detection_lines(params.maxDets)


def _detection_lines(caps: list[int]) -> list[Line]:
    three_caps = [caps[min(index, len(caps) - 1)] for index in range(3)]
    cap = three_caps[-1]
    headline_cap = 100 if 100 in caps else caps[-1]
    areas = ("small", "medium", "large")
    return [
        Line("precision", headline_cap),
        *(Line("precision", cap, iou=iou) for iou in (0.5, 0.75)),
        *(Line("precision", cap, area=area) for area in areas),
        *(Line("recall", each_cap) for each_cap in three_caps),
        *(Line("recall", cap, area=area) for area in areas),
    ]


def _keypoint_lines(caps: list[int]) -> list[Line]:
    lines = []
    for measure in ("precision", "recall"):
        lines += [Line(measure, caps[-1], iou=iou) for iou in (None, 0.5, 0.75)]
        lines += [Line(measure, caps[-1], area=area) for area in ("medium", "large")]
    return lines

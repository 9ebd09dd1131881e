"""How well a prediction's score gives its chance of hitting, at the lowest IoU threshold."""

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Floats
from fastmetrics.detection.errors import Breakdown, hits_and_misses
from fastmetrics.matching.match import Matched
from fastmetrics.matching.rules import Objects
from fastmetrics.report.calibration import BINS, binned, reliability_table


class Calibration:
    """Of the classes that have objects, as mAP is."""

    def __init__(self, objects: Objects, class_count: int) -> None:
        self._class_count = class_count
        self._has_objects = np.bincount(objects.label[~objects.ignored[:, 0]], minlength=class_count + 1) > 0
        self._sums: Floats = np.zeros((BINS, 3))

    def prepare(self, matched: Matched) -> Floats:
        """NaN if the scores are no probabilities."""
        scores = matched.rows["score"]
        if scores.min(initial=0) < 0 or scores.max(initial=0) > 1:
            return np.full((BINS, 3), np.nan)
        counts, is_hit = hits_and_misses(matched, self._class_count)
        counts &= self._has_objects[matched.rows["label"]]
        return np.asarray(binned(scores, is_hit, BINS, counts.astype(float))[0])

    def add(self, sums: Floats) -> None:
        self._sums = self._sums + sums

    def breakdown(self, image_ids: pa.Array, class_names: pa.Array) -> Breakdown:
        count, scores, hits = self._sums.T
        if not count.sum() > 0:
            return Breakdown({}, {}, {})
        error = float(np.abs(scores - hits).sum() / count.sum())
        return Breakdown({"ece": error}, {}, {"reliability": reliability_table(self._sums)})

"""What the evaluators of both temporal tasks share."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fastmetrics.bootstrap.draws import Units
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.declaring import Source
from fastmetrics.io.arrow import take
from fastmetrics.matching.evaluator import MatchingEvaluator
from fastmetrics.matching.item_pass import ItemPass
from fastmetrics.report.evaluation_set import Facts, digest_of
from fastmetrics.report.replicates import Shares
from fastmetrics.temporal.options import SegmentOptions
from fastmetrics.temporal.reader import SegmentReader
from fastmetrics.temporal.sources import segment_batches
from fastmetrics.temporal.truth import AMBIGUOUS, VideoTruth, read_truth

# What a note says after each count that is not 0.
_REMARKS = {
    "videos_without_predictions": "videos have no prediction.",
    "unknown_video": "predictions are on videos without ground truth, and hit nothing.",
    "unknown_label": "predictions have a label that the truth lacks, and are left out.",
    "excluded": "predictions are on excluded videos, and left out.",
    "dropped": "rows with a null or NaN were dropped.",
}


class SegmentEvaluator[OptionsT: SegmentOptions, PassT: ItemPass](MatchingEvaluator[OptionsT, VideoTruth, PassT]):
    _reader: SegmentReader

    def _prepare(self) -> None:
        self._reader = SegmentReader(self._fixed, self.options)
        self._items = self._fixed.items
        self._slicings = {column: self._fixed.slicing(column) for column in self.options.by}

    def _counts_and_notes(self, seen: Counter[str], sizes: Ints) -> tuple[dict[str, int], list[str]]:
        """`sizes` has each item's number of predictions."""
        truth = self._fixed
        self._reader.check_totals(seen)
        objects_per_item = np.bincount(truth.objects.item, minlength=truth.items)
        counts = {
            "videos": int(np.count_nonzero(objects_per_item)),
            "objects": int(objects_per_item.sum()),
            "predictions": seen["predictions"],
            "videos_without_predictions": int(np.count_nonzero(objects_per_item[sizes == 0])),
            "unknown_video": seen["unknown_video"],
        }
        if len(truth.classes) or seen["unknown_label"]:
            counts["unknown_label"] = seen["unknown_label"]
        if seen["excluded"]:
            counts["excluded"] = seen["excluded"]
        if self.options.missing == "drop":
            counts["dropped"] = truth.dropped + seen["dropped"] - seen["excluded"]
        return counts, [f"{counts[name]:,} {remark}" for name, remark in _REMARKS.items() if counts.get(name)]

    @classmethod
    def peek(cls, source: Source, side: int, options: SegmentOptions) -> Iterator[object]:
        return segment_batches(source, side, options)

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: SegmentOptions) -> Iterator[Facts]:
        return _facts(read_truth(inputs[0], options), options.by)

    @functools.cached_property
    def _set_digest(self) -> str:
        return digest_of(_facts(self._fixed, ()))

    @property
    def _units(self) -> Units:
        """The items. The videos that the truth lacks and that share an item are one unit."""
        videos = np.arange(self._items) // 2
        videos[::2] = -1
        return Units.named("videos", take(self._fixed.videos, videos))

    def _shares(self, figure: str, of_items: Floats) -> Shares:
        return Shares.of(figure, {"video": self._fixed.videos.to_pylist()}, of_items[1::2])


def _facts(truth: VideoTruth, by: Sequence[str]) -> Iterator[Facts]:
    item, label, times = truth.segments
    yield "videos", [truth.videos, *(truth.slices[column] for column in by)]
    yield "segments", [take(truth.videos, item // 2), take(truth.classes, label), label == AMBIGUOUS, times]

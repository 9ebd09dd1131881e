"""Predicted segments, located among the truth's videos and classes."""

import bisect
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import InputError, listed
from fastmetrics.core.threads import ordered_map
from fastmetrics.engine.backlog import Columns
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.intake import Checked, Reader
from fastmetrics.engine.state import State
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT
from fastmetrics.io.join import STEM, Join, stems
from fastmetrics.io.numbering import PREDICTED, better_numbering, predicted_numbers, shifted, whole_numbers
from fastmetrics.ranking.scores import as_floats
from fastmetrics.temporal.options import SegmentOptions, TemporalOptions
from fastmetrics.temporal.segments import read_segments
from fastmetrics.temporal.sources import PREDICTIONS, segment_batches
from fastmetrics.temporal.truth import VideoTruth

_EXCLUDED = -1  # in place of an item
_STRANGER = "unknown video "  # before a name, an event that gives messages their example


class SegmentReader(Reader[Columns, State]):
    """The predictions on excluded videos leave as dropped ones do. The event "excluded" tells how many they are."""

    options: SegmentOptions

    def __init__(self, truth: VideoTruth, options: SegmentOptions) -> None:
        self.options = options
        self._truth = truth
        known = pa.concat_arrays([truth.videos, truth.excluded])
        self._videos = Join("video", {"id": known, STEM: stems(known)}, exact=options.exact_names)
        self._classes = Join("class", {"id": truth.classes}, exact=options.exact_names)
        self._class_numbers = set(whole_numbers(truth.classes.to_pylist()) or ())

    def batches(self, given: Input) -> Iterator[Batch]:
        return segment_batches(given.source, PREDICTIONS, self.options)

    def unusable(self, batch: Batch, given: Input) -> Bools:
        return np.asarray(
            np.any([np.isnan(columns.numbers(batch, role)) for role in ("start", "end", "score")], axis=0)
        )

    def checked(self, batches: Iterable[Batch], given: Input, state: State) -> Iterator[Checked[Columns]]:
        return ordered_map(self._check, batches, self.options.thread_count)

    def _check(self, batch: Batch) -> Checked[Columns]:
        events = Counter[str]()
        rows = Columns(item=self._items(batch, events))
        if isinstance(self.options, TemporalOptions):
            rows["label"] = self._labels(batch, events)
        rows["shape"], _ = read_segments(batch, "error")
        rows["score"] = as_floats(batch, "score").astype(np.float64, copy=False)

        is_included = rows["item"] != _EXCLUDED
        events["excluded"] = len(batch) - int(np.count_nonzero(is_included))
        events["unknown_video"] = len(batch) - int(np.count_nonzero(rows["item"] & 1))  # `_EXCLUDED` is odd too
        if "label" in rows:
            events["unknown_label"] = int(np.count_nonzero(is_included & (rows["label"] == len(self._truth.classes))))
        return Checked(rows, is_included, events=events)

    def _items(self, batch: Batch, events: Counter[str]) -> Ints:
        names = complete_categories(batch, "video")
        places = self._videos.find(batch, "video", names, events)
        items = 2 * places + 1
        items[places >= len(self._truth.videos)] = _EXCLUDED
        unknown = np.flatnonzero(places == ABSENT)
        if len(unknown):
            videos = self._truth.videos.to_pylist()
            strangers = take(names.keys, unknown).to_pylist()
            items[unknown] = [2 * bisect.bisect(videos, name) for name in strangers]
            events[_STRANGER + min(strangers)] = 1
        return names.translate(items)

    def _labels(self, batch: Batch, events: Counter[str]) -> Ints:
        """A class that the truth lacks is one past the last."""
        names = complete_categories(batch, "label")
        if by_number := self._truth.class_numbers:
            names = names._replace(keys=text_array([by_number.get(key, key) for key in names.keys.to_pylist()]))
        labels = self._classes.find(batch, "label", names, events)
        if self._class_numbers:
            events.update(PREDICTED + key for key in names.keys.to_pylist() if key.isdecimal())
        return names.translate(np.where(labels == ABSENT, np.int32(len(self._truth.classes)), labels))

    def check_totals(self, counts: Counter[str]) -> None:
        """Refuse what only all predictions together can show. `counts` has the events of all batches."""
        truth = self._truth
        self._videos.check(counts)
        predicted = predicted_numbers(counts)
        if not self.options.exact_names and better_numbering(self._class_numbers, predicted):
            raise InputError(shifted(self._class_numbers, predicted, "Renumber one side, or set `exact_names`."))
        if not counts["predictions"]:
            return
        if counts["unknown_video"] == counts["predictions"]:
            stranger = min(key for key in counts if key.startswith(_STRANGER)).removeprefix(_STRANGER)
            raise InputError(
                f"No predicted video is in the truth: the predictions have {stranger!r}, "
                f"and the truth has {truth.videos[0].as_py()!r}. Spell the ids alike, and check `subset`."
            )
        if counts["unknown_label"] == counts["predictions"]:
            raise InputError(
                f"No predicted label is in the truth, whose classes are {listed(truth.classes.to_pylist(), 5)}."
            )

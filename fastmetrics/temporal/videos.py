"""What both temporal tasks share: the truth's videos and segments, and predictions located among them.

Video k of the truth, by name, is item 2k + 1. A video that the truth lacks takes the even item where its name
falls, since THUMOS14 orders equal scores by video name.
"""

import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import InputError, listed
from fastmetrics.core.options import Source
from fastmetrics.core.rows import Rows, joined
from fastmetrics.evaluator import Facts
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.files import InputFile, reading
from fastmetrics.io.join import STEM, Join, stems, without_extension
from fastmetrics.io.numbering import PREDICTED, better_numbering, predicted_numbers, shifted, whole_numbers
from fastmetrics.io.text import read_lines
from fastmetrics.matching.attributes import attribute
from fastmetrics.matching.evaluator import MatchingEvaluator, scored
from fastmetrics.matching.survey import Survey
from fastmetrics.ranking.order import grouped_order
from fastmetrics.report.slices import natural_order, unite
from fastmetrics.temporal.options import SegmentOptions, TemporalOptions
from fastmetrics.temporal.segments import read_segments
from fastmetrics.temporal.sources import PREDICTIONS, TRUTH, class_numbers, segment_batches

_UNKNOWN = "unknown video "
_SAME_SUBSET = dict.fromkeys(["val", "validation"], ("val", "validation"))


def read_truth(source: Source, options: SegmentOptions) -> dict[str, Any]:
    """Videos, classes and segments, as values that a state file can hold. An Ambiguous span has the class −1."""
    excluded = Codebook(text_array([name for item in options.exclude for name in _listed(str(item), options.encoding)]))
    bare_excluded = Codebook(without_extension(excluded.keys))
    read, subsets = [], set[str]()
    for batch in segment_batches(source, TRUTH, options):
        kept = bare_excluded.find(without_extension(columns.keys(batch, "video"))) == ABSENT
        subset = columns.keys(batch, "subset")
        subsets.update(pc.unique(subset).drop_null().to_pylist())
        if options.subset is not None:
            kept &= Codebook(text_array(_SAME_SUBSET.get(options.subset, [options.subset]))).find(subset) != ABSENT
        read += [batch.filtered(kept)] if kept.any() else []
    if not read or (options.subset is None and len(subsets) > 1):
        hint = (
            f"Its subsets are {listed(sorted(subsets))}: choose one with `subset`." if subsets else "Check the input."
        )
        raise InputError(f"truth: it has {'several subsets' if read else 'no segment to use'}. {hint}")

    names = Codebook(pa.concat_arrays([complete_categories(batch, "video").keys for batch in read])).keys
    videos = Codebook(names.take(pc.sort_indices(names)))
    classes, parts, places = Codebook(), [], [videos.find(columns.keys(batch, "video")) for batch in read]
    for batch, own in zip(read, places, strict=True):
        segments, usable = read_segments(batch, options.missing)
        is_called_ambiguous = Codebook(text_array(["ambiguous"])).find(pc.utf8_lower(columns.keys(batch, "label"))) == 0
        ambiguous, labels = columns.flags(batch, "ambiguous") | is_called_ambiguous, np.zeros(len(batch), np.int32)
        if isinstance(options, TemporalOptions) and not ambiguous.all():
            found = complete_categories(batch.filtered(~ambiguous), "label")
            labels[~ambiguous] = found.translate(classes.add(found.keys))
        part = {"item": 2 * own + 1, "label": np.where(ambiguous, np.int32(-1), labels), "shape": segments}
        parts.append(part if usable is None else {name: column[usable] for name, column in part.items()})
    rows, in_order = joined(parts), natural_order(classes.keys)
    if len(classes):
        rows["label"] = np.append(np.argsort(in_order), -1).astype(np.int32)[rows["label"]]
    order = grouped_order(rows["item"], grouped_order(rows["label"]))
    about = {"numbers": class_numbers(source, options.dialect), "dropped": sum(map(len, read)) - len(order)}
    fixed = {"about": about, "videos": videos.keys, "classes": take(classes.keys, in_order), "excluded": excluded.keys}
    fixed |= {f"by:{column}": attribute(read, f"by:{column}", places, len(videos)) for column in options.by}
    return fixed | {name: column[order] for name, column in rows.items()}


def _listed(item: str, encoding: str) -> list[str]:
    """A video's name; or the names in a file, one per line or as a JSON list."""
    if Path(item).suffix.lower() not in (".txt", ".json", ".csv") and not Path(item).is_file():
        return [item]
    with reading(item):
        return [
            name
            for line in read_lines(InputFile(item), encoding)
            for part in line.split(",")
            if (name := part.strip('[]" \t'))
        ]


class SegmentEvaluator[OptionsT: SegmentOptions, SurveyT: Survey](MatchingEvaluator[OptionsT, SurveyT]):
    def _begin(self, options: OptionsT, fixed: dict[str, Any]) -> None:
        super()._begin(options, fixed)
        self._videos, self._classes = Codebook(fixed["videos"]), Codebook(fixed["classes"])
        self._items, self._is_object = 2 * len(self._videos) + 1, fixed["label"] >= 0
        known = pa.concat_arrays([fixed["videos"], fixed["excluded"]])
        self._video_join = Join("video", {"id": known, STEM: stems(known)}, exact=options.exact_names)
        self._class_numbers = set(whole_numbers(fixed["classes"].to_pylist()) or ())
        self._class_join = Join("class", {"id": fixed["classes"]}, exact=options.exact_names)
        self._slices = {column: self._slices_by(column) for column in options.by}

    @classmethod
    def peek(cls, source: Source, side: int, options: SegmentOptions) -> Iterator[object]:
        return segment_batches(source, side, options)

    @classmethod
    def evaluation_set(cls, inputs: Sequence[Source], options: SegmentOptions) -> Iterator[Facts]:
        truth = read_truth(inputs[0], options)
        videos = take(truth["videos"], truth["item"] // 2)
        yield "videos", [truth["videos"], *(truth[f"by:{column}"] for column in options.by)]
        yield "segments", [videos, take(truth["classes"], truth["label"]), truth["label"] < 0, truth["shape"]]

    def _batches(self, source: Source) -> Iterator[Batch]:
        return segment_batches(source, PREDICTIONS, self.options)

    def _checked(self, batch: Batch) -> tuple[Rows, Counter[str]]:
        counts, found = Counter[str](), complete_categories(batch, "video")
        places = self._video_join.find(batch, "video", found, counts)
        excluded = places >= len(self._videos)
        items = 2 * places + 1
        if len(unknown := np.flatnonzero(places == ABSENT)):
            names, strangers = self._videos.keys.to_pylist(), take(found.keys, unknown).to_pylist()
            items[unknown] = [2 * bisect.bisect(names, name) for name in strangers]
            counts[_UNKNOWN + min(strangers)] = 1
        rows = {"item": found.translate(np.where(excluded, np.int32(-1), items))}
        if isinstance(self.options, TemporalOptions):
            rows["label"] = self._labels(batch, counts)
        rows["shape"], usable = read_segments(batch, self.options.missing)
        rows = scored(batch, rows, usable, self.options.missing, counts)
        if excluded.any():
            counts["excluded"] = int(np.count_nonzero(rows["item"] < 0))
            rows = {name: column[rows["item"] >= 0] for name, column in rows.items()}
        counts["unknown_video"] = len(rows["item"]) - int(np.count_nonzero(rows["item"] & 1))
        counts["unknown_label"] = int(np.count_nonzero(rows.get("label", -1) == len(self._classes)))
        return rows, counts

    def _labels(self, batch: Batch, counts: Counter[str]) -> Ints:
        found, numbers = complete_categories(batch, "label"), self._fixed["about"]["numbers"]
        keys = text_array([numbers.get(key, key) for key in found.keys.to_pylist()]) if numbers else found.keys
        codes = self._class_join.find(batch, "label", found._replace(keys=keys), counts)
        if self._class_numbers:
            counts.update(PREDICTED + key for key in keys.to_pylist() if key.isdecimal())
        return found.translate(np.where(codes == ABSENT, np.int32(len(self._classes)), codes))

    def _slices_by(self, column: str) -> tuple[pa.Array, Ints]:
        """A column's values, and each item's slice: one past the last for a video that the truth lacks."""
        values, [codes] = unite([self._fixed[f"by:{column}"]], [None])
        slices = np.full(self._items, len(values))
        slices[1::2] = codes
        return values, slices

    def _summary(self, seen: Counter[str], predicted: Bools) -> tuple[dict[str, int], list[str]]:
        """The counts and notes that both tasks have. `predicted` flags the items with a prediction."""
        has_objects = np.bincount(self._fixed["item"][self._is_object], minlength=self._items) > 0
        self._video_join.check(seen)
        if not self.options.exact_names and better_numbering(self._class_numbers, numbers := predicted_numbers(seen)):
            raise InputError(shifted(self._class_numbers, numbers, "Renumber one side, or set `exact_names`."))
        if seen["predictions"] == seen["unknown_video"] > 0:
            stranger = min(key for key in seen if key.startswith(_UNKNOWN)).removeprefix(_UNKNOWN)
            raise InputError(
                f"No predicted video is in the truth: the predictions have {stranger!r}, "
                f"and the truth has {self._videos.keys[0].as_py()!r}. Spell the ids alike, and check `subset`."
            )
        if seen["predictions"] == seen["unknown_label"] > 0:
            raise InputError(
                f"No predicted label is in the truth, whose classes are {listed(self._classes.keys.to_pylist(), 5)}."
            )
        counts = {
            "videos": int(has_objects.sum()),
            "objects": int(self._is_object.sum()),
            "predictions": seen["predictions"],
        }
        counts |= {
            "videos_without_predictions": int((has_objects & ~predicted).sum()),
            "unknown_video": seen["unknown_video"],
        }
        counts |= {
            name: seen[name]
            for name in ("unknown_label", "excluded")
            if seen[name] or (name == "unknown_label" and len(self._classes))
        }
        counts |= (
            {"dropped": seen["dropped"] + self._fixed["about"]["dropped"]} if self.options.missing == "drop" else {}
        )
        remarks = {
            "videos_without_predictions": "videos have no prediction.",
            "unknown_video": "predictions are on videos without ground truth, and hit nothing.",
            "unknown_label": "predictions have a label that the truth lacks, and are left out.",
            "excluded": "predictions are on excluded videos, and left out.",
            "dropped": "rows with a null or NaN were dropped.",
        }
        return counts, [f"{counts[name]:,} {remark}" for name, remark in remarks.items() if counts.get(name)]

"""The truth's videos and segments.

Video k of the truth, by name, is item 2k + 1. A video that the truth lacks takes the even item where its name
falls, since THUMOS14 orders equal scores by video name.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError, listed
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.files import InputFile, reading
from fastmetrics.io.join import without_extension
from fastmetrics.io.text import read_lines
from fastmetrics.matching.attributes import attribute
from fastmetrics.ranking.order import grouped_order
from fastmetrics.report.slices import Slicing, crossed, natural_order, parts_of, slice_role
from fastmetrics.temporal.options import SegmentOptions, TemporalOptions
from fastmetrics.temporal.segments import read_segments
from fastmetrics.temporal.sources import TRUTH, class_numbers, segment_batches

AMBIGUOUS = -1  # the label of such a span
_SAME_SUBSET = dict.fromkeys(["val", "validation"], ("val", "validation"))


class Segments(NamedTuple):
    item: Ints
    label: Ints
    times: Floats  # (segments, 2): start and end

    def take(self, rows: Ints | Bools) -> Self:
        return type(self)(self.item[rows], self.label[rows], self.times[rows])


@dataclass(frozen=True, kw_only=True)
class VideoTruth:
    videos: pa.Array  # sorted
    classes: pa.Array
    segments: Segments  # by item, and then label
    slices: dict[str, pa.Array]  # each video's value in each `by` column
    excluded: pa.Array  # the videos that are left out of both inputs
    class_numbers: dict[str, str]  # the classes that THUMOS14's detections give by number
    dropped: int

    @property
    def items(self) -> int:
        return 2 * len(self.videos) + 1

    @property
    def objects(self) -> Segments:
        return self.segments.take(self.segments.label != AMBIGUOUS)

    @property
    def ambiguous_spans(self) -> Segments:
        return self.segments.take(self.segments.label == AMBIGUOUS)

    def slicing(self, column: str) -> Slicing:
        """Of the items. A video that the truth lacks has the code after the last."""
        values, video_codes = Slicing.of(self.slices[column], column)
        codes = np.full(self.items, len(values))
        codes[1::2] = video_codes
        return Slicing(values, codes)


def read_truth(source: Source, options: SegmentOptions) -> VideoTruth:
    excluded = Codebook(text_array([name for item in options.exclude for name in _listed(str(item), options.encoding)]))
    batches = _chosen_rows(source, excluded, options)
    names = Codebook(pa.concat_arrays([complete_categories(batch, "video").keys for batch in batches])).keys
    videos = Codebook(names.take(pc.sort_indices(names)))
    places = [videos.find(columns.keys(batch, "video")) for batch in batches]

    classes = Codebook()
    parts = [_segments(batch, video, classes, options) for batch, video in zip(batches, places, strict=True)]
    segments = Segments(*map(np.concatenate, zip(*parts, strict=True)))
    in_order = natural_order(classes.keys)
    if len(classes):
        ordered_labels = np.append(np.argsort(in_order), AMBIGUOUS).astype(np.int32)
        segments = segments._replace(label=ordered_labels[segments.label])

    def slice_keys(column: str) -> pa.Array:
        return crossed([attribute(batches, slice_role(part), places, len(videos)) for part in parts_of(column)])

    return VideoTruth(
        videos=videos.keys,
        classes=take(classes.keys, in_order),
        segments=segments.take(grouped_order(segments.item, grouped_order(segments.label))),
        slices={column: slice_keys(column) for column in options.by},
        excluded=excluded.keys,
        class_numbers=class_numbers(source, options.dialect),
        dropped=sum(map(len, batches)) - len(segments.item),
    )


def _chosen_rows(source: Source, excluded: Codebook, options: SegmentOptions) -> list[Batch]:
    """The rows of the chosen subset, but for those of excluded videos."""
    excluded = Codebook(without_extension(excluded.keys))
    batches = []
    subsets = set[str]()
    for batch in segment_batches(source, TRUTH, options):
        kept = excluded.find(without_extension(columns.keys(batch, "video"))) == ABSENT
        subset = columns.keys(batch, "subset")
        subsets.update(pc.unique(subset).drop_null().to_pylist())
        if options.subset is not None:
            kept &= _is_among(subset, _SAME_SUBSET.get(options.subset, (options.subset,)))
        if kept.any():
            batches.append(batch.filtered(kept))
    fix = f"Its subsets are {listed(sorted(subsets))}: choose one with `subset`." if subsets else "Check the input."
    if not batches:
        raise InputError(f"truth: it has no segment to use. {fix}")
    if options.subset is None and len(subsets) > 1:
        raise InputError(f"truth: it has several subsets. {fix}")
    return batches


def _segments(batch: Batch, video: Ints, classes: Codebook, options: SegmentOptions) -> Segments:
    times, usable = read_segments(batch, options.missing)
    is_called_ambiguous = _is_among(pc.utf8_lower(columns.keys(batch, "label")), ("ambiguous",))
    is_object = ~(columns.flags(batch, "ambiguous") | is_called_ambiguous)
    labels = np.where(is_object, np.int32(0), np.int32(AMBIGUOUS))
    if isinstance(options, TemporalOptions) and is_object.any():
        names = complete_categories(batch.filtered(is_object), "label")
        labels[is_object] = names.translate(classes.add(names.keys))
    segments = Segments(2 * video + 1, labels, times)
    return segments if usable is None else segments.take(usable)


def _is_among(keys: pa.Array, names: tuple[str, ...]) -> Bools:
    return np.asarray(Codebook(text_array(names)).find(keys) != ABSENT)


def _listed(item: str, encoding: str) -> list[str]:
    """A video's name; or the names in a file, one per line or as a JSON list."""
    if Path(item).suffix.lower() not in (".txt", ".json", ".csv") and not Path(item).is_file():
        return [item]
    with reading(item):
        parts = [part for line in read_lines(InputFile(item), encoding) for part in line.split(",")]
    return [name for part in parts if (name := part.strip('[]" \t'))]

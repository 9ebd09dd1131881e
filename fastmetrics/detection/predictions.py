"""Reading and checking predictions against one truth."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from fastmetrics.core.arrays import Bools
from fastmetrics.core.errors import InputError
from fastmetrics.core.threads import ordered_map
from fastmetrics.detection.boxes import are_fractions
from fastmetrics.detection.catalogue import ClassFinder, ImageFinder
from fastmetrics.detection.listed_ids import in_the_truths_ids
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.section_boxes import format_of_boxes, located_boxes, with_outlines_in_pixels
from fastmetrics.detection.sections import PREDICTIONS, Section
from fastmetrics.detection.shapes import Comparer
from fastmetrics.detection.sources import annotations
from fastmetrics.detection.truth import Truth
from fastmetrics.engine.backlog import Columns
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.intake import Checked, Reader
from fastmetrics.engine.state import State
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.ranking.scores import as_floats

_SURELY_PIXELS = 8  # no box in fractions has a coordinate past this


class PredictionReader(Reader[Columns, State]):
    options: DetectionOptions

    def __init__(self, truth: Truth, comparer: Comparer, options: DetectionOptions) -> None:
        self._truth = truth
        self._comparer = comparer
        self.options = options
        known = truth.all_images or truth.images
        self._images = ImageFinder(known.ids, known.files, options.match_images)
        self._item_in_subset = Codebook(truth.images.ids).find(known.ids) if truth.all_images else None
        self._classes = ClassFinder(truth.classes, options)

    def batches(self, given: Input) -> Iterator[Batch]:
        return in_the_truths_ids(annotations(given.source, PREDICTIONS, self.options), self._images, self._classes)

    def unusable(self, batch: Batch, given: Input) -> Bools:
        lacks_score = np.isnan(columns.numbers(batch, "score"))
        return np.asarray(lacks_score | self.options.chosen_shape.droppable(batch, self.options))

    def checked(self, batches: Iterable[Batch], given: Input, state: State) -> Iterator[Checked[Columns]]:
        for checked in ordered_map(self._check, batches, self.options.thread_count):
            if checked.block:
                yield checked
            else:  # none of its rows is in the subset
                state.events.update(checked.events)

    def _check(self, batch: Batch) -> Checked[Columns]:
        """Only a box can be unusable here, and a box takes one row. Another shape may take several."""
        assert isinstance(batch, Section)
        options = self.options
        events = Counter[str]()
        box_format = format_of_boxes(batch, PREDICTIONS, options, option_unused=self._truth.tells_box_format)
        if self._truth.unit_square and box_format != "yolo":
            raise InputError("truth: its YOLO boxes need the images' sizes to meet these. Give a table of `images`.")
        items = self._images.find(batch, events)
        if self._item_in_subset is not None:
            items = self._item_in_subset[items]
            events["outside_subset"] = int(np.count_nonzero(items == ABSENT))
            batch, items = batch.filtered(items != ABSENT), items[items != ABSENT]
            if not len(items):
                return Checked(Columns(), events=events)
        if batch.in_fractions:
            batch = with_outlines_in_pixels(batch, self._truth.images.sizes[items], options)
        labels = self._classes.find_predicted(batch, events)
        boxes, usable = located_boxes(batch, box_format, items, self._truth.images.sizes, options)
        if options.chosen_shape.needs_box:
            events["in fractions" if are_fractions(boxes) else "in pixels"] = 1
        scores = as_floats(batch, "score").astype(np.float64, copy=False)
        rows = self._comparer.stored(batch, {"item": items, "label": labels, "score": scores}, boxes)
        return Checked(Columns(rows), usable, events=events)

    def check_totals(self, counts: Counter[str]) -> None:
        """Refuse what only all predictions together can show. `counts` has the events of all batches."""
        truth = self._truth
        self._images.check(counts)
        self._classes.check(counts, truth.objects.label)
        if counts["in fractions"] and not counts["in pixels"] and (truth.objects.box > _SURELY_PIXELS).any():
            raise InputError(
                "The predicted boxes are fractions of the image, but the truth's are in pixels. "
                "Scale them; if they are centres and sizes, set their `box_format` to yolo."
            )
        all_unknown = counts["predictions"] > 0 and counts["unknown_class"] == counts["predictions"]
        if all_unknown and len(truth.classes.ids) and not self.options.allow_unknown_classes:
            raise InputError(
                f"No prediction has a class of the truth, such as {truth.classes.names[0].as_py()!r}. "
                "If one side has numbers and the other names, give a `names` file."
            )

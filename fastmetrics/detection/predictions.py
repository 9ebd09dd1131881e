"""Reading and checking predictions against one truth."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fastmetrics.core.arrays import Bools
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source
from fastmetrics.core.rows import Rows
from fastmetrics.detection.boxes import are_fractions
from fastmetrics.detection.catalogue import ClassFinder, ImageFinder
from fastmetrics.detection.listed_ids import in_the_truths_ids
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.section_boxes import format_of_boxes, located_boxes
from fastmetrics.detection.sections import PREDICTIONS, Section
from fastmetrics.detection.shapes import Comparer
from fastmetrics.detection.sources import annotations
from fastmetrics.detection.truth import Truth
from fastmetrics.io.batch import Batch
from fastmetrics.ranking.scores import as_floats

_SURELY_PIXELS = 8  # no box in fractions has a coordinate past this
_NO_PREDICTIONS: Rows = {"item": np.empty(0, np.int32), "label": np.empty(0, np.int32), "score": np.empty(0)}


class PredictionReader:
    def __init__(self, truth: Truth, comparer: Comparer, options: DetectionOptions) -> None:
        self._truth = truth
        self._comparer = comparer
        self._options = options
        self._images = ImageFinder(truth.images.ids, truth.images.files, options.match_images)
        self._classes = ClassFinder(truth.classes, options)

    def batches(self, source: Source) -> Iterator[Batch]:
        return in_the_truths_ids(annotations(source, PREDICTIONS, self._options), self._images, self._classes)

    def unusable(self, batch: Batch) -> Bools:
        """The rows that missing="drop" removes before `check`. Without that option there are none."""
        return self._options.chosen_shape.droppable(batch, self._options)

    def check(self, batch: Batch) -> tuple[Rows, Counter[str]]:
        """The rows to store for one of `batches`, and counts of anything notable. This may run on any thread.

        A prediction may take several rows. The count "predictions" is what to add to their number, so 0 or less.
        """
        assert isinstance(batch, Section)
        options = self._options
        counts = Counter[str]()
        if not len(batch):
            return _NO_PREDICTIONS | self._comparer.no_rows(), counts

        box_format = format_of_boxes(batch, PREDICTIONS, options, option_unused=self._truth.tells_box_format)
        if self._truth.unit_square and box_format != "yolo":
            raise InputError("truth: its YOLO boxes need the images' sizes to meet these. Give a table of `images`.")
        items = self._images.find(batch, counts)
        labels = self._classes.find_predicted(batch, counts)
        boxes, usable = located_boxes(batch, box_format, items, self._truth.images.sizes, options)
        if options.chosen_shape.needs_box:
            counts["in fractions" if are_fractions(boxes) else "in pixels"] = 1
        scores = as_floats(batch, "score", options.missing).astype(np.float64, copy=False)
        if usable is not None:
            scores = np.where(usable, scores, np.nan)  # so that the row is dropped

        rows = self._comparer.stored(batch, {"item": items, "label": labels, "score": scores}, boxes)
        if options.missing == "drop":
            counts["dropped"] = int(np.isnan(scores).sum())
            has_score = ~np.isnan(rows["score"])
            rows = {name: column[has_score] for name, column in rows.items()}
        counts["predictions"] = len(scores) - counts["dropped"] - len(rows["item"])
        return rows, counts

    def check_totals(self, counts: Counter[str]) -> None:
        """Refuse what only all predictions together can show. `counts` is the sum of those from `check`."""
        truth = self._truth
        self._images.check(counts)
        self._classes.check(counts, truth.objects.label)
        if counts["in fractions"] and not counts["in pixels"] and (truth.objects.box > _SURELY_PIXELS).any():
            raise InputError(
                "The predicted boxes are fractions of the image, but the truth's are in pixels. "
                "Scale them; if they are centres and sizes, set their `box_format` to yolo."
            )
        all_unknown = counts["predictions"] > 0 and counts["unknown_class"] == counts["predictions"]
        if all_unknown and len(truth.classes.ids) and not self._options.allow_unknown_classes:
            raise InputError(
                f"No prediction has a class of the truth, such as {truth.classes.names[0].as_py()!r}. "
                "If one side has numbers and the other names, give a `names` file."
            )

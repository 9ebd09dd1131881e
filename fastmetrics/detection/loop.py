"""Detection in a training loop, where each batch brings its own truth."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.core.signatures import takes
from fastmetrics.core.tensors import on_host
from fastmetrics.detection.evaluator import DetectionEvaluator
from fastmetrics.detection.in_memory import copied_image
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.sections import PREDICTIONS, TRUTH
from fastmetrics.report.report import Report


class _Image(NamedTuple):
    id: Any  # None if it has none
    truth: dict[str, Array]
    predictions: dict[str, Array]


class DetectionLoop:
    """Keeps copies of each batch's predictions and truth, and evaluates them when asked.

    >>> loop = DetectionLoop(box_format="xyxy")
    >>> image = {"boxes": [[0, 0, 10, 10]], "labels": [3]}
    >>> round(loop.update([image | {"scores": [0.9]}], [image]).compute()["map"], 6)
    1.0
    """

    task = "detection"
    streamed = DetectionEvaluator.streamed

    @takes(DetectionOptions)
    def __init__(self, options: DetectionOptions) -> None:
        self.options = options
        self._images: list[_Image] = []

    def update(self, predictions: Sequence[Mapping[str, Any]], truth: Sequence[Mapping[str, Any]]) -> Self:
        """A dict of arrays for each image, on both sides in one order. The truth's may have an `image_id`."""
        if len(predictions) != len(truth):
            raise InputError(
                f"There are predictions for {len(predictions)} images, and truth for {len(truth)}. Pair them."
            )
        self._images += [self._copied(*pair) for pair in zip(predictions, truth, strict=True)]
        return self

    def _copied(self, predictions: Mapping[str, Any], truth: Mapping[str, Any]) -> _Image:
        options = self.options
        stated = truth.get(options.column("image_id", TRUTH))
        image_id = None if stated is None else np.ravel(on_host(stated))[0].item()
        return _Image(image_id, copied_image(truth, options, TRUTH), copied_image(predictions, options, PREDICTIONS))

    def merge(self, other: Self) -> Self:
        """Take in the images of `other`. A sampler's repeat, with a known id and the same truth, counts once."""
        if self.options.defining() != other.options.defining():
            raise InputError("Cannot merge loops with different options.")
        known = {image.id: image.truth for image in self._images if image.id is not None}
        self._images += [image for image in other._images if not _are_equal(known.get(image.id), image.truth)]
        return self

    def compute(self) -> Report:
        ids = [image.id for image in self._images]
        if None in ids and set(ids) != {None}:
            raise InputError("Only some images have an id. Give one to all, or to none.")
        truth_key, predictions_key = (self.options.column("image_id", side) for side in (TRUTH, PREDICTIONS))
        numbered = list(zip(range(len(ids)) if None in ids else ids, self._images, strict=True))
        truth = [image.truth | {truth_key: key} for key, image in numbered]
        predictions = [image.predictions | {predictions_key: key} for key, image in numbered if image.predictions]
        return DetectionEvaluator(truth, **self.options.shared_with(DetectionOptions)).evaluate(predictions)

    def reset(self) -> Self:
        self._images = []
        return self

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.options, other._images = self.options, copy.copy(self._images)
        return other


def _are_equal(first: dict[str, Array] | None, second: dict[str, Array]) -> bool:
    return first is not None and all(np.array_equal(array, second.get(key, ())) for key, array in first.items())

"""Maps of labels, as in semantic segmentation. A map becomes a row for each pair of labels that it has."""

import dataclasses

import numpy as np

from fastmetrics.classification.options import ClassificationOptions
from fastmetrics.core.arrays import Array, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.intrinsics import address, load_word, trailing_zeros
from fastmetrics.core.kernel import helper, kernel
from fastmetrics.io.batch import Batch

PIXELS = "pixels"  # the role of how many each row stands for
_SIDES = "label", "prediction"
_STRETCH = 4096  # pixels that are marked at a time
_MOST_LABELS = 4096  # from the lowest to the highest


def holds_maps(batch: Batch, options: ClassificationOptions) -> bool:
    dimensions = getattr(batch.columns["label"], "ndim", 1)
    is_meant = options.label_maps or (options.ignore is not None and not options.multilabel)
    return "prediction" in batch and (dimensions > 2 or (dimensions == 2 and is_meant))


def counted_pixels(batch: Batch) -> Batch:
    """Any other column has a value for each map."""
    truth, prediction = (_checked(batch, role) for role in _SIDES)
    if truth.shape != prediction.shape:
        raise InputError(
            f"{batch.origin}: the labels have shape {truth.shape}, but the predictions {prediction.shape}."
        )
    others = {role: values for role, values in batch.columns.items() if role not in _SIDES}
    is_one_map = truth.ndim == 2 and not others.keys() & batch.request.columns.keys()
    truth, prediction = (maps.reshape(1 if is_one_map else len(maps), -1) for maps in (truth, prediction))

    lowest = min(int(truth.min(initial=0)), int(prediction.min(initial=0)))
    size = max(int(truth.max(initial=0)), int(prediction.max(initial=0))) - lowest + 1
    if size > _MOST_LABELS:
        raise InputError(f"{batch.origin}: the labels of a map may span {_MOST_LABELS:,} numbers. Renumber them.")
    found = np.empty((len(truth) * min(truth.shape[1], size * size), 3), np.int64)
    count = _count(
        truth, prediction, lowest, size, np.zeros(size * size, np.int64), np.empty(_STRETCH, np.uint8), found
    )
    maps, cells, pixels = np.ascontiguousarray(found[:count].T)

    rows = dataclasses.replace(batch, columns=others).taken(maps)
    rows.columns |= {"label": cells // size + lowest, "prediction": cells % size + lowest, PIXELS: pixels.astype(float)}
    return rows


def _checked(batch: Batch, role: str) -> Array:
    maps = batch.columns[role]
    if not isinstance(maps, np.ndarray) or maps.dtype.kind not in "biu":
        raise batch.error(role, None, "a map must be an array of integers. Take the argmax of scores.")
    maps = np.ascontiguousarray(maps, maps.dtype.newbyteorder("="))
    return maps.view(np.uint8) if maps.dtype == bool else maps


@helper
def _mark_ends(true: Array, predicted: Array, ends: Array) -> None:
    """Set `ends` at the last pixel of each run of one pair of labels, and clear the rest. The loop is vectorised."""
    last = len(true) - 1
    next_true, next_predicted = true[1:], predicted[1:]
    for i in range(last):
        ends[i] = (true[i] != next_true[i]) | (predicted[i] != next_predicted[i])
    ends[last] = 1
    ends[last + 1 :] = 0


@kernel
def _count(truth: Array, prediction: Array, lowest: int, size: int, table: Ints, ends: Array, found: Ints) -> int:
    """Fill `found` with rows of a map, a cell and its pixels, and count them. `table` starts and ends as zeros."""
    count = 0
    for index in range(len(truth)):
        true, predicted, first = truth[index], prediction[index], count
        for start in range(0, len(true), _STRETCH):
            own_true, own_predicted = true[start : start + _STRETCH], predicted[start : start + _STRETCH]
            _mark_ends(own_true, own_predicted, ends)
            last_end = -1
            for eighth in range(0, len(own_true), 8):
                marks = load_word(address(ends, eighth))
                while marks:
                    end = eighth + int(np.int64(trailing_zeros(marks))) // 8
                    marks &= marks - np.uint64(1)
                    cell = np.uint64((np.int64(own_true[end]) - lowest) * size + np.int64(own_predicted[end]) - lowest)
                    if not table[cell]:
                        found[count, 0], found[count, 1] = index, cell
                        count += 1
                    table[cell] += end - last_end
                    last_end = end
        for row in range(first, count):
            found[row, 2] = table[found[row, 1]]
            table[found[row, 1]] = 0
    return count

"""Lists of pairs of an image and a class, for sets that are labelled for only some classes in each image."""

import numpy as np

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.rows import Rows
from fastmetrics.detection.truth import Truth


def cell_keys(truth: Truth, items: Ints, labels: Ints) -> Ints:
    label_count = len(truth.classes.ids) + 1  # an unknown class is one past the last
    return np.asarray(items.astype(np.int64) * label_count + labels)


def are_listed(truth: Truth, rows: Rows, listed: Ints) -> Bools:
    """`listed` has sorted `cell_keys`."""
    keys = cell_keys(truth, rows["item"], rows["label"])
    if not len(listed):
        return np.zeros(len(keys), bool)
    return np.asarray(listed.take(listed.searchsorted(keys), mode="clip") == keys)

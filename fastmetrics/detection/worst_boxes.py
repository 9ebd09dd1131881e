"""The boxes of the images with the most errors, for a page to draw."""

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Ints
from fastmetrics.core.rows import Rows
from fastmetrics.detection.truth import Truth
from fastmetrics.io.arrow import make_table, take, text_array, to_arrow
from fastmetrics.report.pictures import MOST_CASES

_KINDS = "false", "hit", "object"


def of_the_worst(predictions: Rows, objects_per_image: Ints) -> Rows:
    """The rows of the worst images. `predictions` has all of an image's or none, with the column `is_hit`."""
    items, places = np.unique(predictions["item"], return_inverse=True)
    errors = objects_per_image[items] + np.bincount(places, 1 - 2 * predictions["is_hit"].astype(int))
    is_kept = np.isin(places, np.argsort(-errors, kind="stable")[:MOST_CASES])
    return {name: column[is_kept] for name, column in predictions.items()}


def boxes_table(predictions: Rows, truth: Truth, worst: Ints, *, are_corners: bool) -> pa.Table:
    """The objects and predictions of the `worst` images, as xywh."""
    objects = truth.objects
    true = np.isin(objects.item, worst[:MOST_CASES])
    found = np.flatnonzero(np.isin(predictions["item"], worst[:MOST_CASES]))
    found = found[np.lexsort([-predictions["score"][found], predictions["item"][found]])]
    items = np.append(objects.item[true], predictions["item"][found])
    boxes = np.vstack([objects.box[true], predictions["shape"][found]]).astype(float)
    if are_corners:
        boxes[:, 2:] -= boxes[:, :2]
    kinds = np.append(np.full(true.sum(), _KINDS.index("object")), predictions["is_hit"][found])
    scores = np.append(np.full(true.sum(), np.nan), predictions["score"][found])
    columns = {
        "image_id": take(truth.images.ids, items),
        "file": take(truth.images.files, items),
        "kind": take(text_array(_KINDS), kinds),
        "class": take(truth.classes.names, np.append(objects.label[true], predictions["label"][found])),
        "score": to_arrow(scores, ~np.isnan(scores)),
    }
    return make_table(columns | dict(zip(("x", "y", "width", "height"), boxes.T.copy(), strict=True)))

"""Pooling images into templates, as IJB does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.kernel import kernel
from fastmetrics.core.threads import run_all
from fastmetrics.face.options import LookupOptions
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import Codebook
from fastmetrics.search.embeddings import measured


class Templates(NamedTuple):
    id: pa.Array
    first_image: Ints
    values: Floats  # of length 1; NaN where the images pool to zero


class ImageLists(NamedTuple):
    """The batches that have each column. Only the first is needed."""

    template: list[Batch]
    media: list[Batch]
    detector_score: list[Batch]


def pooled(blocks: Sequence[Floats], usable: Bools, lists: ImageLists, options: LookupOptions) -> Templates:
    """Weight each image by its detector score, average within a media, sum over media, and normalise."""
    book = Codebook()
    template = _codes(lists.template, "template", book)
    weights = usable.astype(np.float64)
    if lists.media:
        media = _codes(lists.media, "media", Codebook())
        _, media_of_template = np.unique((template.astype(np.int64) << 32) + media, return_inverse=True)
        weights /= np.maximum(np.bincount(media_of_template, usable), 1)[media_of_template]
    if lists.detector_score:
        weights *= np.concatenate([_detector_scores(batch) for batch in lists.detector_score])

    sums = np.zeros((len(book), max(block.shape[1] for block in blocks)))
    threads = options.thread_count

    def add(thread: int) -> None:
        """Each template belongs to one thread, which adds its images in order."""
        thread_weights = np.where(template % threads == thread, weights, 0)
        start = 0
        for block in blocks:
            _add_rows(block, template[start:], thread_weights[start:], sums)
            start += len(block)

    run_all(add, range(threads), threads)
    norms = measured(sums).norms
    if options.missing == "error" and not norms.all():
        raise InputError(f"The template {book.keys[int(norms.argmin())].as_py()!r} pools to zero. {columns.DROP_HINT}")
    sums /= np.where(norms == 0, np.nan, norms)[:, None]
    _, first_image = np.unique(template, return_index=True)
    return Templates(book.keys, first_image, sums)


def _codes(batches: Sequence[Batch], role: str, book: Codebook) -> Ints:
    parts = (complete_categories(batch, role) for batch in batches)
    return np.concatenate([part.translate(book.add(part.keys)) for part in parts])


def _detector_scores(batch: Batch) -> Floats:
    scores = columns.numbers(batch, "detector_score")
    is_finite = np.isfinite(scores)
    if not is_finite.all():
        raise batch.error("detector_score", is_finite.argmin(), "is null, NaN or infinite. Fix the row.")
    return scores


@kernel
def _add_rows(values: Floats, template: Ints, weights: Floats, sums: Floats) -> None:
    for i in range(len(values)):
        if weights[i]:
            row, total, weight = values[i], sums[template[i]], weights[i]
            for j in range(len(row)):
                total[j] += weight * row[j]

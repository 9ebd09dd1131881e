"""From a batch to embeddings that are safe to score."""

import numpy as np

from fastmetrics.core.arrays import Bools, Floats
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.search import exact
from fastmetrics.search.exact import NORM_RANGE, Vectors


def read_embeddings(batch: Batch, similarity: str, width: int | None, missing: str) -> tuple[Vectors, Bools]:
    """The batch's embeddings, and which of them are usable. Unless `missing` is "drop", all must be."""
    values = columns.vectors(batch, "embedding")
    if not values.shape[1]:
        values = np.full((len(values), width or 0), np.nan, np.float32)
    if width not in (None, values.shape[1]):
        problem = f"has {values.shape[1]} numbers, but earlier embeddings have {width}. Widths must be equal."
        raise batch.error("embedding", 0, problem)
    vectors = measured(values)
    usable = (vectors.norms <= NORM_RANGE[1]) & (vectors.norms >= NORM_RANGE[0] * (similarity == "cosine"))
    usable &= values.shape[1] > 0
    for row in np.flatnonzero(~usable).tolist():
        vector = vectors.values[row]
        if np.isfinite(vector).all() and vector.any():
            problem = f"the vector's length is outside {NORM_RANGE[0]:g} to {NORM_RANGE[1]:g}. Rescale the embeddings."
            raise batch.error("embedding", row, problem)
        if missing == "error":
            raise batch.error("embedding", row, f"{_fault(batch, row, vector)}. {columns.DROP_HINT}")
    return vectors, usable


def measured(values: Floats) -> Vectors:
    """`values`, at least float32, with their norms."""
    if values.dtype == np.float16:
        halves, values = values, np.empty(values.shape, np.float32)
        exact.widen_halves(halves.reshape(-1).view(np.uint16), values.reshape(-1).view(np.uint32))
    norms = np.empty(len(values))
    exact.measure_norms(values, norms)
    return Vectors(values, norms)


def _fault(batch: Batch, row: int, vector: Floats) -> str:
    if columns.is_null(batch, "embedding", row) or not len(vector):
        return "the embedding is null or empty"
    for place in np.flatnonzero(~np.isfinite(vector)):
        return f"the embedding holds {'NaN or null' if np.isnan(vector[place]) else vector[place]} at position {place}"
    return "the embedding is all zeros, which has no cosine"

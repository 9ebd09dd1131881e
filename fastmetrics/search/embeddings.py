"""From a batch to embeddings that are safe to score."""

from collections.abc import Sequence

import numpy as np

from fastmetrics.core.arrays import Bools, Floats
from fastmetrics.core.tensors import is_tensor, on_host
from fastmetrics.io import columns
from fastmetrics.io.batch import Batch
from fastmetrics.io.request import Column
from fastmetrics.search import exact
from fastmetrics.search.devices import Device
from fastmetrics.search.exact import NORM_RANGE, Vectors
from fastmetrics.search.options import ScanOptions


def embedding_column(options: ScanOptions, side: int) -> Column:
    name = options.column("embedding", side)
    return Column(name, vector=True, numeric=True, keeps_tensors=options.uses_gpu, parts=None)


def read_embeddings(batch: Batch, width: int | None, options: ScanOptions, device: Device) -> tuple[Vectors, Bools]:
    """The batch's embeddings on `device`, and which of them are usable. Unless rows may be dropped, all must be."""
    values = columns.vectors(batch, "embedding")
    if not values.shape[1]:
        values = np.full((len(values), width or 0), np.nan, np.float32)
    if width not in (None, values.shape[1]):
        problem = f"has {values.shape[1]} numbers, but earlier embeddings have {width}. Widths must be equal."
        raise batch.error("embedding", 0, problem)
    vectors = measured(device.placed(values) if values.shape[1] else values)
    shortest = NORM_RANGE[0] if options.similarity == "cosine" else 0
    usable = (vectors.norms >= shortest) & (vectors.norms <= NORM_RANGE[1])
    usable &= values.shape[1] > 0
    unusable = np.flatnonzero(~usable)
    if not len(unusable):
        return vectors, usable
    for row, vector in zip(unusable.tolist(), on_host(vectors.values[unusable]), strict=True):
        if np.isfinite(vector).all() and vector.any():
            problem = f"the vector's length is outside {NORM_RANGE[0]:g} to {NORM_RANGE[1]:g}. Rescale the embeddings."
            raise batch.error("embedding", row, problem)
        if options.missing == "error":
            raise batch.error("embedding", row, f"{_fault(batch, row, vector)}. {columns.DROP_HINT}")
    return vectors, usable


def measured(values: Floats) -> Vectors:
    """`values` with their norms. On the host, float16 is widened."""
    if is_tensor(values):
        from fastmetrics.search.gpu.exact import measure_norms

        return Vectors(values, measure_norms(values))
    if values.dtype == np.float16:
        halves, values = values, np.empty(values.shape, np.float32)
        exact.widen_halves(halves.reshape(-1).view(np.uint16), values.reshape(-1).view(np.uint32))
    norms = np.empty(len(values))
    exact.measure_norms(values, norms)
    return Vectors(values, norms)


def joined(parts: Sequence[Vectors]) -> Vectors:
    """A copy of `parts` end to end: on the GPU if they all are, and it has room."""
    norms = np.concatenate([part.norms for part in parts])
    if all(is_tensor(part.values) for part in parts):
        from fastmetrics.search.gpu import memory

        if (values := memory.joined([part.values for part in parts])) is not None:
            return Vectors(values, norms)
    return Vectors(np.concatenate([part.on_host().values for part in parts]), norms)


def _fault(batch: Batch, row: int, vector: Floats) -> str:
    if columns.is_null(batch, "embedding", row) or not len(vector):
        return "the embedding is null or empty"
    for place in np.flatnonzero(~np.isfinite(vector)):
        return f"the embedding holds {'NaN or null' if np.isnan(vector[place]) else vector[place]} at position {place}"
    return "the embedding is all zeros, which has no cosine"

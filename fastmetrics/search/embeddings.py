"""From a batch to embeddings that are safe to score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array, Bools, Floats
from fastmetrics.core.tensors import is_tensor, on_host
from fastmetrics.io import columns
from fastmetrics.io.arrow import to_numpy
from fastmetrics.io.batch import Batch, Values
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
    stored = batch.columns["embedding"]
    is_hamming = options.similarity == "hamming"
    if _are_bytes(stored) and not options.states_similarity:
        problem = "bytes may be packed bits or quantised numbers. Set `similarity` to hamming, or to cosine."
        raise batch.error("embedding", None, problem)
    values = _bytes_or_floats(batch) if is_hamming else columns.vectors(batch, "embedding")
    if not values.shape[1]:
        values = np.full((len(values), width or 0), np.nan, np.float32)
    if width not in (None, values.shape[1]):
        problem = f"has {values.shape[1]} numbers, but earlier embeddings have {width}. Widths must be equal."
        raise batch.error("embedding", 0, problem)
    if is_hamming:
        vectors = _checked_codes(batch, values)
    else:
        vectors = measured(device.placed(values) if values.shape[1] else values)
    shortest = NORM_RANGE[0] if options.similarity == "cosine" else 0
    usable = (vectors.norms >= shortest) & (vectors.norms <= NORM_RANGE[1])
    usable &= values.shape[1] > 0
    unusable = np.flatnonzero(~usable)
    if not len(unusable):
        return vectors, usable
    for row, vector in zip(unusable.tolist(), on_host(values[unusable]), strict=True):
        if np.isfinite(vector).all() and vector.any():
            problem = f"the vector's length is outside {NORM_RANGE[0]:g} to {NORM_RANGE[1]:g}. Rescale the embeddings."
            raise batch.error("embedding", row, problem)
        if options.missing == "error":
            raise batch.error("embedding", row, f"{_fault(batch, row, vector)}. {columns.DROP_HINT}")
    return vectors, usable


def _are_bytes(stored: Values) -> bool:
    if isinstance(stored, list):
        return all(map(_are_bytes, stored))
    if isinstance(stored, pa.Array):
        return bool(getattr(stored.type, "value_type", stored.type) == pa.uint8())
    return isinstance(stored, np.ndarray) and stored.dtype == np.uint8


def _bytes_or_floats(batch: Batch) -> Array:
    """Whole rows of bytes stay as they are. Anything else goes by way of floats, which can show what is missing."""
    stored = batch.columns["embedding"]
    if isinstance(stored, pa.FixedSizeListArray) and _are_bytes(stored):
        flat = stored.flatten()
        if not stored.null_count and not flat.null_count:
            stored = to_numpy(flat).reshape(len(stored), stored.type.list_size)
    if isinstance(stored, np.ndarray) and stored.ndim == 2 and _are_bytes(stored):
        return np.ascontiguousarray(stored)
    return columns.vectors(batch, "embedding")


def _checked_codes(batch: Batch, values: Array) -> Vectors:
    if values.dtype != np.uint8:
        is_no_byte = (np.clip(values.round(), 0, 255) != values) & ~np.isnan(values)
        if is_no_byte.any():
            row, place = np.argwhere(is_no_byte)[0]
            problem = (
                f"holds {values[row, place]:g}, which is no byte. Pack bits by np.packbits, or view int8 as uint8."
            )
            raise batch.error("embedding", row, problem)
    return as_codes(values)


def as_codes(values: Array) -> Vectors:
    """Packed bits as bytes. A norm is 1, or NaN for a row that holds one."""
    if values.dtype == np.uint8:
        return Vectors(values, np.ones(len(values)))
    return Vectors(np.nan_to_num(values).astype(np.uint8), np.where(np.isnan(values).any(axis=1), np.nan, 1.0))


def with_stand_ins(vectors: Vectors, failed: Bools) -> Vectors:
    """A copy in which the `failed` rows are harmless to scan. Their scores mean nothing."""
    values: Any = vectors.values
    values = values.clone() if is_tensor(values) else values.copy()
    values[np.flatnonzero(failed)] = 1
    return as_codes(values) if str(values.dtype) == "uint8" else measured(values)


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

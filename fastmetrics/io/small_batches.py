"""Many small batches in one source are joined before they are checked, so that the checks run only now and then."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.io.batch import BATCH_BYTES
from fastmetrics.io.request import Request

_SMALL = 1 << 16  # bytes
_MOST = 4096  # batches at a time
_SINGLE = str, int, float, type(None), np.generic


def joined_items(items: Iterable[Any], request: Request) -> Iterator[Any]:
    """The same rows in fewer items, where like dicts or record batches follow each other."""
    for kind, run in itertools.groupby(items, _kind):
        names = kind.names if isinstance(kind, pa.Schema) else [str(name) for name, *_ in kind]
        found = request.find(names)
        wanted = set(itertools.chain(*found.values()))
        if not found or request.lacking(found) or len(set(names)) < len(names):
            yield from run  # for the reader to convert, or to explain
        elif isinstance(kind, pa.Schema):
            yield from joined_record_batches(run, [name for name in names if name in wanted])
        else:
            yield from _joined_dicts(run, {name: form for name, *form in kind if str(name) in wanted})


def joined_record_batches(batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """The columns `names` of batches that share one schema."""
    selected = (batch.select(names) for batch in batches)
    for small, run in itertools.groupby(selected, lambda batch: len(batch) < 1024 and batch.nbytes < _SMALL):
        if not small:
            yield from run
        # Each is copied, since it may wrap arrays that get refilled.
        while parts := [pa.concat_batches([batch]) for batch in itertools.islice(run, 512)]:
            yield from _concatenated(parts)


def _concatenated(parts: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return [pa.concat_batches(parts)]
    except pa.ArrowException:  # such as dictionaries that outgrow their indices
        return parts


def _kind(item: Any) -> Any:
    """Equal for items whose columns have the same types and shapes. A single value has no type, and no axis."""
    if type(item) is not dict:
        return item.schema if type(item) is pa.RecordBatch else []
    return [
        (name, own.dtype, own.shape)
        if type(own) is np.ndarray
        else (name, None, () if isinstance(own, _SINGLE) else None)
        for name, own in item.items()
    ]


def _joined_dicts(run: Iterator[dict[Any, Any]], forms: dict[Any, list[Any]]) -> Iterator[dict[Any, Any]]:
    """`forms` has the type and shape of each wanted column."""
    if all(dtype is None and shape == () for dtype, shape in forms.values()):  # each dict is a row
        while rows := [[row[name] for name in forms] for row in itertools.islice(run, _MOST)]:
            yield dict(zip(forms, zip(*rows, strict=True), strict=True))
        return
    sizes = [
        dtype.itemsize * math.prod(shape) if shape and dtype.kind in "biufU" else 0 for dtype, shape in forms.values()
    ]
    if not all(sizes) or sum(sizes) >= _SMALL or len({shape[0] for _, shape in forms.values()}) > 1:
        yield from run
        return
    while True:
        columns = {name: bytearray() for name in forms}
        for item in itertools.islice(run, min(BATCH_BYTES // sum(sizes), _MOST)):
            for name, data in columns.items():
                data.extend(item[name].tobytes())  # a copy, since the caller may refill its arrays
        if not any(columns.values()):
            return
        yield {
            name: np.frombuffer(columns[name], dtype).reshape(-1, *shape[1:]) for name, (dtype, shape) in forms.items()
        }

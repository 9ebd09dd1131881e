"""Many small batches in one source are joined before they are checked, so that the checks run only now and then."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.io.batch import BATCH_BYTES, Request

_SMALL = 1 << 16  # bytes
_MOST = 4096  # batches


def joined_record_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """They must share one schema."""
    waiting, size = list[pa.RecordBatch](), 0
    for batch in batches:
        small = len(batch) < 1024 and (own := batch.nbytes) < _SMALL
        if waiting and (not small or size > BATCH_BYTES or len(waiting) == _MOST):
            yield pa.concat_batches(waiting)
            waiting, size = [], 0
        if small:
            waiting.append(pa.concat_batches([batch]))  # a copy, since it may wrap arrays that get refilled
            size += own
        else:
            yield batch
    if waiting:
        yield pa.concat_batches(waiting)


def joined_items(items: Iterable[Any], request: Request) -> Iterator[Any]:
    """The same rows, with each run of like dicts of NumPy arrays, or of like record batches, in fewer items."""
    for kind, run in itertools.groupby(items, _kind):
        if isinstance(kind, pa.Schema):
            yield from joined_record_batches(run)
        elif kind is None:
            yield from run
        else:
            yield from _joined_dicts(run, kind, request)


def _kind(item: Any) -> Any:
    """Equal for items whose columns have the same types and shapes."""
    if type(item) is not dict:
        return item.schema if type(item) is pa.RecordBatch else None
    return [(name, own.dtype, own.shape) if type(own) is np.ndarray else (name, None, ()) for name, own in item.items()]


def _joined_dicts(run: Iterator[dict[Any, Any]], kind: Any, request: Request) -> Iterator[dict[Any, Any]]:
    found = request.find([str(name) for name, *_ in kind])
    names = set(itertools.chain(*found.values()))
    wanted = {name: (dtype, shape) for name, dtype, shape in kind if str(name) in names}
    plain = all(shape and dtype.kind in "biufU" for dtype, shape in wanted.values())
    if request.lacking(found) or not plain or len({shape[0] for _, shape in wanted.values()}) != 1:
        yield from run  # for the reader to convert, or to explain
        return
    size = sum(dtype.itemsize * int(np.prod(shape)) for dtype, shape in wanted.values())
    if not 0 < size < _SMALL:
        yield from run
        return
    while True:
        columns = {name: bytearray() for name in wanted}
        for item in itertools.islice(run, min(BATCH_BYTES // size, _MOST)):
            for name, data in columns.items():
                data.extend(item[name].tobytes())  # a copy, since the caller may refill its arrays
        if not any(columns.values()):
            return
        yield {
            name: np.frombuffer(columns[name], dtype).reshape(-1, *shape[1:]) for name, (dtype, shape) in wanted.items()
        }

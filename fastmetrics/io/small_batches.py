"""Many small batches in one source are joined before they are checked, so that the checks run only now and then."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastmetrics.io.arrow import size_of
from fastmetrics.io.batch import BATCH_BYTES
from fastmetrics.io.request import Request

_SMALL_BYTES = 1 << 16
_SMALL_ROWS = 1024
_MAX_DICTS = 4096  # joined at a time
_MAX_RECORD_BATCHES = 512
_SCALARS = str, int, float, type(None), np.generic

type _Form = tuple[Any, Any]
"""A column's dtype and shape. Only a NumPy array has a dtype; a scalar has the shape (), and anything else None."""

_SCALAR_FORM: _Form = (None, ())
_OTHER_FORM: _Form = (None, None)


def joined_items(items: Iterable[Any], request: Request) -> Iterator[Any]:
    """The same rows in fewer items, where like dicts or record batches follow each other."""
    for schema, run in itertools.groupby(items, _schema):
        names = schema.names if isinstance(schema, pa.Schema) else [str(name) for name, _ in schema]
        names_by_role = request.find(names)
        wanted = set(itertools.chain(*names_by_role.values()))
        if not names_by_role or request.lacking(names_by_role) or len(set(names)) < len(names):
            yield from run  # for the reader to convert, or to explain
        elif isinstance(schema, pa.Schema):
            yield from joined_record_batches(run, [name for name in names if name in wanted])
        else:
            forms = {name: form for name, form in schema if str(name) in wanted}
            if all(dtype is None and shape == () for dtype, shape in forms.values()):
                yield from _joined_rows(run, list(forms))
            else:
                yield from _joined_arrays(run, forms)


def joined_record_batches(batches: Iterable[pa.RecordBatch], names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """The columns `names` of batches that share one schema."""
    selected = (batch.select(names) for batch in batches)
    for are_small, run in itertools.groupby(selected, _is_small):
        if not are_small:
            yield from run
            continue
        # Each is copied, since it may wrap arrays that get refilled.
        while parts := [pa.concat_batches([batch]) for batch in itertools.islice(run, _MAX_RECORD_BATCHES)]:
            yield from _concatenated(parts)


def _is_small(batch: pa.RecordBatch) -> bool:
    return bool(len(batch) < _SMALL_ROWS and size_of(batch) < _SMALL_BYTES)


def _concatenated(parts: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return [pa.concat_batches(parts)]
    except pa.ArrowException:  # such as dictionaries that outgrow their indices
        return parts


def _schema(item: Any) -> Any:
    """Equal for items whose columns have the same types and shapes: Arrow's schema, or each name and `_Form`."""
    if type(item) is not dict:
        return item.schema if type(item) is pa.RecordBatch else []
    schema = []
    for name, column in item.items():
        if type(column) is np.ndarray:
            schema.append((name, (column.dtype, column.shape)))
        elif isinstance(column, _SCALARS):
            schema.append((name, _SCALAR_FORM))
        else:
            schema.append((name, _OTHER_FORM))
    return schema


def _joined_rows(run: Iterator[dict[Any, Any]], names: list[Any]) -> Iterator[dict[Any, Any]]:
    """Dicts that are one row each."""
    while rows := [[row[name] for name in names] for row in itertools.islice(run, _MAX_DICTS)]:
        columns = zip(*rows, strict=True)
        yield dict(zip(names, columns, strict=True))


def _joined_arrays(run: Iterator[dict[Any, Any]], forms: dict[Any, _Form]) -> Iterator[dict[Any, Any]]:
    """Dicts of small, plain arrays of one length. Any others pass as they are."""
    sizes = [
        dtype.itemsize * math.prod(shape) if shape and dtype.kind in "biufU" else 0 for dtype, shape in forms.values()
    ]
    if not all(sizes) or sum(sizes) >= _SMALL_BYTES or len({shape[0] for _, shape in forms.values()}) > 1:
        yield from run
        return
    while True:
        columns = {name: bytearray() for name in forms}
        for item in itertools.islice(run, min(BATCH_BYTES // sum(sizes), _MAX_DICTS)):
            for name, data in columns.items():
                data.extend(item[name].tobytes())  # a copy, since the caller may refill its arrays
        if not any(columns.values()):
            return
        yield {
            name: np.frombuffer(columns[name], dtype).reshape(-1, *shape[1:]) for name, (dtype, shape) in forms.items()
        }

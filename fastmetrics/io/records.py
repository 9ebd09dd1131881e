"""The container of saved states: an Arrow IPC file in which each batch is one named record.

A record's checksum continues the one before, and a last record closes the stream, so a changed, missing
or reordered record shows. docs/streaming.md describes the format.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from fastmetrics.core.errors import InputError
from fastmetrics.core.tensors import is_tensor, on_host
from fastmetrics.io.arrow import text_array, text_buffers, text_from_bytes, to_arrow, validity
from fastmetrics.io.files import InputFile, reading

FORMAT = 2

type Record = tuple[str, Any]
"""A name, and a NumPy array of numbers, an Arrow array of text, or a JSON value."""

_SCHEMA = pa.schema(
    [("about", pa.large_string()), ("data", pa.large_binary()), ("checksum", pa.uint32())],
    metadata={"fastmetrics.format": str(FORMAT)},
)
_END = "end of state"


def write_records(file: BinaryIO, records: Iterable[Record]) -> None:
    checksum = 0
    with pa.ipc.new_file(file, _SCHEMA) as writer:

        def write(name: str, value: Any) -> None:
            nonlocal checksum
            about, data = encoded(name, value)
            checksum = zlib.crc32(data, zlib.crc32(about.encode(), checksum))
            blob = text_from_bytes(np.array([0, len(data)]), data).view(pa.large_binary())
            columns = [text_array([about]), blob, to_arrow(np.array([checksum], np.uint32))]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=_SCHEMA))

        for record in records:
            write(*record)
        write(_END, None)


@contextlib.contextmanager
def _opened(file: str | os.PathLike[str] | bytes, origin: str) -> Iterator[tuple[Any, int]]:
    """Arrow's reader, and the format."""
    with (
        reading(origin),
        pa.BufferReader(file) if isinstance(file, bytes) else InputFile(os.fspath(file)).open() as source,
    ):
        reader = pa.ipc.open_file(source) if source.read(6) == b"ARROW1" else None
        if reader is None or (version := (reader.schema.metadata or {}).get(b"fastmetrics.format")) is None:
            raise InputError(f"{origin} is not a fastmetrics state. Pass a file that `save` wrote.")
        if version.decode() not in map(str, range(1, FORMAT + 1)) or not reader.schema.equals(_SCHEMA):
            raise InputError(f"{origin} has state format {version.decode()!r}, not {FORMAT}. Upgrade fastmetrics.")
        yield reader, int(version)


def format_of_records(file: str | os.PathLike[str] | bytes, origin: str) -> int:
    with _opened(file, origin) as (_, version):
        return version


def read_records(file: str | os.PathLike[str] | bytes, origin: str) -> Iterator[Record]:
    """The records of a state, one at a time, each checked before it is given out."""
    with _opened(file, origin) as (reader, _):
        checksum = 0
        for index in range(reader.num_record_batches):
            batch = reader.get_batch(index)
            batch.validate(full=True)
            if batch.num_rows != 1 or any(column.null_count for column in batch.columns):
                break
            about, data = batch[0][0].as_py(), batch[1][0].as_buffer()
            checksum = zlib.crc32(data, zlib.crc32(about.encode(), checksum))
            if checksum != batch[2][0].as_py():
                break
            name, value = _decode(json.loads(about), data)
            if name == _END:
                return
            yield name, value
        raise InputError(f"{origin} was altered after it was saved: its checksum is wrong. Save or copy it again.")


def encoded(name: str, value: Any) -> tuple[str, Any]:
    """A record's JSON and its bytes."""
    about: dict[str, Any] = {"name": name}
    data: Any = b""
    if is_tensor(value):  # as the CPU would hold it
        value = on_host(value)
        value = value.astype(np.promote_types(value.dtype, np.float32), copy=False)
    if isinstance(value, np.ndarray):
        about |= {"dtype": value.dtype.str, "shape": value.shape}
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif isinstance(value, pa.Array):  # each item's size (−1 for a null), then the items
        valid = validity(value)
        offsets, text = text_buffers(value.drop_null())
        sizes = np.full(len(value), -1, "<i8")
        sizes[valid] = np.diff(offsets)
        about |= {"texts": len(value)}
        data = np.concatenate([sizes.view(np.uint8), text[offsets[0] : offsets[-1]]])
    else:
        about |= {"value": value}
    return json.dumps(about), data


def _decode(about: dict[str, Any], data: pa.Buffer) -> Record:
    if "dtype" in about:
        return about["name"], np.require(np.frombuffer(data, about["dtype"]), None, "A").reshape(about["shape"])
    if "texts" in about:
        sizes = np.frombuffer(data, "<i8", about["texts"])
        text = text_from_bytes(np.append(0, np.cumsum(np.maximum(sizes, 0))), data[sizes.nbytes :], sizes >= 0)
        text.validate(full=True)
        return about["name"], text
    return about["name"], about["value"]

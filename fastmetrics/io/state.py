"""The container of saved states: an Arrow IPC file holding a JSON header and a stream of named arrays.

Each record batch is one record. Its checksum continues the one before, and a last record closes the
stream, so a changed, missing or reordered record shows. docs/streaming.md describes the format.
"""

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

FORMAT = 1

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
            about, data = _encode(name, value)
            checksum = zlib.crc32(data, zlib.crc32(about.encode(), checksum))
            blob = text_from_bytes(np.array([0, len(data)]), data).view(pa.large_binary())
            columns = [text_array([about]), blob, to_arrow(np.array([checksum], np.uint32))]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=_SCHEMA))

        for record in records:
            write(*record)
        write(_END, None)


def read_records(file: str | os.PathLike[str] | bytes, origin: str) -> Iterator[Record]:
    """The records of a state, one at a time, each checked before it is given out."""
    with (
        reading(origin),
        pa.BufferReader(file) if isinstance(file, bytes) else InputFile(os.fspath(file)).open() as source,
    ):
        reader = pa.ipc.open_file(source) if source.read(6) == b"ARROW1" else None
        if reader is None or (version := (reader.schema.metadata or {}).get(b"fastmetrics.format")) is None:
            raise InputError(f"{origin} is not a fastmetrics state. Pass a file that `save` wrote.")
        if version != str(FORMAT).encode() or not reader.schema.equals(_SCHEMA):
            raise InputError(f"{origin} has state format {version.decode()!r}, not {FORMAT}. Upgrade fastmetrics.")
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


def digest(records: Iterable[Record]) -> str:
    """A fingerprint that is equal for equal records."""
    import hashlib

    total = hashlib.sha256()
    for record in records:
        about, data = _encode(*record)
        total.update(about.encode())
        total.update(data)
    return total.hexdigest()


def _encode(name: str, value: Any) -> tuple[str, Any]:
    about: dict[str, Any] = {"name": name}
    data: Any = b""
    value = on_host(value) if is_tensor(value) else value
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

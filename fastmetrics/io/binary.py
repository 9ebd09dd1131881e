"""Readers of Parquet, Arrow IPC and NumPy files. Each holds one batch at a time."""

import functools
import io
import math
import zipfile
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.io.arrow import size_of
from fastmetrics.io.batch import Pieces
from fastmetrics.io.files import InputFile
from fastmetrics.io.memory import distinct_names, read_bare, read_batches, rows_per_batch
from fastmetrics.io.named_arrays import read_named
from fastmetrics.io.request import Request

_IPC_FILE_MAGIC = b"ARROW1"  # a stream has none
_ZIP_ENCRYPTED = 1
_SAMPLE_ROWS = 256


def read_parquet(path: InputFile, request: Request) -> Pieces:
    import pyarrow.parquet as pq

    # By default a whole row group is buffered, and that can be the whole file.
    with (
        path.open() as opened,
        pq.ParquetFile(opened, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True) as file,
    ):
        names_by_role = request.require(file.schema_arrow.names, str(path))
        names = distinct_names(names_by_role)
        rows = file.metadata.num_rows
        row_groups = None if path.row_groups is None else list(path.row_groups)
        step = rows_per_batch(rows * _row_size(file, names, row_groups), rows)
        batches = file.iter_batches(step, row_groups, columns=names, use_threads=request.threads > 1)
        yield from read_batches(batches, names_by_role, rows)


def _row_size(file: Any, names: list[str], row_groups: list[int] | None) -> int:
    """Roughly the bytes that a row takes in memory, which encoding can make far more than on disk.

    The footer has each column's size, but pyarrow aborts the process when asked for that of a damaged one.
    """
    if all(pa.types.is_primitive(field.type) for field in file.schema_arrow if field.name in names):
        return 8 * len(names)
    for sample in file.iter_batches(_SAMPLE_ROWS, row_groups, columns=names, use_threads=False):
        return max(size_of(sample) // max(len(sample), 1), 8 * len(names))
    return 0


def read_ipc(path: InputFile, request: Request) -> Pieces:
    with path.open() as file:
        is_stream = file.read(len(_IPC_FILE_MAGIC)) != _IPC_FILE_MAGIC
        file.seek(0)
        if is_stream:
            batches = reader = pa.ipc.open_stream(file)
        else:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        names_by_role = request.require(reader.schema.names, str(path))
        yield from read_batches(map(_validated, batches), names_by_role, None)


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    batch.validate(full=True)  # offsets come straight from the file, and kernels trust them
    return batch


class StoredArray:
    """An array in NumPy's format, read by ranges of rows. Nothing is ever unpickled."""

    def __init__(self, file: IO[bytes], size: int, origin: str) -> None:
        version = np.lib.format.read_magic(file)
        header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        self.shape, self._by_column, self.dtype = header(file)
        self.ndim = len(self.shape)
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        self._file = file
        self._start = file.tell()
        self._whole: Array | None = None
        if self.dtype.hasobject:
            raise InputError(
                f"{origin} holds pickled Python objects, which are never loaded. "
                "Save numbers, or text with .astype(str)."
            )
        if min(self.shape, default=0) < 0:
            raise ValueError(f"its shape is {self.shape}")
        if size < self._start + self.nbytes:
            raise InputError(
                f"{origin} is cut short: {size:,} bytes of {self._start + self.nbytes:,}. Write or copy it again."
            )

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        if self._by_column:  # a range of rows is then spread over the whole file
            if self._whole is None:
                self._whole = self._read(0, self.shape[::-1]).T
            return self._whole[rows]
        start, stop, _ = rows.indices(len(self))
        row_bytes = self.nbytes // max(len(self), 1)
        return self._read(start * row_bytes, (stop - start, *self.shape[1:]))

    def _read(self, offset: int, shape: tuple[int, ...]) -> Array:
        size = math.prod(shape) * self.dtype.itemsize
        if size and isinstance(self._file, io.BufferedReader):
            # A map per range is free of copies, and gives its pages back when the range is dropped.
            return np.asarray(np.memmap(self._file, self.dtype, "r", self._start + offset, shape))
        self._file.seek(self._start + offset)
        return np.frombuffer(self._file.read(size), self.dtype).reshape(shape)


def read_npy(path: InputFile, request: Request) -> Pieces:
    with open(path.location, "rb") if path.is_local else path.open() as file:
        yield from read_bare(StoredArray(file, path.size(), str(path)), request, str(path))


def read_npz(path: InputFile, request: Request) -> Pieces:
    with path.open() as opened, zipfile.ZipFile(opened) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

        def stored(name: str) -> StoredArray:
            if members[name].flag_bits & _ZIP_ENCRYPTED:
                raise InputError(f"{path} is encrypted. Save it without a password.")
            return StoredArray(archive.open(members[name]), members[name].file_size, f"{path}, array {name!r}")

        yield from read_named({name: functools.partial(stored, name) for name in members}, request, str(path))

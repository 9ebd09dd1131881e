"""Files of named arrays, each read through its own library: safetensors, HDF5 and MATLAB's."""

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.io.batch import Pieces
from fastmetrics.io.files import InputFile
from fastmetrics.io.memory import as_values, distinct_names, read_arrays, read_bare
from fastmetrics.io.request import Request


def read_named(arrays: Mapping[str, Callable[[], Any]], request: Request, origin: str) -> Pieces:
    """Only the wanted ones are opened. A lone array stands for the request's main column, whatever its name."""
    if len(arrays) == 1 and not request.find(list(arrays)):
        [only] = arrays.values()
        return read_bare(only(), request, origin)
    names_by_role = request.require(list(arrays), origin)
    return read_arrays({name: arrays[name]() for name in distinct_names(names_by_role)}, names_by_role, origin)


class _Lazy:
    """A library's array, read by ranges of rows."""

    def __init__(self, shape: tuple[int, ...], rows_of: Callable[[slice], Array]) -> None:
        self.shape = shape
        self.ndim = len(shape)
        self.nbytes = 8 * int(np.prod(shape))  # a guess, which only sizes the batches
        self._rows_of = rows_of

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Any:
        return as_values(self._rows_of(rows))


def _library(name: str, path: InputFile) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f'{path} needs {name}. In a checkout of fastmetrics, run: pip install ".[formats]"') from None


def read_safetensors(path: InputFile, request: Request) -> Pieces:
    library = _library("safetensors", path)
    _library("ml_dtypes", path)  # which teaches NumPy bfloat16
    if not path.is_local:
        raise InputError(f"{path}: safetensors opens only local files. Copy it here.")

    def opened(name: str) -> _Lazy:
        tensor = file.get_slice(name)
        return _Lazy(tuple(tensor.get_shape()), tensor.__getitem__)

    try:
        with library.safe_open(path.location, "numpy") as file:
            names = file.keys()
            yield from read_named({name: functools.partial(opened, name) for name in names}, request, str(path))
    except (library.SafetensorError, TypeError, AttributeError) as error:  # the last two for a type that NumPy lacks
        raise ValueError(error) from error


def read_hdf5(path: InputFile, request: Request, *, by_column: bool = False) -> Pieces:
    """A data set in a group is called `group/name`."""
    h5py = _library("h5py", path)

    def opened(dataset: Any) -> _Lazy:
        if dataset.external or dataset.is_virtual or h5py.check_ref_dtype(dataset.dtype):
            raise InputError(f"{path}: {dataset.name} refers to data elsewhere. Save it as a plain array.")
        if not by_column:
            return _Lazy(
                dataset.shape, (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset).__getitem__
            )
        if dataset.attrs.get("MATLAB_class") == b"char":
            raise InputError(f"{path}: {dataset.name} is text in version 7.3. Save it with -v7.")
        if 1 in dataset.shape:
            return _Lazy((dataset.size,), dataset[...].ravel().__getitem__)
        return _Lazy(dataset.shape[::-1], lambda rows: dataset[..., rows].T)

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and not name.startswith("#"):  # MATLAB keeps its own under #refs#
            arrays[name] = functools.partial(opened, item)

    arrays: dict[str, Callable[[], Any]] = {}
    try:
        with path.open() as source, h5py.File(source, "r") as file:
            file.visititems(note)
            yield from read_named(arrays, request, str(path))
    except (RuntimeError, KeyError, TypeError, OverflowError) as error:  # all are h5py's words for damage
        raise ValueError(error) from error


def load_mat(path: InputFile) -> dict[str, Any] | None:
    """The variables of a MATLAB file; None if it is of version 7.3, which is HDF5."""
    import scipy.io

    with path.open() as file:
        try:
            if scipy.io.matlab.matfile_version(file)[0] == 2:
                return None
            return {name: value for name, value in scipy.io.loadmat(file).items() if not name.startswith("__")}
        except (scipy.io.matlab.MatReadError, TypeError, IndexError) as error:
            raise ValueError(error) from error


def read_mat(path: InputFile, request: Request) -> Pieces:
    variables = load_mat(path)
    if variables is None:
        return read_hdf5(path, request, by_column=True)
    return read_named({name: functools.partial(_column, own) for name, own in variables.items()}, request, str(path))


def _column(variable: Any) -> Array:
    """MATLAB has only matrices: a list is one of a single row or column, and text is padded or in cells."""
    array = np.asarray(variable)
    if array.ndim == 2 and 1 in array.shape:
        array = array.ravel()
    if array.dtype == object:
        return np.array([np.asarray(cell).item() if np.size(cell) == 1 else None for cell in array.ravel()], object)
    return np.strings.rstrip(array) if array.dtype.kind == "U" else array

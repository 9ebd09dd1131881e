"""Files that hold nothing but embeddings: .fvecs, .fbin, and a file for each image."""

import io
import itertools
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NoReturn

import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import BATCH_BYTES, Batch, Piece, Pieces
from fastmetrics.io.binary import StoredArray
from fastmetrics.io.files import InputFile, format_of, reading
from fastmetrics.io.memory import bare_role
from fastmetrics.io.request import Request

_PICKLE_MARK = b"\x80"
_OPENCV_FLOATS = {5: "<f4", 6: "<f8"}
_FILES_PER_BATCH = 1024


def read_fvecs(path: InputFile, request: Request) -> Pieces:
    """Each row is its width as an int32, and then that many float32."""
    with path.open() as file:
        [width] = np.frombuffer(file.read_at(4, 0), "<i4").tolist()
        if width <= 0 or file.size() % (4 * width + 4):
            raise ValueError(f"its size does not fit rows of width {width}")
        for rows, done in _rows(file, 0, width + 1):
            if (rows[:, 0].view("<i4") != width).any():
                raise ValueError("its rows differ in width")
            yield Piece({bare_role(request, str(path)): rows[:, 1:]}, done)


def read_fbin(path: InputFile, request: Request) -> Pieces:
    """The number of rows and the width as uint32, and then the float32."""
    with path.open() as file:
        count, width = np.frombuffer(file.read_at(8, 0), "<u4").tolist()
        if not width or file.size() != 8 + 4 * count * width:
            raise ValueError(f"its size does not fit {count:,} rows of width {width}")
        for rows, done in _rows(file, 8, width):
            yield Piece({bare_role(request, str(path)): rows}, done)


def _rows(file: Any, start: int, width: int) -> Iterator[tuple[Array, float]]:
    step = max(BATCH_BYTES // (4 * width), 1) * 4 * width
    for offset in range(start, file.size(), step):
        data = file.read_at(min(step, file.size() - offset), offset)
        yield np.frombuffer(data, "<f4").reshape(-1, width), (offset + len(data)) / file.size()


def refuse_pickle(path: InputFile) -> NoReturn:
    raise InputError(
        f"{path} is a pickle, and loading one can run any code. If you trust it, load it yourself with torch.load or "
        "pickle.load. Then pass the arrays, or save them by np.savez('faces.npz', embedding=..., identity=...)."
    )


def are_of_one_image_each(files: list[InputFile], request: Request) -> bool:
    """Whether each is an embedding: MegaFace's features, or several .npy files of which both ends hold one row."""
    formats = set(map(format_of, files))
    if "embedding" not in request.columns or formats not in ({".bin"}, {".npy"}):
        return False
    return formats == {".bin"} or (len(files) > 1 and all(map(_has_one_row, (files[0], files[-1]))))


def _has_one_row(path: InputFile) -> bool:
    with reading(path), path.open() as file:
        return bool(file.size()) and StoredArray(file, file.size(), str(path)).shape[:-1] in ((), (1,))


def read_images(files: list[InputFile], request: Request) -> Iterator[Batch]:
    """An image's id is its folder and name. Where an identity is needed, it is the folder."""
    identity = request.columns.get("identity")
    roles = (
        {"embedding"} | ({"id"} & request.columns.keys()) | ({"identity"} if identity and identity.required else set())
    )
    if lacking := request.lacking(dict.fromkeys(roles)):
        name = request.columns[lacking[0]].name
        raise InputError(f"{files[0]} is one image's embedding, with no column {name!r}. Add a label file.")
    for number, group in enumerate(itertools.batched(files, _FILES_PER_BATCH)):
        vectors = list(map(_embedding, group))
        for path, vector in zip(group, vectors, strict=True):
            if vector.shape != vectors[0].shape:
                raise InputError(f"{path} has {len(vector)} numbers, but {group[0]} has {len(vectors[0])}. Remove one.")
        paths = [path.path for path in group]
        found = {
            "embedding": np.stack(vectors),
            "id": text_array([str(PurePosixPath(path.parent.name, path.stem)) for path in paths]),
            "identity": text_array([path.parent.name for path in paths]),
        }
        start = number * _FILES_PER_BATCH
        done = (start + len(group)) / len(files)
        columns = {role: found[role] for role in roles}
        yield Batch(columns, request, "embeddings", start, done, place=lambda row: str(files[row]))


def _embedding(path: InputFile) -> Array:
    with reading(path), path.open() as file:
        content = file.read()
        if format_of(path) == ".npy":
            array = np.load(io.BytesIO(content), allow_pickle=False)
            if array.shape[:-1] not in ((), (1,)):
                raise InputError(f"{path} has the shape {array.shape}, but the other files hold one embedding each.")
            return np.ravel(array)
        # MegaFace's header is OpenCV's: rows, columns, stride and type.
        rows, columns, _, kind = np.frombuffer(content, "<i4", 4).tolist()
        if kind in _OPENCV_FLOATS and min(rows, columns) == 1:
            vector = np.frombuffer(content, _OPENCV_FLOATS[kind], offset=16)
            if len(vector) == rows * columns:
                return vector
        if content.startswith(_PICKLE_MARK) and content.endswith(b"."):
            refuse_pickle(path)
        raise ValueError("it is not one of MegaFace's feature files")

"""The worst cases as pictures: images with their boxes, and faces side by side."""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import pyarrow as pa

from fastmetrics.core.declaring import FilePath
from fastmetrics.core.errors import InputError, listed
from fastmetrics.report.display import cell

MOST_CASES = 12
_SUFFIXES = ".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"
_IMAGE_SIDE, _FACE_SIDE = 640, 160
_PAIRS = {  # a table's title, and the columns that may name the two faces
    "worst_probes": ("Worst probes, beside their best wrong match", "id", "wrong_id"),
    "worst_genuine": ("Genuine pairs with the worst scores", "left", "right"),
    "worst_impostors": ("Impostor pairs with the best scores", "left", "right"),
}


class Picture(NamedTuple):
    name: str
    jpeg: bytes = b""  # empty if it cannot be shown
    size: tuple[int, int] = (0, 0)  # of the original
    problem: str = ""


class Case(NamedTuple):
    pictures: list[Picture]
    caption: str
    boxes: list[dict[str, Any]]  # rows of `worst_boxes`, in pixels


class Gallery(NamedTuple):
    title: str
    cases: list[Case]


class _Folder:
    """Finds a picture by the end of its path, with or without its extension. Nothing outside the folder is opened."""

    def __init__(self, folder: FilePath) -> None:
        root = Path(folder).expanduser()
        if not root.is_dir():
            raise InputError(f"pictures: {root} is not a folder. Name the one that holds the images.")
        self._by_stem = defaultdict(list)
        for parent, _, names in root.walk():
            for name in names:
                if name.lower().endswith(_SUFFIXES):
                    self._by_stem[name.rpartition(".")[0]].append(parent / name)

    def picture(self, name: str, side: int) -> Picture:
        from PIL import Image

        wanted = PurePosixPath(name.replace("\\", "/"))
        paths = self._by_stem.get(wanted.stem if wanted.suffix.lower() in _SUFFIXES else wanted.name, [])
        if len(paths) > 1:
            folders = wanted.parent.parts
            paths = [path for path in paths if path.parent.parts[len(path.parent.parts) - len(folders) :] == folders]
        if len(paths) != 1:
            return Picture(name, problem="several files have this name" if paths else "not found")
        try:
            with Image.open(paths[0]) as image:
                size = image.size
                image.thumbnail((side, side))
                image.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=80)
        except (OSError, ValueError, Image.DecompressionBombError):
            return Picture(name, problem="cannot be read")
        return Picture(name, jpeg.getvalue(), size)


def galleries(tables: Mapping[str, pa.Table], pictures: FilePath) -> list[Gallery]:
    if not tables.keys() & {"worst_boxes", *_PAIRS}:
        raise InputError("pictures: this report has no worst faces or boxes. For a detection of boxes, set `errors`.")
    folder = _Folder(pictures)
    found = [
        Gallery(title, list(_pairs(tables[name], sides, folder)))
        for name, (title, *sides) in _PAIRS.items()
        if name in tables
    ]
    if "worst_boxes" in tables:
        found.append(Gallery("Worst images", list(_images(tables["worst_boxes"], tables["worst_images"], folder))))
    shown = [picture for gallery in found for case in gallery.cases for picture in case.pictures]
    if shown and not any(picture.jpeg for picture in shown):
        names = listed([picture.name for picture in shown], 3)
        raise InputError(f"pictures: {pictures} has no image for {names}. The ids must be the files' names.")
    return [gallery for gallery in found if gallery.cases]


def _pairs(table: pa.Table, sides: list[str], folder: _Folder) -> Iterator[Case]:
    for row in table[:MOST_CASES].to_pylist():
        names = [row.get(side) or row.get(f"{side}_id") or "(no id)" for side in sides]
        scores = ", ".join(f"{key.replace('_', ' ')} {cell(value)}" for key, value in row.items() if "score" in key)
        yield Case([folder.picture(name, _FACE_SIDE) for name in names], scores, [])


def _images(boxes: pa.Table, counts: pa.Table, folder: _Folder) -> Iterator[Case]:
    by_image = defaultdict(list)
    for box in boxes.to_pylist():
        by_image[box["image_id"]].append(box)
    for row in counts[:MOST_CASES].to_pylist():
        own = by_image[row["image_id"]]
        picture = folder.picture(own[0]["file"] or row["image_id"], _IMAGE_SIDE)
        if max(max(box["x"] + box["width"], box["y"] + box["height"]) for box in own) < 2:  # fractions of the image
            scales = dict(zip(("x", "y", "width", "height"), picture.size * 2, strict=True))
            own = [box | {key: box[key] * scale for key, scale in scales.items()} for box in own]
        yield Case([picture], f"{row['tp']} found, {row['fp']} false, {row['fn']} missed", own)

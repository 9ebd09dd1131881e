"""WIDER FACE: VOC's matching in three settings, with AP at 1,000 levels of the score."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.detection import folders
from fastmetrics.detection.lines import Lines, section_of
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import voc10
from fastmetrics.detection.sections import TRUTH, BoxColumn, Content, Section
from fastmetrics.io import columns
from fastmetrics.io.arrow import coded, text_array
from fastmetrics.io.files import InputFile, format_of, reading
from fastmetrics.io.named_arrays import load_mat
from fastmetrics.report.slices import slice_role

_SETTINGS = "easy", "medium", "hard"
_NOWHERE = -1e6, -1e6, 0, 0  # the official truth has faces of negative size, which nothing can hit
_BOXES = BoxColumn(format="xywh")


def _read_files(files: list[InputFile], side: int, options: DetectionOptions) -> Iterator[Section] | None:
    formats = set(map(format_of, files))
    if side == TRUTH:
        return _read_truth(files) if ".mat" in formats else None
    return folders.read_by_image(files, options, _predictions) if formats == {".txt"} else None


def _read_truth(files: list[InputFile]) -> Iterator[Section]:
    """Each variable is a cell for each event, which holds a cell for each image."""
    path, (events, names, boxes) = _variables(files, "face", "event_list", "file_list", "face_bbx_list")
    with reading(path):
        images = [name.item() for of_event in names for name in of_event.ravel()]
        of_images = [np.reshape(own, (-1, 4)) for of_event in boxes for own in of_event.ravel()]
        event = [own.item() for own, of_event in zip(events, names, strict=True) for _ in of_event.ravel()]
    counts = [len(own) for own in of_images]
    item = np.repeat(np.arange(len(images)), counts)
    faces = {"image_id": coded(text_array(images), item), "category_id": _faces(len(item))}
    faces["bbox"] = np.concatenate(of_images, dtype=float)
    faces["bbox"][(faces["bbox"][:, 2:] < 0).any(axis=1)] = _NOWHERE
    for setting in _SETTINGS:
        listing, (lists,) = _variables(files, setting, "gt_list")
        with reading(listing):
            numbers = [np.ravel(own) for of_event in lists for own in of_event.ravel()]
            faces[setting] = _flags(numbers, np.array(counts))
    listed = {"image_id": text_array(images), slice_role("event"): text_array(event)}
    yield section_of(listed, lambda row: f"{path}, image {row}", content=Content.IMAGES)
    yield section_of(faces, lambda row: f"{path}, image {images[item[row]]}", boxes=_BOXES)


def _variables(files: list[InputFile], part: str, *names: str) -> tuple[InputFile, list[Any]]:
    found = [path for path in files if path.path.name.lower() == f"wider_{part}_val.mat"]
    if len(found) != 1:
        raise InputError(f"truth: WIDER FACE needs one wider_{part}_val.mat. Pass the folder of its four .mat files.")
    with reading(found[0]):
        variables = load_mat(found[0]) or {}
        if not variables.keys() >= set(names):
            raise ValueError(f"it lacks {' or '.join(names)}")
    return found[0], [variables[name].ravel() for name in names]


def _flags(listed: list[Ints], counts: Ints) -> Bools:
    """From the numbers of each image's faces, which start at 1."""
    numbers = np.concatenate(listed).astype(int)
    image = np.repeat(np.arange(len(counts)), list(map(len, listed)))
    if not ((numbers >= 1) & (numbers <= counts[image])).all():
        raise ValueError("it lists a face that its image lacks")
    flags = np.zeros(counts.sum(), bool)
    flags[(counts.cumsum() - counts)[image] + numbers - 1] = True
    return flags


def _faces(count: int) -> Any:
    return coded(text_array(["face"]), np.zeros(count, np.int32))


def _predictions(lines: Lines) -> Section | None:
    """A file has its image's name, the number of boxes, and then a line of x, y, w, h and a score for each."""
    line_counts = np.bincount(lines.file, minlength=len(lines.files))
    nth = np.arange(len(lines.file)) - (line_counts.cumsum() - line_counts)[lines.file]
    if (line_counts < 2).any():
        path = lines.files[int((line_counts < 2).argmax())]
        raise InputError(
            f"{path} needs a line with its image's name, and one with its number of boxes. Write it again."
        )
    heads, boxes = lines.where(nth == 1), lines.where(nth > 1)
    heads.require(heads.length == 1, "the number of boxes")
    stated = columns.numbers(section_of({"count": heads.word(0)}, heads.place), "count")
    heads.require(stated == line_counts - 2, "the number of lines that follow")
    boxes.require(boxes.length == 5, "x, y, width, height and a score")
    found = {"bbox": [boxes.word(index) for index in range(4)], "score": boxes.word(4)}
    return folders.of_images(boxes, found | {"category_id": _faces(len(boxes.file))}, boxes=_BOXES)


PROTOCOL = dataclasses.replace(
    voc10.PROTOCOL,
    family="WIDER FACE",
    rules=voc10.PROTOCOL.rules._replace(ap="levels"),
    ignored_flags=(),
    refused_shapes=("segm", "keypoints", "obb"),
    settings=_SETTINGS,
    read_files=_read_files,
    evaluated=lambda truth, rows, cells, areas: cells.last > cells.first,  # an image without faces is skipped
)

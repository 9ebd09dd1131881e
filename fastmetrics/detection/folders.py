"""One file per image: VOC XML, and lines of text. The file's name, without its extension, is the image's id."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from fastmetrics.core.errors import InputError, OptionError, shorten
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import FILE_ROLE, VOC_BOX, YOLO_BOX, Section
from fastmetrics.detection.yolo import box_of_polygon, could_be_a_pose
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile, reading
from fastmetrics.io.request import Column, Request
from fastmetrics.io.text import is_number, read_lines
from fastmetrics.io.words import read_words

_DEVKIT_NAME = re.compile(r"(?:comp\d(?:[_-][0-9a-f-]+)?_)?det_(?:train|val|trainval|test)_(.+)")
_FILES_PER_BATCH = 512


def _batch(rows: list[list[Any]], roles: Sequence[str], place: Callable[[int], str]) -> Batch:
    """`rows` of text, with a cell for each of `roles`; a role that repeats is a vector."""
    cells: dict[str, list[Any]] = {}
    for role, column in zip(roles, zip(*rows, strict=True), strict=True):
        cells.setdefault(role, []).append(text_array(column))
    columns = {role: parts if len(parts) > 1 else parts[0] for role, parts in cells.items()}
    request = Request({role: Column(role.partition(":")[0]) for role in [*roles, FILE_ROLE]})
    return Batch(columns, request, "", 0, separator=" ", place=place)


def _groups(files: Sequence[InputFile]) -> Iterator[Sequence[InputFile]]:
    stems: dict[str, InputFile] = {}
    for path in files:
        if stems.setdefault(_stem(path), path) != path:
            raise InputError(
                f"{path} and {stems[_stem(path)]} would be the same image. Rename one, or pick one folder."
            )
    return (files[start : start + _FILES_PER_BATCH] for start in range(0, len(files), _FILES_PER_BATCH))


def read_voc(files: Sequence[InputFile], encoding: str) -> Iterator[Section]:
    for group in _groups(files):
        images, objects, places = [], [], []
        for path in group:
            with reading(path):
                try:
                    content = path.stream().read()
                    is_named = codecs.lookup(encoding).name != "utf-8"  # otherwise the file's own declaration holds
                    root = ElementTree.fromstring(content.decode(encoding) if is_named else content)
                except (ElementTree.ParseError, LookupError, ValueError) as error:
                    raise InputError(f"{path} is not valid XML: {error}. Fix it, or set `encoding`.") from None
            if root.tag != "annotation":
                raise InputError(f"{path} is not VOC XML: its root is {root.tag!r}, not 'annotation'.")
            image = _stem(path)
            images.append([image, *_texts(root, "size/width", "size/height")])
            for number, found in enumerate(root.iterfind("object")):
                if len(found.findall("bndbox")) > 1:
                    raise InputError(f"{path}, object {number}: it has several boxes. Give each its own <object>.")
                corners = (f"bndbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax"))
                objects.append([image, *_texts(found, "name", "difficult", *corners)])
                places.append(f"{path}, object {number}")
        yield "more images", _batch(images, ["image_id", "width", "height"], list(map(str, group)).__getitem__)
        if objects:
            yield (
                "annotations",
                _batch(objects, ["image_id", "category_id", "difficult", *[VOC_BOX] * 4], places.__getitem__),
            )


def _texts(element: ElementTree.Element, *paths: str) -> list[str | None]:
    return [element.findtext(path, "").strip() or None for path in paths]


def is_devkit_results(files: Sequence[InputFile]) -> bool:
    return all(_DEVKIT_NAME.fullmatch(_stem(path)) for path in files)


def read_devkit_results(files: Sequence[InputFile], options: DetectionOptions) -> Iterator[Section]:
    """The VOC devkit's file for each class, with lines of an image, a score and two corners."""
    corners, seen = ["x1", "y1", "x2", "y2"], dict[str, InputFile]()
    request = Request({role: Column(role.partition(":")[0]) for role in ("image_id", "category_id", "score", VOC_BOX)})
    for path in files:
        label = _DEVKIT_NAME.sub(r"\1", _stem(path))
        if seen.setdefault(label, path) != path:
            raise InputError(f"{path} and {seen[label]} are both of the class {label!r}. Pick one run with a glob.")
        for batch in read_words(path, ["image_id", "score", *corners], options.dialect):
            batch.columns[VOC_BOX] = [batch.columns.pop(corner) for corner in corners]
            batch.columns["category_id"], batch.request = np.full(len(batch), label), request
            yield "annotations", batch


def _stem(path: InputFile) -> str:
    return re.sub(r"(?i)\.(txt|xml)(\.\w+)?$", "", path.path.name)


def is_per_image_text(files: Sequence[InputFile], encoding: str) -> bool:
    """Whether text files hold bare lines of numbers, and not tables with a header."""
    for path in files:
        with reading(path):
            for line in read_lines(path, encoding):
                if words := line.split():
                    return len(words) >= 5 and all(map(is_number, words[-4:-1]))
    return True


def read_text(
    files: Sequence[InputFile], side: int, options: DetectionOptions, *, yolo: bool = False
) -> Iterator[Section]:
    """Lines of a class and four numbers. A prediction also has a score, and an object may end in `difficult`.

    `yolo` says that the files are known to be YOLO's, whatever `box_format` is.
    """
    box = [YOLO_BOX if yolo else "bbox"] * 4
    formats = options.box_format or ("",)
    yolo |= formats[min(side, len(formats) - 1)] == "yolo"
    if side and yolo and options.score_place is None:
        raise OptionError("score_place: YOLO text has its score either last or second. Say which.")
    roles = [*box, "difficult"] if not side else [*box, "score"] if options.score_place == "last" else ["score", *box]
    polygons = _Polygons(side, options.score_place)
    for group in _groups(files):
        rows, places = [], []
        for path in group:
            image = _stem(path)
            with reading(path):
                for number, line in enumerate(read_lines(path, options.encoding), 1):
                    if words := line.split():
                        words = polygons.boxed(words, f"{path}, line {number}") if yolo and words[6:] else words
                        rows.append([image, *_cells(words, side, path, number)])
                        places.append((path, number))
        yield named_images(group)
        if rows:
            yield "annotations", _batch(rows, ["image_id", "category_id", *roles], _lines(places))
    polygons.check()


def named_images(files: Sequence[InputFile]) -> Section:
    """An image for each file, by its name."""
    return "more images", _batch([[_stem(path)] for path in files], ["image_id"], list(map(str, files)).__getitem__)


class _Polygons:
    """Turns YOLO's polygons into their boxes. One line cannot be told from a box with keypoints, but many can."""

    def __init__(self, side: int, score_place: str | None) -> None:
        self._numbers = slice(1, None) if not side else slice(1, -1) if score_place == "last" else slice(2, None)
        self._lengths: set[int] = set()
        self._first, self._all_like_poses = "", True

    def boxed(self, words: list[str], place: str) -> list[str]:
        count = len(words[self._numbers])
        if count < 6 or count % 2 or not all(map(is_number, words)):
            return words
        numbers = np.array([word.replace(",", ".") for word in words[self._numbers]], float)
        self._first = self._first or place
        self._lengths.add(count)
        self._all_like_poses = self._all_like_poses and could_be_a_pose(numbers)
        boxed = words.copy()
        boxed[self._numbers] = map(repr, box_of_polygon(numbers).tolist())
        return boxed

    def check(self) -> None:
        if len(self._lengths) == 1 and self._all_like_poses:
            raise InputError(
                f"{self._first}: this could be a polygon, or a box with keypoints, as could every line like it. "
                "Keep only the box in each line."
            )


def _lines(places: list[tuple[InputFile, int]]) -> Callable[[int], str]:
    return lambda row: "{}, line {}".format(*places[row])


def _cells(words: list[str], side: int, path: InputFile, number: int) -> list[str]:
    if not side:
        words = [*words[:-1], "1"] if words[-1] == "difficult" else [*words, "0"]
    if len(words) == 6:
        return words
    if len(words) < 6 or is_number(words[-6]):
        raise InputError(
            f"{path}, line {number}: expected a class{', a score' * side} and four numbers, "
            f"found {shorten(' '.join(words if side else words[:-1]))}. Fix the line."
        )
    return [" ".join(words[:-5]), *words[-5:]]

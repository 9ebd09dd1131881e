"""One file per image: VOC XML, and lines of text. The file's name, without its extension, is the image's id."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np

from fastmetrics.core.errors import InputError, OptionError, shorten
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.section_boxes import given_format
from fastmetrics.detection.sections import PREDICTIONS, TRUTH, BoxColumn, Content, Section
from fastmetrics.detection.yolo import box_of_polygon, could_be_a_pose
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile, reading
from fastmetrics.io.request import Column, Request
from fastmetrics.io.text import is_number, read_lines
from fastmetrics.io.words import read_words

_DEVKIT_NAME = re.compile(r"(?:comp\d(?:[_-][0-9a-f-]+)?_)?det_(?:train|val|trainval|test)_(.+)")
_FILES_PER_BATCH = 512
_BOX_ROLES = ["bbox"] * 4
_VOC_BOXES = BoxColumn(format="xyxy")
_VOC_CORNERS = ["bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax"]
_CELLS_PER_LINE = 6  # a class, a box, and either a score or `difficult`


def _section(rows: list[list[Any]], roles: Sequence[str], place: Callable[[int], str], **facts: Any) -> Section:
    """`rows` of text, with a cell for each of `roles`; a role that repeats is a vector."""
    cells: dict[str, list[Any]] = {}
    for role, column in zip(roles, zip(*rows, strict=True), strict=True):
        cells.setdefault(role, []).append(text_array(column))
    columns = {role: parts if len(parts) > 1 else parts[0] for role, parts in cells.items()}
    batch = Batch(columns, _request(roles), "", 0, separator=" ", place=place)
    return Section.of(batch, named_by_file=True, **facts)


def _request(roles: Sequence[str]) -> Request:
    return Request({role: Column(role) for role in roles})


def _image_section(rows: list[list[Any]], roles: Sequence[str], files: Sequence[InputFile]) -> Section:
    return _section(rows, roles, lambda row: str(files[row]), content=Content.MORE_IMAGES)


def named_images(files: Sequence[InputFile]) -> Section:
    """An image for each file, by its name."""
    return _image_section([[_stem(path)] for path in files], ["image_id"], files)


def _stem(path: InputFile) -> str:
    return re.sub(r"(?i)\.(txt|xml)(\.\w+)?$", "", path.path.name)


def _groups(files: Sequence[InputFile]) -> Iterator[Sequence[InputFile]]:
    """A batch's worth of files at a time. No two may be of one image."""
    file_of_image: dict[str, InputFile] = {}
    for path in files:
        first = file_of_image.setdefault(_stem(path), path)
        if first != path:
            raise InputError(f"{path} and {first} would be the same image. Rename one, or pick one folder.")
    for start in range(0, len(files), _FILES_PER_BATCH):
        yield files[start : start + _FILES_PER_BATCH]


def read_voc(files: Sequence[InputFile], encoding: str) -> Iterator[Section]:
    for group in _groups(files):
        images = []
        objects = []
        places = []
        for path in group:
            root = _voc_root(path, encoding)
            image = _stem(path)
            images.append([image, *_texts(root, "size/width", "size/height")])
            for number, element in enumerate(root.iterfind("object")):
                if len(element.findall("bndbox")) > 1:
                    raise InputError(f"{path}, object {number}: it has several boxes. Give each its own <object>.")
                objects.append([image, *_texts(element, "name", "difficult", *_VOC_CORNERS)])
                places.append(f"{path}, object {number}")
        yield _image_section(images, ["image_id", "width", "height"], group)
        if objects:
            roles = ["image_id", "category_id", "difficult", *_BOX_ROLES]
            yield _section(objects, roles, places.__getitem__, boxes=_VOC_BOXES)


def _voc_root(path: InputFile, encoding: str) -> ElementTree.Element:
    with reading(path):
        try:
            content = path.stream().read()
            is_named = codecs.lookup(encoding).name != "utf-8"  # otherwise the file's declaration holds
            root = ElementTree.fromstring(content.decode(encoding) if is_named else content)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"{path} is not valid XML: {error}. Fix it, or set `encoding`.") from None
    if root.tag != "annotation":
        raise InputError(f"{path} is not VOC XML: its root is {root.tag!r}, not 'annotation'.")
    return root


def _texts(element: ElementTree.Element, *paths: str) -> list[str | None]:
    return [element.findtext(path, "").strip() or None for path in paths]


def is_devkit_results(files: Sequence[InputFile]) -> bool:
    return all(_DEVKIT_NAME.fullmatch(_stem(path)) for path in files)


def read_devkit_results(files: Sequence[InputFile], options: DetectionOptions) -> Iterator[Section]:
    """The VOC devkit's file for each class, with lines of an image, a score and two corners."""
    corners = ["x1", "y1", "x2", "y2"]
    request = _request(["image_id", "category_id", "score", "bbox"])
    file_of_class: dict[str, InputFile] = {}
    for path in files:
        class_name = _DEVKIT_NAME.sub(r"\1", _stem(path))
        first = file_of_class.setdefault(class_name, path)
        if first != path:
            raise InputError(f"{path} and {first} are both of the class {class_name!r}. Pick one run with a glob.")
        for batch in read_words(path, ["image_id", "score", *corners], options.dialect):
            batch.columns["bbox"] = [batch.columns.pop(corner) for corner in corners]
            batch.columns["category_id"] = np.full(len(batch), class_name)
            batch.request = request
            yield Section.of(batch, boxes=_VOC_BOXES)


def is_per_image_text(files: Sequence[InputFile], encoding: str) -> bool:
    """Whether text files hold bare lines of numbers, and not tables with a header."""
    for path in files:
        with reading(path):
            for line in read_lines(path, encoding):
                if words := line.split():
                    return len(words) >= 5 and all(map(is_number, words[-4:-1]))
    return True


def read_text(
    files: Sequence[InputFile], side: int, options: DetectionOptions, *, box_format: str | None = None
) -> Iterator[Section]:
    """Lines of a class and four numbers. A prediction also has a score, and an object may end in `difficult`.

    `box_format` is what the files are known to have, whatever the option says.
    """
    is_yolo = "yolo" in (box_format, given_format(side, options))
    if is_yolo and side == PREDICTIONS and options.score_place is None:
        raise OptionError("score_place: YOLO text has its score either last or second. Say which.")
    if side == TRUTH:
        roles = ["image_id", "category_id", *_BOX_ROLES, "difficult"]
        polygons = _Polygons(slice(1, None))
    elif options.score_place == "last":
        roles = ["image_id", "category_id", *_BOX_ROLES, "score"]
        polygons = _Polygons(slice(1, -1))
    else:
        roles = ["image_id", "category_id", "score", *_BOX_ROLES]
        polygons = _Polygons(slice(2, None))

    for group in _groups(files):
        rows = []
        lines = []
        for path in group:
            image = _stem(path)
            with reading(path):
                for number, line in enumerate(read_lines(path, options.encoding), 1):
                    words = line.split()
                    if not words:
                        continue
                    if is_yolo and len(words) > _CELLS_PER_LINE:
                        words = polygons.boxed(words, f"{path}, line {number}")
                    rows.append([image, *_cells(words, side, path, number)])
                    lines.append((path, number))
        yield named_images(group)
        if rows:
            yield _section(rows, roles, _line_names(lines), boxes=BoxColumn(format=box_format))
    polygons.check()


class _Polygons:
    """Turns YOLO's polygons into their boxes. One line cannot be told from a box with keypoints, but many can."""

    def __init__(self, coordinates: slice) -> None:
        """`coordinates` picks those words of a line."""
        self._coordinates = coordinates
        self._lengths: set[int] = set()
        self._first_place = ""
        self._all_like_poses = True

    def boxed(self, words: list[str], place: str) -> list[str]:
        count = len(words[self._coordinates])
        is_polygon = count >= 6 and count % 2 == 0 and all(map(is_number, words))
        if not is_polygon:
            return words
        numbers = np.array([word.replace(",", ".") for word in words[self._coordinates]], float)
        self._first_place = self._first_place or place
        self._lengths.add(count)
        self._all_like_poses = self._all_like_poses and could_be_a_pose(numbers)
        boxed = words.copy()
        boxed[self._coordinates] = map(repr, box_of_polygon(numbers).tolist())
        return boxed

    def check(self) -> None:
        if len(self._lengths) == 1 and self._all_like_poses:
            raise InputError(
                f"{self._first_place}: this could be a polygon, or a box with keypoints, as could every line like it. "
                "Keep only the box in each line."
            )


def _line_names(lines: list[tuple[InputFile, int]]) -> Callable[[int], str]:
    return lambda row: "{}, line {}".format(*lines[row])


def _cells(words: list[str], side: int, path: InputFile, number: int) -> list[str]:
    """A line's class, which may have spaces in it, and five numbers."""
    if side == TRUTH:
        words = [*words[:-1], "1"] if words[-1] == "difficult" else [*words, "0"]
    if len(words) == _CELLS_PER_LINE:
        return words
    if len(words) > _CELLS_PER_LINE and not is_number(words[-6]):
        return [" ".join(words[:-5]), *words[-5:]]

    expected = "a class" if side == TRUTH else "a class, a score"
    written = words[:-1] if side == TRUTH else words
    raise InputError(
        f"{path}, line {number}: expected {expected} and four numbers, found {shorten(' '.join(written))}. "
        "Fix the line."
    )

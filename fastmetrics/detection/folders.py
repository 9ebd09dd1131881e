"""One file per image: VOC XML, and lines of text. The file's name, without its extension, is the image's id."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.errors import InputError, OptionError, shorten
from fastmetrics.core.threads import ordered_map
from fastmetrics.detection.lines import Lines, each_group, section_of
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.section_boxes import given_format
from fastmetrics.detection.sections import PREDICTIONS, TRUTH, BoxColumn, Content, Section
from fastmetrics.detection.yolo import box_of_polygon, could_be_a_pose
from fastmetrics.io.arrow import coded, take, text_array, to_arrow, to_numpy
from fastmetrics.io.files import InputFile, reading
from fastmetrics.io.request import Column, Request
from fastmetrics.io.text import is_number, read_lines
from fastmetrics.io.words import read_words

_DEVKIT_NAME = re.compile(r"(?:(?:comp\d(?:[_-][0-9a-f-]+)?_)?det_(?:train|val|trainval|test)|Task[12])_(.+)")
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
    return section_of(columns, place, named_by_file=True, **facts)


def _image_section(rows: list[list[Any]], roles: Sequence[str], files: Sequence[InputFile]) -> Section:
    return _section(rows, roles, lambda row: str(files[row]), content=Content.MORE_IMAGES)


def named_images(files: Sequence[InputFile]) -> Section:
    """An image for each file, by its name."""
    return _image_section([[stem(path)] for path in files], ["image_id"], files)


def stem(path: InputFile) -> str:
    return re.sub(r"(?i)\.(txt|xml)(\.\w+)?$", "", path.path.name)


def refuse_same_images(files: Sequence[InputFile]) -> None:
    file_of_image: dict[str, InputFile] = {}
    for path in files:
        first = file_of_image.setdefault(stem(path), path)
        if first != path:
            raise InputError(f"{path} and {first} would be the same image. Rename one, or pick one folder.")


def read_by_image(
    files: Sequence[InputFile], options: DetectionOptions, annotations: Callable[[Lines], Section | None]
) -> Iterator[Section]:
    """An image for each file, and what `annotations` makes of some files' lines."""
    refuse_same_images(files)
    for sections in each_group(files, options, lambda lines: (named_images(lines.files), annotations(lines))):
        yield from filter(None, sections)


def of_images(lines: Lines, columns: dict[str, Any], **facts: Any) -> Section:
    """`columns` have a row for each line, whose file names its image."""
    images = coded(text_array([stem(path) for path in lines.files]), lines.file)
    return section_of({"image_id": images} | columns, lines.place, named_by_file=True, **facts)


def read_voc(files: Sequence[InputFile], encoding: str) -> Iterator[Section]:
    refuse_same_images(files)
    for group in itertools.batched(files, _FILES_PER_BATCH):
        images = []
        objects = []
        places = []
        for path in group:
            root = _voc_root(path, encoding)
            image = stem(path)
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
    return all(_DEVKIT_NAME.fullmatch(stem(path)) for path in files)


def read_devkit_results(files: Sequence[InputFile], options: DetectionOptions) -> Iterator[Section]:
    """VOC's and DOTA's file for each class, with lines of an image, a score, and two corners or four."""
    is_oriented = options.iou_type == "obb"
    role = "obb" if is_oriented else "bbox"
    corners = [f"{axis}{corner}" for corner in ("1234" if is_oriented else "12") for axis in "xy"]
    request = Request({name: Column(name) for name in ("image_id", "category_id", "score", role)})
    file_of_class: dict[str, InputFile] = {}
    for path in files:
        class_name = _DEVKIT_NAME.sub(r"\1", stem(path))
        first = file_of_class.setdefault(class_name, path)
        if first != path:
            raise InputError(f"{path} and {first} are both of the class {class_name!r}. Pick one run with a glob.")

    def sections(class_name: str) -> list[Section]:
        read = list(read_words(file_of_class[class_name], ["image_id", "score", *corners], options.dialect))
        for batch in read:
            batch.columns[role] = [batch.columns.pop(corner) for corner in corners]
            batch.columns["category_id"] = coded(text_array([class_name]), np.zeros(len(batch), np.int32))
            batch.request = request
        return [Section.of(batch, boxes=None if is_oriented else _VOC_BOXES) for batch in read]

    return itertools.chain.from_iterable(ordered_map(sections, file_of_class, options.thread_count))


def read_dota_labels(files: Sequence[InputFile], options: DetectionOptions) -> Iterator[Section]:
    """Lines of four corners, a class and perhaps `difficult`, under a header such as gsd:0.14."""

    def objects(lines: Lines) -> Section:
        is_header = to_numpy(pc.match_substring_regex(lines.word(0), "^(imagesource|gsd|acquisition)"))
        lines = lines.where(~is_header)
        lines.require(
            (lines.length == 9) | (lines.length == 10), "eight numbers and a class; for YOLO's set box_format"
        )
        difficult = take(lines.words, np.where(lines.length == 10, lines.start + 9, -1))
        corners = [lines.word(index) for index in range(8)]
        return of_images(lines, {"obb": corners, "category_id": lines.word(8), "difficult": difficult})

    return read_by_image(files, options, objects)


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

    def annotations(lines: Lines) -> Section | None:
        if not len(lines.file):
            return None
        if is_yolo and options.iou_type in ("segm", "obb"):
            return _outlines(lines, roles, polygons.coordinates, options.chosen_shape.options[0])
        plain_length = _CELLS_PER_LINE - (side == TRUTH)
        if (lines.length == plain_length).all():
            cells = [lines.word(index) for index in range(plain_length)]
        else:
            rows = [
                _cells(polygons.boxed(words, lines.place(row)) if is_yolo else words, side, lines, row)
                for row, words in enumerate(lines.each())
            ]
            cells = list(map(text_array, zip(*rows, strict=True)))
        named = list(zip(roles[1:], cells, strict=False))
        columns = dict(named) | {"bbox": [cell for role, cell in named if role == "bbox"]}
        return of_images(lines, columns, boxes=BoxColumn(format=box_format))

    yield from read_by_image(files, options, annotations)
    polygons.check()


def _outlines(lines: Lines, roles: Sequence[str], coordinates: slice, role: str) -> Section:
    """YOLO's polygons or oriented boxes as they are, in fractions of the image."""
    counts = lines.length - coordinates.start + (coordinates.stop or 0)
    is_fit = counts == 8 if role == "obb" else (counts >= 6) & (counts % 2 == 0)
    lines.require(is_fit, "a class, and x and y of " + ("four corners" if role == "obb" else "three points or more"))
    ends = np.append(0, counts.cumsum())
    words = np.repeat(lines.start + coordinates.start - ends[:-1], counts) + np.arange(ends[-1])
    columns = {
        "category_id": lines.word(0),
        role: pa.LargeListArray.from_arrays(to_arrow(ends), take(lines.words, words)),
    }
    if "score" in roles:
        columns["score"] = lines.word(-1 if roles[-1] == "score" else 1)
    return of_images(lines, columns, in_fractions=True)


class _Polygons:
    """Turns YOLO's polygons into their boxes. One line cannot be told from a box with keypoints, but many can."""

    def __init__(self, coordinates: slice) -> None:
        """`coordinates` picks those words of a line."""
        self.coordinates = coordinates
        self._lengths: set[int] = set()
        self._first_place = ""
        self._all_like_poses = True

    def boxed(self, words: list[str], place: str) -> list[str]:
        count = len(words[self.coordinates])
        is_polygon = count >= 6 and count % 2 == 0 and all(map(is_number, words))
        if not is_polygon:
            return words
        numbers = np.array([word.replace(",", ".") for word in words[self.coordinates]], float)
        self._first_place = self._first_place or place
        self._lengths.add(count)
        if self._all_like_poses and not could_be_a_pose(numbers):  # threads only ever clear it
            self._all_like_poses = False
        boxed = words.copy()
        boxed[self.coordinates] = map(repr, box_of_polygon(numbers).tolist())
        return boxed

    def check(self) -> None:
        if len(self._lengths) == 1 and self._all_like_poses:
            raise InputError(
                f"{self._first_place}: this could be a polygon, or a box with keypoints, as could every line like it. "
                "Keep only the box in each line."
            )


def _cells(words: list[str], side: int, lines: Lines, row: int) -> list[str]:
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
        f"{lines.place(row)}: expected {expected} and four numbers, found {shorten(' '.join(written))}. Fix the line."
    )

"""One file per image: VOC XML, and lines of text. The file's name, without its extension, is the image's id."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from xml.etree import ElementTree

from fastmetrics.core.errors import InputError, OptionError, shorten
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import Section
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.files import InputFile, reading
from fastmetrics.io.request import Column, Request
from fastmetrics.io.text import is_number, read_lines

FILE_ROLE = "from file"  # marks a batch whose image ids are file names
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
        if stems.setdefault(path.path.stem, path) != path:
            raise InputError(
                f"{path} and {stems[path.path.stem]} would be the same image. Rename one, or pick one folder."
            )
    return (files[start : start + _FILES_PER_BATCH] for start in range(0, len(files), _FILES_PER_BATCH))


def read_voc(files: Sequence[InputFile]) -> Iterator[Section]:
    for group in _groups(files):
        images, objects, places = [], [], []
        for path in group:
            with reading(path):
                try:
                    root = ElementTree.fromstring(path.stream().read())
                except (ElementTree.ParseError, LookupError) as error:
                    raise InputError(f"{path} is not valid XML: {error}. Fix or remove it.") from None
            if root.tag != "annotation":
                raise InputError(f"{path} is not VOC XML: its root is {root.tag!r}, not 'annotation'.")
            images.append([path.path.stem, *_texts(root, "size/width", "size/height")])
            for number, found in enumerate(root.iterfind("object")):
                corners = (f"bndbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax"))
                objects.append([path.path.stem, *_texts(found, "name", "difficult", *corners)])
                places.append(f"{path}, object {number}")
        yield "more images", _batch(images, ["image_id", "width", "height"], list(map(str, group)).__getitem__)
        if objects:
            yield (
                "annotations",
                _batch(objects, ["image_id", "category_id", "difficult", *["bbox:xyxy:voc"] * 4], places.__getitem__),
            )


def _texts(element: ElementTree.Element, *paths: str) -> list[str | None]:
    return [element.findtext(path, "").strip() or None for path in paths]


def is_per_image_text(files: Sequence[InputFile], encoding: str) -> bool:
    """Whether text files hold bare lines of numbers, and not tables with a header."""
    for path in files:
        with reading(path):
            for line in read_lines(path, encoding):
                if words := line.split():
                    return len(words) >= 5 and all(map(is_number, words[-4:-1]))
    return True


def read_text(files: Sequence[InputFile], side: int, options: DetectionOptions) -> Iterator[Section]:
    """Lines of a class and four numbers. A prediction also has a score, and an object may end in `difficult`."""
    if side and options.score_place is None and (options.box_format or ("",))[-1] == "yolo":
        raise OptionError("score_place: YOLO text has its score either last or second. Say which.")
    box = ["bbox"] * 4
    roles = [*box, "difficult"] if not side else [*box, "score"] if options.score_place == "last" else ["score", *box]
    for group in _groups(files):
        rows, places = [], []
        for path in group:
            with reading(path):
                for number, line in enumerate(read_lines(path, options.encoding), 1):
                    if words := line.split():
                        rows.append([path.path.stem, *_cells(words, side, path, number)])
                        places.append((path, number))
        yield (
            "more images",
            _batch([[path.path.stem] for path in group], ["image_id"], list(map(str, group)).__getitem__),
        )
        if rows:
            yield "annotations", _batch(rows, ["image_id", "category_id", *roles], _lines(places))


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

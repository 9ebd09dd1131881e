"""CrowdHuman: full-body boxes among regions to ignore, by AP and by the log-average miss rate."""

import itertools
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.detection.lines import section_of
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import Listing, Protocol, voc10
from fastmetrics.detection.sections import TRUTH, BoxColumn, Content, Section
from fastmetrics.detection.truth import Truth
from fastmetrics.io.arrow import coded, text_array
from fastmetrics.io.files import InputFile, empty_file, format_of, reading
from fastmetrics.io.text import read_lines

_IMAGES_PER_BATCH = 1024
_PERSON = "person"

type _Box = tuple[float, float, float, float]


class _Extra(msgspec.Struct, gc=False):
    ignore: int = 0


class _Object(msgspec.Struct, gc=False):
    tag: str
    fbox: _Box
    extra: _Extra | None = None


class _Prediction(msgspec.Struct, gc=False):
    box: _Box
    score: float
    tag: int | str = 1


class _Image(msgspec.Struct, gc=False, kw_only=True):
    ID: str
    width: float = np.nan
    height: float = np.nan


class _TrueImage(_Image):
    boxes: list[_Object] = msgspec.field(name="gtboxes")


class _PredictedImage(_Image):
    boxes: list[_Prediction] = msgspec.field(name="dtboxes")


def _read_files(files: list[InputFile], side: int, options: DetectionOptions) -> Iterator[Section] | None:
    if not all(_has_a_line_per_image(path, options.encoding) for path in files):
        return None
    return (section for path in files for section in _read_odgt(path, side, options.encoding))


def _has_a_line_per_image(path: InputFile, encoding: str) -> bool:
    """CrowdDet's dumps have such lines under the name .json."""
    if format_of(path) not in (".json", ".jsonl"):
        return format_of(path) == ".odgt"
    with reading(path):
        start = path.stream().read(4096).decode(encoding, "replace")
    return '"dtboxes"' in start or '"gtboxes"' in start


def _read_odgt(path: InputFile, side: int, encoding: str) -> Iterator[Section]:
    decoder = msgspec.json.Decoder(_TrueImage if side == TRUTH else _PredictedImage)

    def decoded(number: int, line: str) -> Any:
        try:
            return decoder.decode(line)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: {error}. Fix the record.") from None

    with reading(path):
        lines = ((number, line) for number, line in enumerate(read_lines(path, encoding), 1) if line.strip())
        if (first := next(lines, None)) is None:
            raise empty_file(path)
        for group in itertools.batched(itertools.chain([first], lines), _IMAGES_PER_BATCH):
            yield from _sections([decoded(*line) for line in group], [f"{path}, line {n}" for n, _ in group], side)


def _sections(images: list[Any], places: list[str], side: int) -> Iterator[Section]:
    ids = text_array([image.ID for image in images])
    sizes = {name: np.array([getattr(image, name) for image in images], float) for name in ("width", "height")}
    yield section_of({"image_id": ids} | sizes, places.__getitem__, content=Content.MORE_IMAGES)

    item = np.repeat(np.arange(len(images)), [len(image.boxes) for image in images])
    boxes = [box for image in images for box in image.boxes]
    if side == TRUTH:
        classes = [_PERSON] * len(boxes)
        is_region = [box.tag != _PERSON or bool(box.extra and box.extra.ignore) for box in boxes]
        own = {"bbox": np.array([box.fbox for box in boxes]), "ignore": np.array(is_region)}
    else:
        classes = [_PERSON if box.tag == 1 else str(box.tag) for box in boxes]
        own = {"bbox": np.array([box.box for box in boxes]), "score": np.array([box.score for box in boxes])}
        own |= {name: values[item] for name, values in sizes.items()}
    if boxes:
        found = {"image_id": coded(ids, item), "category_id": text_array(classes)} | own
        yield section_of(found, lambda row: places[item[row]], boxes=BoxColumn(format="xywh"))


def _image_order(truth: Truth, images: Listing, classes: Listing, options: DetectionOptions) -> dict[str, Array]:
    """Each image's place in the truth's list of them, if it has one."""
    listed = np.concatenate([*images.places, np.arange(len(truth.images.ids))])
    return {"image_order": np.unique(listed, return_index=True)[1]}


PROTOCOL = Protocol(
    family="CrowdHuman",
    rules=voc10.PROTOCOL.rules._replace(matching="best free", strict=True, ap="trapezoid"),
    ignored_flags=("iscrowd", "ignore"),
    has_crowds=True,
    refused_shapes=("segm", "keypoints", "obb"),
    clips_boxes=True,
    first_object_wins=True,
    read_files=_read_files,
    read_arrays=_image_order,
    tie_order=lambda truth: truth.protocol_arrays["image_order"],
)

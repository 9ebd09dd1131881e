"""YOLO's data.yaml, its files of class names, and its polygons."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from fastmetrics.core.arrays import Floats
from fastmetrics.core.errors import InputError
from fastmetrics.io.files import InputFile, format_of, reading
from fastmetrics.io.listing import expand
from fastmetrics.io.text import read_lines

YAML = (".yaml", ".yml")
_POSE_REACH = 0.6  # of a box's size, from its centre: a keypoint may lie just outside
_IMAGES = (".bmp", ".dng", ".heic", ".jpeg", ".jpg", ".mpo", ".pfm", ".png", ".tif", ".tiff", ".webp")


@dataclasses.dataclass(frozen=True)
class DataYaml:
    path: InputFile
    content: dict[str, Any]

    @classmethod
    def read(cls, path: InputFile, encoding: str) -> "DataYaml":
        import yaml

        with reading(path):
            text = "\n".join(read_lines(path, encoding))
        try:
            content = yaml.load(text, yaml.BaseLoader)  # every value stays text, so a class called `no` is not False
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Fix that place.") from None
        return cls(path, content if isinstance(content, dict) else {})

    @property
    def names(self) -> list[str]:
        names = self.content.get("names")
        if isinstance(names, dict):
            names = [names.get(str(number)) for number in range(len(names))]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(f"{self.path}: `names` must be a list of classes, or number them from 0 without a gap.")
        return names

    def validation_images(self, encoding: str) -> list[Path]:
        """The images that `val` lists, by folder or in a text file. None of them if one of those is not there."""
        here = Path(self.path.location).parent
        given = self.content.get("val") or []
        root = here / str(self.content.get("path") or "")
        images = []
        for entry in map(str, given if isinstance(given, list) else [given]):
            # Roboflow writes ../valid/images for a folder beside the file, and `path` is often from elsewhere.
            guesses = (root / entry, root / entry.removeprefix("../"), here / entry)
            place = next(filter(Path.exists, guesses), None)
            if place is None:
                return []
            if place.is_dir():
                images += [Path(file.location) for file in expand(place) if format_of(file) in _IMAGES]
            else:
                with reading(place):
                    lines = [line.strip() for line in read_lines(InputFile(str(place)), encoding)]
                images += [place.parent / line for line in lines if line]
        return images


def label_file(image: Path) -> Path:
    """Where YOLO looks: under `labels` in place of the last folder called `images`, or else beside the image."""
    parts = list(image.with_suffix(".txt").parts)
    if "images" in parts[:-1]:
        last = len(parts) - 1 - parts[::-1].index("images")
        parts[last] = "labels"
    return Path(*parts)


def read_names(given: str, encoding: str) -> list[str]:
    """From a data.yaml; or line k names class k."""
    path = InputFile.named(given)
    if format_of(path) in YAML:
        return DataYaml.read(path, encoding).names
    with reading(path):
        return "\n".join(line.strip() for line in read_lines(path, encoding)).rstrip().split("\n")


def box_of_polygon(numbers: Floats) -> Floats:
    """The centre, width and height of a polygon's box."""
    points = numbers.reshape(-1, 2)
    low, high = points.min(axis=0), points.max(axis=0)
    return np.append((low + high) / 2, high - low)


def could_be_a_pose(numbers: Floats) -> bool:
    """Whether a line could be a box and its keypoints, with or without their visibility. Unlabelled ones are at 0."""
    centre, size, rest = numbers[:2], numbers[2:4], numbers[4:]
    for width in (2, 3):
        if len(rest) % width == 0:
            points = rest.reshape(-1, width)[:, :2]
            is_near = (np.abs(points - centre) <= _POSE_REACH * size).all(axis=1)
            is_unlabelled = ~points.any(axis=1)
            if (is_near | is_unlabelled).all():
                return True
    return False

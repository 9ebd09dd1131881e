"""YOLO's data.yaml, its files of class names, and its polygons."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from fastmetrics.core.errors import InputError
from fastmetrics.io.files import InputFile, format_of, reading
from fastmetrics.io.listing import expand
from fastmetrics.io.text import read_lines

YAML = (".yaml", ".yml")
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
        here, given = Path(self.path.location).parent, self.content.get("val") or []
        root = here / str(self.content.get("path") or "")
        images = []
        for entry in map(str, given if isinstance(given, list) else [given]):
            # Roboflow writes ../valid/images for a folder beside the file, and `path` is often from elsewhere.
            places = root / entry, root / entry.removeprefix("../"), here / entry
            if not (place := next((own for own in places if own.exists()), None)):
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
        parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return Path(*parts)


def read_names(given: str, encoding: str) -> list[str]:
    """From a data.yaml; or line k names class k."""
    path = InputFile.named(given)
    if format_of(path) in YAML:
        return DataYaml.read(path, encoding).names
    with reading(path):
        return "\n".join(line.strip() for line in read_lines(path, encoding)).rstrip().split("\n")


def box_of_polygon(numbers: list[str]) -> list[str] | None:
    """The centre, width and height of a polygon's box. None if `numbers` could be a box with keypoints instead."""
    values = np.array(numbers, float)
    if len(values) < 6 or len(values) % 2:
        return None
    points = values.reshape(-1, 2)
    centre, size, others = points[0], points[1], points[2:]
    have_visibility = len(values) % 3 == 1 and np.isin(values[6::3], (0, 1, 2)).all()
    lie_in_the_box = len(others) > 2 and (np.abs(others - centre) <= size / 2).all() and (size <= 2 * centre).all()
    if have_visibility or (lie_in_the_box and not _is_outline(points)):
        return None
    low, high = points.min(axis=0), points.max(axis=0)
    return list(map(repr, np.append((low + high) / 2, high - low).tolist()))


def _is_outline(points: Any) -> bool:
    """Whether the second point lies among the others, as a corner does and a box's size mostly does not."""
    others = np.delete(points, 1, axis=0)
    low, high = others.min(axis=0), others.max(axis=0)
    return bool(((points[1] >= low - (high - low)) & (points[1] <= high + (high - low))).all())

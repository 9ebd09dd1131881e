"""The images that the option `subset` lists."""

import os
from collections.abc import Iterator

import numpy as np

from fastmetrics.detection.lines import section_of
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.sections import TRUTH, Section
from fastmetrics.io.arrow import text_array
from fastmetrics.io.files import InputFile, format_of, reading
from fastmetrics.io.listing import files_of
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches
from fastmetrics.io.text import read_lines


def listed_images(options: DetectionOptions) -> Iterator[Section]:
    """From text with an image on each line; or from a list of ids, or a table."""
    request = Request.of({"image_id": Column(options.column("image_id", TRUTH))}, options, "image_id")
    given = options.subset
    if isinstance(given, list | set) and not any(isinstance(item, os.PathLike) for item in given):
        given = np.array(list(given), object)  # text here is ids, not paths
    for source in files_of(given) or [given]:
        if isinstance(source, InputFile) and format_of(source) in (".txt", ""):
            yield _from_text(source, options.encoding)
        else:
            yield from map(Section.of, batches(source, request, "subset"))


def _from_text(path: InputFile, encoding: str) -> Section:
    with reading(path):
        lines = {number: line.strip() for number, line in enumerate(read_lines(path, encoding), 1) if line.strip()}
    return section_of({"image_id": text_array(list(lines.values()))}, lambda row: f"{path}, line {list(lines)[row]}")

"""MegaFace's lists of wrongly labelled images."""

import io
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.files import InputFile, reading


class NoiseLists:
    """A line names an image, and `#` starts a comment. Folders and extensions do not count."""

    def __init__(self, paths: Sequence[str], encoding: str) -> None:
        names = []
        for path in map(InputFile.named, paths):
            with reading(path), io.TextIOWrapper(path.stream(), encoding) as lines:
                names += [line.removeprefix("\ufeff").strip() for line in lines]
        self._images = Codebook(_images(text_array([name for name in names if name and name[0] != "#"])))

    def lists(self, batch: Batch) -> Bools:
        if "id" not in batch:
            raise batch.error("id", None, "it is not there, but `noise` names images by it. Name it with `id`.")
        return np.asarray(self._images.find(_images(columns.keys(batch, "id"))) != ABSENT)


def _images(names: pa.Array) -> pa.Array:
    """A feature file is named as its image, with more after that: 123.jpg_model.bin."""
    return pc.replace_substring_regex(names, r"^.*[/\\]|(?i:\.(jpe?g|png)(_.*)?)$", "")

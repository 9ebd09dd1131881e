"""A JSON dump of predictions as Parquet, which is several times smaller and quicker to read."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.detection.boxes import read_boxes
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.section_boxes import format_of_boxes
from fastmetrics.detection.sections import PREDICTIONS, Section
from fastmetrics.detection.sources import annotations
from fastmetrics.io import columns
from fastmetrics.io.arrow import make_table, take
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.files import writing
from fastmetrics.ranking.scores import checked_scores

_ID_ROLES = ["image_id", "category_id"]
# Names that settle the format when the file is read.
_BOX_COLUMNS = {"xywh": ["x", "y", "w", "h"], "xyxy": ["x1", "y1", "x2", "y2"], "cxcywh": ["cx", "cy", "w", "h"]}
_EMPTY = make_table(
    dict.fromkeys(_ID_ROLES, np.empty(0, int)) | dict.fromkeys([*_BOX_COLUMNS["xywh"], "score"], np.empty(0))
)


def convert(dump: Source, path: str | os.PathLike[str], *, encoding: str = "utf-8") -> int:
    """Write the boxes of COCO results to a Parquet file, bit for bit and in order. Returns their number."""
    options = DetectionOptions(encoding=encoding)
    tables = (_table(section, options) for section in annotations(dump, PREDICTIONS, options))
    first = next(tables, _EMPTY)
    rows = len(first)
    with (
        writing(path) as file,
        pq.ParquetWriter(file, first.schema, use_dictionary=_ID_ROLES, compression="none") as writer,
    ):
        writer.write_table(first)
        for table in tables:
            if table.schema != first.schema:
                raise InputError(f"The ids change between integers and text after record {rows:,}. Use one kind.")
            writer.write_table(table)
            rows += len(table)
    return rows


def _table(section: Section, options: DetectionOptions) -> pa.Table:
    assert section.boxes is not None  # the default shape needs them
    box_format = format_of_boxes(section, PREDICTIONS, options)
    table = {}
    for role in _ID_ROLES:
        ids = complete_categories(section, role)
        keys = ids.keys.cast(pa.int64()) if columns.stored_as_numbers(section, role) else ids.keys
        table[role] = take(keys, ids.codes.astype(np.int64))
    boxes, _ = read_boxes(section, section.boxes.role, box_format)
    table.update(zip(_BOX_COLUMNS[box_format], boxes.T, strict=True))
    table["score"] = checked_scores(section, "score").astype(np.float64)
    return make_table(table)

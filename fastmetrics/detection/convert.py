"""A JSON dump of predictions as Parquet, which is several times smaller and quicker to read."""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fastmetrics.core.errors import InputError
from fastmetrics.core.options import Source
from fastmetrics.detection.boxes import read_boxes
from fastmetrics.detection.catalogue import id_kind
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import PREDICTIONS, box_role, format_of_boxes
from fastmetrics.detection.sources import annotations
from fastmetrics.io.arrow import make_table, take
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.files import writing
from fastmetrics.ranking.scores import checked_scores

_EMPTY = make_table(
    {"image_id": np.empty(0, int), "category_id": np.empty(0, int)} | dict.fromkeys([*"xywh", "score"], np.empty(0))
)


def convert(dump: Source, path: str | os.PathLike[str], *, encoding: str = "utf-8") -> int:
    """Write the boxes of COCO results to a Parquet file, bit for bit and in order. Returns their number."""
    tables = _tables(dump, DetectionOptions(encoding=encoding))
    first = next(tables, _EMPTY)
    rows = len(first)
    with (
        writing(path) as file,
        pq.ParquetWriter(file, first.schema, use_dictionary=["image_id", "category_id"], compression="none") as writer,
    ):
        writer.write_table(first)
        for table in tables:
            if table.schema != first.schema:
                raise InputError(f"The ids change between integers and text after record {rows:,}. Use one kind.")
            writer.write_table(table)
            rows += len(table)
    return rows


def _tables(dump: Source, options: DetectionOptions) -> Iterator[pa.Table]:
    for batch in annotations(dump, PREDICTIONS, options):
        table, box_format = {}, format_of_boxes(batch, PREDICTIONS, options)
        for role in ("image_id", "category_id"):
            found = complete_categories(batch, role)
            keys = found.keys.cast(pa.int64()) if id_kind(batch, role) == "integers" else found.keys
            table[role] = take(keys, found.codes.astype(np.int64))
        names = {"xywh": "x y w h", "xyxy": "x1 y1 x2 y2", "cxcywh": "cx cy w h"}[box_format]  # they settle the format
        table |= zip(names.split(), read_boxes(batch, box_role(batch), box_format, "error")[0].T, strict=True)
        yield make_table(table | {"score": checked_scores(batch, "score").astype(np.float64)})

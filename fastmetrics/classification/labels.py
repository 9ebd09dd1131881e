"""Reading labels: one per row, or several."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import listed
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array, to_numpy, validity
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.ranking.labels import as_number, canonical, label_texts, read_labels

_SEVERAL = r"^\[.*\]$|^\d+([ ,;|]+\d+)+$"


def class_codes(batch: Batch, role: str, classes: Codebook, *, closed: bool, rows: Ints | None = None) -> Ints:
    """Each label's code in `classes`, which grows unless it is `closed`. `rows` locates the items of lists."""
    found = read_labels(batch if rows is None else batch.renumbered(rows), role)
    keys = found.keys
    if pc.match_substring_regex(keys, "(?i)^(true|false)$").true_count:
        keys = text_array([canonical(name) for name in keys.to_pylist()])
    codes = classes.find(keys)
    if closed and len(classes) == 2 and (codes == ABSENT).any():
        numbers = (text_array([as_number(name) for name in side.to_pylist()]) for side in (classes.keys, keys))
        codes = Codebook(next(numbers)).find(next(numbers))
    if (codes == ABSENT).any():
        suspect = codes == ABSENT if closed else to_numpy(pc.match_substring_regex(keys, _SEVERAL))
        for row in np.flatnonzero(found.translate(suspect))[:1] if suspect.any() else ():
            name = keys[int(found.codes[row])].as_py()
            problem = (
                f"{name!r} looks like several labels. If it is, set `multilabel`; if not, list the `classes`."
                if re.search(_SEVERAL, name)
                else f"{name!r} is not among the classes {listed(classes.keys.to_pylist())}. Name them with `classes`."
            )
            raise batch.error(role, row if rows is None else rows[row], problem)
        codes = classes.add(keys)
    return found.translate(codes)


class LabelSets(NamedTuple):
    sizes: Ints  # labels in each row
    codes: Ints  # all rows' classes, end to end


def how_several(batch: Batch, role: str) -> str | None:
    """How a column holds several labels per row: "indicator", "sets" or "either"; None if it holds one."""
    values = batch.columns[role]
    if isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] > 1):
        return "indicator" if isinstance(values, list) or values.dtype.kind in "biuf" else "sets"
    if isinstance(values, np.ndarray) and values.dtype != object:
        return None
    array = values if isinstance(values, pa.DictionaryArray) else columns.as_arrow(batch, role, values)
    if not columns.is_list(array.type):
        return None
    items, sizes = array.flatten(), to_numpy(pc.list_value_length(array).drop_null())
    if pa.types.is_boolean(items.type):
        return "indicator"
    if not columns.is_numeric(items) or len(set(sizes.tolist())) > 1 or not np.isin(to_numpy(items), (0, 1)).all():
        return "sets"
    return "indicator" if sizes.max(initial=0) > 2 else "either"  # a set has no 0 or 1 twice


def indicator(batch: Batch, role: str) -> Bools:
    matrix = columns.vectors(batch, role)
    for row, place in np.argwhere((matrix != 0) & (matrix != 1))[:1]:
        problem = f"holds {matrix[row, place]:g}, but an indicator vector is all 0 or 1."
        raise batch.error(role, row, f"{problem} For lists of labels, set multilabel='sets'.")
    return np.asarray(matrix == 1)


def label_sets(batch: Batch, role: str, classes: Codebook, *, closed: bool) -> LabelSets:
    """Lists of labels, or text such as "3 17" or "cat, dog". A null or empty cell is the empty set."""
    values = batch.columns[role]
    if isinstance(values, np.ndarray) and values.ndim == 2:
        sizes, items = np.full(len(values), values.shape[1]), values.reshape(-1)
        rows = np.repeat(np.arange(len(values)), sizes)
    else:
        lists = columns.as_arrow(batch, role, values)
        if text := not columns.is_list(lists.type):
            cells = columns.keys(batch, role)
            numeric = pc.match_substring_regex(cells, r"^[\[\]\d\s,;|]*$")
            lists = pc.split_pattern_regex(pc.if_else(numeric, pc.replace_substring(cells, " ", ","), cells), "[,;|]")
        sizes = np.where(validity(lists), to_numpy(pc.list_value_length(lists)), 0)
        items, rows = lists.flatten(), np.repeat(np.arange(len(lists)), sizes)
        if text:
            items = pc.utf8_trim(items, "[]'\" \t")
            kept = pc.invert(pc.match_like(items, ""))
            items, rows = items.filter(kept), rows[to_numpy(kept)]
    sizes = np.bincount(rows, minlength=len(batch))
    if not len(rows):
        return LabelSets(sizes, np.empty(0, np.int32))
    return LabelSets(sizes, class_codes(batch.with_column(role, items), role, classes, closed=closed, rows=rows))


def facts(batch: Batch, multilabel: str | None) -> Iterator[tuple[str, list[Any]]]:
    """A batch's part of the evaluation set: its true labels, slices, groups and weights."""
    how = multilabel or how_several(batch, "label")
    if how == "sets":
        classes = Codebook()
        codes = label_sets(batch, "label", classes, closed=False).codes
        yield "labels", [take(classes.keys, codes)]
    row = [] if how == "sets" else [columns.vectors(batch, "label") if how else label_texts(batch)]
    row += [columns.keys(batch, role) for role in batch.request.columns if role.startswith(("by:", "group"))]
    row += [columns.numbers(batch, "weight")] if "weight" in batch else []
    yield "rows", row or [np.zeros(len(batch))]

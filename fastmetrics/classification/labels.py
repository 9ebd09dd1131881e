"""Reading labels: one per row, or several."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import listed
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array, to_numpy, validity
from fastmetrics.io.batch import Batch, Values
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.ranking.labels import as_number, canonical, label_texts, read_labels

_SEVERAL = r"^\[.*\]$|^\d+([ ,;|]+\d+)+$"  # a cell such as "[a, b]" or "3 17"


def class_codes(batch: Batch, role: str, classes: Codebook, *, closed: bool, rows: Ints | None = None) -> Ints:
    """Each label's code in `classes`, which grows unless it is `closed`. `rows` locates the items of lists."""
    located = batch if rows is None else batch.renumbered(rows)
    labels = read_labels(located, role)
    keys = labels.keys
    if pc.match_substring_regex(keys, "(?i)^(true|false)$").true_count:
        keys = text_array([canonical(name) for name in keys.to_pylist()])
    codes = classes.find(keys)
    if closed and len(classes) == 2 and (codes == ABSENT).any():
        codes = Codebook(_as_numbers(classes.keys)).find(_as_numbers(keys))
    if (codes == ABSENT).any():
        is_refused = codes == ABSENT if closed else to_numpy(pc.match_substring_regex(keys, _SEVERAL))
        if is_refused.any():
            row = int(labels.translate(is_refused).argmax())
            name = keys[int(labels.codes[row])].as_py()
            raise located.error(role, row, _why_refused(name, classes))
        codes = classes.add(keys)
    return labels.translate(codes)


def _as_numbers(names: pa.Array) -> pa.Array:
    return text_array([as_number(name) for name in names.to_pylist()])


def _why_refused(name: str, classes: Codebook) -> str:
    if re.search(_SEVERAL, name):
        return f"{name!r} looks like several labels. If it is, set `multilabel`; if not, list the `classes`."
    return f"{name!r} is not among the classes {listed(classes.keys.to_pylist())}. Name them with `classes`."


class LabelSets(NamedTuple):
    sizes: Ints  # labels in each row
    codes: Ints  # all rows' classes, end to end


def multilabel_form(batch: Batch, role: str) -> str | None:
    """How a column holds several labels per row: "indicator", "sets" or "either"; None if it holds one."""
    values = batch.columns[role]
    if isinstance(values, list):  # a column for each class
        return "indicator"
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] > 1:
        return "indicator" if values.dtype.kind in "biuf" else "sets"
    if isinstance(values, np.ndarray) and values.dtype != object:
        return None
    array = values if isinstance(values, pa.DictionaryArray) else columns.as_arrow(batch, role, values)
    if not columns.is_list(array.type):
        return None
    items = array.flatten()
    sizes = to_numpy(pc.list_value_length(array).drop_null())
    if pa.types.is_boolean(items.type):
        return "indicator"
    if not columns.is_numeric(items) or len(set(sizes.tolist())) > 1 or not np.isin(to_numpy(items), (0, 1)).all():
        return "sets"
    return "indicator" if sizes.max(initial=0) > 2 else "either"  # a set has no 0 or 1 twice


def indicator(batch: Batch, role: str) -> Bools:
    matrix = columns.vectors(batch, role)
    is_other = (matrix != 0) & (matrix != 1)
    if is_other.any():
        row, place = np.argwhere(is_other)[0]
        problem = f"holds {matrix[row, place]:g}, but an indicator vector is all 0 or 1."
        raise batch.error(role, row, f"{problem} For lists of labels, set multilabel='sets'; for a map, `label_maps`.")
    return np.asarray(matrix == 1)


def label_sets(batch: Batch, role: str, classes: Codebook, *, closed: bool) -> LabelSets:
    """Lists of labels, or text such as "3 17" or "cat, dog". A null or empty cell is the empty set."""
    items, rows = _items_and_rows(batch, role)
    sizes = np.bincount(rows, minlength=len(batch))
    if not len(rows):
        return LabelSets(sizes, np.empty(0, np.int32))
    return LabelSets(sizes, class_codes(batch.with_column(role, items), role, classes, closed=closed, rows=rows))


def _items_and_rows(batch: Batch, role: str) -> tuple[Values, Ints]:
    """All rows' labels end to end, and the row of each."""
    values = batch.columns[role]
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return values.reshape(-1), np.repeat(np.arange(len(values)), values.shape[1])
    array = columns.as_arrow(batch, role, values)
    if columns.is_list(array.type):
        return _flattened(array)

    cells = columns.keys(batch, role)
    only_numbers = pc.match_substring_regex(cells, r"^[\[\]\d\s,;|]*$")  # elsewhere a space is part of a name
    cells = pc.if_else(only_numbers, pc.replace_substring(cells, " ", ","), cells)
    items, rows = _flattened(pc.split_pattern_regex(cells, "[,;|]"))
    items = pc.utf8_trim(items, "[]'\" \t")
    kept = pc.invert(pc.match_like(items, ""))
    return items.filter(kept), rows[to_numpy(kept)]


def _flattened(lists: pa.Array) -> tuple[pa.Array, Ints]:
    sizes = np.where(validity(lists), to_numpy(pc.list_value_length(lists)), 0)
    return lists.flatten(), np.repeat(np.arange(len(lists)), sizes)


def facts(batch: Batch, multilabel: str | None, key_roles: Sequence[str]) -> Iterator[tuple[str, list[Any]]]:
    """A batch's part of the evaluation set: its true labels, the columns of `key_roles` (slices, group) and weights."""
    how = multilabel or multilabel_form(batch, "label")
    per_row = []
    if how == "sets":
        classes = Codebook()
        codes = label_sets(batch, "label", classes, closed=False).codes
        yield "labels", [take(classes.keys, codes)]
    elif how:
        per_row.append(columns.vectors(batch, "label"))
    else:
        per_row.append(label_texts(batch))
    per_row += [columns.keys(batch, role) for role in key_roles]
    if "weight" in batch:
        per_row.append(columns.numbers(batch, "weight"))
    yield "rows", per_row or [np.zeros(len(batch))]  # the number of rows always counts

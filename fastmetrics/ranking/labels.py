"""Which rows are positive, when there are two labels."""

import re

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools
from fastmetrics.core.declaring import key_text
from fastmetrics.core.errors import listed
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import Categories, categories, complete_categories

type Label = str | int | float | np.generic
"""A class, as a caller may name it."""

MISSING_LABELS = "NA", "N/A", "#N/A", "<NA>", "nan", "NaN", "NULL"  # as R, Excel, pandas and databases write them
_AS_NUMBER = {"true": "1", "false": "0"}


def canonical(label: str) -> str:
    """True, TRUE and true are one label."""
    return label.lower() if label.lower() in _AS_NUMBER else label


def as_number(label: str) -> str:
    """Among two labels, true is also 1 and false 0."""
    return _AS_NUMBER.get(label.lower(), label)


def is_fraction(label: str) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+(e-\d+)?|e-\d+)", label))


def positive_label(positive: Label | None) -> str | None:
    """The `positive` option as labels are compared with it."""
    return None if positive is None else as_number(key_text(positive))


def read_labels(batch: Batch, role: str) -> Categories:
    return complete_categories(batch, role, columns.DROP_HINT)


def label_texts(batch: Batch) -> pa.Array:
    """Each row's label, with true as 1 and false as 0."""
    labels = categories(batch, "label")
    names = text_array([name and as_number(name) for name in labels.keys.to_pylist()])
    return take(names, labels.codes.astype(np.int64))


def is_binary(labels: set[str], positive: str | None) -> bool:
    """Whether `labels`, given `as_number`, are the positive class and at most one other."""
    others = labels - {positive or "1"}
    return len(others) < 2 and (positive is not None or others <= {"0", "-1"})


def positive_keys(batch: Batch, role: str, labels: Categories, positive: str | None, seen: set[str]) -> Bools:
    """Which of the keys of `labels` are the `positive` class. The labels met are added to `seen`."""
    names = [as_number(name) for name in labels.keys.to_pylist()]
    if not is_binary(seen.union(names), positive):
        # Meet the labels in the order of their rows, so as to name the first that does not fit.
        met = sorted(seen)
        for row, name in sorted((labels.first_row(code), name) for code, name in enumerate(names)):
            if name not in met:
                met.append(name)
            if not is_binary(set(met), positive):
                raise batch.error(role, row, not_binary(met, names, positive))
    seen.update(names)
    return np.array([name == (positive or "1") for name in names])


def not_binary(met: list[str], others: list[str], positive: str | None) -> str:
    """Why the last label in `met` does not fit a binary task."""
    if sum(map(is_fraction, others)) > 2 and is_fraction(met[-1]):
        return f"{met[-1]!r} looks like a score. Check that labels and scores are not swapped: labels come first."
    if len(met) > 2:
        return f"{met[-1]!r} is a third label, after {listed(met[:-1])}. One score per row can tell only two apart."
    labels = listed(list(dict.fromkeys(met + others)))
    if positive is None:
        return f"cannot tell which of the labels {labels} is positive. Name it with the `positive` option."
    return f"the labels are {labels}, but the positive class is {positive!r}. Check the `positive` option."

"""LVIS: COCO's matching on a federated set, where an image is labelled for some of the classes only."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.rows import Rows
from fastmetrics.detection.federated import are_listed, cell_keys
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import Listing, coco
from fastmetrics.detection.truth import Truth
from fastmetrics.io import columns
from fastmetrics.io.arrow import to_numpy, validity
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import Codebook
from fastmetrics.matching.attributes import attribute
from fastmetrics.matching.match_kernels import Cells
from fastmetrics.matching.rules import NO_CAP

FREQUENCIES = {"r": "rare", "c": "common", "f": "frequent"}


class Federation(NamedTuple):
    """`Truth.protocol_arrays`. A list holds the sorted `cell_keys` of its pairs of an image and a class."""

    negative: Ints  # the class is known to be absent from the image
    not_exhaustive: Ints  # the image may have objects of the class that are not labelled
    frequency: Ints  # each class's place in FREQUENCIES, or −1


def frequency_codes(letters: pa.Array) -> Ints:
    places = {letter: place for place, letter in enumerate(FREQUENCIES)}
    return np.array([places.get(letter, -1) for letter in letters.to_pylist()], np.int8)


def _read_federation(truth: Truth, images: Listing, classes: Listing, options: DetectionOptions) -> dict[str, Array]:
    return Federation(
        negative=_read_list(truth, images, "neg_category_ids"),
        not_exhaustive=_read_list(truth, images, "not_exhaustive_category_ids"),
        frequency=frequency_codes(attribute(classes.batches, "frequency", classes.places, len(truth.classes.ids))),
    )._asdict()


def _read_list(truth: Truth, images: Listing, role: str) -> Ints:
    class_ids = Codebook(truth.classes.ids)
    keys = []
    for batch, items in zip(images.batches, images.places, strict=True):
        if role not in batch:
            continue
        lists = _list_column(batch, role)
        lengths = np.where(validity(lists), to_numpy(pc.list_value_length(lists)), 0)
        labels = class_ids.find(columns.keys(batch.with_column(role, lists.flatten()), role))
        keys.append(cell_keys(truth, np.repeat(items, lengths), labels)[labels >= 0])
    if not keys:
        raise InputError(f"truth: its images have no {role!r}, which LVIS needs. Use protocol='coco'.")
    return np.sort(np.concatenate(keys))


def _list_column(batch: Batch, role: str) -> pa.Array:
    values = batch.columns[role]
    if getattr(values, "ndim", 1) > 1:  # lists that happen to be equally long
        values = np.fromiter(values, object)
    lists = columns.as_arrow(batch, role, values)
    if not columns.is_list(lists.type):
        raise batch.error(role, None, "expected a list of class ids for each image.")
    return lists


def are_judged(truth: Truth, rows: Rows, cells: Cells) -> Bools:
    """A class is judged in an image only where it is known to be there, or known not to be."""
    is_present = cells.last > cells.first
    is_absent = are_listed(truth, rows, Federation(**truth.protocol_arrays).negative)
    return np.asarray(is_present | is_absent)


def _excused(truth: Truth, rows: Rows) -> Bools:
    return are_listed(truth, rows, Federation(**truth.protocol_arrays).not_exhaustive)


def _have_frequency(code: int, truth: Truth) -> Bools:
    return np.asarray(Federation(**truth.protocol_arrays).frequency == code)


PROTOCOL = dataclasses.replace(
    coco.PROTOCOL,
    family="LVIS",
    rules=coco.PROTOCOL.rules._replace(caps=np.array([NO_CAP]), item_cap=300),
    ignored_flags=("ignore",),
    has_crowds=False,
    refused_shapes=("keypoints",),
    image_columns=("neg_category_ids", "not_exhaustive_category_ids"),
    class_columns=("frequency",),
    read_arrays=_read_federation,
    kept_objects=lambda truth: truth.objects.area > 0,
    evaluated=lambda truth, rows, cells, areas: are_judged(truth, rows, cells) & (areas > 0),
    excused=_excused,
    class_groups={name: functools.partial(_have_frequency, code) for code, name in enumerate(FREQUENCIES.values())},
)

"""Results that list their own images and classes number them as they like, so their names count."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from fastmetrics.detection.catalogue import Classes, Images
from fastmetrics.detection.requests import LISTED_ROLE, Section
from fastmetrics.io import columns
from fastmetrics.io.arrow import to_arrow
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Index
from fastmetrics.io.request import Column

# For each list: the role that refers to it, and the roles of its own ids and names.
_LISTS = {"images": ("image_id", "image_id", "file_name"), "categories": ("category_id", "id", "name")}


def in_the_truths_ids(sections: Iterable[Section], images: Images, classes: Classes) -> Iterator[Batch]:
    """The batches of predictions. A file's lists come before its predictions, and "no lists" ends their use."""
    lists: dict[str, list[Batch]] = {}
    translations: dict[str, tuple[Index, pa.Array]] = {}
    for kind, batch in sections:
        if kind == "no lists":
            lists, translations = {}, {}
        elif kind in _LISTS:
            lists.setdefault(kind, []).append(batch)
        elif kind == "annotations":
            while lists:
                kind, listing = lists.popitem()
                role, *own_roles = _LISTS[kind]
                ids, names = (pa.concat_arrays([columns.keys(own, part) for own in listing]) for part in own_roles)
                true_ids = (images if kind == "images" else classes).ids_of(names)
                if true_ids is not None:
                    translations[role] = Index(ids), true_ids
            for role, translation in translations.items():
                batch = _translated(batch, role, *translation)
            yield batch


def _translated(batch: Batch, role: str, listed: Index, true_ids: pa.Array) -> Batch:
    found = complete_categories(batch, role)
    places = found.translate(listed.find(found.keys))
    for row in np.flatnonzero(places == ABSENT)[:1]:
        key = found.keys[int(found.codes[row])].as_py()
        raise batch.error(role, row, f"{key!r} is missing from the file's own list. Add it there.")
    marked = {**batch.request.columns, f"{LISTED_ROLE} {role}": Column(role)}
    cells = batch.columns | {role: pa.DictionaryArray.from_arrays(to_arrow(places), true_ids)}
    return dataclasses.replace(batch, columns=cells, request=dataclasses.replace(batch.request, columns=marked))

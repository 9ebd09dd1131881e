"""The images and classes of the truth, and how the ids in a batch find them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Ints
from fastmetrics.core.errors import listed
from fastmetrics.detection.folders import FILE_ROLE
from fastmetrics.io import columns
from fastmetrics.io.arrow import text_array, to_numpy
from fastmetrics.io.batch import Batch, Values
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Index, first_found, stems
from fastmetrics.io.files import InputFile, reading
from fastmetrics.io.spelling import Spellings
from fastmetrics.io.text import read_lines


def read_names(path: str, encoding: str) -> list[str]:
    """Line k names class k."""
    with reading(path):
        return "\n".join(line.strip() for line in read_lines(InputFile(path), encoding)).rstrip().split("\n")


def id_kind(batch: Batch, role: str) -> str:
    """How ids are stored: "integers", "text", or "" in a file that has no types."""
    return "" if batch.separator else "integers" if columns.is_numeric(batch.columns[role]) else "text"


class _SmallIntegers:
    """Finds integer ids in a table, without spelling them out."""

    _MOST = 1 << 22

    def __init__(self, ids: pa.Array, kind: str) -> None:
        plain = kind != "text" and to_numpy(pc.match_substring_regex(ids, r"^(0|[1-9]\d{0,6})$")).all()
        numbers = to_numpy(ids.cast(pa.int64())) if plain else np.empty(0, int)
        small = np.flatnonzero(numbers < self._MOST)
        self._table = np.zeros(numbers[small].max(initial=0) + 1, np.int32)  # one past each place
        self._table[numbers[small]] = small + 1

    def find(self, values: Values) -> Ints | None:
        """None unless all are there."""
        if isinstance(values, pa.Array) and pa.types.is_integer(values.type) and not values.null_count:
            values = to_numpy(values)
        if not isinstance(values, np.ndarray) or values.dtype.kind != "i" or values.ndim != 1 or not len(values):
            return None
        if values[values.argmin()] < 0 or values[values.argmax()] >= len(self._table):
            return None
        return places - np.int32(1) if (places := self._table.take(values)).all() else None


class Images:
    def __init__(self, ids: pa.Array, files: pa.Array, kind: str) -> None:
        self.ids, self._files, self._kind = ids, files, kind
        self._by_id, self._by_number = Index(ids), _SmallIntegers(ids, kind)
        self._by_file: list[Index] = []

    def find(self, batch: Batch, counts: Counter[str]) -> Ints:
        """By id, or else by file name; a file per image goes by name first."""
        by_name = FILE_ROLE in batch.request.columns
        if not by_name and (numbered := self._by_number.find(batch.columns["image_id"])) is not None:
            return numbered
        found = complete_categories(batch, "image_id")
        places = self._by_id.find(found.keys)
        if by_name or (places == ABSENT).any():
            self._by_file = self._by_file or [Index(stems(self._files)), Index(self._files)]
            places = first_found(
                found.keys, [*self._by_file, self._by_id] if by_name else [self._by_id, *self._by_file]
            )
        elif {self._kind, id_kind(batch, "image_id")} == {"integers", "text"}:
            counts["image ids retyped"] = 1
        if (places == ABSENT).any():
            row = np.argmax(found.translate(places == ABSENT))
            raise batch.error(
                "image_id",
                row,
                f"the image {found.keys[int(found.codes[row])].as_py()!r} is not in the truth, whose images are "
                f"{listed(self.ids[:3].to_pylist())}{' …' * (len(self.ids) > 3)}. "
                "Check the ids, and that the truth comes first; "
                "an image without objects can be listed through the `images` option.",
            )
        return found.translate(places)


class Classes:
    def __init__(self, ids: pa.Array, names: pa.Array, kind: str) -> None:
        self.ids, self.names, self._kind = ids, names, kind
        self._by_id, self._by_name = Index(ids), Index(names)
        self._by_number, self._spellings = _SmallIntegers(ids, kind), Spellings(names)

    def find(
        self,
        batch: Batch,
        counts: Counter[str],
        names: Sequence[str] = (),
        *,
        strict: bool = True,
        spelling: bool = True,
    ) -> Ints:
        """By id or else by name; with `names`, a number stands for that name. An unknown class is one past the last."""
        if not names and (numbered := self._by_number.find(batch.columns["category_id"])) is not None:
            return numbered
        found = complete_categories(batch, "category_id")
        keys = found.keys
        if names:
            spelt = [names[int(k)] if k.isdecimal() and int(k) < len(names) else k for k in keys.to_pylist()]
            keys = text_array(spelt)
        places = first_found(keys, [self._by_name] if names else [self._by_id, self._by_name])
        if (
            not names
            and {self._kind, id_kind(batch, "category_id")} == {"integers", "text"}
            and (self._by_id.find(keys) >= 0).any()
        ):
            counts["class ids retyped"] = 1
        if (places == ABSENT).any():
            unknown = found.translate(places == ABSENT)
            if strict:
                row = np.argmax(unknown)
                raise batch.error(
                    "category_id",
                    row,
                    f"the class {keys[int(found.codes[row])].as_py()!r} is not among the truth's: "
                    f"{listed((self.names if names else self.ids).to_pylist(), 8)}. The ids may be shifted; "
                    "to leave such predictions out, set `allow_unknown_classes`.",
                )
            if spelling:
                self._spellings.refuse_misspelt(batch, "category_id", found, places)
            counts["unknown_class"] += int(unknown.sum())
        return found.translate(np.where(places == ABSENT, np.int32(len(self.ids)), places))

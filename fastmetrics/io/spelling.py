"""Names that differ only as typing mistakes do: in letter case or width, outer spaces or a full stop."""

import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.io.arrow import is_ascii, text_bytes
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import Categories
from fastmetrics.io.codebook import ABSENT, Index


def in_any_case(names: pa.Array) -> pa.Array:
    if is_ascii(text_bytes(names)):
        # Arrow's `ascii_lower` reads the wrong bytes of an array whose first offset is not 0, such as a cast slice.
        return pc.ascii_rtrim(pc.ascii_trim_whitespace(pc.utf8_lower(names)), ".")
    lowered = pc.utf8_lower(pc.utf8_normalize(names, "NFKD"))
    return pc.utf8_rtrim(pc.utf8_trim_whitespace(lowered), ".")


def _unpadded(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(in_any_case(names), r"^0+(\d+)$", r"\1")


def by_number(names: pa.Array) -> pa.Array:
    """For cameras, where c1, cam01 and 1 are likely one."""
    return pc.replace_substring_regex(in_any_case(names), r"^(?:c|cam|camera)?[ _-]?0*(\d+)$", r"\1")


def misspelt(name: str, other: str, what: str) -> str:
    return f"the {what} {name!r} differs from {other!r} only in spelling. Spell the two alike, or set `exact_names`."


class Spellings:
    def __init__(self, known: pa.Array, what: str, *, loosely: Callable[[pa.Array], pa.Array] = _unpadded) -> None:
        """`loosely` gives the names that count as one the same spelling."""
        self._known = known
        self._what = what
        self._loosely = loosely

    @functools.cached_property
    def _loose(self) -> Index:
        return Index(self._loosely(self._known))

    def first_misspelt(self, names: pa.Array, unknown: Bools) -> tuple[int, str] | None:
        """The first of the `unknown` names that looks like a known one, and what to say of it."""
        if not unknown.any() or self._known.null_count == len(self._known):
            return None
        look_alikes = self._loose.find(self._loosely(names))
        is_suspect = unknown & (look_alikes != ABSENT)
        if not is_suspect.any():
            return None
        index = int(is_suspect.argmax())
        name, known = names[index], self._known[int(look_alikes[index])]
        if name == known:
            return None
        return index, misspelt(name.as_py(), known.as_py(), self._what)

    def refuse_misspelt(self, batch: Batch, role: str, column: Categories, places: Ints) -> None:
        """`places` says where each of `column`'s keys is known. One that is not may not look like a known one."""
        if first := self.first_misspelt(column.keys, places == ABSENT):
            code, problem = first
            raise batch.error(role, column.first_row(code), problem)


def first_look_alikes(names: pa.Array) -> tuple[str, str] | None:
    """Two of the distinct `names` that differ only in spelling."""
    loose = in_any_case(names)
    first_places = Index(loose).find(loose)
    is_repeat = (first_places != ABSENT) & (first_places != np.arange(len(names)))
    if not is_repeat.any():
        return None
    index = int(is_repeat.argmax())
    return names[int(first_places[index])].as_py(), names[index].as_py()


def look_alike_notes(names: pa.Array, what: str = "classes") -> list[str]:
    """Such names can be meant, as `a` and `A` are in handwriting."""
    if not (pair := first_look_alikes(names)):
        return []
    return [f"The {what} {pair[0]!r} and {pair[1]!r} count as two. If they are one, spell them alike."]

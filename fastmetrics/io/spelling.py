"""Names that differ only as typing mistakes do: in letter case or width, outer spaces or a full stop."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Ints
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import Categories
from fastmetrics.io.codebook import ABSENT, Index


def _loosely(names: pa.Array) -> pa.Array:
    return pc.utf8_rtrim(pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(names, "NFKC"))), ".")


class Spellings:
    def __init__(self, known: pa.Array) -> None:
        self._known = known

    @functools.cached_property
    def _loose(self) -> Index:
        return Index(_loosely(self._known))

    def refuse_misspelt(self, batch: Batch, role: str, found: Categories, places: Ints) -> None:
        """`places` has the class of each of `found`'s keys. One that has none may not look like a known one."""
        if (places != ABSENT).all():
            return
        like = self._loose.find(_loosely(found.keys))
        for row in np.flatnonzero(found.translate((places == ABSENT) & (like != ABSENT)))[:1]:
            code = int(found.codes[row])
            name, other = found.keys[code].as_py(), self._known[int(like[code])].as_py()
            raise batch.error(role, row, f"the truth has no class {name!r}, but it has {other!r}. Spell the two alike.")


def look_alike_notes(names: pa.Array, what: str = "classes") -> list[str]:
    """Such names can be meant, as `a` and `A` are in handwriting."""
    loose = _loosely(names)
    first = Index(loose).find(loose)
    return [
        f"The {what} {names[int(first[i])].as_py()!r} and {names[int(i)].as_py()!r} count as two. "
        "If they are one, spell them alike."
        for i in np.flatnonzero((first != ABSENT) & (first != np.arange(len(names))))[:1]
    ]

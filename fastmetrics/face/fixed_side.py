"""The side of a search that is held in memory, and how the rows that stream relate to it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastmetrics.core.arrays import Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.threads import in_stretches
from fastmetrics.face.faces import FaceBatch, FaceReader, Faces, Input, unpadded
from fastmetrics.io import columns
from fastmetrics.io.arrow import take
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.spelling import Spellings, in_any_case


class Links(NamedTuple):
    """Codes that are equal for a probe and a gallery row of the same person, or of the same image."""

    person: Ints  # ABSENT for nobody on the fixed side
    image: Ints  # of the identity and id together; ABSENT without an id


def read_fixed(reader: FaceReader, inputs: Sequence[Input]) -> dict[str, Any]:
    """The checked rows of the side that is held, as values that a state file can hold."""
    kept, rows, numeric = [], 0, False
    for given in inputs:
        for batch in reader.read(given, rows):
            kept += [batch.kept()] * bool(batch.usable.any())
            rows += len(batch.usable)
            numeric |= not given.distractors and columns.stored_as_numbers(batch.labels, "identity")
    if not kept:
        raise InputError(f"{inputs[0].name}: it is empty, or has no usable row. Check the input.")
    return {"about": {"rows": rows, "numeric": numeric}} | Faces.join(kept).stored()


class FixedSide:
    def __init__(self, faces: Faces, rows: int, numeric: bool) -> None:
        self.faces = faces
        self.rows = rows  # dropped ones included
        self.numeric = numeric  # whether the identities were stored as numbers
        self._people, self._ids = Codebook(faces.keys["identity"]), Codebook(faces.keys["id"])
        self._unpadded = Codebook(unpadded(faces.keys["identity"]))
        self._spellings = Spellings(self._people.keys, "identity", loosely=in_any_case)
        self.links = self.link(faces)

    @classmethod
    def restore(cls, fixed: dict[str, Any]) -> Self:
        return cls(Faces.restore(fixed), **fixed["about"])

    def __len__(self) -> int:
        return len(self.faces.row)

    def link(self, faces: Faces, threads: int = 1) -> Links:
        identities = faces.keys["identity"]
        stretches = in_stretches(lambda rows: self._people.find(identities[rows]), len(identities), threads)
        person = np.concatenate(stretches)
        image = np.full(len(person), ABSENT, np.int64)
        if len(self._ids) and len(rows := np.flatnonzero(person != ABSENT)):
            ids = self._ids.find(take(faces.keys["id"], rows)).astype(np.int64)
            image[rows] = np.where(ids == ABSENT, ABSENT, ids * len(self._people) + person[rows])
        return Links(person, image)

    def check(self, batch: FaceBatch, links: Links, *, distractors: bool, exclude_self: bool, exact: bool) -> None:
        """Refuse rows that would give a plausible but wrong result."""
        keys, labels = batch.faces.keys, batch.labels
        if distractors:
            for row in np.flatnonzero(links.person != ABSENT)[:1]:
                problem = f"{keys['identity'][row].as_py()!r} is a probe's identity, so this row is no distractor."
                raise labels.error("identity", row, f"{problem} Move it to the gallery, or leave this column out.")
        if not exclude_self and len(rows := np.flatnonzero((links.image != ABSENT) & batch.usable)):
            for row in rows[np.isin(links.image[rows], self.links.image)][:1]:
                raise labels.error(
                    "id",
                    row,
                    f"{keys['id'][row].as_py()!r} is both a probe and in the gallery, and would match itself. "
                    "Set `exclude_self` to skip such pairs, or id='' if the two inputs' ids are unrelated.",
                )
        has_spelling = not exact and "identity" in labels and not columns.is_numeric(labels.columns["identity"])
        if has_spelling and (first := self._spellings.first_misspelt(keys["identity"], links.person == ABSENT)):
            raise labels.error("identity", *first)
        if "identity" in labels and columns.stored_as_numbers(labels, "identity") != self.numeric:
            bare = unpadded(keys["identity"]) if self.numeric else keys["identity"]
            people = self._people if self.numeric else self._unpadded
            for row in np.flatnonzero((people.find(bare) != ABSENT) & (links.person == ABSENT))[:1] if bare else ():
                raise labels.error(
                    "identity",
                    row,
                    f"{keys['identity'][row].as_py()!r} differs from one on the other side by leading zeros, and "
                    "one side is stored as numbers, which lose them. Store both sides the same way.",
                )

"""The side of a search that is held in memory, and how the rows that stream relate to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.progress import Progress
from fastmetrics.core.threads import in_stretches
from fastmetrics.engine.inputs import Input
from fastmetrics.engine.state import in_one_input
from fastmetrics.face.faces import Faces
from fastmetrics.face.reader import FaceReader, FaceState
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, to_numpy
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.spelling import Spellings, in_any_case
from fastmetrics.report.evaluation_set import digest_of
from fastmetrics.report.slices import Slicing

NOBODY = -2  # in place of ABSENT on one side, so that two rows of nobody in particular are not one person


@dataclass(frozen=True)
class HeldFaces:
    faces: Faces
    rows: int  # dropped ones included
    numeric_identities: bool  # whether they were stored as numbers
    slicings: dict[str, Slicing]  # by column

    @classmethod
    def read(cls, reader: FaceReader, inputs: Sequence[Input]) -> Self:
        state = FaceState()
        quiet = Progress("", enabled=False)
        blocks = [block for given in inputs for block in reader.intake(reader.batches(given), given, state, quiet)]
        if not blocks:
            raise InputError(f"{inputs[0].name}: it is empty, or has no usable row. Check the input.")
        _, slicings = in_one_input([state], [blocks], reader.by(inputs[0]))
        return cls(Faces.join(blocks).with_slices({}), state.rows, state.numeric_identities, slicings)

    def __len__(self) -> int:
        return len(self.faces.row)

    @property
    def dropped(self) -> int:
        return self.rows - len(self)

    def digest(self) -> str | None:
        """Of their identities, as an evaluation set. A gallery that streams is known by its counts alone."""
        return None if self.dropped else digest_of([("probes", [self.faces.identity])])


class Links(NamedTuple):
    """Codes that are equal for a probe and a gallery row of the same person, or of the same image."""

    person: Ints  # ABSENT for nobody on the held side
    image: Ints  # of the identity and id together; ABSENT without an id

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.person[rows], self.image[rows])


class Linker:
    """Finds the held side's people and images among other faces."""

    def __init__(self, held: HeldFaces) -> None:
        self._numeric = held.numeric_identities
        self._people = Codebook(held.faces.identity)
        self._ids = Codebook(held.faces.id)
        self._unpadded_people = Codebook(_unpadded(held.faces.identity))
        self._spellings = Spellings(self._people.keys, "identity", loosely=in_any_case)
        self.held = self.link(held.faces)

    @property
    def has_ids(self) -> bool:
        return bool((self.held.image != ABSENT).any())

    def link(self, faces: Faces, threads: int = 1) -> Links:
        stretches = in_stretches(lambda rows: self._people.find(faces.identity[rows]), len(faces.row), threads)
        person = np.concatenate(stretches)
        image = np.full(len(person), ABSENT, np.int64)
        if len(self._ids):
            known = np.flatnonzero(person != ABSENT)
            ids = self._ids.find(take(faces.id, known)).astype(np.int64)
            image[known] = np.where(ids == ABSENT, ABSENT, ids * len(self._people) + person[known])
        return Links(person, image)

    # Each of these refuses rows that would give a plausible but wrong result. `labels` is where they come from.

    def refuse_mates(self, faces: Faces, links: Links, labels: Batch) -> None:
        is_mate = links.person != ABSENT
        if is_mate.any():
            row = int(is_mate.argmax())
            problem = f"{faces.identity[row].as_py()!r} is a probe's identity, so this row is no distractor."
            raise labels.error("identity", row, f"{problem} Move it to the gallery, or leave this column out.")

    def refuse_same_images(self, faces: Faces, links: Links, labels: Batch, usable: Bools | None) -> None:
        is_named = links.image != ABSENT
        named = np.flatnonzero(is_named if usable is None else is_named & usable)
        if not len(named):
            return
        on_both_sides = named[np.isin(links.image[named], self.held.image)]
        if len(on_both_sides):
            row = on_both_sides[0]
            raise labels.error(
                "id",
                row,
                f"{faces.id[row].as_py()!r} is both a probe and in the gallery, and would match itself. "
                "Set `exclude_self` to skip such pairs, or id='' if the two inputs' ids are unrelated.",
            )

    def refuse_other_spellings(self, faces: Faces, links: Links, labels: Batch, *, exact_names: bool) -> None:
        if "identity" not in labels:
            return
        is_stranger = links.person == ABSENT
        may_be_misspelt = not exact_names and not columns.is_numeric(labels.columns["identity"])
        if may_be_misspelt and (first := self._spellings.first_misspelt(faces.identity, is_stranger)):
            raise labels.error("identity", *first)
        if columns.stored_as_numbers(labels, "identity") == self._numeric:
            return
        if self._numeric:
            identities, people = _unpadded(faces.identity), self._people
        else:
            identities, people = faces.identity, self._unpadded_people
        if identities is None:
            return
        differs_by_zeros = is_stranger & (people.find(identities) != ABSENT)
        if differs_by_zeros.any():
            row = int(differs_by_zeros.argmax())
            raise labels.error(
                "identity",
                row,
                f"{faces.identity[row].as_py()!r} differs from one on the other side by leading zeros, and "
                "one side is stored as numbers, which lose them. Store both sides the same way.",
            )


def _unpadded(identities: pa.Array) -> pa.Array | None:
    """The identities without leading zeros, if any has them."""
    if not to_numpy(pc.starts_with(identities.drop_null(), "0")).any():
        return None
    return pc.replace_substring_regex(identities, r"^0+(\d+)$", r"\1")

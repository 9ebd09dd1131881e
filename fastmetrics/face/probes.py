"""The fixed side of a search, and how gallery rows relate to it."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Ints
from fastmetrics.core.errors import InputError
from fastmetrics.face.faces import PROBES, FaceBatch, FaceReader, Faces, Input, unpadded
from fastmetrics.face.options import IdentificationOptions
from fastmetrics.io import columns
from fastmetrics.io.arrow import take
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.search.exact import Vectors


class Links(NamedTuple):
    """Codes that are equal for a probe and a gallery row of the same person, or of the same image."""

    person: Ints  # ABSENT for nobody among the probes
    image: Ints  # of the identity and id together; ABSENT without an id


def read_probes(source: Any, options: IdentificationOptions) -> dict[str, Any]:
    """The checked probes, as values that a state file can hold."""
    reader = FaceReader(options, embeddings=options.score_matrix is None)
    read = list(reader.read(Input(source, "probes", PROBES, options.probe_labels)))
    kept = [batch.faces.take(np.flatnonzero(batch.usable)) for batch in read if batch.usable.any()]
    if not kept:
        raise InputError("probes: there is no usable row. Check the input.")
    faces = Faces.join(kept)
    about = {
        "rows": sum(len(batch.usable) for batch in read),
        "numeric": columns.is_numeric(read[0].labels.columns["identity"]),
    }
    return {"probes": about, "values": faces.vectors.values, "row": faces.row, **faces.keys}


class Probes:
    def __init__(self, faces: Faces, rows: int, numeric: bool) -> None:
        self.faces = faces
        self.rows = rows  # dropped ones included
        self.numeric = numeric  # whether the identities were stored as numbers
        self._people, self._ids = Codebook(faces.keys["identity"]), Codebook(faces.keys["id"])
        self._unpadded = Codebook(unpadded(faces.keys["identity"]))
        self.links = self.link(faces)

    @classmethod
    def restore(cls, fixed: dict[str, Any], vectors: Vectors) -> Self:
        keys = {role: column for role, column in fixed.items() if isinstance(column, pa.Array)}
        return cls(Faces(vectors, fixed["row"], keys), **fixed["probes"])

    def __len__(self) -> int:
        return len(self.faces.row)

    def link(self, faces: Faces) -> Links:
        person = self._people.find(faces.keys["identity"])
        image = np.full(len(person), ABSENT, np.int64)
        if len(self._ids) and len(rows := np.flatnonzero(person != ABSENT)):
            ids = self._ids.find(take(faces.keys["id"], rows)).astype(np.int64)
            image[rows] = np.where(ids == ABSENT, ABSENT, ids * len(self._people) + person[rows])
        return Links(person, image)

    def check(self, batch: FaceBatch, links: Links, *, distractors: bool, exclude_self: bool) -> None:
        """Refuse gallery rows that would give a plausible but wrong result."""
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
                    f"{keys['id'][row].as_py()!r} is also a probe, with the same identity, and would match itself. "
                    "Set `exclude_self` to skip such pairs, or id='' if the two inputs' ids are unrelated.",
                )
        if "identity" in labels and columns.is_numeric(labels.columns["identity"]) != self.numeric:
            bare = unpadded(keys["identity"]) if self.numeric else keys["identity"]
            people = self._people if self.numeric else self._unpadded
            for row in np.flatnonzero((people.find(bare) != ABSENT) & (links.person == ABSENT))[:1] if bare else ():
                raise labels.error(
                    "identity",
                    row,
                    f"{keys['identity'][row].as_py()!r} differs from a probe's identity only by leading zeros, and "
                    "one side is stored as numbers, which lose them. Store both sides the same way.",
                )

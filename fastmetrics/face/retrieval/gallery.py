"""The gallery's people, cameras and junk."""

import numpy as np

from fastmetrics.core.arrays import Ints
from fastmetrics.face.faces import Faces
from fastmetrics.face.held import NOBODY, HeldFaces, Linker
from fastmetrics.face.identities import JUNK
from fastmetrics.io.arrow import text_array
from fastmetrics.io.codebook import ABSENT, Codebook


class Gallery:
    def __init__(self, held: HeldFaces) -> None:
        self.faces = held.faces
        self.dropped = held.dropped
        self.linker = Linker(held)
        self.cameras = Codebook()
        self.camera = self.cameras.add(held.faces.camera)  # each row's
        is_junk = Codebook(text_array([JUNK])).find(held.faces.identity) != ABSENT
        self.ranked_rows = np.flatnonzero(~is_junk & ~held.faces.failures)
        self.junk = int(is_junk.sum())
        person = self.linker.held.person
        self.person = np.where(is_junk | (person == ABSENT), NOBODY, person)
        self._images = np.append(np.bincount(person[person != ABSENT]), 0)  # the last is ABSENT's

    def images_of(self, probes: Faces) -> Ints:
        """How many rows each probe's person has here."""
        return np.asarray(self._images[self.linker.link(probes).person])

    @property
    def has_cameras(self) -> bool:
        return len(self.cameras) > 0

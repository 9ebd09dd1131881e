"""The rank of every mate of some probes."""

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.tensors import on_host
from fastmetrics.face.faces import FaceBatch, Faces
from fastmetrics.face.fixed_side import FixedSide
from fastmetrics.face.identities import JUNK
from fastmetrics.face.options import RetrievalOptions
from fastmetrics.face.ready_scores import ScoreScan
from fastmetrics.io.arrow import text_array
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.io.spelling import Spellings, by_number
from fastmetrics.ranking.order import equal_pairs, grouped_order, stable_order
from fastmetrics.search.devices import Device, Scan
from fastmetrics.search.exact import PANEL, Vectors
from fastmetrics.search.ladder import Ladder
from fastmetrics.search.scan import exact_scores

_ROWS_THAT_SHOW_A_COPY = 256


class MateRanker:
    def __init__(self, gallery: FixedSide, options: RetrievalOptions) -> None:
        self._gallery, self._options = gallery, options
        self._cameras = Codebook()
        self._camera = self._cameras.add(gallery.faces.keys["camera"])
        self._camera_spellings = Spellings(self._cameras.keys, "camera", loosely=by_number)
        is_junk = Codebook(text_array([JUNK])).find(gallery.faces.keys["identity"]) == 0
        self._rows, self._person = (
            np.flatnonzero(~is_junk),
            np.where(is_junk | (gallery.links.person < 0), -2, gallery.links.person),
        )
        self.junk, self.has_cameras = int(is_junk.sum()), bool(len(self._cameras))

    def check(self, batch: FaceBatch) -> None:
        if self.has_cameras != ("camera" in batch.labels):
            raise InputError(
                "Only one of the gallery and the probes has a camera column. Name both with `camera`, or neither."
            )
        # A probe that is in the gallery shares its camera, so the camera rule leaves it out.
        excluded = self._options.exclude_self or self.has_cameras
        links, exact = self._gallery.link(batch.faces), self._options.exact_names
        self._gallery.check(batch, links, distractors=False, exclude_self=excluded, exact=exact)
        if not excluded and self._is_the_gallery(batch.faces):
            raise InputError(
                "The probes are a copy of the gallery, so each would match itself. "
                "Set `exclude_self`, and pass one input twice or give both an id column."
            )
        if self.has_cameras and not exact:
            cameras = batch.faces.keys["camera"]
            if first := self._camera_spellings.first_misspelt(cameras, self._cameras.find(cameras) == ABSENT):
                raise batch.labels.error("camera", *first)

    def _is_the_gallery(self, probes: Faces) -> bool:
        """Whether these first probes repeat the gallery's first rows, among which some share an identity."""
        gallery, count = self._gallery.faces, min(len(self._gallery), _ROWS_THAT_SHOW_A_COPY)
        if probes.row[0] or len(probes.row) < count or not probes.vectors.values.shape[1]:
            return False
        first = slice(count)
        if not np.array_equal(probes.vectors.norms[first], gallery.vectors.norms[first]):
            return False
        return (
            probes.keys["identity"][first] == gallery.keys["identity"][first]
            and len(np.unique(self._person)) < len(self._person)
            and np.array_equal(on_host(probes.vectors.values[first]), on_host(gallery.vectors.values[first]))
        )

    def rank(self, probes: Faces, ready: Vectors | None, device: Device) -> tuple[Ints, Floats]:
        """Each mate's probe and rank, by probe and then rank; from the embeddings, unless scores are `ready`."""
        links, gallery = self._gallery.link(probes), ready or self._gallery.faces.vectors
        probe, row = equal_pairs(links.person, self._person)
        own = (
            ScoreScan().score(ready, probe, row)
            if ready
            else exact_scores(self._options.similarity, probes.vectors, gallery, probe, row)
        )
        camera, image = self._cameras.find(probes.keys["camera"])[probe], links.image[probe]
        mates = np.flatnonzero(
            ((camera == ABSENT) | (camera != self._camera[row]))
            & ((image == ABSENT) | (image != self._gallery.links.image[row]))
        )
        mates = mates[grouped_order(probe[mates], stable_order(-own.score[mates]))]
        scored = own.score[mates] > -np.inf
        ladder = Ladder(probe[mates[scored]].searchsorted(np.arange(len(probes.row) + 1)), own.score[mates[scored]])

        overtakers = -ladder.tally(own)  # the rows of a probe's own identity are counted below, but do not overtake
        if ready:
            overtakers += self._counts(device, ScoreScan(), gallery, ladder, dense=False)
        else:
            hard = self._are_hard(device, probes.vectors, ladder)
            for dense in set(hard.tolist()):
                chosen = np.flatnonzero(hard == dense)
                part, places = ladder.of(chosen)
                scan = device.scan(probes.vectors.take(chosen))
                overtakers[places] += self._counts(device, scan, gallery, part, dense=dense)
        passed, ranks = np.append(0, np.cumsum(overtakers + 1)), np.full(len(mates), np.inf)
        ranks[scored] = passed[1:] - passed[ladder.starts[ladder.owners]]
        return probe[mates], ranks

    def _are_hard(self, device: Device, probes: Vectors, ladder: Ladder) -> Bools:
        """The probes whose lowest mate so many rows reach, by a sample, that scoring those exactly would not pay."""
        sample = self._rows[:: len(self._rows) // 192 + 1].copy()
        if not len(sample):
            return np.zeros(len(probes.norms), bool)
        vectors, reaching = self._gallery.faces.vectors.take(sample), np.zeros(len(probes.norms), np.int64)
        for pairs in device.scan(probes).reaching(vectors, np.arange(len(sample)), ladder.lowest):
            reaching += np.bincount(pairs.probe, minlength=len(reaching))
        return reaching > 0.02 * len(sample)

    def _counts(self, device: Device, scan: Scan, gallery: Vectors, ladder: Ladder, *, dense: bool) -> Ints:
        probes = len(ladder.starts) - 1
        step = -(-device.pairs_at_once // 4 // probes // PANEL) * PANEL
        pieces = (self._rows[first : first + step] for first in range(0, len(self._rows), step))
        counts = device.map(
            lambda rows: [scan.count(gallery, rows, ladder, dense=dense)], pieces, lambda rows: len(rows) * probes
        )
        return sum(counts, np.zeros(len(ladder.rungs), np.int64))

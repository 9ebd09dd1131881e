"""The rank of every mate of some probes. Only rows that reach a probe's lowest mate are ever scored exactly."""

import numpy as np

from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.kernel import kernel
from fastmetrics.core.threads import ordered_map
from fastmetrics.face.faces import JUNK, FaceBatch, Faces
from fastmetrics.face.fixed_side import FixedSide
from fastmetrics.face.options import RetrievalOptions
from fastmetrics.face.ready_scores import ScoreScan
from fastmetrics.io.arrow import text_array
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.ranking.order import equal_pairs, grouped_order, stable_order
from fastmetrics.search.exact import PANEL, Pairs, Vectors
from fastmetrics.search.scan import Scan

_PAIRS_PER_JOB = 1 << 22


class MateRanker:
    def __init__(self, gallery: FixedSide, options: RetrievalOptions) -> None:
        self._gallery, self._options = gallery, options
        self._cameras = Codebook()
        self._camera = self._cameras.add(gallery.faces.keys["camera"])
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
        self._gallery.check(batch, self._gallery.link(batch.faces), distractors=False, exclude_self=excluded)

    def rank(self, probes: Faces, scan: Scan | ScoreScan, gallery: Vectors) -> tuple[Ints, Floats]:
        """Each mate's probe and rank, by probe and then rank."""
        links, count, threads = self._gallery.link(probes), len(probes.row), self._options.thread_count
        probe, row = equal_pairs(links.person, self._person)
        camera, image = self._cameras.find(probes.keys["camera"])[probe], links.image[probe]
        kept = ((camera == ABSENT) | (camera != self._camera[row])) & (
            (image == ABSENT) | (image != self._gallery.links.image[row])
        )
        mates = scan.score(gallery, probe[kept], row[kept])
        order = grouped_order(mates.probe, stable_order(-mates.score))
        probe, scores = mates.probe[order], mates.score[order]
        starts, cuts = probe.searchsorted(np.arange(count + 1)), np.full(count, np.inf)
        np.minimum.at(cuts, probe, np.where(scores == -np.inf, np.inf, scores))
        step = -(-_PAIRS_PER_JOB // count // PANEL) * PANEL

        def overtakers(first: int) -> Ints:
            counts = np.zeros(len(scores), np.int64)
            pairs = scan.reaching(gallery, self._rows[first : first + step], cuts)
            _count_overtakers(pairs, links.person, self._person, starts, scores, counts)
            return counts

        counts = sum(ordered_map(overtakers, range(0, len(self._rows), step), threads), np.zeros(len(scores), np.int64))
        passed = np.append(0, np.cumsum(counts + 1))
        return probe, np.where(scores == -np.inf, np.inf, passed[1:] - passed[starts[probe]])


@kernel
def _count_overtakers(pairs: Pairs, sought: Ints, person: Ints, starts: Ints, mates: Floats, counts: Ints) -> None:
    """Count each wrong row at the first of its probe's mates, by descending score, that it reaches."""
    for i in range(len(pairs.score)):
        probe, score = pairs.probe[i], pairs.score[i]
        if sought[probe] != person[pairs.row[i]]:
            place, size = starts[probe], starts[probe + 1] - starts[probe]
            while size > 1:
                place += size // 2 * (mates[np.uint64(place + size // 2 - 1)] > score)
                size -= size // 2
            counts[place] += 1

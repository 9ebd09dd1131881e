"""Checks of one screen alone."""

import numpy as np

from fastmetrics.search import exact, screens
from fastmetrics.search.directions import Directions
from fastmetrics.search.embeddings import measured
from fastmetrics.search.float32 import Float32Screen
from fastmetrics.search.frame import CentredProbes
from fastmetrics.search.int8 import Int8Screen
from fastmetrics.search.tiles import TILES
from tests.face import oracle


def marked(name, probes, gallery, cuts, similarity, size=0):
    """What the screen alone lets through, as a (probes, gallery) mask. `size` narrows it to so many directions."""
    centred = CentredProbes(measured(probes), exact.SIMILARITIES[similarity])
    if name == screens.PORTABLE:
        screen = Float32Screen(centred)
    else:
        screen = Int8Screen(centred, name, Directions().basis(centred, size, TILES[name]) if size else None)
    marks = screen.mark(measured(gallery), np.arange(len(gallery)), cuts)
    bits = np.unpackbits(np.ascontiguousarray(marks.T).view(np.uint8), axis=1, bitorder="little")
    assert not bits[len(probes) :].any()
    assert not bits[:, len(gallery) :].any()
    return bits[: len(probes), : len(gallery)].astype(bool)


def assert_bound_holds(name, probes, gallery, similarity):
    """With each cut at exactly some pair's score, that pair and all better ones must pass."""
    scores = oracle.scores(probes, gallery, similarity)
    every = np.arange(len(probes))
    width = probes.shape[1]
    sizes = {0} if name == screens.PORTABLE or width > 600 else {0, 1, width // 3, width}
    for cuts in (scores[every, every % len(gallery)], scores.max(axis=1), scores.min(axis=1)):
        for size in sizes:
            assert marked(name, probes, gallery, cuts, similarity, size)[scores >= cuts[:, None]].all(), size

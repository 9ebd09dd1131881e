"""The scan's own choice of directions, which must never change its answer."""

import numpy as np
import pytest

from fastmetrics.search import narrowing, screens
from fastmetrics.search.directions import Directions
from fastmetrics.search.embeddings import measured
from fastmetrics.search.scan import CpuScan
from tests.face import oracle
from tests.search import samples as attacks

WIDTH, PIECE = 96, 256

pytestmark = pytest.mark.skipif(screens.available_screens() == [screens.PORTABLE], reason="needs an int8 screen")


def widths_used(probes, gallery, similarity, monkeypatch):
    """Scan `gallery` in pieces, checking each against brute force. Returns the screen's width after each."""
    directions = Directions()
    directions.work_done = 10**15  # as late in a long job
    monkeypatch.setattr(narrowing, "_WORK_BETWEEN_TRIALS", 10**6)  # so that only backing off brings a second trial
    scan = CpuScan(measured(probes), similarity, directions)
    scores = oracle.scores(probes, gallery, similarity)
    cuts = scores[:, : len(gallery) // 2].max(axis=1)
    widths = []
    for rows in np.arange(len(gallery)).reshape(-1, PIECE):
        [pairs] = scan.reaching(measured(gallery), rows, cuts)
        probe, place = np.nonzero(scores[:, rows] >= cuts[:, None])
        expected = zip(probe, rows[place], scores[probe, rows[place]], strict=True)
        assert sorted(zip(*pairs, strict=True)) == list(expected)
        widths.append(scan._narrower._screen.width if scan._narrower._screen else WIDTH)
    return widths


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean"])
def test_it_narrows_to_what_the_vectors_use(similarity, monkeypatch):
    vectors = attacks.of_rank(np.random.default_rng(0), 500 + 4 * PIECE, WIDTH, 24)
    assert widths_used(vectors[:500], vectors[500:], similarity, monkeypatch) == [32] * 4


def test_a_flat_spectrum_is_not_narrowed(monkeypatch):
    vectors = np.random.default_rng(0).normal(size=(500 + 4 * PIECE, WIDTH))
    assert widths_used(vectors[:500], vectors[500:], "cosine", monkeypatch) == [WIDTH] * 4


def test_it_backs_off_when_the_gallery_changes(monkeypatch):
    random = np.random.default_rng(0)
    vectors = attacks.of_rank(random, 500 + 2 * PIECE, WIDTH, 24)
    probes = vectors[:500] + 0.1 * random.normal(size=(500, WIDTH))
    gallery = np.vstack([vectors[500:], 2 * random.normal(size=(2 * PIECE, WIDTH))])
    widths = widths_used(probes, gallery, "dot", monkeypatch)
    assert max(widths[:2]) < WIDTH
    assert widths[2] == WIDTH

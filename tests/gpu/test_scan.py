"""The bound, the exact scores and the buffer, each on its own."""

import numpy as np
import pytest

from fastmetrics.search.embeddings import measured
from fastmetrics.search.exact import SIMILARITIES, Pairs
from fastmetrics.search.gpu.scan import GpuScan
from fastmetrics.search.gpu.screen import TensorCoreScreen
from fastmetrics.search.race import Race
from tests.face import oracle, samples
from tests.search import samples as attacks

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")  # the interpreter's, on overflow


def assert_reaches_exactly(probes, gallery, similarity):
    """With each cut at exactly some pair's score, that pair and all better ones must come, with the CPU's bits."""
    scores, every = oracle.scores(probes, gallery, similarity), np.arange(len(probes))
    scan = GpuScan(measured(probes), similarity, scores.size)
    for cuts in (scores[every, every % len(gallery)], scores.max(axis=1), scores.min(axis=1)):
        pairs = Pairs.join(*scan.reaching(measured(gallery), np.arange(len(gallery)), cuts))
        np.testing.assert_array_equal([pairs.probe, pairs.row], np.nonzero(scores >= cuts[:, None]))
        assert pairs.score.tobytes() == scores[pairs.probe, pairs.row].tobytes()


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("seed", range(8))
def test_where_cauchy_schwarz_is_tight(seed, similarity):
    assert_reaches_exactly(*attacks.tight(seed, 127), similarity)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("seed", range(12))
def test_extreme_scales_and_offsets(seed, similarity):
    assert_reaches_exactly(*attacks.extreme(seed), similarity)


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_equal_vectors(similarity):
    vectors = samples.embeddings("duplicates", np.random.default_rng(0), 60, 9)
    assert_reaches_exactly(vectors, vectors, similarity)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("kind", ["normal", "shared dimensions"])
def test_screen_rules_out_nearly_everything(kind, similarity, tensor):
    vectors = samples.embeddings(kind, np.random.default_rng(0), 2176, 128).astype(np.float32)
    cuts = oracle.scores(vectors[:128], vectors[128:], similarity).max(axis=1)
    screen = TensorCoreScreen(measured(tensor(vectors[:128])), SIMILARITIES[similarity])
    marks = screen.mark(tensor(vectors), tensor(np.arange(128, 2176, dtype=np.int32)), tensor(cuts))
    assert 128 <= np.bitwise_count(marks.cpu().numpy().view(np.uint32)).sum() < 0.003 * 128 * 2048


@pytest.mark.parametrize("capacity", [1, 25, 399])
def test_overflow_loses_nothing(capacity):
    ones = measured(np.ones((20, 5), np.float32))
    buffers = list(GpuScan(ones, "dot", capacity).reaching(ones, np.arange(20), np.full(20, 5.0)))
    pairs = Pairs.join(*buffers)
    assert max(len(own.row) for own in buffers) <= max(capacity, 20)
    assert all(pairs.row[pairs.probe == probe].tolist() == list(range(20)) for probe in range(20))


def test_only_survivors_leave(small_buffers):
    vectors = samples.embeddings("normal", np.random.default_rng(0), 5100, 32).astype(np.float32)
    scan = GpuScan(measured(vectors[:100]), "cosine", 1 << 20)
    [pairs] = scan.reaching(measured(vectors), np.arange(100, 5100), np.full(100, -np.inf), Race(10, seen=0))
    assert 10 * 100 <= len(pairs.row) < 14 * 100

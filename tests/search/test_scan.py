import numpy as np
import pytest

from fastmetrics.search import exact, screens
from fastmetrics.search.directions import Directions
from fastmetrics.search.embeddings import measured
from fastmetrics.search.ladder import Ladder
from fastmetrics.search.scan import CpuScan
from fastmetrics.search.tiles import TILES
from tests.face import oracle, samples
from tests.search import samples as attacks
from tests.search.bounds import assert_bound_holds, marked

SIMILARITIES = list(exact.SIMILARITIES)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("kind", samples.KINDS)
def test_bound_on_hard_inputs(screen, kind, similarity):
    random = np.random.default_rng(1)
    for width in (1, 2, 3, 17, 130):
        vectors = samples.embeddings(kind, random, 180, width)
        assert_bound_holds(screen, vectors[:49], vectors[49:], similarity)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("seed", range(8))
def test_bound_where_cauchy_schwarz_is_tight(screen, seed, similarity):
    tile = TILES.get(screen, TILES["avx512-vnni"])
    assert_bound_holds(screen, *attacks.tight(seed, tile.probe_levels, tile.row_levels), similarity)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("seed", range(12))
def test_bound_at_extreme_scales_and_offsets(screen, seed, similarity):
    assert_bound_holds(screen, *attacks.extreme(seed), similarity)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("seed", range(9))
def test_bound_where_the_gallery_is_unlike_the_probes(screen, seed, similarity):
    assert_bound_holds(screen, *attacks.unlike(seed), similarity)


@pytest.mark.parametrize("seed", range(8))
def test_bound_where_sixteen_bit_sums_are_fullest(screen, seed):
    assert_bound_holds(screen, *attacks.lopsided(seed), "cosine")


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("kind", ["normal", "shared dimensions"])
def test_screen_rules_out_nearly_everything(screen, kind, similarity):
    vectors = samples.embeddings(kind, np.random.default_rng(0), 2100, 128).astype(np.float32)
    cuts = oracle.scores(vectors[:100], vectors[100:], similarity).max(axis=1)
    assert marked(screen, vectors[:100], vectors[100:], cuts, similarity).mean() < 0.003


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_scan_gives_exactly_the_pairs_that_reach_their_cut(screen, similarity):
    vectors = samples.embeddings("lattice", np.random.default_rng(0), 5000, 301)
    probes, gallery, rows = vectors[:7], vectors[7:], np.arange(0, 4990, 2)
    scores = oracle.scores(probes, gallery, similarity)
    cuts = np.append(np.sort(scores)[:5, -30], [np.inf, -np.inf])
    [pairs] = CpuScan(measured(probes), similarity, Directions()).reaching(measured(gallery), rows, cuts)
    expected = [(p, r, scores[p, r]) for p in range(7) for r in rows if scores[p, r] >= cuts[p]]
    assert sorted(zip(*pairs, strict=True)) == expected


def test_past_the_int8_width_limit():
    vectors = np.random.default_rng(0).choice([-1.0, 1.0], (3, 140_000)).astype(np.float32)
    [pairs] = CpuScan(measured(vectors), "dot", Directions()).reaching(
        measured(vectors), np.arange(3), np.full(3, 140_000.0)
    )
    assert pairs.probe.tolist() == pairs.row.tolist() == [0, 1, 2]


def test_every_float16_widens_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None]
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(measured(halves).values, halves.astype(np.float32))


def test_unknown_screen(monkeypatch):
    monkeypatch.setenv("FASTMETRICS_SCREEN", "abacus")
    with pytest.raises(ValueError, match="'abacus'.*float32"):
        screens.chosen_screen()


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("kind", [*samples.KINDS, "far apart"])
def test_dense_counts_are_exact(kind, similarity):
    """Every rung is some pair's exact score, or one step above it."""
    random = np.random.default_rng(2)
    for width in (1, 3, 130):
        vectors = samples.embeddings(kind, random, 400, width)
        if kind == "far apart":
            vectors = (vectors + 1e7) * 10.0 ** random.choice([-30, 0, 0, 30], (400, 1))
        scores = oracle.scores(vectors[:20], vectors[20:], similarity)
        rungs = -np.sort(-np.hstack([scores[:, :5], np.nextafter(scores[:, 5:10], np.inf)]))
        scan, ladder = (
            CpuScan(measured(vectors[:20]), similarity, Directions()),
            Ladder(np.arange(0, 201, 10), rungs.reshape(-1)),
        )
        counts = scan.count(measured(vectors[20:]), np.arange(380), ladder, dense=True).reshape(20, 10)
        np.testing.assert_array_equal(counts.cumsum(axis=1), (scores[:, None] >= rungs[..., None]).sum(axis=2))


def test_dense_counts_on_a_ladder_too_tall_to_climb_together():
    vectors = samples.embeddings("normal", np.random.default_rng(3), 305, 16)
    scores = oracle.scores(vectors[:5], vectors[5:], "cosine")
    rungs = -np.sort(-scores[:, :100])
    scan = CpuScan(measured(vectors[:5]), "cosine", Directions())
    ladder = Ladder(np.arange(0, 501, 100), rungs.reshape(-1))
    counts = scan.count(measured(vectors[5:]), np.arange(300), ladder, dense=True).reshape(5, 100)
    np.testing.assert_array_equal(counts.cumsum(axis=1), (scores[:, None] >= rungs[..., None]).sum(axis=2))

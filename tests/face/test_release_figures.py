"""Fairness, close pairs, retrieval, verification, failed extractions and packed bits, against brute force."""

import itertools
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import fastmetrics as fm


def people(count=150, width=16, seed=0, noise=0.9):
    random = np.random.default_rng(seed)
    identity = random.integers(count // 5, size=count)
    vectors = random.normal(size=(count // 5, width))[identity] + noise * random.normal(size=(count, width))
    group = np.array(["north", "south", "west"])[(identity + (random.random(count) < 0.1)) % 3]
    return {"identity": identity, "embedding": vectors.astype(np.float32), "group": group, "id": np.arange(count) * 2}


def cosines(left, right):
    left, right = (
        own / np.linalg.norm(own, axis=1, keepdims=True) for own in (left.astype(float), right.astype(float))
    )
    return left @ right.T


def gini(rates):
    return sum(abs(a - b) for a in rates for b in rates) / (2 * len(rates) * (len(rates) - 1) * np.mean(rates))


@pytest.mark.parametrize("threshold", [0.1, 0.5])
def test_an_audit_of_groups(threshold):
    faces = people()
    report = fm.evaluate_all_pairs(faces, threshold=threshold, far=1e-2, by="group", bootstrap=100)
    left, right = np.triu_indices(150, 1)
    accepted = cosines(faces["embedding"], faces["embedding"])[left, right] > threshold
    genuine = faces["identity"][left] == faces["identity"][right]
    sides = np.sort([faces["group"][left], faces["group"][right]], axis=0)
    at, fars, frrs = f"@threshold={threshold}", [], []
    assert report["far" + at] == pytest.approx(accepted[~genuine].mean())
    assert len(report.tables["across_group"]) == 6
    for row in report.tables["across_group"].to_pylist():
        own = (sides[0] == row["left"]) & (sides[1] == row["right"])
        assert row["far" + at] == pytest.approx(accepted[own & ~genuine].mean())
        assert row["far_low" + at] < row["far" + at] < row["far_high" + at]
        if row["left"] == row["right"]:
            fars.append(row["far" + at])
            frrs.append(1 - accepted[own & genuine].mean())
    assert report["garbe" + at] == pytest.approx((gini(fars) + gini(frrs)) / 2)
    assert report["far_inequity" + at] == pytest.approx(max(fars) / np.prod(fars) ** (1 / 3))
    for row in report.tables["roc_group"].to_pylist()[::20]:
        own = (sides == row["group"]).all(axis=0) & genuine
        scores = cosines(faces["embedding"], faces["embedding"])[left, right]
        assert row["tar"] == pytest.approx((scores[own] > row["threshold"] + 1e-12).mean())


@pytest.mark.parametrize("options", [{}, {"memory": "1MB", "threads": 1}])
def test_close_pairs(options):
    faces, others = people(1500), people(200, seed=1)
    scores = cosines(faces["embedding"], faces["embedding"])
    found = fm.close_pairs(faces, threshold=0.2, **options)
    left, right = np.nonzero(np.triu(scores > 0.2, 1))
    np.testing.assert_array_equal([found["left"], found["right"]], [left, right])
    np.testing.assert_allclose(found["score"], scores[left, right], atol=1e-14)
    assert found["left_id"].to_pylist() == list(map(str, left * 2))

    leaks = fm.close_pairs(faces, against=others, threshold=0.6, **options)
    left, right = np.nonzero(cosines(faces["embedding"], others["embedding"]) > 0.6)
    np.testing.assert_array_equal([leaks["left"], leaks["right"]], [left, right])
    assert leaks["left_id"].to_pylist() == list(map(str, left * 2))


def test_close_pairs_keep_their_rows_numbers_in_a_file(cli, tmp_path):
    np.save(tmp_path / "a.npy", [[np.nan, 0], [0, 0], [5, 5], [0, 0.5]])
    flags = "--threshold", 1, "--similarity", "euclidean", "--missing", "drop", "--out", tmp_path / "b.parquet"
    cli("close-pairs", tmp_path / "a.npy", *flags)
    assert pq.read_table(tmp_path / "b.parquet").to_pylist() == [{"left": 1, "right": 3, "score": 0.5}]


@pytest.mark.parametrize("top_only", [False, True])
def test_retrieval_figures(top_only):
    faces = people(600)
    scores = cosines(faces["embedding"], faces["embedding"]) - 3 * np.eye(600)
    hits = faces["identity"][np.argsort(-scores)[:, :-1]] == faces["identity"][:, None]
    hits = hits[hits.any(axis=1)]
    ranks, mates = np.arange(1, 600), hits.sum(axis=1)
    within_r, gains = hits & (ranks <= mates[:, None]), 1 / np.log2(ranks[:5] + 1)
    expected = {
        "r_precision": within_r.sum(axis=1) / mates,
        "map_at_r": (within_r * hits.cumsum(axis=1) / ranks).sum(axis=1) / mates,
        "precision@5": hits[:, :5].mean(axis=1),
        "recall@5": hits[:, :5].sum(axis=1) / mates,
        "ndcg@5": hits[:, :5] @ gains / gains.cumsum()[np.minimum(mates, 5) - 1],
    } | ({} if top_only else {"mrr": 1 / (hits.argmax(axis=1) + 1)})
    report = fm.evaluate_retrieval(faces, faces, exclude_self=True, rank=5, top_only=top_only)
    assert {key: report[key] for key in expected} == pytest.approx({key: own.mean() for key, own in expected.items()})
    assert ("map" in report.metrics) != top_only


@pytest.mark.parametrize("seed", range(4))
def test_verification_figures(seed):
    random = np.random.default_rng(seed)
    genuine = random.random(300) < 0.4
    score, quality = (random.normal(size=300) + 2 * genuine).round(seed), random.integers(9, size=300)
    pairs = {"label": genuine, "score": score, "q": quality}
    report = fm.evaluate_verification(pairs, prior=0.1, quality="q", threshold=1, hardest=5, list_pairs=True)
    cuts = np.append(np.unique(score)[::-1], -np.inf)
    far, frr = (score[~genuine, None] > cuts).mean(axis=0), (score[genuine, None] <= cuts).mean(axis=0)
    assert report["min_dcf@prior=0.1"] == pytest.approx((frr + 9 * far).min())
    assert report["eer_threshold"] == cuts[np.abs(far - frr).round(12).argmin()]
    spread = np.sqrt((score[genuine].var() + score[~genuine].var()) / 2)
    assert report["d_prime"] == pytest.approx((score[genuine].mean() - score[~genuine].mean()) / spread)
    assert report.tables["pairs"]["score"].to_pylist() == score.tolist()
    assert report.tables["worst_genuine"]["score"].to_pylist() == sorted(score[genuine])[:5]
    assert report.tables["worst_impostors"]["score"].to_pylist() == sorted(score[~genuine])[:-6:-1]
    expected = [(score[genuine & (quality >= least)] <= 1).mean() for least in range(9)]
    assert report.tables["discard"]["frr@threshold=1.0"].to_pylist() == pytest.approx(expected)


def test_pairs_sliced_by_their_embeddings():
    faces = people(40)
    left, right = np.triu_indices(40, 1)
    pairs = {"left": left * 2, "right": right * 2}
    group = np.where(faces["group"][left] == faces["group"][right], faces["group"][left], "(mixed)")
    reports = [
        fm.evaluate_verification(own, embeddings=faces, by="group", threshold=0.3)
        for own in (pairs, pairs | {"group": group})
    ]
    np.testing.assert_equal(*(report.tables["by_group"].to_pylist() for report in reports))


def test_voxsrc(cli, data):
    folder = data / "face/voxsrc2023"
    flags = "--scores", folder / "scores.txt", "--prior", 0.05, "--prior", 0.01, "--json"
    metrics = cli("verification", folder / "trials.txt", *flags)["metrics"]
    expected = json.loads((folder / "expected.json").read_text())["not_from_the_reference"]
    assert 100 * metrics["eer"] == pytest.approx(expected["eer_percent_interpolated"], abs=1e-9)
    for prior in (0.05, 0.01):
        assert metrics[f"min_dcf@prior={prior}"] == pytest.approx(
            expected[f"min_dcf_p{prior}_ties_kept_together"], abs=1e-9
        )


def test_every_pair_of_lfw(cli, data):
    flags = "--far", 1e-4, "--far", 1e-5, "--far", 1e-6, "--json"
    counts = cli("all-pairs", data / "face/lfw_mobilefacenet/embeddings.npz", *flags)["counts"]
    assert [counts[f"true_accepts@far={far}"] for far in (1e-4, 1e-5, 1e-6)] == [5061, 3739, 2206]


def test_trials_are_joined_by_the_pair(tmp_path):
    (tmp_path / "trials.txt").write_text("a b target\na c nontarget\nb c nontarget\n")
    (tmp_path / "scores.txt").write_text("b c 0.7\nx y 0.5\na b 0.6\na c 0.1\n")
    report = fm.evaluate_verification(tmp_path / "trials.txt", scores=tmp_path / "scores.txt")
    assert report["auc"] == 0.5
    assert "1 scores are of pairs" in report.notes[-1]
    (tmp_path / "scores.txt").write_text("c b 0.7\na b 0.6\na c 0.1\n")
    with pytest.raises(fm.InputError, match=r"trials.txt, row 2.*not among the `scores`"):
        fm.evaluate_verification(tmp_path / "trials.txt", scores=tmp_path / "scores.txt")


def test_failed_extractions_are_misses():
    gallery = {"identity": [0, 1, 2, 3], "embedding": np.eye(4)}
    probes = {"identity": [0, 1, 2, 3], "embedding": np.eye(4)}
    gallery["embedding"][0] = probes["embedding"][1] = np.nan
    for evaluate in (fm.evaluate_identification, fm.evaluate_retrieval):
        assert evaluate(gallery, probes, rank=1, missing="drop")["rank@1"] == 1
        report = evaluate(gallery, probes, rank=[1, 4], missing="miss")
        assert [report[key] for key in ("rank@1", "rank@4", "gallery_failed", "probes_failed")] == [0.5, 0.5, 1, 1]
    both = {key: np.concatenate([gallery[key], probes[key]]) for key in gallery}
    report = fm.evaluate_all_pairs(both, threshold=-0.5, missing="miss")
    assert (report["tar@threshold=-0.5"], report["far@threshold=-0.5"]) == (0.5, 13 / 24)
    pairs = {"label": [1, 1, 0], "score": [1, np.nan, 0]}
    assert fm.evaluate_verification(pairs, threshold=0.5, missing="miss")["tar@threshold=0.5"] == 0.5


@pytest.mark.parametrize("bits", [24, 128, 520])
def test_packed_bits(bits):
    faces = people(300, bits, noise=2)
    signs = faces["embedding"] > 0
    distances = (signs[:, None] != signs).sum(axis=2)
    codes = faces | {"embedding": np.packbits(signs, axis=1)}
    found = fm.nearest(codes, codes, k=7, similarity="hamming")
    np.testing.assert_array_equal(found["row"], np.argsort(distances, kind="stable")[:, :7].ravel())
    np.testing.assert_array_equal(found["score"], np.sort(distances)[:, :7].ravel())
    assert (
        len(fm.close_pairs(codes, threshold=bits // 3, similarity="hamming")) == np.triu(distances < bits // 3, 1).sum()
    )

    floats = faces | {"embedding": signs * 2.0 - 1}  # whose dot products are in the same order
    pairs = dict(zip(("left", "right"), np.multiply(np.triu_indices(300, 1), 2), strict=True))
    for key, run in {
        "tar@far=0.01": lambda rows, **more: fm.evaluate_all_pairs(rows, far=0.01, **more),
        "map": lambda rows, **more: fm.evaluate_retrieval(rows, rows, exclude_self=True, **more),
        "rank@1": lambda rows, **more: fm.evaluate_identification(rows, rows, exclude_self=True, **more),
        "eer": lambda rows, **more: fm.evaluate_verification(pairs, embeddings=rows, **more),
    }.items():
        assert run(codes, similarity="hamming")[key] == run(floats, similarity="dot")[key]
        with pytest.raises(fm.InputError, match="packed bits"):
            run(codes)


def test_megafaces_files(tmp_path):
    probes, distractors = people(30), people(50, seed=1)

    def write(path, vector):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(np.array([16, 1, 4, 5], "<i4").tobytes() + vector.tobytes())

    for row, (identity, vector) in enumerate(zip(probes["identity"], probes["embedding"], strict=True)):
        write(tmp_path / f"probes/p{identity}/p{row}.png_model.bin", vector)
    for row, vector in enumerate(distractors["embedding"]):
        write(tmp_path / f"distractors/a/d{row}.jpg_model.bin", vector)
    (tmp_path / "noise.txt").write_text("# wrong\na/d0.jpg\np0.png\n")
    report = fm.evaluate_identification(
        tmp_path / "distractors", tmp_path / "probes", protocol="megaface", noise=tmp_path / "noise.txt", far=0.01
    )
    vectors, identity = probes["embedding"][1:], probes["identity"][1:]
    wrong, own = cosines(vectors, distractors["embedding"][1:]), cosines(vectors, vectors)
    trials = [(a, b) for a, b in itertools.permutations(range(29), 2) if identity[a] == identity[b]]
    assert report["rank@1"] == pytest.approx(np.mean([own[a, b] > wrong[a].max() for a, b in trials]))
    cut = np.sort(wrong.ravel())[::-1][wrong.size // 100]
    assert report["tar@far=0.01"] == pytest.approx(np.mean([own[trial] > cut for trial in trials]))

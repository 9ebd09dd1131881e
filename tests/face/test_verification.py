import math

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fastmetrics as fm
from fastmetrics.ranking import runs
from tests.face import oracle

FARS = [0, 0.01, 0.05, 0.29, 0.5, 1]


def sample(seed, size=600):
    random = np.random.default_rng(seed)
    labels = random.random(size) < random.choice([0.1, 0.5])
    scores = (random.normal(size=size) + random.choice([-1, 1, 4]) * labels).round(random.choice([0, 1, 9]))
    return {"label": labels, "score": scores, "part": random.integers(4, size=size)}


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_the_oracle_and_scikit_learn(seed, monkeypatch):
    monkeypatch.setattr(runs, "STRIPE_ROWS", 2048)
    rows, fit_on = sample(seed, [600, 5000][seed % 4 == 0]), ["rest", "one"][seed % 2]
    labels, scores, part = rows.values()
    report = fm.evaluate_verification(rows, far=FARS, threshold=0.5, fold="part", fit_on=fit_on, by="part")
    fpr, tpr, _ = metrics.roc_curve(labels, scores)
    for far in map(float, FARS):
        cut = oracle.threshold_at(scores[~labels], far)
        assert report[f"threshold@far={far}"] == cut
        assert (
            report[f"tar@far={far}"]
            == fm.tar_at_far(labels, -scores, far, lower_is_better=True)
            == (scores[labels] > cut).mean()
        )
        assert report[f"far@far={far}[part=2]"] == (scores[~labels & (part == 2)] > cut).mean()
        assert fm.tar_at_far(labels, scores, far, far_rule="nearest") == tpr[::-1][np.abs(fpr[::-1] - far).argmin()]
        cuts = np.append(np.unique(scores), -np.inf)[:, None]
        true, false = (
            np.mean([(scores[(part == f) & side] > cuts).mean(axis=1) for f in range(4)], 0)
            for side in (labels, ~labels)
        )
        assert report[f"fold_tar@far={far}"] == pytest.approx(true[false <= far].max())
    assert report["frr@threshold=0.5"] == (scores[labels] <= 0.5).mean()
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(labels, scores))
    assert report["eer"] == fm.eer(labels, scores) == pytest.approx(np.interp(1, fpr + tpr, fpr))
    accuracies = oracle.k_fold(labels, scores, part, fit_on)
    assert report.tables["folds"]["accuracy"].to_pylist() == accuracies
    assert (report["accuracy"], report["accuracy_std"]) == (np.mean(accuracies), np.std(accuracies))
    for point in report.tables["roc"].to_pylist()[::37]:
        assert (point["tar"], point["far"]) == tuple(
            (scores[side] > point["threshold"]).mean() for side in (labels, ~labels)
        )


def two_lists(genuine, impostors, **options):
    return fm.evaluate_verification(genuine, impostors=impostors, **options)


def test_small_cases():
    assert two_lists([0.95, 0.85, 0.85, 0.5], [0.9, 0.8, 0.7, 0.6, 0.4, 0.3, 0.2, 0.1, 0.05, 0])["tar@far=0.1"] == 3 / 4
    report = two_lists([1, 1], [0, 0, 0, 1], far=[0, 0.1])
    assert (report["tar@far=0.0"], report["eer"]) == (0, 0.2)
    assert math.isnan(report["tar@far=0.1"])
    assert any("FAR 0.1 are undefined" in note for note in report.notes)
    assert two_lists([3, 2], [1, 0])["eer"] == 0
    assert two_lists([5], np.arange(100), far=0.29)["false_accepts@far=0.29"] == 29
    assert math.isnan(fm.eer([1, 1], [1, 2]))


def test_folds_from_a_count_hold_both_kinds():
    report = two_lists(np.arange(10, 16), np.arange(9), n_folds=3)
    assert report.tables["folds"]["threshold"].to_pylist() == [10, 9, 7.5]
    with pytest.raises(fm.InputError, match="fold 'b' has no impostor"):
        fm.evaluate_verification({"label": [1, 0, 1], "score": [1, 2, 3], "fold": ["a", "a", "b"]})


def test_failures_to_acquire():
    rows = {"label": [1, 1, 0, 0, None], "score": [2, np.nan, 1, None, 5]}
    with pytest.raises(fm.InputError, match="row 1.*NaN"):
        fm.evaluate_verification(rows)
    report = fm.evaluate_verification(rows, missing="drop")
    assert (report["eer"], report["dropped"], report["genuine_dropped"], report["fta"]) == (0, 3, 1, 0.5)


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean"])
def test_pairs_of_embeddings(similarity):
    random = np.random.default_rng(0)
    vectors, (left, right) = random.normal(size=(50, 19)).astype(np.float32), random.integers(50, size=(2, 900))
    faces = {"id": [f"faces/{i}.jpg" for i in range(50)], "identity": np.arange(50) // 10, "embedding": vectors}
    sign = -1 if similarity == "euclidean" else 1
    scores = {
        "label": left // 10 == right // 10,
        "score": sign * oracle.scores(vectors, vectors, similarity)[left, right],
    }
    report = fm.evaluate_verification({"left": left, "right": right}, embeddings=faces, similarity=similarity)
    assert report.metrics == fm.evaluate_verification(scores, lower_is_better=sign < 0).metrics
    with pytest.raises(fm.InputError, match="row 1, column 'right': '77' is not among the embeddings"):
        fm.evaluate_verification({"left": [1, 2], "right": [3, 77]}, embeddings=faces)


def test_ijb_files(tmp_path, cli, monkeypatch):
    random = np.random.default_rng(0)
    template, media, weights = random.integers(20, size=200), random.integers(3, size=200), random.uniform(0.5, 1, 200)
    vectors = random.normal(size=(200, 8)) + np.eye(8)[template // 4] * 2
    weighted = pd.DataFrame(vectors * weights[:, None])
    pooled = weighted.groupby([template, media]).mean().groupby(level=0).sum().to_numpy()
    pairs = np.array([(a, b, a // 4 == b // 4) for a in range(20) for b in range(a)])
    monkeypatch.chdir(tmp_path)
    np.save("features.npy", vectors)
    np.savetxt("pairs.txt", pairs, "%d")
    np.savetxt("tid_mid.txt", np.c_[range(200), template, media], "%d.jpg %d %d")
    np.savetxt("scores.txt", np.c_[range(200), np.ones(200), weights], "%d.jpg %d %.17f")
    lookup = "--embeddings=features.npy", "--templates=tid_mid.txt", "--detector-scores=scores.txt", "--json"
    expected = fm.evaluate_verification(
        {"label": pairs[:, 2], "score": oracle.scores(pooled, pooled)[pairs[:, 0], pairs[:, 1]]}
    )
    assert cli("verification", "pairs.txt", *lookup)["metrics"] == pytest.approx(expected.metrics)

    listing = pd.DataFrame({"TEMPLATE_ID": template, "SUBJECT_ID": template // 4})
    listing[template % 4 == 0].to_csv("gallery.csv")
    listing[template % 4 > 0].to_csv("probes.csv")
    sides = (
        {"identity": np.flatnonzero(rows) // 4, "embedding": pooled[rows]}
        for rows in (np.arange(20) % 4 == 0, np.arange(20) % 4 > 0)
    )
    found = cli("identification", "gallery.csv", "probes.csv", "--id=template_id", "--identity=subject_id", *lookup)
    assert (found["metrics"], found["counts"]["probes"]) == (fm.evaluate_identification(*sides).metrics, 15)


def accepted(report, fars):
    return [round(report["metrics"][f"tar@far={far}"] * report["counts"]["genuine"]) for far in fars]


def test_real_lfw(data, cli, tmp_path):
    folder, fars = data / "face/lfw_arcface_angles", [0.1, 0.01, 0.001, 0.0]
    report = cli(
        "verification", folder / "angles.txt", "--lower-is-better", "--json", *(f"--far={far}" for far in fars)
    )
    assert accepted(report, fars) == [2857, 2820, 2745, 1559]
    assert [report["metrics"]["eer"], report["metrics"]["auc"]] == pytest.approx([0.051, 0.975335444])

    pairs = pd.read_csv(folder / "derived_official_order.csv")
    cosines = np.cos(np.radians(pairs["angle_deg"]))
    pairs.assign(cosine=cosines, distance=2 - 2 * cosines).to_csv(tmp_path / "pairs.csv")
    for options, expected in [
        (["--score=cosine"], [0.9655, 0.0054798]),
        (["--score=cosine", "--fit-on=one"], [0.9650370]),
        (["--score=distance", "--lower-is-better", "--grid=0:4:0.01"], [0.9646667, 0.006]),
    ]:
        found = cli("verification", tmp_path / "pairs.csv", "--label=same", "--json", *options)["metrics"]
        assert [found["accuracy"], found["accuracy_std"]][: len(expected)] == pytest.approx(expected, abs=5e-8)

    images = sorted({*pairs["image1"], *pairs["image2"]})
    faces = {"id": images, "embedding": np.random.default_rng(0).normal(size=(len(images), 4))}
    official = fm.evaluate_verification(folder / "pairs.txt", embeddings=faces)
    assert (
        official.metrics
        == fm.evaluate_verification(pairs, embeddings=faces, left="image1", right="image2", label="same").metrics
    )
    assert official["accuracy"] < 0.6


def test_real_pyeer(data, cli):
    def run(name, *options):
        files = [data / f"face/pyeer/non_hist/{name}_{kind}.txt" for kind in ("true", "false")]
        return cli(
            "verification",
            files[0],
            "--impostors",
            files[1],
            "--far=0.01",
            "--far=0.001",
            "--far=0",
            "--json",
            *options,
        )

    assert accepted(run("exp2"), [0.001]) + accepted(run("exp2", "--far-rule=nearest"), [0.001]) == [146, 153]
    assert accepted(run("exp3"), [0.01, 0.001, 0.0]) == [2331, 2191, 2015]
    assert run("exp3")["metrics"]["eer"] == pytest.approx(0.117022680)


def test_real_bob(data, cli):
    for name in ("scores-cmc-4col.txt", "scores-cmc-5col.txt"):
        path = data / "face/bob_bio_base" / name
        assert accepted(cli("verification", path, "--json"), [0.1, 0.01, 0.001]) == [92, 68, 38]
        cmc = cli("identification", path, path, "--json", *(f"--rank={k}" for k in range(1, 6)))["metrics"]
        assert list(cmc.values()) == [0.76, 0.89, 0.96, 0.98, 1.0]
    path = data / "face/bob_bio_base/scores-nonorm-openset-dev"
    counts = cli("identification", path, path, "--lower-is-better", "--json")["counts"]
    assert [counts[f"{name}@far=0.1"] for name in ("ibc", "ibe", "is", "ob", "os")] == [31, 1, 18, 5, 45]

    assert (
        cli("verification", data / "face/bob_measure/dev-1.txt", "--missing=drop", "--json")["counts"]["dropped"] == 54
    )
    counts = cli(
        "verification", data / "face/bob_measure/test-1.txt", "--missing=drop", "--threshold=-8.025286e-03", "--json"
    )["counts"]
    at = "@threshold=-0.008025286"
    assert [counts[name] for name in (f"false_accepts{at}", "impostors", f"false_rejects{at}", "genuine")] == [
        27,
        479,
        29,
        473,
    ]

"""Public data with known answers, through the command line."""

import numpy as np
import pytest


@pytest.fixture
def orl(data, tmp_path, cli):
    faces = dict(np.load(data / "face/orl_eigenfaces/derived_orl_pca64.npz"))

    def run(shots, subjects, *options):
        enrolled = (faces["shot"] <= shots) & (faces["subject"] <= subjects)
        for name, rows in (("gallery", enrolled), ("probes", ~enrolled)):
            np.savez(tmp_path / name, **{column: values[rows] for column, values in faces.items()})
        inputs = tmp_path / "gallery.npz", tmp_path / "probes.npz"
        report = cli("identification", *inputs, "--identity=subject", "--embedding=embeddings", "--json", *options)
        return {key: round(rate * report["counts"]["mated"]) for key, rate in report["metrics"].items()} | report[
            "counts"
        ]

    return run


@pytest.mark.parametrize(
    ("shots", "rank_by", "hits"),
    [(1, "identity", [267, 292, 327, 345]), (5, "identity", [183, 190, 200, 200]), (5, "image", [183, 186, 197, 200])],
)
def test_orl_closed_set(orl, screen, shots, rank_by, hits):
    found = orl(shots, 40, f"--rank-by={rank_by}", *(f"--rank={k}" for k in (1, 2, 5, 10)))
    assert [found[f"rank@{k}"] for k in (1, 2, 5, 10)] == hits


def test_orl_open_set(orl, screen):
    found = orl(1, 20)
    for far, expected in ((0.01, [89, 1, 90, 2, 198, 89]), (0.1, [114, 7, 59, 20, 180, 115])):
        assert [found[f"{name}@far={far}"] for name in ("ibc", "ibe", "is", "ob", "os", "rank@5")] == expected


def test_pyeer_score_list(data, tmp_path, cli):
    scores, truth = ((data / f"face/pyeer/cmc/exp1_{name}.txt").read_text() for name in ("scores", "tp"))
    (tmp_path / "scores.txt").write_text("probe gallery score\n" + scores)
    (tmp_path / "probes.txt").write_text("id identity\n" + truth)
    (tmp_path / "gallery.txt").write_text("\n".join(sorted({line.split()[1] for line in scores.splitlines()})))
    inputs = tmp_path / "gallery.txt", tmp_path / "probes.txt", "--score-matrix", tmp_path / "scores.txt"
    report = cli("identification", *inputs, "--json", *(f"--rank={k}" for k in (1, 5, 10, 20)))
    assert [round(85 * rate) for rate in report["metrics"].values()] == [21, 29, 34, 40]

"""`compare`, and gates with a confidence."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import fastmetrics as fm
from fastmetrics.bootstrap.intervals import holm
from tests.bootstrap import populations


def broken_camera(seed):
    """1,000 images of five cameras; and a model's predictions, before and after eight of one camera's break."""
    random = np.random.default_rng(seed)
    truth, good = populations.boxes(random, 1000)
    images = {"image_id": np.arange(1000), "camera": [f"c{i % 5}" for i in range(1000)]}
    broken = random.choice(np.arange(3, 1000, 5), 8, replace=False)
    jitter = random.normal(size=good["bbox"].shape) * 0.05  # no two runs of a model are quite alike
    bad = good | {"bbox": good["bbox"] + jitter + np.isin(good["image_id"], broken)[:, None] * [0, 900, 0, 0]}
    return truth, images, good, bad, broken


@pytest.mark.parametrize("seed", range(5))
def test_a_broken_camera_comes_first(seed):
    truth, images, good, bad, broken = broken_camera(seed)
    old, new = (
        fm.evaluate_detection(truth, own, images=images, by="camera", box_format="xywh", bootstrap=500)
        for own in (good, bad)
    )
    change = fm.compare(old, new)
    assert change["map"] == new["map"] - old["map"]
    assert change["map_low"] < change["map"] < change["map_high"] < 0
    assert change["map_p"] < 0.05
    assert change.tables["by_camera"]["camera"][0].as_py() == "c3"
    assert re.search(r"camera=(c.)", str(change))[1] == "c3"
    assert len({*change.tables["movers"]["image_id"].to_pylist()[:10]} & {*map(str, broken)}) >= 7


def test_the_shares_sum_to_the_figure():
    random = np.random.default_rng(0)
    for population in (populations.identification, populations.retrieval, populations.all_pairs):
        report = population(random, 200, bootstrap=2)
        assert report.replicates.shares.numbers.sum() == pytest.approx(report[report.replicates.shares.figure])
    report = populations.temporal(random, 200, bootstrap=2, protocol="thumos14")  # which has no envelope
    assert report.replicates.shares.numbers.sum() == pytest.approx(report["map"])
    report = populations.proposals(random, 200, bootstrap=2)
    assert report.replicates.shares.numbers.sum() == pytest.approx(report["auc"], abs=0.01)


def test_movers_name_the_probes_that_flipped():
    gallery = {"identity": np.arange(50), "embedding": np.eye(50)}
    probes = gallery | {"id": [f"photo {i}" for i in range(50)]}
    swapped = probes | {"embedding": np.eye(50)[[1, 0, *range(2, 50)]]}
    old, new = (fm.evaluate_identification(gallery, own, bootstrap=100) for own in (probes, swapped))
    movers = fm.compare(old, new).tables["movers"].to_pydict()
    assert (movers["id"], movers["effect"]) == (["photo 0", "photo 1"], pytest.approx([-0.02, -0.02]))


def two_classifiers(gain, size=2000, seed=0):
    random = np.random.default_rng(seed)
    label, shared = random.integers(2, size=size), random.normal(size=size)
    rows = {"label": label, "site": random.choice(["eu", "us"], size)}
    return [rows | {"score": label * (1 + own) + shared + random.normal(size=size) / 4} for own in (0, gain)]


def test_the_paired_test_agrees_with_delongs():
    old, new = two_classifiers(0.05)
    change = fm.compare(*(fm.evaluate_classification(rows, bootstrap=4000) for rows in (old, new)))
    delong = fm.evaluate_classification(new | {"old": old["score"]}, versus="old")
    assert change["auc_low"] == pytest.approx(delong["auc_difference_low"], abs=3e-4)
    assert stats.norm.isf(change["auc_p"] / 2) == pytest.approx(delong["delong_z"], rel=0.05)


def test_holm():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06])


def test_files_and_the_command_line(cli, tmp_path):
    reports = [fm.evaluate_classification(rows, by="site", bootstrap=200) for rows in two_classifiers(0.3)]
    for name, report in zip("ab", reports, strict=True):
        report.write(tmp_path / name)
    expected = fm.compare(*reports)
    assert fm.compare(tmp_path / "a", tmp_path / "b/report.json").to_json() == expected.to_json()
    printed = cli("compare", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "c", "--html", tmp_path / "c.html")
    headline = printed.partition("─\n")[2].splitlines()[0].split()
    assert (headline[0], headline[-1]) == ("auc", "better")
    assert "auc[site=eu]" in printed
    assert cli("compare", tmp_path / "a", tmp_path / "b", "--json")["metrics"]["auc_p"] == expected["auc_p"]
    assert pq.read_table(tmp_path / "c/standouts.parquet").num_rows == 2
    assert "cannot be compared" in cli("compare", tmp_path / "c", tmp_path / "c", code=3)


def test_without_replicates_it_says_how_to_get_them():
    old, new = two_classifiers(0.3)
    change = fm.compare(fm.evaluate_classification(old), fm.evaluate_classification(new, bootstrap=10))
    assert change["auc"] > 0
    assert "auc_low" not in change
    assert "bootstrap=1000" in str(change)
    seeds = fm.compare(*(fm.evaluate_classification(old, bootstrap=10, seed=seed) for seed in (1, 2)))
    assert "different seeds" in str(seeds)


def test_rows_in_another_order_are_not_paired():
    rows, _ = two_classifiers(0)
    backwards = {name: column[::-1] for name, column in rows.items()}
    same, turned = (fm.evaluate_classification(own, bootstrap=100) for own in (rows, backwards))
    assert fm.compare(same, same)["auc_p"] == 1
    assert "not paired" in str(fm.compare(same, turned))
    assert "not paired" not in str(fm.compare(same, same))

    by_label = [np.lexsort([sign * np.arange(2000), rows["label"]]) for sign in (1, -1)]
    sorted_twice = [
        fm.evaluate_classification({k: v[order] for k, v in rows.items()}, bootstrap=200) for order in by_label
    ]
    assert "as if they were not paired" in str(fm.compare(*sorted_twice))


@pytest.mark.parametrize("task", [fm.evaluate_classification, fm.evaluate_verification, fm.evaluate_quality])
def test_rows_with_ids_are_paired_in_any_order(task):
    rows, _ = two_classifiers(0, size=300)
    rows |= {"id": np.arange(300), "mos": rows["label"] + np.arange(300) % 3, "prediction": rows["score"]}
    same, turned = (task({name: own[::step] for name, own in rows.items()}, bootstrap=8) for step in (1, -1))
    assert same.replicates.pairing == turned.replicates.pairing
    assert turned.metrics == pytest.approx(same.metrics, rel=1e-6, nan_ok=True)


def test_dropped_rows_qualify_the_verdict():
    rows, _ = two_classifiers(0)
    spared = rows | {"score": np.where(rows["score"] * (rows["label"] - 0.5) < 0, np.nan, rows["score"])}
    change = fm.compare(*(fm.evaluate_classification(own, missing="drop", bootstrap=50) for own in (rows, spared)))
    assert change.tables["figures"]["verdict"][0].as_py() == "better, on other rows"
    assert "`dropped` was 0 and is" in change.notes[0]
    assert "not paired, and" not in str(change)


def test_what_cannot_be_compared_is_named(cli, tmp_path):
    first, second, both = (populations.retrieval(np.random.default_rng(0), 50, rank=rank) for rank in (1, 2, [1, 2]))
    assert "'rank@2'" in fm.compare(first, both).notes[0]
    with pytest.raises(fm.InputError, match="no main figure in common"):
        fm.compare(*(populations.identification(np.random.default_rng(0), 50, rank=rank) for rank in (1, 2)))
    second.write(tmp_path)
    assert "overwrite" in cli("compare", tmp_path, tmp_path, "--out", tmp_path, code=2)
    (tmp_path / "report.json").write_text(
        json.dumps(json.loads(first.to_json()) | {"slices": {"a": {"b": {"map": []}}}})
    )
    assert "cannot be read" in cli("compare", tmp_path, tmp_path, code=3)


@pytest.mark.parametrize(
    "population", [own for own, _, _ in populations.SIMULATIONS if own is not populations.all_pairs]
)
def test_another_evaluation_set_is_refused(population):
    one, other = (population(np.random.default_rng(seed), 150) for seed in (0, 1))
    assert not fm.compare(one, one).differs
    with pytest.raises(fm.InputError, match="different evaluation sets"):
        fm.compare(one, other)


def test_a_class_of_one_image_proves_nothing():
    truth, good = populations.boxes(np.random.default_rng(0), 50, difficulty=0.1)
    truth["category_id"][0] = good["category_id"][0] = 9
    bad = good | {"bbox": good["bbox"] + (good["category_id"] == 9)[:, None] * 900}
    old, new = (fm.evaluate_detection(truth, own, box_format="xywh", bootstrap=200) for own in (good, bad))
    assert np.isnan(old["map_low[class=9]"])
    change = fm.compare(old, new)
    assert change["map[class=9]"] < -0.5
    assert change.tables["standouts"]["verdict"].to_pylist() == ["no clear change"]


@pytest.fixture
def night(cli, tmp_path):
    def run(rows, gates, extra="", code=0):
        pq.write_table(pa.table(rows), tmp_path / "rows.parquet")
        task = f'[tasks.t]\ntask = "classification"\ndata = "rows.parquet"\nby = "site"\n{extra}'
        (tmp_path / "job.toml").write_text(f"{task}\n[tasks.t.gates]\n{gates}")
        return cli("run", tmp_path / "job.toml", "--no-plots", code=code)

    return run


def test_a_gate_with_a_confidence(night, cli, tmp_path):
    gates = 'auc = { max_drop = 0, confidence = 0.95 }\n"auc[site=eu]" = { max_drop_pct = 1, confidence = 0.9 }'
    slightly_worse, first = sorted(two_classifiers(0), key=lambda rows: fm.roc_auc(rows["label"], rows["score"]))
    _, much_worse = two_classifiers(-0.3)
    night(first, gates, code=1)
    cli("promote", tmp_path / "job.toml")
    stored = json.loads((tmp_path / "baseline.json").read_text())["tasks"]["t"]["report"]["replicates"]["samples"]
    assert [key for key in stored if "[" in key] == ["auc[site=eu]"]
    assert (tmp_path / "baseline.json").stat().st_size < 100_000

    night(slightly_worse, "auc = { max_drop = 0 }", code=1)
    night(slightly_worse, gates, "at_fpr = 0.1\nbootstrap = 500")
    assert "2 of 2 gates" in night(much_worse, gates, code=1)
    night(much_worse, "auc = { max_drop = 0.07, max_drop_pct = 9, confidence = 0.95 }")
    assert "not paired" in night({name: own[::-1] for name, own in slightly_worse.items()}, gates, code=1)
    assert "no replicates" in night(much_worse, gates, "seed = 1", code=1)
    assert " to " in cli("history", tmp_path / "job.toml")
    assert 'replicates": {' not in max((tmp_path / "results/history").iterdir()).read_text()


def test_bounds_with_a_confidence(night):
    rows, _ = two_classifiers(0)
    auc = fm.roc_auc(rows["label"], rows["score"])
    night(rows, f"auc = {{ min = {auc + 0.01}, confidence = 0.95 }}")
    assert "as is all its interval" in night(rows, f"auc = {{ min = {auc + 0.04}, confidence = 0.95 }}", code=1)
    assert "has no interval" in night(rows, "rows = { min = 1, confidence = 0.95 }", code=2)
    assert "needs replicates" in night(rows, "auc = { min = 0, confidence = 0.95 }", "bootstrap = 0", code=2)


@pytest.mark.parametrize("options", [{"seed": 1}, {"bootstrap": 1}, {"confidence": 0.9, "weight": "w"}])
def test_an_idle_option(options):
    with pytest.raises(fm.OptionError, match=next(iter(options))):
        fm.ClassificationEvaluator(**options)


def test_too_many_figures_for_the_memory():
    rows = {"label": np.arange(9000) % 2, "score": np.arange(9000) / 9000, "user": np.arange(9000) // 3}
    with pytest.raises(fm.InputError, match="need a `memory` of"):
        fm.evaluate_classification(rows, by="user", bootstrap=1000, memory="100MB")

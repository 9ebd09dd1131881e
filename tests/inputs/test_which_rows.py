"""No file or shard is skipped, counted twice or missing without an error."""

import gzip
import os

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics.io.listing import expand
from tests.inputs.made import coco, write

ROWS = "label,score\n0,0.1\n1,0.9\n"
BATCH = {"label": [0, 1], "score": [0.1, 0.9]}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("my dumps/*.csv", ["a.csv", "bb.csv"]),
        ("my dumps/?.csv", ["a.csv"]),
        ("my dumps/**/a.csv", ["a.csv", "old/a.csv"]),
        ("my dumps/*/*.csv", ["old/a.csv"]),
        ("my dumps/*", ["a.csv", "bb.csv", "old/a.csv"]),
        ("my dumps/**", ["a.csv", "bb.csv", "old/a.csv"]),
        ("my dumps", ["a.csv", "bb.csv", "old/a.csv"]),
    ],
)
def test_paths_and_uris_list_the_same_files(pattern, expected, tmp_path, monkeypatch):
    names = "a.csv", "bb.csv", "old/a.csv", "_temporary/a.csv", "_SUCCESS", ".a.csv.crc"
    folder = write(tmp_path / "my dumps", dict.fromkeys(names, ROWS))
    monkeypatch.chdir(tmp_path)
    for given in (pattern, tmp_path / pattern, f"{tmp_path.as_uri()}/{pattern.replace(' ', '%20')}"):
        assert [os.path.relpath(file.location, folder) for file in expand(given)] == expected


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_a_delta_table(pattern, tmp_path):
    write(tmp_path, {"a.csv": ROWS, "_delta_log/0.json": "{}"})
    with pytest.raises(fm.InputError, match="Delta table.*Arrow stream"):
        fm.evaluate_classification(tmp_path / pattern)


def test_an_unreadable_folder(tmp_path, monkeypatch):
    def scandir(path, allowed=os.scandir):
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return allowed(path)

    write(tmp_path, {"a.csv": ROWS, "locked/b.csv": ROWS})
    monkeypatch.setattr(os, "scandir", scandir)  # root may read any folder
    for source in (tmp_path, tmp_path / "**/*.csv"):
        with pytest.raises(fm.InputError, match="locked cannot be read"):
            fm.evaluate_classification(source)


@pytest.mark.parametrize(("name", "text"), [("b.csv", ""), ("b.csv", "\n"), ("b.jsonl", ""), ("b.txt", "")])
@pytest.mark.parametrize("evaluate", [fm.evaluate_classification, fm.evaluate_verification])
def test_an_empty_shard(evaluate, name, text, tmp_path):
    with pytest.raises(fm.InputError, match=f"{name} is empty"):
        evaluate(write(tmp_path, {"a.csv": ROWS, name: text}))


def test_names_that_start_with_an_underscore(tmp_path):
    box = "0 0.5 0.5 0.2 0.2\n"
    write(tmp_path, {"labels/a.txt": box, "labels/_DSC0002.txt": box, "labels/empty.txt": ""})
    report = fm.evaluate_detection(tmp_path / "labels", [], box_format="yolo")
    assert (report["images"], report["objects"]) == (3, 2)
    with pytest.raises(fm.InputError, match="_b.csv looks like data"):
        fm.evaluate_classification(write(tmp_path / "rows", {"a.csv": ROWS, "_b.csv": ROWS}))


def test_numbered_parts_beside_one_array_of_labels(tmp_path):
    people = np.arange(24) // 3
    for i in range(12):
        np.save(tmp_path / f"part{i}.npy", np.eye(8)[people[2 * i : 2 * i + 2]])
        np.save(tmp_path / f"label{i}.npy", people[2 * i : 2 * i + 2])
    with pytest.raises(fm.InputError, match="part10.npy sorts before .*part2.npy"):
        fm.evaluate_all_pairs(tmp_path / "part*.npy", labels=people)
    with pytest.raises(fm.InputError, match="sorts before"):
        fm.nearest(tmp_path / "part*.npy", np.eye(8))
    in_order = [tmp_path / f"part{i}.npy" for i in range(12)]
    for parts, labels in ((in_order, people), (tmp_path / "part*.npy", tmp_path / "label*.npy")):
        assert fm.evaluate_all_pairs(parts, labels=labels, far=0)["tar@far=0.0"] == 1


def test_one_file_twice(tmp_path):
    path = write(tmp_path, {"a.csv": ROWS}) / "a.csv"
    evaluator = fm.load_state(fm.ClassificationEvaluator().update(path).to_bytes())
    with pytest.raises(fm.InputError, match="a.csv was read before"):
        evaluator.update(tmp_path)
    with pytest.raises(fm.InputError, match="read the same file"):
        evaluator.merge(fm.ClassificationEvaluator().update(path))
    path.write_text(ROWS.replace("9", "8"))
    assert evaluator.update(path).compute()["rows"] == 4
    assert evaluator.reset().update(path).compute()["rows"] == 2


def test_a_truth_that_lists_an_image_twice(tmp_path):
    image = {"image_id": 1, "boxes": [[0, 0, 9, 9]], "labels": [1]}
    for truth in ([image, image], write(tmp_path, dict.fromkeys(["a.json", "b.json"], coco(["a.jpg"])))):
        with pytest.raises(fm.InputError, match="'1' is listed twice"):
            fm.DetectionEvaluator(truth, box_format="xywh")


@pytest.mark.parametrize(("shards", "message"), [([0, 2], "between 0 and 2"), ([f"{i}/8" for i in range(7)], "7 of 8")])
def test_a_missing_shard(shards, message, cli, tmp_path):
    merged = fm.ClassificationEvaluator()
    for i, shard in enumerate(shards):
        assert fm.evaluate_classification(BATCH, shard=shard, save_state=tmp_path / f"{i}.state")["auc"] == 1
        merged.merge(fm.load_state(tmp_path / f"{i}.state"))
    with pytest.raises(fm.InputError, match=message):
        merged.compute()
    assert message in merged.compute(partial=True).notes[-1]
    assert "partial" in cli("merge", tmp_path, code=3)
    assert cli("merge", tmp_path, "--partial", "--json")["counts"]["rows"] == 2 * len(shards)


@pytest.mark.parametrize("first", [0, 1])
def test_all_shards_of_a_total(first):
    evaluator = fm.ClassificationEvaluator()
    for number in range(first, first + 3):
        evaluator.update(BATCH, shard=f"{number}/3")
    assert evaluator.compute()["rows"] == 6
    with pytest.raises(fm.InputError, match="do not fit a total"):
        evaluator.update(BATCH, shard=f"{3 - 3 * first}/3").compute()


@pytest.mark.parametrize("evaluator", [fm.IdentificationEvaluator, fm.RetrievalEvaluator])
def test_one_score_matrix_for_two_shards(evaluator):
    started = evaluator({"identity": [1, 2]}, score_matrix=np.eye(2)).update({"identity": [1]}, shard=0)
    with pytest.raises(fm.InputError, match="cannot serve a second"):
        started.update({"identity": [2]}, shard=1)
    assert started.update({"identity": [2]}, shard=0).compute()["rank@1"] == 1


def test_out_into_the_folder_of_an_earlier_report(tmp_path):
    fm.evaluate_classification(BATCH | {"site": ["eu", "us"]}, by="site").write(tmp_path)
    write(tmp_path, {"kept.parquet": (tmp_path / "by_site.parquet").read_bytes(), "notes.parquet": "mine"})
    fm.evaluate_classification(BATCH).write(tmp_path)
    assert sorted(path.stem for path in tmp_path.iterdir()) == [
        "confusion",
        "kept",
        "notes",
        "pr",
        "reliability",
        "report",
        "roc",
    ]


def test_brackets_in_a_folder_and_a_compressed_copy(tmp_path):
    write(tmp_path, {"run[1]/a.csv": ROWS, "run1/a.csv": ROWS + "1,0.5\n"})
    assert fm.evaluate_classification(tmp_path / "run[1]/*.csv")["rows"] == 2
    with pytest.raises(fm.InputError, match="compressed copy"):
        fm.evaluate_classification(write(tmp_path / "run1", {"a.csv.gz": gzip.compress(ROWS.encode())}))

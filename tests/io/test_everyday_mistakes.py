"""What common tools write, and what would otherwise give a plausible but wrong figure."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastmetrics as fm

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"label": RANDOM.integers(2, size=9000), "score": RANDOM.random(9000)})
AUC = fm.roc_auc(ROWS["label"], ROWS["score"])
VECTORS = pd.DataFrame(RANDOM.normal(size=(20, 4)))


def test_a_pattern_leaves_other_columns_alone(tmp_path):
    people = np.arange(20) // 2
    expected = fm.evaluate_all_pairs({"identity": people, "embedding": VECTORS.to_numpy()}).metrics
    VECTORS.assign(identity=people).to_csv(tmp_path / "a.csv")
    for source in (tmp_path / "a.csv", pd.read_csv(tmp_path / "a.csv")):
        assert fm.evaluate_all_pairs(source, embedding="*").metrics == pytest.approx(expected)
    named = VECTORS.add_prefix("e").assign(identity=people, exposure=9)
    with pytest.raises(fm.InputError, match="takes in 'exposure'"):
        fm.evaluate_all_pairs(named, embedding="e*")
    assert fm.evaluate_all_pairs(named, embedding="e[0-9]*").metrics == expected


@pytest.mark.parametrize("word", ["NA", "#N/A", "nan"])
def test_missing_labels_in_text(tmp_path, word):
    (path := tmp_path / "a.csv").write_text(f"label,prediction\ncat,cat\n{word},dog\ndog,dog")
    with pytest.raises(fm.InputError, match="row 1.*unless `classes` lists"):
        fm.evaluate_classification(path)
    assert fm.evaluate_classification(path, missing="drop")["dropped"] == 1
    assert fm.evaluate_classification(path, classes=["cat", "dog", word])["accuracy"] == 2 / 3


@pytest.mark.parametrize("saved", [{"index": False}, {"header": False}, {}])
def test_what_pandas_numbers(tmp_path, saved):
    ROWS["score"][:20].rename(None).to_csv(scores := tmp_path / "scores.csv", **saved)
    VECTORS.to_csv(vectors := tmp_path / "vectors.csv", **saved)
    with pytest.raises(fm.InputError, match="as pandas numbers"):
        fm.evaluate_verification(scores, impostors=[0.1])
    with pytest.raises(fm.InputError, match="as pandas numbers"):
        fm.evaluate_classification(vectors, labels=np.arange(20) % 4)


@pytest.mark.parametrize("size", [9, 9000])
def test_a_header_written_again(tmp_path, size):
    for part in (ROWS[:4], ROWS[4:size]):
        part.to_csv(tmp_path / "a.csv", mode="a", index=False)
    assert fm.evaluate_classification(tmp_path / "a.csv").metrics == fm.evaluate_classification(ROWS[:size]).metrics


@pytest.mark.parametrize("separator", " \t,")
def test_row_names_of_r(tmp_path, separator):
    ROWS.set_axis(ROWS.index + 1).to_csv(tmp_path / "a.txt", sep=separator, index_label=False)
    assert fm.evaluate_classification(tmp_path / "a.txt")["auc"] == pytest.approx(AUC)


def test_aligned_columns(tmp_path):
    (tmp_path / "a.txt").write_text("label score\n0     0.1\n1     0.9")
    with pytest.raises(fm.InputError, match="by one space"):
        fm.evaluate_classification(tmp_path / "a.txt")


def test_savetxt_with_the_label_first(tmp_path):
    np.savetxt(tmp_path / "a.txt", ROWS)
    assert fm.evaluate_verification(tmp_path / "a.txt")["auc"] == pytest.approx(AUC)


def test_scores_in_the_place_of_labels():
    with pytest.raises(fm.InputError, match="looks like a score.*`score` option"):
        fm.evaluate_classification(ROWS.rename(columns={"score": "prediction"}))
    with pytest.raises(fm.InputError, match="labels come first"):
        fm.roc_auc(ROWS["score"], ROWS["label"])
    assert fm.evaluate_classification({"label": [0.5, 1], "prediction": [1.5, 1]})["accuracy"] == 0.5


def test_partitioned_folders(tmp_path):
    rows = ROWS.assign(site=RANDOM.choice(["a=b/c", "us", None], len(ROWS)))
    pl.from_pandas(rows).write_parquet(tmp_path / "polars", partition_by="site")
    rows.to_parquet(tmp_path / "pandas", partition_cols=["site"])
    expected = fm.evaluate_classification(rows, by="site").slices("site")
    for folder in tmp_path.iterdir():
        found = fm.evaluate_classification(folder, by="site").slices("site")
        assert {site: own["auc"] for site, own in found.items()} == {site: own["auc"] for site, own in expected.items()}


def test_months_and_bins_as_slices():
    rows = ROWS[:2].assign(month=pd.period_range("2024-01", periods=2, freq="M"), bin=pd.cut([1, 9], [0.5, 5.5]))
    report = fm.evaluate_classification(rows, by=["month", "bin"])
    assert [*report.slices("month"), *report.slices("bin")] == ["2024-01", "2024-02", "(0.5, 5.5]", "(null)"]


@pytest.mark.parametrize("make", [lambda: ROWS.to_dict("records"), lambda: pl.from_pandas(ROWS).lazy()])
def test_records_and_lazy_frames(make):
    assert fm.evaluate_classification(make())["auc"] == pytest.approx(AUC)


def test_small_batches_that_cannot_be_joined():
    users = [pd.Categorical([f"{k} {i}" for i in range(100)]) for k in "ab"]
    table = pa.concat_tables(pa.table(ROWS[:100].assign(user=own)) for own in users)
    assert len(fm.evaluate_classification(table, by="user").slices("user")) == 200
    empty = [{"label": np.array([[1, 2]]), "prediction": np.empty((1, 0), int)}]
    assert fm.evaluate_classification(empty, multilabel="sets")["recall_micro"] == 0


def test_large_integer_scores_after_small_ones(tmp_path):
    for first in ("", ",\n"):
        (tmp_path / "a.csv").write_text(f"label,score\n{first}" + "0,1\n" * 1_100_000 + f"0,{2**60}\n1,{2**60 + 1}")
        assert fm.evaluate_classification(tmp_path / "a.csv")["ap"] == 1


def test_a_repeated_flag_and_a_wrong_state(cli, tmp_path):
    ROWS.to_parquet(path := tmp_path / "a.parquet")
    assert "more than once" in cli("classification", path, "--score=a", "--score=b", code=2)
    assert "not a fastmetrics state" in cli("merge", path, code=3)

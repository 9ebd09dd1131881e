import gzip
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmetrics as fm
from fastmetrics.core.options import Dialect
from fastmetrics.io import columns
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches

NAMES, SCORES, VECTORS = ["007", "7", "猫"], [0.5, -1.25, 3.0], [[1.0, 2.0], [3.0, 4.5], [5.0, 6.0]]
ROWS = {"name": NAMES, "score": SCORES, "v": VECTORS}
TABLE = pa.table(ROWS)
CSV = "name,score,v0,v1\n007,0.5,1,2\n7,-1.25,3,4.5\n猫,3,5,6\n"


def read(source, encoding="utf-8"):
    wanted = {"name": Column("name"), "score": Column("score"), "v": Column("v", vector=True)}
    request = Request(wanted, None, Dialect(encoding))
    rows = {"name": [], "score": [], "v": []}
    for batch in batches(source, request, "data"):
        rows["name"] += columns.keys(batch, "name").to_pylist()
        rows["score"] += columns.numbers(batch, "score").tolist()
        rows["v"] += columns.vectors(batch, "v").tolist()
    return rows


def write_ipc(path, new):
    with new(path, TABLE.schema) as writer:
        writer.write_table(TABLE, max_chunksize=2)


WRITERS = {
    "a.parquet": lambda path: pq.write_table(TABLE, path, row_group_size=2),
    "A.PARQUET": lambda path: pl.DataFrame(ROWS).write_parquet(path),
    "a.arrow": lambda path: write_ipc(path, pa.ipc.new_file),
    "a.arrows": lambda path: write_ipc(path, pa.ipc.new_stream),
    "a.feather": lambda path: pl.DataFrame(ROWS).write_ipc(path),
    "a.npz": lambda path: np.savez(path, **ROWS, unused=np.array([{}])),
    "b.npz": lambda path: np.savez_compressed(path, **ROWS | {"v": np.asfortranarray(VECTORS, ">f4")}),
    "a.jsonl": lambda path: path.write_text("\n\n".join(map(json.dumps, TABLE.to_pylist()))),
    "a.csv": lambda path: pd.DataFrame(ROWS).to_csv(path),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert read(tmp_path / name) == ROWS


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.csv"])
def test_cut_files(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-25])
    with pytest.raises(fm.InputError, match=name):
        read(path)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ROWS,
        lambda: {name: np.array(column) for name, column in ROWS.items()},
        lambda: ROWS | {"v": np.repeat(VECTORS, 2, axis=1).astype(np.float16)[:, ::2]},
        lambda: {name: TABLE[name] for name in ROWS},
        lambda: dict(pd.DataFrame(ROWS).items()),
        lambda: pl.DataFrame(ROWS).to_dict(),
        lambda: pa.concat_tables([TABLE, TABLE]).combine_chunks()[3:],
        lambda: TABLE.to_batches()[0],
        lambda: iter(TABLE.to_batches(2)),
        lambda: TABLE.to_reader(1),
        lambda: TABLE.set_column(2, "v", pa.array([[0, 0], *VECTORS], pa.list_(pa.float32(), 2))[1:]),
        lambda: TABLE.set_column(2, "v", pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(VECTORS))),
        lambda: pd.DataFrame(ROWS | {"unused": [1, "a", {}]}).set_index("name"),
        lambda: pd.DataFrame(ROWS | {"v": list(np.array(VECTORS))}).astype({"name": "category"}),
        lambda: pl.DataFrame(ROWS),
        lambda: pl.DataFrame(ROWS).cast({"name": pl.Categorical, "v": pl.Array(pl.Float32, 2)}),
        lambda: duckdb.from_arrow(TABLE).project("name, score::decimal(9, 2) as score, v"),
    ],
)
def test_objects(make):
    assert read(make()) == ROWS


def test_folders_globs_and_lists(tmp_path):
    for i in (2, 0, 1):
        pq.write_table(TABLE[i : i + 1], tmp_path / f"part{i}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert read(tmp_path) == read(f"{tmp_path}/*.parquet") == ROWS
    assert read([tmp_path / "part2.parquet", f"{tmp_path}/part[01]*"])["name"] == ["猫", "007", "7"]
    (tmp_path / "notes.doc").touch()
    for source, message in [
        (tmp_path, "notes.doc: unknown format"),
        (f"{tmp_path}/*.csv", "matches no file"),
        (tmp_path / "absent.csv", "does not exist"),
        ([tmp_path / "part0.parquet"] * 2, "given twice"),
    ]:
        with pytest.raises(fm.InputError, match=message):
            read(source)


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", "\t"),
        CSV.replace(",", " "),
        CSV.replace(",", ", "),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t").replace(".", ","),
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\n\n,,,\n  \n"),
        CSV.replace("\n7,", "\n7.0,").replace("-", "−"),
        "\ufeff" + CSV.replace("name,score", " Name ,SCORE"),
        "Scores by name, 2026\n\n" + CSV,
        "v1,name,v0,score\n2,007,1,0.5\n4.5,7,3,-1.25\n6,猫,5,3",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert read(tmp_path / "a.csv") == ROWS


def test_encoding(tmp_path):
    (tmp_path / "a.csv").write_text(CSV, "utf-16")
    assert read(tmp_path / "a.csv", "utf-16") == ROWS
    with pytest.raises(fm.InputError, match="`encoding`"):
        read(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", CSV.replace("-1.25", "low"), "row 1, column 'score': 'low' is not a number"),
        ("a.csv", 'name,score,v\na,"1,234",1', "'1,234' is not a number"),
        ("a.csv", CSV[:-5], r"'猫,3' \(row 2\) has 2 cells"),
        ("a.csv", CSV.replace("score", "marks"), "no column 'score'.*'name', 'marks'"),
        ("a.csv", CSV.replace("v1", "score"), "more than one column 'score'"),
        ("a.csv", "x" * 5_000_000, "line 1: longer than the limit"),
        ("a.jsonl", '{"name": 1}\n[]', "line 2"),
        ("a.jsonl", '{"name": ' + "[" * 100_000, "line 1"),
    ],
    ids=range(8),
)
def test_bad_text(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(fm.InputError, match=message):
        read(tmp_path / name)


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", **ROWS | {"name": np.array(NAMES, object)})
    with pytest.raises(fm.InputError, match="'name' holds pickled"):
        read(tmp_path / "a.npz")


def test_large_integer_ids_stay_distinct():
    assert read(ROWS | {"name": [2**63, 2**63 + 1, 1]})["name"] == [str(2**63), str(2**63 + 1), "1"]
    with pytest.raises(fm.InputError, match="row 1.*too large for a float"):
        read(ROWS | {"name": np.array([1, 2**24, 2], np.float32)})


@pytest.mark.parametrize("labels", ["labels.npy", "labels.txt", "labels.csv"])
def test_bare_embeddings_with_a_label_file(tmp_path, labels):
    vectors, names = np.random.default_rng(0).normal(size=(3000, 700)), [f"person {i}" for i in range(3000)]
    np.save(tmp_path / "g.npy", vectors)
    np.save(tmp_path / "labels.npy", names)
    (tmp_path / "labels.txt").write_text("\n".join(names))
    (tmp_path / "labels.csv").write_text("\n".join(["identity", *names]))
    options = {"gallery_labels": tmp_path / labels, "probe_labels": np.array(names[::100])}
    assert fm.evaluate_identification(tmp_path / "g.npy", vectors[::100], **options)["rank@1"] == 1
    with pytest.raises(fm.InputError, match="gallery has 2,999 rows, but the labels of gallery has 3,000"):
        fm.evaluate_identification(vectors[1:], vectors[::100], **options)
    (tmp_path / "g.npy").write_bytes((tmp_path / "g.npy").read_bytes()[:-8])
    with pytest.raises(fm.InputError, match="g.npy is cut short"):
        fm.evaluate_identification(tmp_path / "g.npy", vectors[::100], **options)

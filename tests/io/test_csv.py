"""Numbers read as floats against numbers read as text."""

import gzip
import random

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics.io import columns
from fastmetrics.io.csv import reader
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches

WANTED = {"name": Column("name"), "score": Column("score", numeric=True), "v": Column("v", vector=True, numeric=True)}
NAMES = ["7", "007", "-0", "-3", "1.10", "1.1", "7.0", "1e3", "猫", '"a,b"', 'a"b', " a ", "", str(2**53 + 1)]
NUMBERS = ["1", "-0", "+1", ".5", "5.", "01", "1e400", "1e-400", "nan", "NA", "", " 2", '"3"', "0." + "3" * 30, "1E+2"]
ODD_LINES = ["", ",,,,", " ", 'x,"",1,2,3', 'x,"a""b",1,2,3', 'x,"a\nb",1,2,3', "x,a,1,2,3\rx,b,1,2,3", 'x,"a"b,1,2,3']


def read(path):
    rows = {"name": [], "score": [], "v": []}
    for batch in batches(path, Request(WANTED, threads=2), "data"):
        rows["name"] += columns.keys(batch, "name").to_pylist()
        rows["score"] += columns.numbers(batch, "score").tolist()
        rows["v"] += columns.vectors(batch, "v").tolist()
    return rows


def lines(seed, count=3000):
    pick = random.Random(seed)

    def number():
        return pick.choice(NUMBERS) if pick.random() < 0.003 else repr(pick.gauss() * 10.0 ** pick.randint(-20, 12))

    def name():
        return pick.choice(NAMES) if pick.random() < 0.02 else str(pick.randint(0, 99))

    return ["note,name,score,v1,v0"] + [f"x,{name()},{number()},{number()},{number()}" for _ in range(count)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reader, "MAX_LINE", 2000)


@pytest.mark.parametrize("seed", range(24))
def test_both_ways_agree(tmp_path, monkeypatch, seed):
    own = lines(seed)
    if seed < 16:
        own.insert(2500, ODD_LINES[seed // 2])
    text = "\ufeffA title\n\n" * (seed % 3 == 0) + ["\n", "\r\n"][seed % 2].join(own) + "\n" * (seed % 5)
    path = tmp_path / ("a.csv" if seed % 4 else "a.csv.gz")
    path.write_bytes(text.encode() if seed % 4 else gzip.compress(text.encode()))
    quick = read(path)
    monkeypatch.undo()
    monkeypatch.setattr(reader, "_may_have_lost_digits", lambda numbers: True)
    assert len(quick["name"]) >= 3000
    np.testing.assert_equal(quick["name"], (general := read(path))["name"])
    for role in ("score", "v"):
        np.testing.assert_array_equal(quick[role], general[role])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"x,a,1,2", r"\(row 2499\) has 4 cells"),
        (b"x,a,1,2,3,4", r"\(row 2499\) has 6 cells"),
        (b"x,a,low,2,3", "row 2499, column 'score': 'low' is not a number"),
        (b"\xe9,a,1,2,3", "`encoding`"),
        (b"x" * 9_000_000, "line 2501: longer than the limit"),
    ],
    ids=range(5),
)
def test_a_late_fault_is_named(tmp_path, line, message):
    own = [line.encode() for line in lines(0)]
    (tmp_path / "a.csv").write_bytes(b"\n".join([*own[:2500], line, *own[2500:]]))
    with pytest.raises(fm.InputError, match=message):
        read(tmp_path / "a.csv")


def test_integer_scores_too_long_for_a_float(tmp_path):
    (tmp_path / "a.csv").write_text(f"name,score,v\na,{2**60},1\nb,{2**60 + 1},1")
    assert read(tmp_path / "a.csv")["score"] == [2**60, 2**60 + 1]


def test_only_the_last_row_can_be_one_of_totals(tmp_path):
    own = lines(0, 1000)
    for place in range(960, 1000):  # one of these ends a block
        (tmp_path / "a.csv").write_text("\n".join([*own[:place], "Total,a,1,2,3", *own[place:]]))
        assert len(read(tmp_path / "a.csv")["name"]) == 1001
    (tmp_path / "a.csv").write_text("\n".join([own[0], "mean,a,1,2,3", *own[1:], "mean,a,1,2,3"]))
    assert len(read(tmp_path / "a.csv")["name"]) == 1002
    (tmp_path / "a.csv").write_text("\n".join([*own, "Total,a,1,2,3", "", ""]))
    with pytest.raises(fm.InputError, match="seems to sum up"):
        read(tmp_path / "a.csv")

"""Points and commas that could mark decimals or thousands."""

import pytest

import fastmetrics as fm
from fastmetrics.io import columns
from fastmetrics.io.csv import reader
from fastmetrics.io.request import Column, Request
from fastmetrics.io.sources import batches

WANTED = {name: Column(name, numeric=True) for name in "ab"}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_LINE", 2000)

    def column_b(separator, rows):
        (tmp_path / "a.csv").write_text("\n".join(["a b", *rows]).replace(" ", separator))
        found = batches(tmp_path / "a.csv", Request(WANTED), "data")
        return [value for batch in found for value in columns.numbers(batch, "b").tolist()]

    return column_b


@pytest.mark.parametrize(
    ("separator", "rows"),
    [
        (";", ["1 3,724"]),
        (";", ["0,5 3,724"]),
        (";", ["0.5 3.724"]),
        (";", ["1e-3 1.5e-3", "1 3.724"]),
        (";", ["0,5 0.25", "0,5 3.724"]),
        (";", ["0.5 0,25", "0.5 3,724"]),
        ("\t", ["1 3.724"]),
        ("\t", ["0,5 3,724"]),
        ("\t", ["0,5 0,5", *["1 1"] * 20_000, "1 3,724"]),
        (",", ["1 3.724"]),
        (",", ['"0,5" "3,724"']),
    ],
)
def test_other_numbers_show_that_a_mark_is_decimal(read, separator, rows):
    assert read(separator, rows)[-1] == 3.724


@pytest.mark.parametrize(
    ("separator", "rows"),
    [
        (";", ["0,5 812", "0,5 3.724"]),
        (";", ["1 812", "1 3.724"]),
        (";", ["0,5 812,5", "0,5 3.724,5"]),
        (";", ["0,5 812", "0,5 -1.003.724"]),
        (";", ["0,5 812", "0,5 \u22123.724"]),
        (";", ["0,5 812", "0,5 3.724\xa0"]),
        (";", ["0.5 812", "0.5 3,724"]),
        (";", ["0.5 812", "0.5 \u22123,724"]),
        (";", [*["0,5 812"] * 20_000, "0,5 3.724"]),
        ("\t", ["0,5 812", "0,5 3.724"]),
        ("\t", ["1 812", "1 3,724.5"]),
        (",", ['"0,5" 812', '"0,5" 3.724']),
    ],
)
def test_a_mark_that_may_be_thousands_is_refused(read, separator, rows):
    with pytest.raises(fm.InputError, match=f"row {len(rows) - 1}, column 'b'.*without thousands separators"):
        read(separator, rows)


def test_a_list_without_a_header_follows_the_same_rule(tmp_path):
    (tmp_path / "a.txt").write_text("p;p;one;3.724\np;q;two;812\nq;q;three;950")
    with pytest.raises(fm.InputError, match="may mark thousands"):
        fm.evaluate_verification(tmp_path / "a.txt")


def test_scores_and_weights_each_follow_their_own_file(tmp_path):
    (tmp_path / "scores.csv").write_text("note;score\nx;0,9\nx;0,8\nx;0,3")
    (tmp_path / "labels.csv").write_text("label,w\n1,3.724\n0,1\n1,1")
    report = fm.evaluate_classification(tmp_path / "scores.csv", labels=tmp_path / "labels.csv", weight="w")
    assert report["auc"] == pytest.approx(3.724 / 4.724)

import json

import pyarrow.parquet as pq
import pytest

import fastmetrics as fm

HOSTILE = ["<script>", "[bold]x", "\x1b[2J", "猫"]


@pytest.fixture
def report():
    probes = {"identity": [1, 2, 2, 3], "a/b": HOSTILE}
    matrix = [[2, 1], [2, 1], [1, 2], [0, 0]]
    return fm.evaluate_identification({"identity": [1, 2]}, probes, score_matrix=matrix, by="a/b", far=[1e-6, 1])


def test_selectors(report):
    assert (report["rank@1"], report["mated"], report["rank@1[a/b=[bold]x]"]) == (2 / 3, 3, 0)
    for selector, message in [("rank1", "nearest are rank@1"), ("rank@1[a/b=x]", "no slice"), ("rank@1[c=x]", "`by`")]:
        with pytest.raises(KeyError, match=message):
            report[selector]


def test_json_is_strict(report):
    parsed = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert list(parsed) == ["format", "task", "options", "metrics", "counts", "notes", "slices", "evaluation_set"]
    assert parsed["metrics"]["tar@far=1e-06"] is None
    assert parsed["slices"]["a/b"]["<script>"]["rank@1"] == 1


def test_text_stays_text(report):
    assert all(word in str(report) for word in ("<script>", "[bold]x", r"\x1b[2J", "猫", "0.6667", "undefined"))
    assert "&lt;script&gt;" in report._repr_html_()
    assert "<script>" not in report._repr_html_()


def test_write(report, tmp_path):
    report.write(tmp_path / "out")
    assert (tmp_path / "out/report.json").read_text().strip() == report.to_json()
    assert pq.read_table(tmp_path / "out/probes.parquet") == report.tables["probes"]
    assert len(list((tmp_path / "out").iterdir())) == len(report.tables) + 1


def test_a_report_reads_as_a_mapping():
    report = fm.evaluate_classification({"label": [0, 1], "score": [0, 1], "site": ["a", "a"]}, by="site")
    assert ["auc" in report, "auc[site=a]" in report, "roc_auc" in report] == [True, True, False]
    assert dict(report).keys() == set(report) == {*report.metrics, *report.counts}

"""The budget holds, and the ways of keeping it change no result."""

import json
import sys

import pytest

import fastmetrics as fm
from tests.face import samples
from tests.memory_jobs import JOBS
from tests.test_laws import CASES, assert_same

pytestmark = pytest.mark.slow

BUDGET, OVERHEAD = 100, 100  # MB, beside the libraries


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("name", JOBS)
def test_peak_in_a_fresh_process(name, python):
    scale = 0.05 if name.startswith("retrieval") else 0.2
    assert json.loads(python("-m", "tests.memory_jobs", name, scale).stdout)["rise"] < BUDGET + OVERHEAD


@pytest.mark.parametrize(
    ("name", "constants"),
    [
        ("voc", {"matching.accumulate._ROWS_PER_JOB": 16}),
        ("keypoints", {"matching.accumulate._ROWS_PER_JOB": 16}),
        ("activitynet", {"matching.accumulate._ROWS_PER_JOB": 16}),
        ("multi-class", {"ranking.store._WIDE": 4}),
        ("multi-label", {"ranking.store._WIDE": 4, "ranking.store._POOLED_AT_ONCE": 999}),
        ("binary-weighted", {"classification.groups._GROUPS_AT_ONCE": 70, "classification.groups._ROWS_AT_ONCE": 900}),
        ("identification-ties", {"search.marks.PAIRS_AT_A_TIME": 64}),
        ("all-pairs", {"search.marks.PAIRS_AT_A_TIME": 64, "face.all_pairs.triangle._FEW_CANDIDATES": 0}),
        ("retrieval", {"search.marks.PAIRS_AT_A_TIME": 64, "face.retrieval.evaluator._FEW_MATES": 1}),
    ],
)
def test_work_in_small_pieces(name, constants, monkeypatch):
    expected = CASES[name].whole()
    for constant, value in constants.items():
        monkeypatch.setattr(f"fastmetrics.{constant}", value)
    assert_same(CASES[name].whole(memory="600kB" if "ties" in name else "20kB"), expected)


def test_rivals_on_disk(monkeypatch):
    gallery, probes = samples.faces(kind="lattice", gallery=6000, probes=150, width=3)
    expected = fm.evaluate_identification(gallery, probes)
    monkeypatch.setattr("fastmetrics.face.identification.search._FEW_RIVALS", 0)
    evaluator = fm.IdentificationEvaluator(probes, memory="200kB")
    for start in range(0, 6000, 500):
        evaluator.update({name: column[start : start + 500] for name, column in gallery.items()})
    assert evaluator._states()[0].parked_rivals.runs
    assert_same(fm.load_state(evaluator.to_bytes()).compute(), expected)


def test_a_huge_table_of_curves_keeps_its_steps(monkeypatch):
    whole = CASES["coco"].whole().tables["pr"].to_pylist()
    monkeypatch.setattr("fastmetrics.matching.accumulate._MOST_POINTS", 0)
    kept = [
        row
        for row, after in zip(whole, [*whole[1:], None], strict=True)
        if row["recall"] == 1 or row["precision"] != after["precision"]
    ]
    assert CASES["coco"].whole().tables["pr"].to_pylist() == kept

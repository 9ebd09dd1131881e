"""What an earlier release stored must open whole. Each folder here is a format version, and is never rewritten."""

import json
import math
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import fastmetrics as fm
from fastmetrics.io.records import FORMAT
from fastmetrics.tasks import TASKS

ONE = Path(__file__).parent / "1"
STATES = sorted(ONE.parent.glob("*/states/*.state"))


@pytest.mark.parametrize("path", STATES, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_state(path):
    state, stored = fm.load_state(path), json.loads((path.parent / "figures.json").read_text())[path.stem]
    for report in (state.compute(), fm.load_state(state.to_bytes()).compute()):
        for key, value in stored["metrics"].items():
            if state.task == "all-pairs" and key.startswith(("tar_low", "tar_high")):  # their method has changed
                assert key in report
                continue
            assert report[key] == pytest.approx(math.nan if value is None else value, rel=1e-6, nan_ok=True), key
        assert stored["counts"].items() <= report.counts.items()
        assert {key: len(report.tables[key]) for key in stored["tables"]} == stored["tables"]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_task_has_a_state(version):
    assert {fm.load_state(path).task for path in ONE.parent.glob(f"{version}/states/*.state")} == set(TASKS)


def test_a_baseline_a_history_and_a_report(cli, tmp_path):
    folder = shutil.copytree(ONE, tmp_path / "job")
    job = folder / "nightly.toml"
    cli("run", job)
    (folder / "rows.csv").write_text("label,score,site\n0,0.36,eu\n0,0.4,us\n1,0.35,eu\n1,0.8,us\n")
    assert "auc[site=eu]" in cli("run", job, code=1)
    history = cli("history", job)
    assert "4 runs" in history
    assert "2027-01-02T15:41:57Z" in history
    changes = cli("compare", folder / "report", max((folder / "results/runs").iterdir()) / "clicks")
    assert "0.7500" in changes
    assert "auc[site=eu]" in changes
    assert pq.read_table(folder / "report/by_site.parquet")["auc"].to_pylist() == [1, 1]


def test_a_baselines_evaluation_sets_are_still_recognised(cli, tmp_path):
    folder = shutil.copytree(ONE / "evaluation_sets", tmp_path / "job")
    stored = json.loads((folder / "baseline.json").read_text())["tasks"]
    assert all(stored[name]["evaluation_set"] for name in TASKS)
    cli("run", folder / "nightly.toml", "--no-plots")

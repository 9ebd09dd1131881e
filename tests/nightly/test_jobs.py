import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest

from fastmetrics.core.figures import find_figure
from fastmetrics.nightly import example
from fastmetrics.tasks import TASKS

HOSTILE = ["<script>", "=1+1", "$x^$", "猫", "a|b"]


@pytest.fixture
def job(tmp_path):
    """Writes a job of one small task with the given gates, and its data."""

    def write(gates="", extra="", scores=(0.1, 0.4, 0.35, 0.8)):
        pd.DataFrame({"label": [0, 0, 1, 1], "score": scores, "site": ["eu", "us", "eu", "eu"]}).to_csv(
            tmp_path / "d.csv"
        )
        text = f'[tasks.a]\ntask = "classification"\ndata = "d.csv"\nby = "site"\n{extra}\n[tasks.a.gates]\n{gates}\n'
        (tmp_path / "job.toml").write_text(text)
        return "run", tmp_path / "job.toml", "--no-plots"

    return write


def test_three_nights(cli, tmp_path):
    cli("demo", "--job", tmp_path)
    job, out = tmp_path / "nightly.toml", tmp_path / "results"
    assert cli("run", job, "--check").count("ok") == len(TASKS)
    assert not out.exists()
    first = cli("run", job, "--json", "--no-plots")
    assert {task["report"]["task"] for task in first["tasks"].values()} == set(TASKS)

    job.write_text(job.read_text().replace("# gates.", "gates."))
    assert "there is no baseline" in cli("run", job, "--no-plots", code=1)
    cli("promote", job)
    assert "Passed: all 7 gates hold" in cli("run", job, "--no-plots")

    example.write_data(tmp_path / "data", noise=1.1)
    assert "worsened from" in cli("run", job, code=1)
    assert [case.get("name") for case in ElementTree.parse(out / "junit.xml").iterfind(".//testcase[failure]")] == [
        "rank@5 max_drop 0.005"
    ]
    assert "worsened from" in ElementTree.parse(out / "junit.xml").find(".//failure").text
    assert (
        json.loads((out / "metrics.json").read_text())["faces.rank_at_5"]
        < first["tasks"]["faces"]["report"]["metrics"]["rank@5"]
    )
    assert (out / "summary.md").read_text().startswith("## ❌ Failed: 1 of 7 gates")
    page = (out / "index.html").read_text()
    assert page.index("Failed") < page.index("Changes") < page.index("Trends") < page.index("faces: identification")

    runs = cli("history", job, "--json")["runs"]
    assert [run["verdict"] for run in runs] == ["pass", "fail", "pass", "fail"]
    assert (
        runs[0]["tasks"]["clicks"]["inputs"]
        == runs[1]["tasks"]["clicks"]["inputs"]
        != runs[3]["tasks"]["clicks"]["inputs"]
    )
    assert "███▁" in cli("history", job)
    changes = cli("compare", tmp_path / "baseline.json", out / "runs" / runs[3]["id"], "--json")["changes"]
    assert changes[0]["verdict"] == "worse"
    assert {(c["selector"], c["verdict"]) for c in changes} >= {
        ("map[class=cat]", "worse"),
        ("eer", "worse"),
        ("auc[site=eu]", "worse"),
    }
    assert "rmse" in cli("compare", *(out / "runs" / runs[i]["id"] / "images" for i in (0, 3)))


@pytest.mark.parametrize(
    ("gate", "why"),
    [
        ("auc = {min = 0.76}", "0.75 is past the min"),
        ("fn = {max = 0}", "1 is past the max"),
        ('"auc[site=us]" = {min = 0}', "undefined"),
        ("acu = {min = 0}", "missing"),
        ("auc = {max_drop = 1}", "no baseline"),
    ],
)
def test_gates_fail_closed(cli, job, gate, why):
    assert why in cli(*job(gate), code=1)


def test_a_drop_means_getting_worse(cli, job):
    cli(*job())
    cli("promote", job()[1])
    better, worse = (0.1, 0.2, 0.7, 0.8), (0.1, 0.9, 0.35, 0.8)
    cli(*job("brier = {max_drop = 0}\nauc = {max_drop_pct = 0}", scores=better))
    cli(*job("auc = {max_drop = 0.25, max_drop_pct = 34}", scores=worse))
    cli(*job("auc = {max_drop_pct = 33}", scores=worse), code=1)
    cli(*job("brier = {max_drop = 0.1}", scores=worse), code=1)
    assert "not comparable" in cli(*job("auc = {max_drop = 1}", "threshold = 0.2"), code=1)


def test_a_negative_correlation_is_better_low():
    quality = TASKS["quality"]
    assert find_figure(quality.figures(quality.options()), "srocc[site=eu]").direction(-0.9) == -1


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("aucc", "no figure 'aucc'. The nearest are auc"),
        ("tpr@fpr=0.2", "The nearest are tpr@fpr=0.1"),
        ("group_auc", "under these options"),
        ("zzz", "fastmetrics figures classification"),
        ("auc[country=de]", "not sliced by 'country'"),
    ],
)
def test_check_names_a_wrong_gate(cli, job, gate, message):
    assert message in cli(*job(f'"{gate}" = {{min = 0}}', "at_fpr = 0.1"), "--check", code=3)
    cli(*job('"tpr@fpr=0.1[site=eu]" = {min = 0}', "at_fpr = 0.1"), "--check")


@pytest.mark.parametrize("task", TASKS)
def test_figures_are_listed(cli, task):
    assert " low " in cli("figures", task)


@pytest.mark.parametrize(
    ("gates", "extra", "message"),
    [
        ("", "treshold = 1", "Is 'threshold' meant"),
        ("", "max_fpr = 7", "max_fpr"),
        ("auc = {minimum = 1}", "", "minimum"),
        ("auc = {}", "", "no limit"),
        ("best_f1_threshold = {max_drop = 1}", "", "neither better"),
        ("", "[", "line 5"),
        ("", '[tasks."../b"]', "folder"),
    ],
)
def test_a_wrong_job_file(cli, job, gates, extra, message):
    assert message in cli(*job(gates, extra), code=2)


def test_one_broken_task_hides_nothing(cli, job, tmp_path):
    broken = '[tasks.b]\ntask = "quality"\ndata = "none/*.csv"\ngates.srocc = {min = 0}\n'
    broken += '[tasks.c]\ntask = "quality"\ndata = "d.csv"'
    arguments = job("auc = {min = 0.5}", broken)
    faults = cli(*arguments, "--check", code=3)
    assert "matches no file" in faults
    assert "no column 'mos'" in faults
    assert "matches no file" in cli(*arguments, code=3)
    assert json.loads((tmp_path / "results/metrics.json").read_text())["a.auc"] == 0.75
    assert "broken task" in cli("promote", arguments[1], code=3)


KILLED = """
import os, sys, fastmetrics.cli.main
writes, sync = int(sys.argv.pop(1)), os.fsync
def fsync(descriptor):
    global writes
    writes -= 1
    sync(descriptor) if writes else os.kill(os.getpid(), 9)
os.fsync = fsync
fastmetrics.cli.main.main()
"""


@pytest.mark.slow
def test_killed_and_simultaneous_runs_harm_nothing(cli, job, python, tmp_path):
    arguments = job()
    cli(*arguments)
    for writes in (1, 6, 7, 9):  # in a table, the run's record, its history, and the latest metrics
        python("-c", KILLED, writes, *arguments, code=-9)
    together = [
        subprocess.Popen([sys.executable, "-m", "fastmetrics", *arguments], stdout=subprocess.DEVNULL) for _ in range(2)
    ]
    assert [process.wait(120) for process in together] == [0, 0]
    history = cli("history", arguments[1], "--json")
    assert (len(history["runs"]), history["notes"]) == (4, [])
    assert all(json.loads(path.read_text()) for path in tmp_path.rglob("*.json"))
    cli("promote", arguments[1])


def test_text_stays_text(cli, tmp_path):
    gates = "".join(f"gates.{json.dumps(f'f1[class={name}]')} = {{min = 2}}\n" for name in [*HOSTILE, "\x1b[2J"])
    pd.DataFrame({"label": HOSTILE, "prediction": HOSTILE}).to_csv(tmp_path / "d.csv")
    (tmp_path / "job.toml").write_text(f'[tasks.a]\ntask = "classification"\ndata = "d.csv"\n{gates}')
    printed, out = cli("run", tmp_path / "job.toml", code=1), tmp_path / "results"
    assert all(name in printed for name in HOSTILE)
    assert "\x1b" not in printed
    assert "f1[class=<script>] min 2" in [
        case.get("name") for case in ElementTree.parse(out / "junit.xml").iter("testcase")
    ]
    assert (out / "index.html").read_text().count("<script>") == 1  # its own
    outside_code = re.sub("`.*?`", "", (out / "summary.md").read_text())
    assert not any(mark in outside_code for mark in ("<script>", "$x", "a|b"))

"""Damaged files, impossible sizes and other systems' habits."""

import gc
import json
import os
import sys
from pathlib import Path

import click
import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import fastmetrics as fm
from fastmetrics.compat import mask
from fastmetrics.io.spill import SpillArea, remove_spill
from tests import damage

ROWS = {"label": [0, 1, 0, 1], "score": [0.1, 0.4, 0.5, 0.8]}


def test_damaged_files(python, tmp_path):
    outcomes = json.loads(python("-m", "tests.damage", tmp_path, 120).stdout)
    assert set(outcomes) == {"read", "refused"}


@pytest.mark.parametrize("size", [{"height": 1e17}, {"width": np.inf}, {"height": -1}, {"height": 2**31 - 1}])
def test_impossible_image_sizes(size):
    truth = damage.TRUTH | {"images": [damage.TRUTH["images"][0] | size], "annotations": [damage.TRIANGLE]}
    with pytest.raises(fm.InputError, match="height|width"):
        fm.evaluate_detection(truth, [damage.TRIANGLE], iou_type="segm")
    with pytest.raises(fm.InputError, match="height"):
        mask.frPyObjects(damage.TRIANGLE["segmentation"], size.get("height", 9), size.get("width", 9))


def test_an_empty_slice_before_a_table():
    table = pa.table({"label": ["a", "b", "a", "b"], "prediction": ["a", "b", "b", "b"]})[1:]
    assert fm.evaluate_classification(pa.concat_tables([table[:0], table]))["accuracy"] == 2 / 3


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["eu", "us"])])
def test_an_ipc_file_of_categories(kind, tmp_path):
    pl.DataFrame(ROWS | {"site": pl.Series(["eu", "eu", "us", "us"], dtype=kind)}).write_ipc(tmp_path / "a.arrow")
    assert fm.evaluate_classification(tmp_path / "a.arrow", by="site")["auc[site=us]"] == 1


def test_a_slice_called_null():
    rows = ROWS | {"site": [None, "(null)", "(null)", "(null)"], "sex": ["f"] * 4}
    slices = json.loads(fm.evaluate_classification(rows, by=["site", "site*sex"]).to_json())["slices"]
    assert {name: own["rows"] for name, own in slices["site"].items()} == {"(null)": 1, "\\(null)": 3}
    assert set(slices["site*sex"]) == {"(null)*f", "\\(null)*f"}


def test_output_under_a_windows_code_page(python, tmp_path):
    pl.DataFrame(ROWS | {"site": ["猫"] * 4}).write_csv(tmp_path / "a.csv")
    command = "-m", "fastmetrics", "classification", "a.csv", "--by=site", "--out=out"
    assert "猫" in python(*command, cwd=tmp_path, PYTHONIOENCODING="cp1252").stdout
    assert (tmp_path / "out/report.json").exists()


def test_a_quoted_glob_on_windows(cli, tmp_path, monkeypatch):
    for name in "ab":
        pl.DataFrame(ROWS).write_csv(tmp_path / f"{name}.csv")
    monkeypatch.setattr(click.core, "os", type(sys)("os"))
    vars(click.core.os).update(vars(os), name="nt")
    assert cli("classification", tmp_path / "*.csv", "--json")["counts"]["rows"] == 8


def test_a_spill_that_cannot_be_removed_while_it_is_open(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    parked = SpillArea.lasting(tmp_path / "a.spill").park(np.arange(3))
    with monkeypatch.context() as windows:
        windows.setattr(Path, "unlink", refuse)
        remove_spill(tmp_path / "a.spill")
    assert parked[:].tolist() == [0, 1, 2]
    del parked
    gc.collect()
    assert not list(tmp_path.iterdir())

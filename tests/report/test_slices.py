"""Crossed slices, and ranges of a column of measurements."""

import numpy as np
import pytest

import fastmetrics as fm
from tests.test_laws import CASES, assert_same

RANDOM = np.random.default_rng(0)
ROWS = {"label": RANDOM.integers(2, size=3000), "score": RANDOM.random(3000), "blur": RANDOM.random(3000)}


def test_crossed_slices():
    sex, age = RANDOM.choice(["f", "m*", None], 3000), RANDOM.choice([9, 10], 3000)
    report = fm.evaluate_classification(ROWS | {"sex": sex, "age": age}, by=["sex*age", "age"])
    assert list(report.slices("sex*age")) == ["f*9", "f*10", r"m\**9", r"m\**10", "(null)*9", "(null)*10"]
    chosen = (sex == "f") & (age == 10)
    assert report["auc[sex*age=f*10]"] == fm.roc_auc(ROWS["label"][chosen], ROWS["score"][chosen])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.options.get("by") == "site"])
def test_every_task_crosses_its_slices(name):
    case = CASES[name]
    plain, crossed = case.whole().slices("site"), case.whole(by="site*site").slices("site*site")
    assert list(crossed) == [f"{value}*{value}" for value in plain]
    np.testing.assert_equal(list(crossed.values()), list(plain.values()))


def test_measurements_are_cut_into_ranges():
    blur = np.where(np.arange(3000) < 5, np.nan, ROWS["blur"])
    report = fm.evaluate_classification(ROWS | {"blur": blur}, by=["blur", "label*blur"])
    names = list(report.slices("blur"))
    assert (len(names), names[0][:6], names[-2][-8:], names[-1]) == (6, "under ", "and over", "(null)")
    low, high = map(float, names[2].split(" to "))
    assert report[f"rows[blur={names[2]}]"] == np.count_nonzero((blur >= low) & (blur < high))
    assert f"1*{names[2]}" in report.slices("label*blur")


def test_ranges_do_not_depend_on_shards():
    halves = [{name: column[part] for name, column in ROWS.items()} for part in (slice(700), slice(700, None))]
    first, second = (fm.ClassificationEvaluator(by="blur").update(half) for half in halves)
    assert_same(first.merge(second).compute(), fm.evaluate_classification(ROWS, by="blur"))


@pytest.mark.parametrize("values", [np.arange(3000) % 20 / 10, np.arange(3000) % 50 * 1.0])
def test_few_or_whole_numbers_keep_their_slices(values):
    assert len(fm.evaluate_classification(ROWS | {"level": values}, by="level").slices("level")) == len(set(values))

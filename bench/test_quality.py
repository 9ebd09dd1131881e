"""Against SciPy, polars and polars-ds."""

import functools

import numpy as np
import polars as pl
import polars_ds as pds
import pytest
from scipy import stats

import fastmetrics as fm


@functools.lru_cache(1)
def scores(digits=None, rows=10_000_000):
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    y = 3 + 2 * np.tanh(x) + noise / 2
    x, y = (x, y) if digits is None else (x.round(digits), y.round(digits))
    return x, y, pl.DataFrame({"prediction": x, "mos": y})


@pytest.mark.parametrize("digits", [None, 2], ids=["distinct", "tied"], scope="class")
class TestTenMillion:
    def test_krocc(self, race, digits):
        x, y, frame = scores(digits)
        peer = {"polars-ds": lambda: frame.select(pds.kendall_tau("prediction", "mos")).item()}
        race(lambda: fm.krocc(x, y), scipy=lambda: stats.kendalltau(x, y).statistic, **peer)

    @pytest.mark.parametrize(("name", "method"), [("srocc", "spearman"), ("plcc", "pearson")])
    def test_correlation(self, race, digits, name, method):
        x, y, frame = scores(digits)
        race(
            lambda: getattr(fm, name)(x, y),
            polars=lambda: frame.select(pl.corr("prediction", "mos", method=method)).item(),
        )

    def test_whole_task_against_kendalltau_alone(self, race, digits):
        x, y, frame = scores(digits)
        race(lambda: fm.evaluate_quality(frame)["krocc"], scipy=lambda: stats.kendalltau(x, y).statistic)


@pytest.mark.parametrize(("name", "theirs"), [("plcc", "pearsonr"), ("srocc", "spearmanr"), ("krocc", "kendalltau")])
def test_1000_rows(race, name, theirs):
    x, y, frame = scores(rows=1000)
    methods = {"plcc": "pearson", "srocc": "spearman"}
    query = (
        pl.corr("prediction", "mos", method=methods[name]) if name in methods else pds.kendall_tau("prediction", "mos")
    )
    race(
        lambda: getattr(fm, name)(x, y),
        scipy=lambda: getattr(stats, theirs)(x, y).statistic,
        polars=lambda: frame.select(query).item(),
    )


def test_memory_of_ten_million(peak):
    script = (
        "x = np.random.rand(10**7); print(fm.evaluate_quality({'mos': x + np.random.rand(10**7), 'prediction': x}))"
    )
    assert peak(f"import numpy as np, fastmetrics as fm; {script}")

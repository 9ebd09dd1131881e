import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import fastmetrics as fm
from fastmetrics.ranking.places import places


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("sizes", [(0, 300), (31, 300), (5000, 5000), (40_000, 300), (500, 9000), (200_000, 300)])
@pytest.mark.parametrize("spread", [2, 1e6])
def test_places_are_those_of_searchsorted(dtype, sizes, spread):
    random = np.random.default_rng(0)
    ordered, values = (np.sort((random.normal(size=size) * spread).round().astype(dtype)) for size in sizes)
    if dtype != np.int64:
        values[[0, -2, -1]] = -np.inf, np.inf, np.nan
    for side in ("left", "right"):
        np.testing.assert_array_equal(places(ordered, values, side), ordered.searchsorted(values, side))


@pytest.mark.parametrize("arrange", [np.array, np.sort, lambda scores: np.sort(scores)[::-1]])
@pytest.mark.parametrize("share", [0.01, 0.6])
def test_areas_of_many_rows(arrange, share):
    random = np.random.default_rng(0)
    labels, scores = random.random(300_000) < share, arrange(random.random(300_000).round(5))
    assert fm.roc_auc(labels, scores) == pytest.approx(roc_auc_score(labels, scores), rel=1e-13)
    assert fm.average_precision(labels, scores) == pytest.approx(average_precision_score(labels, scores), rel=1e-12)


def test_areas_of_one_class():
    scores = np.random.default_rng(0).random(5000)
    assert np.isnan([fm.roc_auc(scores < 2, scores), fm.average_precision(scores > 2, scores)]).all()
    assert fm.average_precision(scores < 2, scores) == 1

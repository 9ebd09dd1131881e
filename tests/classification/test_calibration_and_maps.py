import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import jaccard_score

import fastmetrics as fm


def naive_ece(chances, hits, weights, bins=15):
    places = np.clip(np.linspace(0, 1, bins + 1).searchsorted(chances) - 1, 0, None)
    return np.abs(np.bincount(places, weights * (chances - hits))).sum() / weights.sum()


def test_calibration_of_two_classes():
    random = np.random.default_rng(0)
    score, weight, site = random.random(500).round(1), random.random(500), random.integers(2, size=500)
    label = random.random(500) < score**2
    report = fm.evaluate_classification(
        {"label": label, "score": score, "w": weight, "site": site}, weight="w", by="site", bins=10
    )
    assert report["ece"] == pytest.approx(naive_ece(score, label, weight, 10))
    assert report["ece[site=1]"] == pytest.approx(naive_ece(score, label, weight * site, 10))
    assert sum(report.tables["reliability"]["count"].to_pylist()) == pytest.approx(weight.sum())
    assert "ece" not in fm.evaluate_classification({"label": label, "score": score * 3}).metrics


def test_calibration_of_the_top_class():
    random = np.random.default_rng(0)
    logits, label = random.normal(size=(500, 4)), random.integers(4, size=500)
    chances = softmax(logits, axis=1)
    expected = pytest.approx(naive_ece(chances.max(axis=1), chances.argmax(axis=1) == label, np.ones(500)))
    for score in (logits, chances):
        assert fm.evaluate_classification({"label": label, "score": score})["ece"] == expected


@pytest.mark.parametrize("shape", [(6, 20, 30), (3, 4, 5, 6), (20, 30)])
def test_label_maps(shape):
    random = np.random.default_rng(0)
    truth = random.choice(np.array([0, 1, 2, 7, 255], np.uint8), shape)
    prediction = np.where((random.random(shape) < 0.6) & (truth != 255), truth, random.integers(3, size=shape))
    kept = truth != 255
    expected = jaccard_score(truth[kept], prediction[kept], average=None)
    whole = {"label": truth, "prediction": prediction}
    for source in (whole, [{key: own[:2] for key, own in whole.items()}, {key: own[2:] for key, own in whole.items()}]):
        report = fm.evaluate_classification(source, ignore=255)
        assert report.tables["by_class"]["iou"].to_pylist() == pytest.approx(expected)
        assert report["iou_macro"] == pytest.approx(expected.mean())
        assert (report["rows"], report["ignored"]) == (kept.sum(), (~kept).sum())

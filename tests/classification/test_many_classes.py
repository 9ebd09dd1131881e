import math

import numpy as np
import pytest
from sklearn import metrics

import fastmetrics as fm

AVERAGES = ["macro", "micro", "weighted"]
NAMES = ["ant", "bee", "cat", "dog", "eel"]


def averaged(truth, said, onehot=None, scores=None, weight=None):
    expected = {}
    for average in AVERAGES:
        given = {"average": average, "sample_weight": weight}
        figures = metrics.precision_recall_fscore_support(truth, said, zero_division=np.nan, **given)
        expected |= {
            f"{name}_{average}": value for name, value in zip(["precision", "recall", "f1"], figures, strict=False)
        }
        if scores is not None:
            expected[f"auc_{average}"] = metrics.roc_auc_score(onehot, scores, **given)
            expected[f"ap_{average}"] = metrics.average_precision_score(onehot, scores, **given)
    return expected | {"accuracy": metrics.accuracy_score(truth, said, sample_weight=weight)}


def assert_has(report, expected):
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_multi_class_agrees_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    truth, weight = random.integers(5, size=400), random.random(400) if seed % 2 else None
    scores = np.exp(random.normal(size=(400, 5)) + np.eye(5)[truth])
    scores /= scores.sum(axis=1, keepdims=True)
    said, given = scores.argmax(axis=1), {"sample_weight": weight}
    extra = {} if weight is None else {"weight": weight}
    options = dict.fromkeys(extra, "weight")
    decided = {
        "mcc": metrics.matthews_corrcoef(truth, said, **given),
        "kappa": metrics.cohen_kappa_score(truth, said, **given),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, said, **given),
    }
    names = np.array(NAMES)
    report = fm.evaluate_classification(
        {"label": names[truth], "score": scores, **extra}, classes=NAMES, top_k=2, **options
    )
    assert_has(report, decided | averaged(truth, said, np.eye(5)[truth], scores, weight))
    assert report["accuracy@2"] == pytest.approx(metrics.top_k_accuracy_score(truth, scores, k=2, **given))
    assert report["log_loss"] == pytest.approx(metrics.log_loss(truth, scores, **given))
    assert report["brier"] == pytest.approx(metrics.brier_score_loss(truth, scores, **given))
    assert report["auc[class=cat]"] == pytest.approx(metrics.roc_auc_score(truth == 2, scores[:, 2], **given))
    for average in AVERAGES:
        assert fm.roc_auc(truth, scores, weight=weight, average=average) == pytest.approx(report[f"auc_{average}"])
        assert fm.average_precision(truth, scores, weight=weight, average=average) == pytest.approx(
            report[f"ap_{average}"]
        )

    report = fm.evaluate_classification({"label": names[truth], "prediction": names[said], **extra}, **options)
    assert_has(report, decided | averaged(truth, said, weight=weight))
    matrix = metrics.confusion_matrix(truth, said, **given)
    np.testing.assert_allclose(report.tables["confusion"]["count"], matrix[matrix > 0])
    np.testing.assert_allclose(fm.confusion_matrix(truth * 7 - 9, said * 7 - 9, weight=weight), matrix)
    np.testing.assert_allclose(
        fm.confusion_matrix(names[truth], names[said], weight=weight, classes=NAMES[::-1]), matrix[::-1, ::-1]
    )


FORMS = {
    "matrix": (lambda flags: flags, {}),
    "nested lists": (lambda flags: flags.astype(int).tolist(), {}),
    "sets": (lambda flags: [np.flatnonzero(row).tolist() for row in flags], {}),
    "names": (lambda flags: [[NAMES[i] for i in np.flatnonzero(row)] * 2 for row in flags], {"classes": NAMES}),
    "text": (lambda flags: [" ".join(map(str, np.flatnonzero(row))) for row in flags], {"multilabel": "sets"}),
    "text of names": (
        lambda flags: [str([NAMES[i] for i in np.flatnonzero(row)]) for row in flags],
        {"multilabel": "sets", "classes": NAMES},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_multi_label_agrees_with_scikit_learn(form):
    random, (spell, options) = np.random.default_rng(0), FORMS[form]
    truth = random.random((300, 5)) < 0.3
    scores = (0.3 * truth + 0.7 * random.random((300, 5))).round(1)
    said = scores >= 0.5
    report = fm.evaluate_classification({"label": spell(truth), "score": scores}, **options)
    assert_has(report, averaged(truth, said, truth, scores) | {"hamming_loss": metrics.hamming_loss(truth, said)})
    report = fm.evaluate_classification({"label": spell(truth), "prediction": spell(said)}, **options)
    assert_has(report, averaged(truth, said))
    assert fm.roc_auc(truth, scores) == pytest.approx(metrics.roc_auc_score(truth, scores))


def test_two_columns_of_scores_give_the_binary_figures_too():
    labels, scores = [False, False, True, True], np.array([0.1, 0.4, 0.35, 0.8])
    binary = fm.evaluate_classification({"label": labels, "score": scores})
    assert_has(fm.evaluate_classification({"label": labels, "score": np.c_[1 - scores, scores]}), binary.metrics)


def test_undefined_classes():
    rows = {"label": [0, 1, 2, 2], "prediction": [0, 0, 2, 2]}
    report = fm.evaluate_classification(rows)
    assert math.isnan(report["precision[class=1]"])
    assert report["precision_macro"] == 0.75
    assert any("precision is undefined for 1" in note for note in report.notes)
    assert fm.evaluate_classification(rows, zero_division="zero")["precision_macro"] == 0.5


def test_top_1_is_accuracy_under_ties():
    report = fm.evaluate_classification({"label": [0, 1, 2], "score": np.ones((3, 3))}, top_k=[1, 2])
    assert (report["accuracy"], report["accuracy@1"], report["accuracy@2"]) == (1 / 3, 1 / 3, 2 / 3)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"label": [0, 3], "score": np.eye(3)[:2]}, {}, "row 1.*'3' is not among the classes"),
        ({"label": [0, 1], "score": [[1, 0, 0], [0, np.nan, 0]]}, {}, "row 1.*NaN"),
        ({"label": [0, 1], "score": np.eye(2)}, {"classes": NAMES}, "2 scores per row.*5"),
        ({"label": [[0], [1, 9]], "score": np.eye(2)}, {}, "row 1.*'9' is not among"),
        ({"label": ["1", "1 2"], "prediction": ["1", "2"]}, {}, "row 1.*several labels"),
        ({"label": [[0, 2, 1]], "prediction": [[0, 1, 1]]}, {}, "row 0.*indicator"),
        ({"label": ["a", "b", "c"], "prediction": ["a", "b", "a"]}, {"positive": "a"}, "row 2.*third"),
        ([{"label": [0], "score": [[1, 0]]}, {"label": [0], "score": [[1, 0, 0]]}], {}, "row 1.*earlier rows"),
    ],
)
def test_bad_input(rows, options, message):
    with pytest.raises(fm.InputError, match=message):
        fm.evaluate_classification(rows, **options)

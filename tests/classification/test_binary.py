import errno
import math
import tempfile

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import fastmetrics as fm
from fastmetrics.ranking import runs
from tests.classification import oracle

SCORES = [0.1, 0.4, 0.35, 0.8]


def evaluate(labels, scores, **options):
    extra = {name: options[name] for name in ("weight", "group", "versus") if options.get(name) is not None}
    return fm.evaluate_classification({"label": labels, "score": scores, **extra}, **options | {n: n for n in extra})


def sample(seed, size=None):
    random = np.random.default_rng(seed)
    size = size or int(random.choice([6, 40, 700]))
    labels = np.append([0, 0, 1, 1], random.random(size - 4) < random.choice([0.03, 0.5, 0.95])).astype(int)
    scores = 1 / (1 + np.exp(random.normal(size=size) - labels * random.uniform(-1, 3)))
    scores = scores.round(random.choice([0, 1, 2, 15])).astype(random.choice(["f4", "f8"]))
    return random, labels, scores


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(25))
def test_agrees_with_scikit_learn_and_the_oracle(seed, weighted):
    random, labels, scores = sample(seed)
    weight = random.integers(1, 40, len(labels)) / 8 if weighted else None
    report = evaluate(labels, scores, weight=weight, beta=2, max_fpr=0.3, at_precision=0.6, at_fpr=0.25, threshold=0.4)
    wide, given = scores.astype(float), {"sample_weight": weight}
    said = wide >= 0.4
    curve = oracle.points(labels, wide, np.ones(len(labels)) if weight is None else weight)
    _, positives, negatives = curve[-1]
    expected = {
        "auc": metrics.roc_auc_score(labels, scores, **given),
        "pauc": metrics.roc_auc_score(labels, scores, max_fpr=0.3, **given),
        "ap": metrics.average_precision_score(labels, wide, **given),  # it sums in the type of the scores
        "accuracy": metrics.accuracy_score(labels, said, **given),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, said, **given),
        "precision": metrics.precision_score(labels, said, zero_division=np.nan, **given),
        "recall": metrics.recall_score(labels, said, **given),
        "specificity": metrics.recall_score(labels, said, pos_label=0, **given),
        "f1": metrics.f1_score(labels, said, **given),
        "fbeta": metrics.fbeta_score(labels, said, beta=2, **given),
        "mcc": metrics.matthews_corrcoef(labels, said, **given) if len(set(said)) > 1 else np.nan,
        "kappa": metrics.cohen_kappa_score(labels, said, **given),
        "log_loss": metrics.log_loss(labels, wide, **given),
        "brier": metrics.brier_score_loss(labels, wide, **given),
        "bep": oracle.break_even(curve),
        "ks": max(abs(tp / positives - fp / negatives) for _, tp, fp in curve),
        "best_f1": max(2 * tp / (tp + fp + positives) for _, tp, fp in curve),
        "best_f1_threshold": max(curve, key=lambda point: point[1] / (point[1] + point[2] + positives))[0],
        "recall@precision=0.6": max([0] + [tp / positives for _, tp, fp in curve if tp / (tp + fp) >= 0.6]),
        "tpr@fpr=0.25": max([0] + [tp / positives for _, tp, fp in curve if fp / negatives <= 0.25]),
    }
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=1e-12, nan_ok=True)
    assert fm.roc_auc(labels, scores, weight=weight) == report["auc"]
    assert fm.roc_auc(labels, scores, weight=weight, max_fpr=0.3) == pytest.approx(report["pauc"])
    assert fm.average_precision(labels, scores, weight=weight) == report["ap"]
    roc = metrics.roc_curve(labels, scores, drop_intermediate=False, **given)
    np.testing.assert_allclose(fm.roc_curve(labels, scores, weight=weight), roc)
    np.testing.assert_allclose(report.tables["roc"]["tpr"], roc[1])
    for ours, theirs in zip(
        fm.pr_curve(labels, scores, weight=weight), metrics.precision_recall_curve(labels, scores, **given), strict=True
    ):
        np.testing.assert_allclose(ours, theirs)
    np.testing.assert_allclose(
        fm.confusion_matrix(labels, said, weight=weight), metrics.confusion_matrix(labels, said, **given)
    )


@pytest.mark.parametrize("seed", range(25))
def test_literal_pair_counting(seed):
    random, labels, scores = sample(seed)
    other = (scores + random.normal(size=len(scores))).round(1)
    report, pairs = evaluate(labels, scores, versus=other), oracle.wins(labels, scores)
    assert report["auc"] == oracle.auc(labels, scores)
    assert report["auc_variance"] == pytest.approx(oracle.delong_variance(pairs), abs=1e-15)
    assert report["auc_versus"] == pytest.approx(oracle.auc(labels, other))
    spread = math.sqrt(oracle.delong_variance(pairs - oracle.wins(labels, other)))
    assert report["auc_difference_high"] - report["auc_difference"] == pytest.approx(
        1.959963984540054 * spread, abs=1e-8
    )


@pytest.mark.parametrize("seed", range(8))
def test_groups_and_slices(seed):
    random, labels, scores = sample(seed, 700)
    groups = random.integers(60, size=700) * random.choice([1, 10**12])
    rows = {"label": labels, "score": scores, "user": groups, "site": random.choice(["eu", "us", None], 700)}
    report = fm.evaluate_classification(rows, group="user", by="site", max_fpr=0.2, at_fpr=0.1, bins=15)
    mixed = [groups == group for group in set(groups) if len(set(labels[groups == group])) > 1]
    expected = np.average([oracle.auc(labels[r], scores[r]) for r in mixed], weights=[r.sum() for r in mixed])
    assert report["group_auc"] == pytest.approx(expected)
    assert fm.roc_auc(labels, scores, group=groups.astype(str)) == pytest.approx(expected)
    assert (report["groups"], report["groups_skipped"]) == (len(set(groups)), len(set(groups)) - len(mixed))
    for site, figures in report.slices("site").items():
        here = rows["site"] == (None if site == "(null)" else site)
        alone = evaluate(labels[here], scores[here], max_fpr=0.2, at_fpr=0.1)
        assert figures == pytest.approx(alone.metrics | {"rows": here.sum()}, nan_ok=True)


@pytest.mark.parametrize("seed", range(10))
def test_spilled_runs_and_ties_across_stripes(seed, monkeypatch, tmp_path):
    random, labels, scores = sample(seed, 60_000)
    extra = [
        {},
        {"weight": random.random(60_000)},
        {"versus": random.integers(9, size=60_000), "group": labels ^ (scores > 0.6)},
    ][seed % 3]
    options = {name: name for name in extra} | {"curve_points": 50}
    expected = evaluate(labels, scores, **extra, curve_points=50)
    monkeypatch.setattr(runs, "STRIPE_ROWS", 3000)
    evaluator = fm.ClassificationEvaluator(memory="100kB", temp_dir=tmp_path, **options)
    for start in range(0, 60_000, 5000):
        evaluator.update(
            {
                name: column[start : start + 5000]
                for name, column in ({"label": labels, "score": scores} | extra).items()
            }
        )
    report = evaluator.compute()
    assert report.metrics == pytest.approx(expected.metrics, rel=1e-11, nan_ok=True)
    np.testing.assert_allclose(report.tables["roc"].to_pandas(), expected.tables["roc"].to_pandas(), rtol=1e-12)
    assert any("thinned" in note for note in report.notes) == (len(set(scores)) > 50)
    full = fm.roc_curve(labels, scores, weight=extra.get("weight"))
    kept = np.isin(full.thresholds, report.tables["roc"]["threshold"])
    np.testing.assert_allclose(report.tables["roc"]["fpr"], full.fpr[kept])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", range(10))
def test_long_arrays_with_and_without_ties(seed):
    _, labels, scores = sample(seed, 2**19 + 5)
    scores[::3] *= -1  # makes −0.0 too
    report = evaluate(labels, scores, max_fpr=0.2)
    assert fm.roc_auc(labels, scores) == report["auc"] == pytest.approx(metrics.roc_auc_score(labels, scores))
    assert fm.roc_auc(labels, scores, max_fpr=0.2) == pytest.approx(report["pauc"])
    assert fm.average_precision(labels, scores) == pytest.approx(report["ap"])
    assert len(fm.roc_curve(labels, scores).fpr) == len(set(scores)) + 1


@pytest.mark.parametrize("weighted", [False, True])
def test_groups_large_and_small(weighted):
    random, labels, scores = sample(4, 40_000)
    groups, weight = random.zipf(1.3, 40_000) % 9000, random.random(40_000) if weighted else None
    expected = evaluate(labels, scores, group=groups, weight=weight)["group_auc"]
    assert fm.roc_auc(labels, scores, group=groups, weight=weight) == pytest.approx(expected, rel=1e-12)


def test_a_full_disk_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b", buffering=0))  # noqa: SIM115
    with pytest.raises(OSError, match="cannot spill.*`temp_dir`") as raised:
        evaluate(*sample(0, 100_000)[1:], memory="100kB")
    assert raised.value.errno == errno.ENOSPC


def test_pairs_are_counted_exactly_past_2_to_the_53():
    weights = [2**40 + 1, 2**40 + 3, 1]
    assert fm.roc_auc([0, 1, 1], [1, 0, 2], weight=weights) == 1 / (2**40 + 4)


@pytest.mark.parametrize(
    ("labels", "scores", "auc"),
    [
        ([0, 1], [0.5, 0.5], 0.5),
        ([1, 0], [0.5, 0.5], 0.5),
        ([0, 1], np.float32([98, 99]), 1),
        ([-1, -1, 1, 1], SCORES, 0.75),
        ([0, 1], [2**53, 2**53 + 1], 1),
        ([0, 1], [str(2**53), str(2**53 + 1)], 1),
        ([0, 1], [-0.0, 0.0], 0.5),
        ([0, 1, 0, 1], [-np.inf, np.inf, np.inf, 0], 0.625),
        ([False, False, True, True], np.float16(SCORES), 0.75),
        (["false", "FALSE", "True", "1"], SCORES, 0.75),
        ([0.0, 0.0, 1.0, 1.0], np.uint8([1, 4, 3, 8]), 0.75),
        (pa.DictionaryArray.from_arrays([2, 2, 0, 0], ["1", "unused", "0"]), SCORES, 0.75),
    ],
)
def test_small_cases(labels, scores, auc):
    assert fm.roc_auc(labels, scores) == evaluate(labels, scores)["auc"] == auc


def test_small_cases_of_other_figures():
    assert fm.average_precision([-1, -1, 1, 1], SCORES) == pytest.approx(5 / 6)
    assert fm.average_precision([0, 0, 1, 1], SCORES, weight=[1, 1, 1, 0]) == 0.5
    assert fm.average_precision(np.arange(10_000) == 0, np.ones(10_000)) == 1e-4
    assert fm.evaluate_classification({"label": [0, 1], "prediction": [1, 0]})["f1"] == 0
    assert evaluate(["ok", "ok", "fraud", "fraud"], SCORES, positive="fraud")["auc"] == 0.75
    assert fm.roc_auc([True, True, False, False], SCORES, positive=False) == 0.75


def test_one_row_per_batch():
    evaluator = fm.ClassificationEvaluator()
    for label, score in zip([1, 0, 1], [1.2, 0.9678, 1.7], strict=True):
        evaluator.update({"label": [label], "score": [score]})
    report = evaluator.compute()
    assert report["auc"] == 1
    assert math.isnan(report["accuracy"])
    assert any("Set `threshold`" in note for note in report.notes)


def test_counts_past_float32():
    size = 2**24 + 1
    ones = np.ones(size + 1, np.float32)
    report = evaluate(np.arange(size + 1) > 0, ones, weight=ones)
    assert report.tables["confusion"]["count"].to_pylist() == [1, size]
    assert report["ap"] == size / (size + 1)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ((1, 1, 8, 90), {"accuracy": 0.91, "precision": 1 / 2, "recall": 1 / 9}),
        ((7, 1, 4, 18), {"precision": 7 / 8, "recall": 7 / 11}),
        ((8, 2, 3, 17), {"precision": 8 / 10, "recall": 8 / 11}),
        ((9, 3, 2, 16), {"precision": 9 / 12, "recall": 9 / 11}),
        ((90, 60, 10, 40), {"recall": 0.9, "fpr": 0.6, "precision": 0.6, "fnr": 0.1}),
        ((90, 600, 10, 400), {"recall": 0.9, "fpr": 0.6, "precision": 90 / 690}),
    ],
)
def test_worked_examples(cells, expected):
    labels, said = np.repeat([1, 0, 1, 0], cells), np.repeat([1, 1, 0, 0], cells)
    for report in (evaluate(labels, said), fm.evaluate_classification({"label": labels == 1, "prediction": said})):
        assert {name: report[name] for name in expected} == expected
        assert tuple(report[name] for name in ("tp", "fp", "fn", "tn")) == cells


@pytest.mark.parametrize("label", [0, 1])
def test_one_class(label):
    report = evaluate([label] * 2, [0.2, 0.9], versus=[1, 2], at_fpr=0.1)
    assert math.isnan(report["auc"])
    assert math.isnan(fm.roc_auc([label] * 2, [0.2, 0.9]))
    assert any("one class" in note for note in report.notes)


@pytest.mark.parametrize(
    ("labels", "scores", "options", "message"),
    [
        ([0, 1, 1], [0.1, np.nan, 0.2], {}, "row 1, column 'score'.*NaN"),
        ([0, 1, 1], pa.array([0.1, 0.2, None]), {}, "row 2, column 'score'.*null"),
        ([0, None, 1], [1, 2, 3], {}, "row 1, column 'label'.*null"),
        ([0, np.nan, 1], [1, 2, 3], {}, "row 1, column 'label'.*NaN"),
        ([0, 1, 1], [1, 2, 3], {"weight": [1, 1, -2]}, "row 2, column 'weight'.*-2"),
        ([0, 1, 1], [1, 2], {}, "'label' has 3.*'score' has 2|'score' has 2.*'label' has 3"),
        ([0, 1, 0, 2], SCORES, {}, "row 3.*'2' is a third label"),
        ([0, 1, -1, 1], SCORES, {}, "row 2.*'-1' is a third label"),
        ([0, 1, 0.5, 1], SCORES, {}, "row 2.*'0.5' is a third label"),
        (["ok", "ok", "fraud", "fraud"], SCORES, {}, "'ok', 'fraud' is positive.*`positive`"),
        ([1, 2, 1, 2], SCORES, {}, "`positive`"),
        (["ok", "ok", "fraud", "fraud"], SCORES, {"positive": "Fraud"}, "row 2.*positive class is 'Fraud'"),
        ([], [], {}, "no row|empty"),
    ],
)
def test_bad_input(labels, scores, options, message):
    for function in (evaluate, fm.roc_auc):
        with pytest.raises(fm.InputError, match=message):
            function(labels, scores, **options)


def test_a_third_label_in_a_later_batch_or_shard():
    first, second = {"label": [0, 1], "score": [1, 2]}, {"label": [-1, 1], "score": [1, 2]}
    with pytest.raises(fm.InputError, match="row 2.*third"):
        fm.evaluate_classification([first, second])
    with pytest.raises(fm.InputError, match="third"):
        fm.ClassificationEvaluator().update(first).merge(fm.ClassificationEvaluator().update(second)).compute()


def test_dropped_rows_are_counted():
    report = evaluate(
        [0, None, 0, 1, 1, 1, 1], [0.1, 0, 0.4, np.nan, 0.35, 0.8, 0], weight=[1] * 6 + [None], missing="drop"
    )
    assert (report["auc"], report["rows"], report["dropped"]) == (0.75, 4, 3)
    with pytest.raises(fm.InputError, match="row 3.*third"):
        evaluate([0, None, 1, 2], SCORES, missing="drop")


def test_options_that_cannot_apply():
    with pytest.raises(fm.OptionError, match="top_k"):
        evaluate([0, 1], [1, 2], top_k=2)
    with pytest.raises(fm.InputError, match="no column 'score'.*'score1', 'score2'"):
        fm.evaluate_classification({"label": [0, 1], "score1": [1, 2], "score2": [2, 1]})


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_array_functions_give_their_declared_types(dtype):
    labels, scores = [0, 0, 1, 1], np.array([1, 4, 3, 8], dtype)
    matrix = np.stack([-scores, scores], axis=1)
    for area in (fm.roc_auc, fm.average_precision):
        assert type(area(labels, scores, positive=np.int64(1))) is float
        assert type(area(labels, matrix, classes=np.array([0, 1]))) is float
        assert area(labels, matrix, average=None).dtype == np.float64
    for column in (*fm.roc_curve(labels, scores), *fm.pr_curve(labels, scores)):
        assert column.dtype == np.float64
    assert fm.confusion_matrix(labels, labels).dtype == np.int64
    assert fm.confusion_matrix(labels, labels, weight=scores).dtype == np.float64


@pytest.mark.parametrize("function", [fm.roc_auc, fm.average_precision])
def test_one_score_refuses_the_options_of_a_matrix(function):
    with pytest.raises(fm.OptionError, match="name the `positive`"):
        function([0, 1], [0.2, 0.7], classes=[1, 0])
    with pytest.raises(fm.OptionError, match="'mean' is not valid"):
        function([0, 1], [0.2, 0.7], average="mean")

"""Against scors, rapidstats, polars-ds and scikit-learn. Each peer gets its input in its own best form."""

import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import polars_ds as pds
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rapidstats
import scors
import torch
from sklearn import metrics
from torchmetrics.classification import BinaryAUROC

import fastmetrics as fm

ROWS = 10_000_000


@functools.lru_cache(1)
def clicks(dtype="float32", share=0.5, digits=None, rows=ROWS):
    random = np.random.default_rng(0)
    labels = random.random(rows) < share
    scores = 1 / (1 + np.exp(random.normal(size=rows) - labels))
    scores = (scores if digits is None else scores.round(digits)).astype(dtype)
    return labels, scores, pl.DataFrame({"label": labels, "score": scores})


def auc_peers(labels, scores, frame):
    return {
        "scors": lambda: scors.roc_auc(labels, scores),
        "rapidstats": lambda: rapidstats.metrics.roc_auc(frame["label"], frame["score"]),
        "polars-ds": lambda: frame.select(pds.query_roc_auc("label", "score")).item(),
    }


@pytest.mark.parametrize("digits", [None, 2], ids=["distinct", "tied"])
@pytest.mark.parametrize("share", [0.5, 0.01], ids=["balanced", "rare"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
class TestTenMillion:
    def test_auc(self, race, dtype, share, digits):
        labels, scores, frame = clicks(dtype, share, digits)
        race(lambda: fm.roc_auc(labels, scores), **auc_peers(labels, scores, frame))

    def test_ap(self, race, dtype, share, digits):
        labels, scores, frame = clicks(dtype, share, digits)
        wide = frame.cast({"score": pl.Float64})  # polars-ds has no AP of float32
        peers = {
            "scors": lambda: scors.average_precision(labels, scores),
            "rapidstats": lambda: rapidstats.metrics.average_precision(frame["label"], frame["score"]),
            "polars-ds": lambda: wide.select(pds.query_binary_metrics("label", "score")).item()["avg_precision"],
        }
        race(lambda: fm.average_precision(labels, scores), tolerance=1e-6, **peers)


def test_whole_report_against_auc_alone(race):
    labels, scores, frame = clicks()
    race(lambda: fm.evaluate_classification(frame)["auc"], **auc_peers(labels, scores, frame))


def test_whole_report_from_parquet(race, tmp_path):
    labels, scores, _ = clicks()
    pq.write_table(pa.table({"label": labels, "score": scores}), path := tmp_path / "clicks.parquet")
    peer = {"polars-ds": lambda: pl.scan_parquet(path).select(pds.query_roc_auc("label", "score")).collect().item()}
    race(lambda: fm.evaluate_classification(path)["auc"], **peer)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_weighted_auc(race, dtype):
    labels, scores, frame = clicks(dtype)
    weights = np.random.default_rng(1).random(ROWS).astype(dtype)
    race(
        lambda: fm.roc_auc(labels, scores, weight=weights),
        scors=lambda: scors.roc_auc(labels, scores, weights),
        rapidstats=lambda: rapidstats.metrics.roc_auc(frame["label"], frame["score"], weights),
    )


def test_confusion_matrix(race):
    labels, scores, frame = clicks()
    said = scores >= 0.5
    frame = frame.with_columns(said=said)
    race(
        lambda: fm.confusion_matrix(labels, said)[1, 1],
        rapidstats=lambda: rapidstats.metrics.confusion_matrix(frame["label"], frame["said"]).tp,
        **{"polars-ds": lambda: frame.select(pds.query_confusion_matrix("label", "said")).item()["tp"]},
    )


def test_auc_over_100000_groups(race):
    labels, scores, frame = clicks()
    users = np.random.default_rng(1).integers(100_000, size=ROWS)
    frame = frame.with_columns(user=users)

    def peer():
        """By rank sums, which is many times faster than polars-ds's AUC inside `group_by`."""
        positives, rank_sum = pl.col("label").sum(), pl.col("score").rank().filter("label").sum()
        auc = (rank_sum - positives * (positives + 1) / 2) / (positives * (pl.len() - positives))
        each = frame.group_by("user").agg(auc=auc, rows=pl.len())
        return np.average(each["auc"], weights=each["rows"])

    race(lambda: fm.roc_auc(labels, scores, group=users), polars=peer)


def test_one_vs_rest_auc_of_100_classes(race):
    random = np.random.default_rng(0)
    labels, scores = random.integers(100, size=10**6), random.standard_exponential((10**6, 100), np.float32)
    scores[np.arange(10**6), labels] *= 3
    scores /= scores.sum(axis=1, keepdims=True)
    by_class = [(labels == label, column) for label, column in enumerate(scores.T.copy())]
    peers = [auc_peers(hits, own, pl.DataFrame({"label": hits, "score": own})) for hits, own in by_class]

    def mean_of(name):
        with ThreadPoolExecutor(2) as pool:
            return np.mean(list(pool.map(lambda own: own[name](), peers)))

    race(lambda: fm.roc_auc(labels, scores), **{name: functools.partial(mean_of, name) for name in peers[0]})


@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
def test_1000_rows(race, name):
    labels, scores, frame = clicks("float64", rows=1000)
    race(
        lambda: getattr(fm, name)(labels, scores),
        scors=lambda: getattr(scors, name)(labels, scores),
        rapidstats=lambda: getattr(rapidstats.metrics, name)(frame["label"], frame["score"]),
        sklearn=lambda: getattr(metrics, f"{name}_score")(labels, scores),
        **({"polars-ds": auc_peers(labels, scores, frame)["polars-ds"]} if name == "roc_auc" else {}),
    )


def test_auc_in_2000_updates_of_32(race):
    labels, scores, _ = clicks(rows=64_000)
    batches = list(zip(torch.from_numpy(labels).split(32), torch.from_numpy(scores).split(32), strict=True))

    def ours():
        evaluator = fm.ClassificationEvaluator()
        for label, score in batches:
            evaluator.update({"label": label, "score": score})
        return evaluator.compute()["auc"]

    def theirs():
        metric = BinaryAUROC(validate_args=False)
        for label, score in batches:
            metric.update(score, label)
        return metric.compute().item()

    race(ours, tolerance=1e-6, torchmetrics=theirs)


def test_a_billion_streamed_rows_in_1_gb(peak):
    """Each batch is a different shift of one sample, so that generating costs little and the AUC is known."""
    script = """
import numpy as np, fastmetrics as fm
random = np.random.default_rng(0)
labels, noise = random.random(10**6) < 0.5, random.random(10**6, np.float32)
scores = (noise + labels / np.float32(2)) / 2
batches = ({"label": labels, "score": scores + np.float32(shift)} for shift in random.random(1000) * 1e-5)
report = fm.evaluate_classification(batches, memory="1GB")
print(report["rows"], abs(report["auc"] - fm.roc_auc(labels, scores)) < 1e-5)"""
    assert peak(script) == ["1000000000 True"]

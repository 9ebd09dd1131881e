"""What saving a checkpoint costs. Each job is made to save often, and its slowest save is reported."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmetrics as fm
from bench.conftest import ROWS, job_name
from bench.people import people
from fastmetrics.engine.checkpoint import DEFAULT_SECONDS, Checkpoint

RANDOM = np.random.default_rng(0)


def copies(folder, table, count):
    """So many files with the same rows."""
    for number in range(count):
        pq.write_table(table, folder / f"{number:03}.parquet", compression="none", use_dictionary=False)
    return folder


def classification_of_600_million(folder):
    scores = RANDOM.random(20_000_000, np.float32)
    data = copies(folder, pa.table({"label": RANDOM.random(len(scores)) < scores, "score": scores}), 30)
    return lambda **options: fm.evaluate_classification(data, **options)["auc"]


def detection_of_20_million(folder):
    def boxes(count):
        corners = {name: RANDOM.uniform(1, 300, count).astype(np.float32) for name in "xywh"}
        return {"image_id": np.arange(count) % 50_000, "category_id": RANDOM.integers(80, size=count)} | corners

    truth, predictions = boxes(350_000), copies(folder, pa.table(boxes(10**6) | {"score": RANDOM.random(10**6)}), 20)
    return lambda **options: fm.evaluate_detection(truth, predictions, **options)["map"]


def identification_of_30000_probes(folder):
    gallery, probes = (
        {"identity": np.arange(count), "embedding": people(np.arange(count), 128, 2, count)}
        for count in (300_000, 30_000)
    )
    np.savez(folder / "gallery.npz", **gallery)
    return lambda **options: fm.evaluate_identification(folder / "gallery.npz", probes, **options)["rank@1"]


def all_pairs_of_100000(folder):
    identities = np.arange(100_000) // 20
    np.savez(folder / "faces.npz", identity=identities, embedding=people(identities, 128, 3))
    return lambda **options: fm.evaluate_all_pairs(folder / "faces.npz", **options)["tar@far=0.0001"]


JOBS = [classification_of_600_million, detection_of_20_million, identification_of_30000_probes, all_pairs_of_100000]


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.__name__)
def test_checkpoint(benchmark, request, tmp_path, monkeypatch, job):
    (folder := tmp_path / "input").mkdir()
    run, save, seconds = job(folder), Checkpoint._save, []

    def timed(checkpoint, values):
        started = time.perf_counter()
        save(checkpoint, values)
        seconds.append(time.perf_counter() - started)

    monkeypatch.setattr(Checkpoint, "_save", timed)
    expected = benchmark.pedantic(run, kwargs={"checkpoint": tmp_path / "place"})
    assert not seconds
    assert run(checkpoint=tmp_path / "place", checkpoint_every=benchmark.stats["min"] / 12) == expected
    share = f"{max(seconds) / DEFAULT_SECONDS:.2%}"
    ROWS.append([job_name(request), f"{benchmark.stats['min']:.3g} s", f"{max(seconds):.2g} s", share])
    for path in folder.iterdir():
        path.unlink()

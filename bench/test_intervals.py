"""What intervals cost, and how often they hold the truth."""

import json

import hotcoco
import numpy as np
import pytest

import fastmetrics as fm
from bench.conftest import ROWS, best_time
from bench.people import people
from bench.test_detection import write_job
from bench.test_identification import faces
from tests.bootstrap import populations

REPLICATES = 1000


def test_two_dumps_of_500000_boxes_compared(race, tmp_path):
    write_job(tmp_path, images=5000)
    results = json.loads((tmp_path / "results.json").read_text())
    noise = np.random.default_rng(0).normal(size=len(results)) / 50
    other = [own | {"score": own["score"] + change} for own, change in zip(results, noise.tolist(), strict=True)]
    (tmp_path / "other.json").write_text(json.dumps(other))
    truth, *dumps = (str(tmp_path / f"{name}.json") for name in ("truth", "results", "other"))

    def ours():
        change = fm.compare(*(fm.evaluate_detection(truth, dump, bootstrap=REPLICATES) for dump in dumps))
        return [change["map"], change["map_high"] - change["map_low"]]

    def theirs():
        coco = hotcoco.COCO(truth)
        sides = [hotcoco.COCOeval(coco, coco.load_res(dump), "bbox") for dump in dumps]
        for side in sides:
            side.evaluate()
        change = hotcoco.compare(*sides, n_bootstrap=REPLICATES)
        return [change["deltas"]["AP"], change["ci"]["AP"]["upper"] - change["ci"]["AP"]["lower"]]

    race(ours, hotcoco=theirs, tolerance=3e-4)  # the two draw other samples


def all_pairs_job():
    identities = np.arange(100_000) // 10
    return fm.evaluate_all_pairs, [{"identity": identities, "embedding": people(identities, 512, 3)}], {}


def rows(size):
    random = np.random.default_rng(0)
    label = random.integers(2, size=size)
    return [{"label": label, "score": random.random(size) / 2 + label / 4}]


def opinions(size):
    x, noise = np.random.default_rng(0).normal(size=(2, size))
    return [{"mos": np.tanh(x) + noise / 3, "prediction": x}]


JOBS = {
    "search of a million": lambda: (fm.evaluate_identification, faces(non_mated=0.3), {}),
    "all pairs of 100000": all_pairs_job,
    "classification of a million": lambda: (fm.evaluate_classification, rows(10**6), {}),
    "verification of a million": lambda: (fm.evaluate_verification, rows(10**6), {}),
    "6000 pairs in ten folds": lambda: (fm.evaluate_verification, rows(6000), {"n_folds": 10}),
    "proposals in 5000 videos": lambda: (
        fm.evaluate_proposals,
        populations.segments(np.random.default_rng(0), 5000),
        {},
    ),
    "quality of 10000": lambda: (fm.evaluate_quality, opinions(10_000), {}),
}


@pytest.mark.parametrize("job", JOBS)
def test_intervals(benchmark, job):
    task, inputs, options = JOBS[job]()
    task(*inputs, **options, bootstrap=8)  # compiles
    plain = min(best_time(lambda: task(*inputs, **options, bootstrap=0))[1] for _ in range(2))
    assert benchmark.pedantic(lambda: task(*inputs, **options, bootstrap=REPLICATES), rounds=2).replicates
    resampled = benchmark.stats["min"]
    ROWS.append([f"intervals, {job}", f"{plain:.3g} s", f"{resampled:.3g} s", f"{resampled / plain:.3g}×"])


@pytest.mark.parametrize(("population", "count", "selectors"), populations.SIMULATIONS)
def test_coverage(population, count, selectors):
    shares = populations.coverage(population, count, selectors, 500, 400)
    for key, share in shares.items():
        ROWS.append([f"coverage, {population.__name__.replace('_', ' ')}, `{key}`", f"{count:,}", f"{share:.1%}"])
    assert min(shares.values()) >= 0.92


def test_false_alarms():
    share = populations.false_alarms(500, 400)
    ROWS.append(["equal detectors, of which the second is found worse", "200", f"{share:.1%}"])
    assert share <= 0.07

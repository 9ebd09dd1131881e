"""Against ActivityNet's evaluation, rewritten in NumPy without its pandas."""

import functools
import json

import numpy as np
import pyarrow as pa
import pytest

import fastmetrics as fm
from bench.baselines import numpy_auc, numpy_map


@functools.lru_cache(1)
def job(per_video=100, videos=5000):
    random = np.random.default_rng(0)
    owner, actions = (
        np.sort(np.append(np.arange(videos), random.integers(videos, size=videos // 2))),
        random.integers(200, size=videos),
    )
    start, length = random.uniform(0, 100, len(owner)), random.uniform(5, 60, len(owner))
    truth = {"video": owner, "label": actions[owner], "start": start, "end": start + length}
    video = np.repeat(np.arange(videos), per_video)
    near = np.searchsorted(owner, video) + random.integers(np.bincount(owner)[video])
    shifts = random.normal(0, 0.4, (2, len(video)))
    label = np.where(random.random(len(video)) < 0.5, actions[video], random.integers(200, size=len(video)))
    start = start[near] + shifts[0] * length[near]
    score = random.random(len(video)) * np.exp(-np.abs(shifts).sum(axis=0))
    return truth, {
        "video": video,
        "label": label,
        "start": start,
        "end": start + length[near] * np.exp(shifts[1]),
        "score": score,
    }


TASKS = {"temporal": ("map", numpy_map), "proposals": ("auc", numpy_auc)}


@pytest.mark.parametrize("task", TASKS)
def test_tables(race, task):
    (key, peer), tables = TASKS[task], [pa.table(side) for side in job()]
    race(lambda: getattr(fm, f"evaluate_{task}")(*tables)[key], numpy=lambda: peer(*job()))


@pytest.mark.parametrize("task", TASKS)
def test_json(race, task, tmp_path):
    paths, (key, peer) = [tmp_path / "truth.json", tmp_path / "results.json"], TASKS[task]
    for path, side in zip(paths, job(), strict=True):
        videos = {}
        for row in pa.table(side).to_pylist():
            segment = {"segment": [row.pop("start"), row.pop("end")], "label": f"action {row.pop('label')}"}
            videos.setdefault(f"video {row.pop('video')}", []).append(segment | row)
        path.write_text(
            json.dumps(
                {"results": videos}
                if "score" in side
                else {"database": {v: {"annotations": own} for v, own in videos.items()}}
            )
        )

    def loaded(videos, codes):
        rows = [
            (
                codes.setdefault(video, len(codes)),
                codes.setdefault(row["label"], len(codes)),
                *row["segment"],
                row.get("score", 0),
            )
            for video, own in videos
            for row in own
        ]
        return dict(
            zip(["video", "label", "start", "end", "score"], map(np.array, zip(*rows, strict=True)), strict=True)
        )

    def theirs():
        (truth, results), codes = (json.loads(path.read_text()) for path in paths), {}
        return peer(
            loaded(((v, own["annotations"]) for v, own in truth["database"].items()), codes),
            loaded(results["results"].items(), codes),
        )

    race(lambda: getattr(fm, f"evaluate_{task}")(*paths)[key], numpy=theirs)


@pytest.mark.parametrize("task", TASKS)
def test_ten_times_the_predictions(race, task):
    """The ratio here is the larger job's time over the smaller's."""
    small, large, evaluate = job(), job(1000), getattr(fm, f"evaluate_{task}")
    race(lambda: evaluate(*small)["videos"], tenfold=lambda: evaluate(*large)["videos"])

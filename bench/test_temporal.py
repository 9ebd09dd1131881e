"""Against ActivityNet's evaluation, rewritten in NumPy without its pandas."""

import functools
import json

import msgspec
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


class Segment(msgspec.Struct, gc=False):
    segment: tuple[float, float]
    label: str
    score: float = 0.0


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
        rows = [row for own in videos.values() for row in own]
        start, end = np.array([row.segment for row in rows]).T
        return {
            "video": np.repeat(
                [codes.setdefault(name, len(codes)) for name in videos], list(map(len, videos.values()))
            ),
            "label": np.array([codes.setdefault(row.label, len(codes)) for row in rows]),
            "start": start,
            "end": end,
            "score": np.array([row.score for row in rows]),
        }

    def theirs():
        """With msgspec's typed decoding, as ours has."""
        kinds = dict[str, dict[str, dict[str, list[Segment]]]], dict[str, dict[str, list[Segment]]]
        truth, results = (
            msgspec.json.decode(path.read_bytes(), type=kind) for path, kind in zip(paths, kinds, strict=True)
        )
        codes = {}
        annotated = {name: own["annotations"] for name, own in truth["database"].items()}
        return peer(loaded(annotated, codes), loaded(results["results"], codes))

    race(lambda: getattr(fm, f"evaluate_{task}")(*paths)[key], numpy=theirs)


@pytest.mark.parametrize("task", TASKS)
def test_ten_times_the_predictions(cost, task):
    small, large, evaluate = job(), job(1000), getattr(fm, f"evaluate_{task}")
    cost(lambda: evaluate(*small), lambda: evaluate(*large))

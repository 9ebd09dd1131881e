"""Inside a training loop: 5,000 images with 100 boxes each, eight images to a batch."""

import contextlib
import functools
import io
import itertools
import json
from types import SimpleNamespace

import hotcoco
import numpy as np
import pycocotools.coco
import pycocotools.cocoeval
import pytest
import torch
import ultrafast_pycocotools
from torchmetrics.detection import MeanAveragePrecision

from bench.test_detection import write_job
from fastmetrics import compat
from tests.compat import loops

PYCOCOTOOLS = SimpleNamespace(COCO=pycocotools.coco.COCO, COCOeval=pycocotools.cocoeval.COCOeval)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The truth's path, and each image's results and objects as arrays."""
    write_job(folder := tmp_path_factory.mktemp("loop"), images=5000)

    def by_image(records, *keys):
        groups = itertools.groupby(records, lambda record: record["image_id"])
        lists = {image: list(own) for image, own in groups}
        return {image: {key: np.array([one[key] for one in own]) for key in keys} for image, own in lists.items()}

    results = by_image(json.loads((folder / "results.json").read_text()), "category_id", "bbox", "score")
    objects = by_image(json.loads((folder / "truth.json").read_text())["annotations"], "category_id", "bbox", "iscrowd")
    return str(folder / "truth.json"), results, objects


def detr_loop(module, job, steps):
    path, results, _ = job

    def batches():
        for images in itertools.batched(results, 8):
            rows = (
                (image, *row)
                for image in images
                for row in zip(*(own.tolist() for own in results[image].values()), strict=True)
            )
            yield images, [{"image_id": i, "category_id": c, "bbox": b, "score": s} for i, c, b, s in rows]

    with contextlib.redirect_stdout(io.StringIO()):
        return loops.in_batches(module, module.COCO(path), batches(), "bbox", loops.STEPS[steps]).stats[0]


@pytest.mark.parametrize("steps", loops.STEPS)
def test_loop_against_pycocotools(race, job, steps):
    race(
        functools.partial(detr_loop, compat, job, steps),
        pycocotools=functools.partial(detr_loop, PYCOCOTOOLS, job, steps),
    )


@pytest.mark.parametrize("steps", loops.STEPS)
def test_loop_against_other_drop_ins(race, job, steps):
    """Those that can run it."""
    peers = {}
    few = job[0], dict(itertools.islice(job[1].items(), 20)), None
    for module in (hotcoco, ultrafast_pycocotools):
        with contextlib.suppress(Exception):
            if detr_loop(module, few, steps) == pytest.approx(detr_loop(compat, few, steps)):
                peers[module.__name__] = functools.partial(detr_loop, module, job, steps)
    if not peers:
        pytest.skip("no other drop-in runs this loop")
    race(functools.partial(detr_loop, compat, job, steps), **peers)


def test_mean_average_precision(race, job):
    names = {"category_id": "labels", "bbox": "boxes", "score": "scores", "iscrowd": "iscrowd"}

    def tensors(arrays):
        return {
            names[key]: torch.tensor(own).float() if own.dtype == float else torch.tensor(own)
            for key, own in arrays.items()
        }

    pairs = [(tensors(job[1][image]), tensors(job[2][image])) for image in job[1]]

    def run(kind, **options):
        metric = kind(box_format="xywh", **options)
        for batch in itertools.batched(pairs, 8):
            metric.update(*map(list, zip(*batch, strict=True)))
        return metric.compute()["map"].item()

    peer = functools.partial(run, MeanAveragePrecision, backend="faster_coco_eval")
    race(functools.partial(run, compat.MeanAveragePrecision), torchmetrics=peer, tolerance=1e-6)

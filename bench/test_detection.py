"""Against hotcoco, ultrafast-pycocotools and vernier, from files to the summary."""

import functools
import json

import hotcoco
import msgspec
import numpy as np
import pyarrow.parquet as pq
import pytest
import ultrafast_pycocotools
import vernier
from distributed import Client, LocalCluster

import fastmetrics as fm
from bench.baselines import as_pycocotools
from bench.conftest import command
from fastmetrics.detection.convert import convert

JOBS = {
    "500000": {"images": 5000},
    "4000000": {"images": 40_000},
    "500000 short numbers": {"images": 5000, "digits": 2},
    "500000 shuffled": {"images": 5000, "shuffled": True},
    "1200 classes": {"images": 5000, "classes": 1200},
    "1000 objects per image": {"images": 300, "classes": 1, "objects": 1000, "boxes": 1000},
}


def write_job(folder, images, classes=80, objects=7, boxes=100, digits=None, shuffled=False):
    """A third of the boxes lie near an object. Unless rounded, numbers are float32 written in full."""
    random = np.random.default_rng(0)
    image_ids, shares = random.permutation(10 * images)[:images] + 1, 1 / np.arange(1, classes + 1)

    def scattered(each):
        sizes = np.exp(random.uniform(2.3, 5.7 if objects < 100 else 3.5, (images * each, 2)))
        labels = random.choice(classes, images * each, p=shares / shares.sum()) + 1
        return np.repeat(image_ids, each), labels, np.hstack([random.random(sizes.shape) * (640 - sizes), sizes])

    true_image, true_label, true_box = scattered(objects)
    image, label, box = scattered(boxes)
    near = np.flatnonzero(random.random(len(box)) < 1 / 3)
    target = near // boxes * objects + random.integers(objects, size=len(near))
    noise = random.normal(size=(len(near), 4)) * random.uniform(0.02, 0.5, (len(near), 1))
    label[near], box[near] = true_label[target], np.abs(true_box[target] + noise * np.tile(true_box[target, 2:], 2))
    score = random.beta(1, 6, len(box))
    score[near] **= 0.1 + np.abs(noise).mean(axis=1) * 3
    box, score = (box.round(digits), score.round(digits + 1)) if digits else (box.astype("f4"), score.astype("f4"))
    order = random.permutation(len(box)) if shuffled else np.lexsort([-score, np.arange(len(box)) // boxes])

    Result = msgspec.defstruct("Result", ["image_id", "category_id", "bbox", "score"], gc=False)
    results = list(map(Result, *(column[order].tolist() for column in (image, label, box, score))))
    (folder / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results), indent=0))
    annotations = [
        {"id": n, "image_id": i, "category_id": c, "bbox": b, "area": b[2] * b[3], "iscrowd": int(n % 100 == 0)}
        for n, (i, c, b) in enumerate(
            zip(true_image.tolist(), true_label.tolist(), true_box.round(2).tolist(), strict=True), 1
        )
    ]
    listed = [{"id": i, "width": 640, "height": 640, "file_name": f"{i:012}.jpg"} for i in image_ids.tolist()]
    named = [{"id": c + 1, "name": f"class {c}"} for c in range(classes)]
    (folder / "truth.json").write_text(
        json.dumps({"info": {}, "images": listed, "categories": named, "annotations": annotations})
    )
    convert(folder / "results.json", folder / "results.parquet")


@pytest.fixture(scope="module")
def job(request, tmp_path_factory):
    write_job(folder := tmp_path_factory.mktemp("boxes"), **JOBS[request.param])
    yield str(folder / "truth.json"), str(folder / "results.json"), str(folder / "results.parquet")
    for path in folder.iterdir():
        path.unlink()


def with_vernier(truth, results, iou_type):
    kind = getattr(vernier.instance, iou_type.capitalize())()
    with open(truth, "rb") as first, open(results, "rb") as second:
        return vernier.instance.Evaluator(iou=kind).evaluate(first.read(), second.read(), num_threads=2).stats[0]


def peers(truth, results, iou_type="bbox"):
    return {
        "hotcoco": lambda: as_pycocotools(hotcoco, truth, results, iou_type),
        "ultrafast": lambda: as_pycocotools(ultrafast_pycocotools, truth, results, iou_type),
        "vernier": lambda: with_vernier(truth, results, iou_type),
    }


@pytest.mark.parametrize("job", JOBS, indirect=True)
def test_json(race, job):
    race(lambda: fm.evaluate_detection(*job[:2])["map"], **peers(*job[:2]))


@pytest.mark.parametrize("job", list(JOBS)[:2], indirect=True)
def test_parquet_against_their_json(race, job):
    race(lambda: fm.evaluate_detection(job[0], job[2])["map"], **peers(*job[:2]))


@pytest.mark.parametrize("job", list(JOBS)[:2], indirect=True)
def test_whole_process(peak, job):
    assert peak(command("detection", *job[:2]))
    for name in ("hotcoco", "ultrafast_pycocotools"):
        load = f"e = COCOeval(c := COCO({job[0]!r}), c.loadRes({job[1]!r}), 'bbox')"
        peak(f"from {name} import COCO, COCOeval; {load}; e.evaluate(); e.accumulate(); e.summarize()", name)


@pytest.mark.parametrize("job", ["4000000"], indirect=True)
def test_boxes_on_two_dask_workers(cost, job):
    pq.write_table(pq.read_table(job[2]), job[2], row_group_size=250_000)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local,
        Client(local) as client,
    ):
        on_threads = functools.partial(fm.evaluate_detection, job[0], job[2])
        assert cost(on_threads, functools.partial(on_threads, cluster=client))["map"] == on_threads()["map"]


def test_100_million_streamed_in_2_gb(peak):
    script = """
import numpy as np, fastmetrics as fm
random = np.random.default_rng(0)
boxes, labels = random.uniform(5, 300, (700_000, 4)), random.zipf(1.5, 700_000) % 80
truth = {"image_id": np.arange(700_000) // 7, "category_id": labels, "bbox": boxes}
def batches():
    noise = random.normal(size=(250_000, 4)) * random.uniform(1, 150, (250_000, 1))
    for _ in range(400):
        near = random.integers(700_000, size=250_000)
        yield {name: column[near] for name, column in truth.items()} | {
            "bbox": np.abs(boxes[near] + noise), "score": random.random(250_000)}
print(fm.evaluate_detection(truth, batches(), box_format="xywh", memory="2GB", max_dets=1000)["predictions"])"""
    assert peak(script) == ["100000000"]

"""Oriented boxes, Open Images and WIDER FACE from their files, and mIoU."""

import contextlib
import io
import json

import hotcoco
import numpy as np
import polars as pl
import pytest
import scipy.io

import fastmetrics as fm
from bench.baselines import as_pycocotools
from bench.test_detection import write_job

pytestmark = pytest.mark.filterwarnings("ignore:hotcoco")


def test_oriented_boxes_500000(race, tmp_path):
    write_job(tmp_path, 5000)
    files = tmp_path / "truth.json", tmp_path / "results.json"
    truth, results = (json.loads(path.read_text()) for path in files)
    for record in (*truth["annotations"], *results):
        x, y, width, height = record["bbox"]
        record |= {"obb": [x + width / 2, y + height / 2, width, height, record["image_id"] % 7 / 5]}
    for path, content in zip(files, (truth, results), strict=True):
        path.write_text(json.dumps(content))
    race(
        lambda: fm.evaluate_detection(*files, iou_type="obb", angle="clockwise-radians")["map"],
        hotcoco=lambda: as_pycocotools(hotcoco, *map(str, files), "obb"),
    )


def test_open_images_2000000(race, tmp_path):
    """hotcoco lets a prediction take a second choice, so the figures are only near."""
    write_job(tmp_path, 20_000, classes=500)
    truth = pl.DataFrame(json.loads((tmp_path / "truth.json").read_text())["annotations"])
    sides = {
        "boxes.csv": (truth, "iscrowd", "IsGroupOf"),
        "found.csv": (pl.read_json(tmp_path / "results.json"), "score", "Score"),
    }
    x, y, width, height = (pl.col("bbox").list.get(place) / 1000 for place in range(4))
    corners = {"XMin": x, "XMax": x + width, "YMin": y, "YMax": y + height}
    names = {"ImageID": pl.format("i{}", "image_id"), "LabelName": pl.format("/m/{}", "category_id")}
    for file, (frame, old, new) in sides.items():
        frame.select(**names, **corners, **{new: pl.col(old)}).write_csv(tmp_path / file, float_precision=6)
    files = [str(tmp_path / file) for file in sides]

    def theirs():
        with contextlib.redirect_stdout(io.StringIO()):
            boxes = hotcoco.COCO.from_oid(files[0])
            evaluation = hotcoco.COCOeval(boxes, boxes.load_res_oid(files[1]), "bbox", oid_style=True)
            evaluation.run()
        return evaluation.stats[0]

    race(lambda: fm.evaluate_detection(*files, protocol="openimages")["map"], tolerance=0.01, hotcoco=theirs)


def write_wider_face(folder, images=3226, faces=12, boxes=124):
    """All in one event."""
    random = np.random.default_rng(0)
    truth = np.dstack([random.integers(900, size=(images, faces, 2)), random.integers(10, 90, (images, faces, 2))])
    names = [f"image_{number}" for number in range(images)]

    def cells(values):
        inner, outer = np.empty((len(values), 1), object), np.empty((1, 1), object)
        for row, value in enumerate(values):
            inner[row, 0] = value
        outer[0, 0] = inner
        return outer

    for name in ("truth", "found/event"):
        (folder / name).mkdir(parents=True)
    variables = {"event_list": np.array([["event"]], object), "file_list": cells(names), "face_bbx_list": cells(truth)}
    scipy.io.savemat(folder / "truth/wider_face_val.mat", variables)
    for setting, count in {"easy": 3, "medium": 6, "hard": faces}.items():
        scipy.io.savemat(
            folder / f"truth/wider_{setting}_val.mat", {"gt_list": cells([np.arange(1, count + 1)[:, None]] * images)}
        )
    for name, own in zip(names, truth, strict=True):
        found = np.abs(own[random.integers(faces, size=boxes)] + random.normal(0, 9, (boxes, 4)))
        rows = np.column_stack([found, np.sort(random.random(boxes))[::-1]])
        np.savetxt(folder / f"found/event/{name}.txt", rows, "%.3f", header=f"{name}\n{boxes}", comments="")


def test_wider_face_of_full_size(peak, benchmark, tmp_path):
    """Its reference is not a package, so docs/benchmarks.md says how that was timed."""
    write_wider_face(tmp_path)
    report = benchmark(fm.evaluate_detection, tmp_path / "truth", tmp_path / "found", protocol="widerface")
    assert 0 < report["map_hard"] < 1
    peak(
        f"import fastmetrics as fm; fm.evaluate_detection('{tmp_path}/truth', '{tmp_path}/found', protocol='widerface')"
    )


def test_miou_of_500_maps_of_1024_by_2048(race):
    random = np.random.default_rng(0)
    coarse = random.choice(np.array([*range(19), 255], np.uint8), (10, 64, 64))
    truth = coarse.repeat(16, axis=1).repeat(32, axis=2)
    prediction = np.roll(truth % 255 % 19, (3, 5), (1, 2))
    maps = [{"label": truth[[turn % 10]], "prediction": prediction[[turn % 10]]} for turn in range(10)] * 50

    def theirs():
        counts = sum(
            np.bincount((own["label"] * np.uint16(19) + own["prediction"]).ravel(), minlength=256 * 19) for own in maps
        )
        matrix = counts.reshape(256, 19)[:19]
        return np.mean(matrix.diagonal() / (matrix.sum(axis=0) + matrix.sum(axis=1) - matrix.diagonal()))

    race(lambda: fm.evaluate_classification(iter(maps), ignore=255)["iou_macro"], bincount=theirs)

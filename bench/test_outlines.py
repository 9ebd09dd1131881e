"""Masks, keypoints and the drop-in at COCO-val scale, against hotcoco, ultrafast-pycocotools and vernier."""

import json

import numpy as np
import pytest
from pycocotools import mask

import fastmetrics as fm
from bench.baselines import as_pycocotools
from bench.test_detection import peers, write_job
from fastmetrics import compat


def write_outlines(folder, iou_type):
    """5,000 images. Each box of the detection job gets a 24-sided polygon, or 17 keypoints."""
    write_job(folder, 5000, **({"classes": 1, "objects": 2, "boxes": 20} if iou_type == "keypoints" else {}))
    truth, results = (json.loads((folder / f"{name}.json").read_text()) for name in ("truth", "results"))
    random, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    for records in (truth["annotations"], results):
        boxes = np.array([record["bbox"] for record in records])[:, None]
        layout = (1 + np.c_[np.cos(angles), np.sin(angles)] * random.uniform(0.85, 1, (len(boxes), 24, 1))) / 2
        points = boxes[..., :2] + boxes[..., 2:] * layout
        if iou_type == "keypoints":
            shapes = np.dstack([points[:, :17], np.full((len(boxes), 17), 2)]).reshape(-1, 51).round(2).tolist()
            fields = [{"keypoints": own, "num_keypoints": 17} for own in shapes]
        elif records is results:
            rles = mask.frPyObjects(points.reshape(-1, 48).tolist(), 640, 640)
            fields = [{"segmentation": rle | {"counts": rle["counts"].decode()}} for rle in rles]
        else:
            fields = [{"segmentation": own} for own in points.reshape(-1, 1, 48).round(2).tolist()]
        for record, own in zip(records, fields, strict=True):
            record |= own
    for name, content in (("truth", truth), ("results", results)):
        (folder / f"{name}.json").write_text(json.dumps(content))


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
def test_outlines(race, tmp_path, iou_type):
    write_outlines(tmp_path, iou_type)
    files = str(tmp_path / "truth.json"), str(tmp_path / "results.json")
    race(lambda: fm.evaluate_detection(*files, iou_type=iou_type)["map"], **peers(*files, iou_type))


def test_boxes_through_the_drop_in(race, tmp_path):
    write_job(tmp_path, 5000)
    files = str(tmp_path / "truth.json"), str(tmp_path / "results.json")
    race(lambda: as_pycocotools(compat, *files, "bbox"), **peers(*files))

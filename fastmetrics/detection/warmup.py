"""Tiny jobs that between them call the task's kernels, for every usual shape."""

import json
import tempfile
from pathlib import Path

from fastmetrics.detection.evaluator import evaluate_detection


def warm_up() -> None:
    shapes = {"bbox": [0, 0, 9, 9], "segmentation": [[0, 0, 9, 0, 9, 9]], "keypoints": [1] * 51}
    records = [{"image_id": str(i), "category_id": 1, "score": i / 7} | shapes for i in range(300)]
    images = [{"id": record["image_id"], "width": 9, "height": 9} for record in records]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "boxes.json")
        path.write_text(json.dumps({"images": images, "annotations": records}))
        for iou_type in ("bbox", "segm", "keypoints"):
            evaluate_detection(path, path, iou_type=iou_type, progress=False)
        evaluate_detection(path, path, protocol="voc10", progress=False)

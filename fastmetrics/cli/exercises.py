"""Tiny jobs that between them call the kernels of each task, for every usual type."""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np

import fastmetrics as fm


def _identification() -> None:
    random = np.random.default_rng(0)
    for kinds in itertools.product([np.float16, np.float64], repeat=2):
        # Equal rows defeat the int8 screen, which brings in the float32 one.
        gallery = {"identity": np.arange(2000), "embedding": np.ones((2000, 8), kinds[0])}
        probes = {"identity": np.arange(600), "embedding": random.normal(size=(600, 8)).astype(kinds[1])}
        fm.evaluate_identification(gallery, probes, threads=1, progress=False)


def _face_pairs() -> None:
    for kind in (np.float32, np.float64):
        rows = np.arange(300)
        faces = {"id": rows, "identity": rows // 3, "embedding": np.random.default_rng(0).random((300, 8), kind)}
        fm.evaluate_all_pairs(faces, progress=False)
        fm.evaluate_retrieval(faces, faces, exclude_self=True, progress=False)
        fm.evaluate_verification({"left": rows, "right": rows ^ 1}, embeddings=faces, n_folds=2, progress=False)
        fm.nearest(faces, faces, progress=False)
        fm.tar_at_far(rows % 2, rows.astype(kind), 0.1)


def _classification() -> None:
    labels = np.arange(600) % 2
    for kind in (np.float32, np.float64):
        scores = np.random.default_rng(0).random((600, 2)).astype(kind)
        rows = {"label": labels, "score": scores[:, 0], "weight": labels + 1, "site": labels, "other": scores[:, 1]}
        for options in ({"versus": "other"}, {"weight": "weight", "by": "site"}):
            fm.evaluate_classification(rows, progress=False, **options)  # type: ignore[arg-type]
        fm.evaluate_classification({"label": labels, "score": scores}, progress=False)


def _detection() -> None:
    shapes = {"bbox": [0, 0, 9, 9], "segmentation": [[0, 0, 9, 0, 9, 9]], "keypoints": [1] * 51}
    boxes = [{"image_id": str(i), "category_id": 1, "score": i / 7} | shapes for i in range(300)]
    images = [{"id": box["image_id"], "width": 9, "height": 9} for box in boxes]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "boxes.json")).write_text(json.dumps({"images": images, "annotations": boxes}))
        for iou_type in ("bbox", "segm", "keypoints"):
            fm.evaluate_detection(path, path, iou_type=iou_type, progress=False)
        fm.evaluate_detection(path, path, protocol="voc10", progress=False)


def _temporal() -> None:
    rows = np.arange(300)
    segments = {"video": rows % 7, "label": rows % 3, "start": rows, "end": rows + 2, "score": rows / 300}
    fm.evaluate_temporal(segments, segments, progress=False)
    fm.evaluate_temporal(segments, segments, protocol="thumos14", progress=False)
    fm.evaluate_proposals(segments, segments, progress=False)


def _quality() -> None:
    for values in (np.arange(20_000.0), np.arange(20_000.0) % 7):
        fm.evaluate_quality({"mos": values, "prediction": values}, mapping="none", progress=False)


def _text() -> None:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "rows.csv")).write_text("label,score\n" + "true,0.75\nfalse,0.25\n" * 100_000)
        fm.evaluate_classification(path, progress=False)


EXERCISES = {
    "identification": _identification,
    "face pairs": _face_pairs,
    "classification": _classification,
    "detection": _detection,
    "temporal": _temporal,
    "quality": _quality,
    "text files": _text,
}

"""Calls as users write them, for mypy alone. Each `type: ignore` marks one that it must reject."""

from pathlib import Path
from typing import assert_type

import numpy as np
from numpy.typing import NDArray

import fastmetrics as fm

path = Path("data")
assert_type(fm.evaluate_identification(path, "probes", rank=1, far=1e-3, by="site", memory="2GB"), fm.Report)
fm.evaluate_identification(path, path, rank=[1, 5], far=np.logspace(-3, -1, 3), unlabelled=-1, checkpoint=path)
fm.evaluate_verification(path, threshold=0.5, grid="0:4:0.01", columns="label,score", shard="3/8", save_state=path)
fm.evaluate_all_pairs(path, far=(0, 1e-6), embedding="e*", device="cuda", temp_dir=path)
fm.evaluate_retrieval(path, path, rank=range(1, 6), camera=("cam", "camid"))
fm.evaluate_classification(path, classes=["cat", "dog"], top_k=5, at_fpr=0.01, positive=True)
fm.evaluate_detection(path, path, box_format="xywh", iou=0.5, max_dets=300, names=path, area_ranges={"tiny": (0, 256)})
fm.evaluate_detection(path, path, box_format=["xyxy", "yolo"], protocol="voc07", iou_type="segm", names=[path, "b"])
fm.evaluate_temporal(path, path, iou=[0.3, 0.5], exclude="video_1")
fm.evaluate_proposals(path, path, max_proposals=100)
fm.evaluate_quality(path, prediction=["psnr", "ssim"], mapping="linear")
fm.nearest(path, path, k=3)

evaluator = fm.IdentificationEvaluator(path, rank=1)
assert_type(evaluator.update(path).add_distractors(path).merge(evaluator), fm.IdentificationEvaluator)
assert_type(evaluator.options.rank, tuple[int, ...])
assert_type(fm.load_state(path).compute()["rank@1"], float)
assert_type(fm.DetectionEvaluator(path).arrays().precision, NDArray[np.float64])

assert_type(fm.roc_auc([0, 1], [0.1, 0.2]), float)
assert_type(fm.average_precision([0, 1], np.eye(2), average=None), NDArray[np.float64])
assert_type(fm.roc_curve([0, 1], [0.1, 0.2]).fpr, NDArray[np.float64])
assert_type(fm.tar_at_far([0, 1], [0.1, 0.2], 0.1), float)
assert_type(fm.tar_at_far([0, 1], [0.1, 0.2], [0.1], far_rule="nearest"), NDArray[np.float64])
assert_type(fm.box_iou([[0, 0, 1, 1]], [[0, 0, 1, 1]], box_format="xywh"), NDArray[np.float64])

fm.evaluate_identification(path, path, rnak=1)  # type: ignore[call-arg]
fm.evaluate_identification(path, path, rank="one")  # type: ignore[arg-type]
fm.evaluate_detection(path, path, box_format="corners")  # type: ignore[arg-type]

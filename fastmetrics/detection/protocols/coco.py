"""COCO, bit for bit as pycocotools computes it."""

import numpy as np

from fastmetrics.detection.protocols import Protocol
from fastmetrics.matching.rules import Rules

PROTOCOL = Protocol(
    family="COCO",
    rules=Rules(
        matching="best free",
        thresholds=np.linspace(0.5, 0.95, 10),  # not the decimals: pycocotools's ninth is 0.8999999999999999
        strict=False,
        ap="grid",
        recalls=np.linspace(0, 1, 101),
        epsilon=2.0**-52,
        ties="item",
        caps=np.array([1, 10, 100]),
    ),
    ignored_flags=("iscrowd",),
    has_crowds=True,
    has_area_ranges=True,
    highest_threshold=1 - 1e-10,  # so that an exact box is forgiven its rounding
)

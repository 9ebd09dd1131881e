"""PASCAL VOC up to 2009: AP is the envelope's mean at 11 recalls."""

import numpy as np

from fastmetrics.detection.protocols import Protocol
from fastmetrics.matching.rules import NO_CAP, Rules

PROTOCOL = Protocol(
    family="VOC",
    rules=Rules(
        matching="best overall",
        thresholds=np.array([0.5]),
        strict=False,
        ap="grid",
        recalls=np.arange(11) / 10,
        epsilon=0.0,
        ties="input",
        caps=np.array([NO_CAP]),
    ),
    ignored_flags=("iscrowd", "difficult"),
    inclusive_corners=True,
    refused_shapes=("segm", "keypoints"),
)

"""DOTA: VOC's matching of oriented boxes, where an overlap must exceed the threshold."""

import dataclasses

import numpy as np

from fastmetrics.detection.protocols import voc07

_RECALLS = np.arange(0, 1.1, 0.1)  # not the decimals: the devkit's fourth is 0.30000000000000004

PROTOCOL = dataclasses.replace(
    voc07.PROTOCOL,
    family="DOTA",
    rules=voc07.PROTOCOL.rules._replace(strict=True, recalls=_RECALLS),
    inclusive_corners=False,
    usual_shape="obb",
)

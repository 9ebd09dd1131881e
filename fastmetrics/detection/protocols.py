"""The rules of each detection protocol."""

import numpy as np

from fastmetrics.detection.options import DetectionOptions
from fastmetrics.matching.rules import NO_CAP, Rules

_COCO = Rules(
    matching="best free",
    thresholds=np.linspace(0.5, 0.95, 10),  # not the decimals: pycocotools's ninth is 0.8999999999999999
    strict=False,
    ap="grid",
    recalls=np.linspace(0, 1, 101),
    epsilon=2.0**-52,
    ties="item",
    caps=np.array([1, 10, 100]),
)
_VOC = _COCO._replace(
    matching="best overall", thresholds=np.array([0.5]), epsilon=0.0, ties="input", caps=np.array([NO_CAP])
)

PROTOCOLS = {
    "coco": _COCO,
    "lvis": _COCO._replace(caps=np.array([NO_CAP]), item_cap=300),
    "voc07": _VOC._replace(recalls=np.arange(11) / 10),
    "voc10": _VOC._replace(ap="area"),
}


def rules_of(options: DetectionOptions) -> Rules:
    rules = PROTOCOLS[options.protocol]._replace(strict=options.strict)
    if options.iou_type == "keypoints":
        rules = rules._replace(caps=np.array([20]))
    if options.iou:
        # pycocotools forgives an exact box its rounding.
        rules = rules._replace(thresholds=np.minimum(options.iou, 1 if options.is_voc or options.strict else 1 - 1e-10))
    if options.max_dets:
        lvis = options.protocol == "lvis"
        rules = (
            rules._replace(item_cap=options.max_dets[0]) if lvis else rules._replace(caps=np.array(options.max_dets))
        )
    return rules

"""COCO's own rules on a federated set, which is faster-coco-eval's `lvis_style`.

Unlike LVIS, it keeps shapes without area, and honours `iscrowd` and not `ignore`.
"""

import dataclasses

from fastmetrics.detection.protocols import coco, lvis

PROTOCOL = dataclasses.replace(
    lvis.PROTOCOL,
    rules=coco.PROTOCOL.rules,
    ignored_flags=coco.PROTOCOL.ignored_flags,
    has_crowds=True,
    kept_objects=coco.PROTOCOL.kept_objects,
    evaluated=lambda truth, rows, cells, areas: lvis.are_judged(truth, rows, cells),
)

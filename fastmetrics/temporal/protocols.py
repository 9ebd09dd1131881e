"""The rules of each temporal protocol."""

import numpy as np

from fastmetrics.matching.rules import NO_CAP, Rules
from fastmetrics.temporal.options import SegmentOptions, TemporalOptions

_ACTIVITYNET = Rules(
    matching="best free",
    thresholds=np.arange(50, 100, 5) / 100,
    strict=False,
    ap="area",
    recalls=np.arange(101) / 100,
    epsilon=0.0,
    ties="input",
    caps=np.array([NO_CAP]),
)
_THUMOS14 = _ACTIVITYNET._replace(
    matching="objects choose", thresholds=np.arange(3, 8) / 10, strict=True, ap="hits", ties="item"
)
_PROTOCOLS = {"activitynet": _ACTIVITYNET, "thumos14": _THUMOS14}


def rules_of(options: SegmentOptions) -> Rules:
    """Proposals have ActivityNet's."""
    rules = _PROTOCOLS[options.protocol] if isinstance(options, TemporalOptions) else _ACTIVITYNET
    return rules._replace(thresholds=np.array(options.iou)) if options.iou else rules

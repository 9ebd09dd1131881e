"""Other libraries' interfaces over the fastmetrics engine. docs/moving.md has the recipes and the differences."""

import importlib
from typing import TYPE_CHECKING, Any

from fastmetrics.compat import mask
from fastmetrics.compat.coco import COCO
from fastmetrics.compat.cocoeval import COCOeval
from fastmetrics.compat.ranks import gather
from fastmetrics.compat.scoring import scorer
from fastmetrics.compat.standing_in import install
from fastmetrics.compat.training import CocoEvaluator

__all__ = ["COCO", "COCOeval", "CocoEvaluator", "gather", "install", "mask", "scorer"]

_NEED_TORCHMETRICS = {"MeanAveragePrecision": "mean_ap", "Metric": "metric"}

if TYPE_CHECKING:
    from fastmetrics.compat.mean_ap import MeanAveragePrecision as MeanAveragePrecision
    from fastmetrics.compat.metric import Metric as Metric
else:

    def __getattr__(name: str) -> Any:
        if name not in _NEED_TORCHMETRICS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_NEED_TORCHMETRICS[name]}"), name)

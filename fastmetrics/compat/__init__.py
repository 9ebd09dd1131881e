"""pycocotools's `COCO`, `COCOeval` and `mask` over the fastmetrics engine. docs/moving.md lists the differences."""

import importlib.machinery
import sys

from fastmetrics.compat import coco, cocoeval, mask
from fastmetrics.compat.coco import COCO
from fastmetrics.compat.cocoeval import COCOeval
from fastmetrics.compat.training import CocoEvaluator

__all__ = ["COCO", "COCOeval", "CocoEvaluator", "install", "mask"]


def install() -> None:
    """Answer to `import pycocotools` from now on. Call it before anything imports that name."""
    package = type(sys)("pycocotools")
    spec = importlib.machinery.ModuleSpec("pycocotools", None, is_package=True)
    vars(package).update(__spec__=spec, __path__=[], __version__="2.0.11", coco=coco, cocoeval=cocoeval, mask=mask)
    modules = {f"pycocotools.{name}": vars(package)[name] for name in ("coco", "cocoeval", "mask")}
    sys.modules.update(modules, pycocotools=package)

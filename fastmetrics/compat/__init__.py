"""pycocotools's `COCO`, `COCOeval` and `mask` over the fastmetrics engine. docs/moving.md lists the differences."""

import importlib.machinery
import sys
import types

from fastmetrics.compat import coco, cocoeval, mask
from fastmetrics.compat.coco import COCO
from fastmetrics.compat.cocoeval import COCOeval
from fastmetrics.compat.training import CocoEvaluator

__all__ = ["COCO", "COCOeval", "CocoEvaluator", "install", "mask"]


def install() -> None:
    """Answer to `import pycocotools` from now on. Call it before anything imports that name."""
    modules = {"coco": coco, "cocoeval": cocoeval, "mask": mask}
    package = types.ModuleType("pycocotools")
    spec = importlib.machinery.ModuleSpec("pycocotools", None, is_package=True)
    vars(package).update(modules, __spec__=spec, __path__=[], __version__="2.0.11")
    sys.modules["pycocotools"] = package
    for name, module in modules.items():
        sys.modules[f"pycocotools.{name}"] = module

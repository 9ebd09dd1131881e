"""Answering to the names of other packages."""

import importlib
import importlib.machinery
import importlib.metadata
import sys
import types
from collections.abc import Iterator
from typing import Any

from fastmetrics.compat import coco, cocoeval, faster, lvis, mask

_VERSIONS = {"pycocotools": "2.0.11", "faster_coco_eval": "1.8.1", "lvis": "0.5.3"}  # that it is tested against


def install() -> None:
    """Answer to `pycocotools`, `faster_coco_eval` and `lvis` from now on. Call it before anything imports those."""
    evaluations = {"COCO": coco.COCO, "COCOeval_faster": faster.COCOeval_faster}
    lvis_names = {name: getattr(lvis, name) for name in ("LVIS", "LVISEval", "LVISResults")}
    modules = {
        "pycocotools": _package(),
        "pycocotools.coco": coco,
        "pycocotools.cocoeval": cocoeval,
        "pycocotools.mask": mask,
        "faster_coco_eval": _package(**evaluations, init_as_pycocotools=lambda: None),
        "faster_coco_eval.coco": coco,
        "faster_coco_eval.cocoeval": faster,
        "faster_coco_eval.mask": mask,
        "faster_coco_eval.core": _package(**evaluations),
        "faster_coco_eval.core.coco": coco,
        "faster_coco_eval.core.cocoeval": faster,
        "faster_coco_eval.core.faster_eval_api": faster,
        "faster_coco_eval.core.mask": mask,
        "faster_coco_eval.utils": _package(),
        "faster_coco_eval.utils.pytorch": _package(
            FasterCocoEvaluator=faster.FasterCocoEvaluator, __getattr__=_dataset
        ),
        "lvis": _package(**lvis_names),
        **dict.fromkeys(["lvis.lvis", "lvis.eval", "lvis.results"], lvis),
    }
    for name, module in modules.items():
        if module.__spec__ is None:
            spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
            vars(module).update(__name__=name, __spec__=spec, __version__=_VERSIONS[name.partition(".")[0]])
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    sys.modules.update(modules)
    if _Requirements not in sys.meta_path:
        sys.meta_path.append(_Requirements)


def _package(**names: Any) -> types.ModuleType:
    package = types.ModuleType("")
    vars(package).update(names, __path__=[])
    return package


def _dataset(name: str) -> Any:
    """torchvision's class reads its annotations through `pycocotools`. It is imported only when it is asked for."""
    if name != "FasterCocoDetection":
        raise AttributeError(name)
    return importlib.import_module("torchvision.datasets").CocoDetection


class _Requirements(importlib.metadata.Distribution):
    """Says that a package is installed. Ultralytics looks there, and would otherwise download it."""

    def __init__(self, name: str) -> None:
        self._name = name

    @staticmethod
    def find_spec(*_: Any) -> None:
        return None

    @classmethod
    def find_distributions(cls, context: Any) -> Iterator["_Requirements"]:
        name = (context.name or "").lower().replace("-", "_")
        if name in _VERSIONS:
            yield cls(name)

    def read_text(self, filename: str) -> str | None:
        return f"Name: {self._name}\nVersion: {_VERSIONS[self._name]}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return path

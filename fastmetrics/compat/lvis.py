"""The `lvis` package, as detectron2 and MMDetection call it."""

import os
from typing import Any

import numpy as np

from fastmetrics.compat.coco import COCO
from fastmetrics.compat.cocoeval import COCOeval
from fastmetrics.compat.params import Params
from fastmetrics.compat.summary import Line
from fastmetrics.detection.protocols.lvis import FREQUENCIES
from fastmetrics.matching.rules import NO_CAP

_SIZES = "small", "medium", "large"
_CAMEL_CASE = {
    "img_ids": "imgIds",
    "cat_ids": "catIds",
    "iou_thrs": "iouThrs",
    "rec_thrs": "recThrs",
    "area_rng": "areaRng",
    "area_rng_lbl": "areaRngLbl",
    "use_cats": "useCats",
    "iou_type": "iouType",
}

LVIS = COCO


def classes_by_frequency(truth: COCO, params: Params) -> dict[str, list[int]]:
    """For r, c and f, the places of such classes."""
    frequencies = [truth.cats.get(class_id, {}).get("frequency") for class_id in params.classes]
    return {letter: [place for place, own in enumerate(frequencies) if own == letter] for letter in FREQUENCIES}


class LVISResults(COCO):
    def __init__(self, lvis_gt: Any, results: Any, max_dets: int = 300) -> None:
        """Each image keeps its best `max_dets` results; with −1, all."""
        vars(self).update(vars(_truth(lvis_gt).loadRes(results)))
        self.max_dets = max_dets


def _truth(given: Any) -> COCO:
    return COCO(given) if isinstance(given, str | os.PathLike) else given


class _Params:
    """`Params` under the names of `lvis`. As there, pycocotools's own names have no effect."""

    def __init__(self, params: Params) -> None:
        vars(self).update(_params=params, max_dets=300, img_count_lbl=list(FREQUENCIES))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._params, _CAMEL_CASE[name]) if name in _CAMEL_CASE else object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _CAMEL_CASE:
            setattr(self._params, _CAMEL_CASE[name], value)
        else:
            vars(self)[name] = value


class _Federated(COCOeval):
    _protocol = "lvis"

    def _caps(self) -> dict[str, Any]:
        cap = getattr(self.cocoDt, "max_dets", 300)
        return {"item_cap": cap if cap >= 0 else NO_CAP}


class LVISEval:
    def __init__(self, lvis_gt: Any, lvis_dt: Any, iou_type: str = "segm") -> None:
        self.lvis_gt = _truth(lvis_gt)
        self.lvis_dt = lvis_dt if isinstance(lvis_dt, LVISResults) else LVISResults(self.lvis_gt, lvis_dt)
        self._evaluation = _Federated(self.lvis_gt, self.lvis_dt, iou_type)
        self._evaluation.params.maxDets = [NO_CAP]
        self.params = _Params(self._evaluation.params)
        self.eval: dict[str, Any] = {}
        self.results: dict[str, float] = {}

    def evaluate(self) -> None:
        self._evaluation.evaluate()

    def accumulate(self) -> None:
        self._evaluation.accumulate()
        found = self._evaluation.eval
        self.eval = {name: np.squeeze(found[name], -1) for name in ("precision", "recall")}
        self.eval |= {"params": self.params, "counts": found["counts"][:-1], "date": found["date"]}

    def summarize(self) -> None:
        if not self.eval:
            raise RuntimeError("Please run accumulate() first.")
        found, params = self._evaluation.eval, self._evaluation.params
        self.results = {name: line.mean(found, params) for name, line in self._lines().items()}

    def _lines(self) -> dict[str, Line]:
        groups = classes_by_frequency(self.lvis_gt, self._evaluation.params)
        ap, ar, cap = Line("precision", NO_CAP), Line("recall", NO_CAP), self.params.max_dets
        return {
            "AP": ap,
            "AP50": ap._replace(iou=0.5),
            "AP75": ap._replace(iou=0.75),
            **{f"AP{size[0]}": ap._replace(area=size) for size in _SIZES},
            **{f"AP{letter}": ap._replace(classes=places) for letter, places in groups.items()},
            f"AR@{cap}": ar,
            **{f"AR{size[0]}@{cap}": ar._replace(area=size) for size in _SIZES},
        }

    def run(self) -> None:
        self.evaluate()
        self.accumulate()
        self.summarize()

    def print_results(self) -> None:
        for name, line in self._lines().items() if self.results else ():
            shown = line._replace(cap=self.params.max_dets, area=line.area if line.area == "all" else line.area[0])
            group = "all" if line.classes is None else name[-1]
            print(shown.text(self.results[name], self._evaluation.params, f"catIds={group:>3}"))

    def get_results(self) -> dict[str, float]:
        return self.results

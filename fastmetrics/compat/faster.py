"""The `faster_coco_eval` package, as Ultralytics, D-FINE, RT-DETR, RF-DETR and torchmetrics call it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastmetrics.compat.coco import COCO
from fastmetrics.compat.cocoeval import COCOeval as _COCOeval
from fastmetrics.compat.lvis import classes_by_frequency
from fastmetrics.compat.summary import Line, coco_lines
from fastmetrics.compat.training import CocoEvaluator

type Ranges = Mapping[str, Sequence[float]] | None
type _NamedLines = list[tuple[str, Line | None]]

_LOG = logging.getLogger("faster_coco_eval")
_KEYPOINT_NAMES = [f"{kind}_{part}" for kind in ("AP", "AR") for part in ("all", "50", "75", "medium", "large")]


class COCOeval_faster(_COCOeval):
    def __init__(
        self,
        cocoGt: COCO | None = None,
        cocoDt: COCO | None = None,
        iouType: str = "segm",
        ranges: Ranges = None,
        print_function: Callable[[str], object] = _LOG.info,
        extra_calc: bool = False,
        kpt_oks_sigmas: Sequence[float] | None = None,
        lvis_style: bool = False,
        separate_eval: bool = False,
    ) -> None:
        """`separate_eval` changes no result."""
        if extra_calc:
            raise NotImplementedError("extra_calc is not offered. Use fastmetrics.evaluate_detection(errors=True).")
        super().__init__(cocoGt, cocoDt, iouType)
        self.print_function = print_function
        self.lvis_style = lvis_style and iouType != "keypoints"
        self._protocol = "federated" if self.lvis_style else "coco"
        if kpt_oks_sigmas is not None:
            self.params.kpt_oks_sigmas = np.array(kpt_oks_sigmas)
        if iouType == "keypoints" and cocoGt is not None:
            self.params.catIds = sorted(cocoGt.catToImgs)
        elif ranges is not None:
            self.params.areaRng[1:] = map(list, ranges.values())
            self.params.areaRngLbl[1:] = ranges

    @property
    def _evalImgs_cpp(self) -> Any:
        return self.evalImgs

    @_evalImgs_cpp.setter
    def _evalImgs_cpp(self, entries: Any) -> None:
        self.evalImgs = entries

    def summarize(self) -> None:
        if not self.eval:
            raise RuntimeError("Please run accumulate() first")
        lines, extras = self._lines()
        named = lines + extras
        self.all_stats = np.array([line.mean(self.eval, self.params) if line else 0.0 for _, line in named])
        self.stats = self.all_stats[: len(lines)]
        self.stats_as_dict = dict(zip([name for name, _ in named], self.all_stats.tolist(), strict=True))
        for (name, line), mean in zip(named, self.all_stats, strict=True):
            if line:
                remark = "" if line.classes is None else f"catIds={name[-1]:>3}"
                self.print_function(line.text(mean, self.params, remark))

    def _lines(self) -> tuple[_NamedLines, _NamedLines]:
        """Those of `stats`, and those that only `all_stats` has."""
        params = self.params
        if params.iouType == "keypoints":
            return list(zip(_KEYPOINT_NAMES, coco_lines(params), strict=True)), []
        caps, sizes = params.maxDets, params.areaRngLbl[1:]
        ap, ar = Line("precision", caps[-1]), Line("recall", caps[-1])
        cap_names = [f"AR_{cap}" for cap in caps]
        if self.lvis_style or caps == [1, 10, 100]:
            cap_names[:3] = "AR_all", "AR_second", "AR_third"
        lines: _NamedLines = [("AP_all", ap), ("AP_50", ap._replace(iou=0.5)), ("AP_75", ap._replace(iou=0.75))]
        lines += [(f"AP_{size}", ap._replace(area=size)) for size in sizes]
        lines += [(name, ar._replace(cap=caps[i]) if i < len(caps) else None) for i, name in enumerate(cap_names)]
        lines += [(f"AR_{size}", ar._replace(area=size)) for size in sizes]
        extras: _NamedLines = [("AR_50", ar._replace(iou=0.5)), ("AR_75", ar._replace(iou=0.75))]
        if self.lvis_style and self.cocoGt is not None:
            groups = classes_by_frequency(self.cocoGt, params)
            extras += [(f"AP{letter}", ap._replace(classes=places)) for letter, places in groups.items()]
        return lines, extras

    def run(self) -> None:
        self.evaluate()
        self.accumulate()
        self.summarize()


class COCOeval(COCOeval_faster):
    def __init__(self, *args: Any, print_function: Callable[[str], object] = print, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self.print_function = print_function


class FasterCocoEvaluator(CocoEvaluator):
    def __init__(
        self, coco_gt: COCO, iou_types: Sequence[str], lvis_style: bool = False, ranges: Ranges = None
    ) -> None:
        self.lvis_style = lvis_style
        self.ranges = ranges
        super().__init__(coco_gt, iou_types)

    def _evaluation(self, iou_type: str) -> COCOeval:
        return COCOeval(self.coco_gt, iouType=iou_type, ranges=self.ranges, lvis_style=self.lvis_style)

    def cleanup(self) -> None:
        CocoEvaluator.__init__(self, self.coco_gt, self.iou_types)

    @property
    def stats_as_dict(self) -> dict[str, Any]:
        return {iou_type: getattr(own, "stats_as_dict", []) for iou_type, own in self.coco_eval.items()}

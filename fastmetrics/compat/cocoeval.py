"""`pycocotools.cocoeval`."""

import copy
from datetime import datetime
from typing import Any, NoReturn

import numpy as np

from fastmetrics.compat.coco import COCO
from fastmetrics.core.errors import InputError
from fastmetrics.core.options import key_text
from fastmetrics.detection.evaluator import DetectionEvaluator
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import rules_of


class Params:
    imgIds: list[Any]
    catIds: list[Any]

    def __init__(self, iouType: Any = "segm", truth: COCO | None = None) -> None:
        options = DetectionOptions(iou_type=iouType)
        rules, self._truth, self.iouType, self.useCats = rules_of(options), truth, iouType, 1
        self.iouThrs, self.recThrs, self.maxDets = rules.thresholds.copy(), rules.recalls.copy(), rules.caps.tolist()
        self.areaRng, self.areaRngLbl = [[0, 1e10], *map(list, options.sizes.values())], ["all", *options.sizes]
        self.kpt_oks_sigmas = np.array(options.keypoint_sigmas)

    def __getattr__(self, name: str) -> Any:
        if name in ("imgIds", "catIds"):  # found only when asked for, since that parses the truth
            setattr(
                self, name, sorted(getattr(self._truth, f"get{name[0].upper()}{name[1:]}")()) if self._truth else []
            )
        return object.__getattribute__(self, name)


class _Chosen:
    """The ids in `params`. One that differs from them only in being text or a number is an error."""

    def __init__(self, ids: list[Any], what: str) -> None:
        self._ids, self._by_text, self._what = set(ids), {key_text(own): own for own in ids}, what
        self._others: set[Any] = set()

    def __contains__(self, given: Any) -> bool:
        if given in self._ids or given in self._others:
            return given in self._ids
        if (chosen := self._by_text.get(key_text(given))) is not None:
            raise InputError(f"The {self._what} id {given!r} is {chosen!r} in `params`. Store all ids as one type.")
        self._others.add(given)
        return False


class COCOeval:
    def __init__(self, cocoGt: COCO | None = None, cocoDt: COCO | None = None, iouType: str = "segm") -> None:
        self.cocoGt, self.cocoDt, self.params = cocoGt, cocoDt, Params(iouType, cocoGt)
        self.eval: dict[str, Any] = {}
        self.stats: Any = []
        self._engine: DetectionEvaluator | None = None

    def _unsupported(self, *_: Any) -> NoReturn:
        raise NotImplementedError(
            "Per-image results are not kept. In a training loop use fastmetrics.compat.CocoEvaluator; "
            "for overlaps use mask.iou; to see the failures use evaluate_detection(errors=True)."
        )

    evalImgs = ious = property(_unsupported, _unsupported)
    computeIoU = computeOks = evaluateImg = _unsupported

    def evaluate(self) -> None:
        p, chosen = self.params, vars(self.params)
        if self.cocoGt is None or self.cocoDt is None:
            raise ValueError("COCOeval needs cocoGt and cocoDt.")
        if p.areaRng[0][0] != 0 or p.areaRng[0][1] < 1e10:
            raise NotImplementedError("The first of areaRng must be [0, 1e10]. Put other ranges after it.")
        chosen |= {
            name: sorted(set(np.asarray(chosen[name]).tolist())) for name in ("imgIds", "catIds") if name in chosen
        }
        p.maxDets = sorted(p.maxDets)
        truth, results = (side.unparsed() or side.dataset for side in (self.cocoGt, self.cocoDt))
        if (
            not p.useCats
            or ("imgIds" in chosen and set(p.imgIds) != set(self.cocoGt.imgs))
            or self.cocoGt.unparsed() is None
        ):
            truth, results = self._narrowed(self.cocoGt.dataset, self.cocoDt, results)
        self._engine = self._new_engine(truth, areas=isinstance(results, dict)).update(results)
        self._paramsEval = copy.copy(p)

    def _narrowed(self, truth: dict[str, Any], found: COCO, results: Any) -> tuple[Any, Any]:
        """Only the chosen images and classes. Without `useCats`, all classes are one, in the order of their ids."""
        p = self.params
        images, classes = _Chosen(p.imgIds, "image"), _Chosen(p.catIds, "category")

        def kept(dataset: dict[str, Any]) -> list[Any]:
            own = [a for a in dataset.get("annotations", []) if a["image_id"] in images and a["category_id"] in classes]
            return own if p.useCats else [a | {"category_id": -1} for a in sorted(own, key=lambda a: a["category_id"])]

        listed = [image for image in truth["images"] if image["id"] in images]
        declared = [{"id": own} for own in (p.catIds if p.useCats else [-1])]
        whole = p.useCats and len(listed) == len(truth["images"]) and not isinstance(results, dict)
        narrowed = {"images": listed, "categories": declared, "annotations": kept(truth)}
        return narrowed, results if whole else {"annotations": kept(found.dataset)}

    def _new_engine(self, truth: Any, *, areas: bool = False, **options: Any) -> DetectionEvaluator:
        p = self.params
        engine = DetectionEvaluator(
            truth,
            iou_type=p.iouType,
            iou=list(p.iouThrs),
            max_dets=p.maxDets,
            area_ranges={f"range{i}": ends for i, ends in enumerate(p.areaRng[1:])},
            sigmas=np.asarray(p.kpt_oks_sigmas).tolist() if p.iouType == "keypoints" else None,
            prediction_area="area" if areas else None,
            allow_unknown_classes=True,
            match_images="id",
            match_classes="id",
            progress=False,
            **options,
        )
        if p.recThrs[0] != 0 or (np.diff(p.recThrs) < 0).any():
            raise NotImplementedError("recThrs must ascend from 0.")
        engine._rules = engine._rules._replace(recalls=np.array(p.recThrs, float))
        return engine

    def accumulate(self, p: Params | None = None) -> None:
        if self._engine is None:
            raise RuntimeError("Please run evaluate() first")
        if p not in (None, self.params):
            raise NotImplementedError("Set `params` before evaluate(), in place of passing others here.")
        p, (precision, recall, scores) = self.params, self._engine.arrays()
        known = {key: i for i, key in enumerate(self._engine._classes.ids.to_pylist())}
        picks = {0: np.unique(p.iouThrs, return_inverse=True)[1], -1: np.unique(p.maxDets, return_inverse=True)[1]}
        if p.useCats and "catIds" in vars(p):
            picks[-3] = np.array([known[key_text(own)] for own in p.catIds], int)
        self.eval = {"params": p, "date": f"{datetime.now():%Y-%m-%d %H:%M:%S}"}
        for name, values in (("precision", precision), ("recall", recall), ("scores", scores)):
            for axis, places in picks.items():
                values = values if places.tolist() == list(range(values.shape[axis])) else values.take(places, axis)
            self.eval[name] = values
        self.eval["counts"] = list(self.eval["precision"].shape)

    def summarize(self) -> None:
        if not self.eval:
            raise RuntimeError("Please run accumulate() first")
        caps = self.params.maxDets
        if self.params.iouType == "keypoints":
            lines = [(ap, iou, size, caps[-1]) for ap in (True, False) for iou, size in _LINES if size != "small"]
        else:
            last, first = caps[min(2, len(caps) - 1)], 100 if 100 in caps else caps[-1]
            lines = [(True, iou, size, last if i else first) for i, (iou, size) in enumerate(_LINES)]
            lines += [(False, None, "all", caps[min(i, len(caps) - 1)]) for i in range(3)] + [
                (False, None, size, last) for _, size in _LINES[3:]
            ]
        self.stats = np.array([self._line(*line) for line in lines])

    def _line(self, ap: bool, iou: float | None, size: str, cap: int) -> float:
        p = self.params
        values = self.eval["precision" if ap else "recall"][
            ..., [own == size for own in p.areaRngLbl], p.maxDets.index(cap)
        ]
        values = values if iou is None else values[np.asarray(p.iouThrs) == iou]
        mean = float(values[values > -1].mean()) if (values > -1).any() else -1.0
        title, span = (
            "Average Precision  (AP)" if ap else "Average Recall     (AR)",
            f"{iou:.2f}" if iou else f"{p.iouThrs[0]:.2f}:{p.iouThrs[-1]:.2f}",
        )
        print(f" {title} @[ IoU={span:<9} | area={size:>6} | maxDets={cap:>3} ] = {mean:.3f}")
        return mean


_LINES = [(None, "all"), (0.5, "all"), (0.75, "all"), (None, "small"), (None, "medium"), (None, "large")]

"""`pycocotools.cocoeval`."""

import copy
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fastmetrics.compat.coco import COCO
from fastmetrics.core.declaring import key_text
from fastmetrics.core.errors import InputError
from fastmetrics.detection.evaluator import DetectionEvaluator
from fastmetrics.detection.geometry import ALL_AREAS
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import rules_of
from fastmetrics.detection.shapes.keypoints import sigmas_of

_ANY_CLASS = -1  # the id of the one class that there is without `useCats`
_THRESHOLD_AXIS, _CLASS_AXIS, _CAP_AXIS = 0, -3, -1  # in every array of `eval`


class Params:
    imgIds: list[Any]
    catIds: list[Any]

    def __init__(self, iouType: Any = "segm", truth: COCO | None = None) -> None:
        options = DetectionOptions(iou_type=iouType)
        rules = rules_of(options)
        self._truth = truth
        self.iouType = iouType
        self.useCats = 1
        self.iouThrs = rules.thresholds.copy()
        self.recThrs = rules.recalls.copy()
        self.maxDets = rules.caps.tolist()
        area_ranges = {"all": ALL_AREAS} | options.named_area_ranges
        self.areaRng = [list(ends) for ends in area_ranges.values()]
        self.areaRngLbl = list(area_ranges)
        self.kpt_oks_sigmas = sigmas_of(options)

    def __getattr__(self, name: str) -> Any:
        """The ids are listed only when asked for, since that parses the truth."""
        if name == "imgIds":
            self.imgIds = sorted(self._truth.getImgIds()) if self._truth else []
        elif name == "catIds":
            self.catIds = sorted(self._truth.getCatIds()) if self._truth else []
        return object.__getattribute__(self, name)


class _ChosenIds:
    """The ids in `params`. One that differs from them only in being text or a number is an error."""

    def __init__(self, ids: list[Any], what: str) -> None:
        self._ids = set(ids)
        self._by_text = {key_text(chosen): chosen for chosen in ids}
        self._what = what
        self._others: set[Any] = set()

    def __contains__(self, given: Any) -> bool:
        if given in self._ids:
            return True
        if given not in self._others:
            chosen = self._by_text.get(key_text(given))
            if chosen is not None:
                raise InputError(f"The {self._what} id {given!r} is {chosen!r} in `params`. Store all ids as one type.")
            self._others.add(given)
        return False


class _Selection:
    """Only the images and classes in `params`. Without `useCats`, all classes are one, in the order of their ids."""

    def __init__(self, params: Params) -> None:
        self._params = params
        self._images = _ChosenIds(params.imgIds, "image")
        self._classes = _ChosenIds(params.catIds, "category")

    def truth(self, dataset: dict[str, Any]) -> dict[str, Any]:
        class_ids = self._params.catIds if self._params.useCats else [_ANY_CLASS]
        return {
            "images": [image for image in dataset["images"] if image["id"] in self._images],
            "categories": [{"id": class_id} for class_id in class_ids],
            "annotations": self.annotations(dataset),
        }

    def annotations(self, dataset: dict[str, Any]) -> list[Any]:
        kept = [
            annotation
            for annotation in dataset.get("annotations", [])
            if annotation["image_id"] in self._images and annotation["category_id"] in self._classes
        ]
        if self._params.useCats:
            return kept
        kept.sort(key=lambda annotation: annotation["category_id"])
        return [annotation | {"category_id": _ANY_CLASS} for annotation in kept]


class _Line(NamedTuple):
    """One figure of the summary."""

    measure: str  # "precision" or "recall"
    cap: int
    iou: float | None = None
    area: str = "all"


class COCOeval:
    def __init__(self, cocoGt: COCO | None = None, cocoDt: COCO | None = None, iouType: str = "segm") -> None:
        self.cocoGt = cocoGt
        self.cocoDt = cocoDt
        self.params = Params(iouType, cocoGt)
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
        params = self.params
        if self.cocoGt is None or self.cocoDt is None:
            raise ValueError("COCOeval needs cocoGt and cocoDt.")
        if params.areaRng[0][0] != ALL_AREAS[0] or params.areaRng[0][1] < ALL_AREAS[1]:
            raise NotImplementedError("The first of areaRng must be [0, 1e10]. Put other ranges after it.")
        for name in ("imgIds", "catIds"):
            if name in vars(params):
                ids = np.asarray(getattr(params, name)).tolist()
                setattr(params, name, sorted(set(ids)))
        params.maxDets = sorted(params.maxDets)

        truth, results = self._inputs(self.cocoGt, self.cocoDt)
        has_areas = isinstance(results, dict)  # parsing gives each result one, which the caller may have changed
        self._engine = self._new_engine(truth, prediction_area="area" if has_areas else None).update(results)
        self._paramsEval = copy.copy(params)

    def evaluate_per_image(self, truth: COCO, predictions: Iterable[Mapping[str, Any]]) -> None:
        """In place of `evaluate`, for a dict of arrays for each image, with boxes as xywh. pycocotools lacks this."""
        chosen = _Selection(self.params).truth(truth.dataset)
        self._engine = self._new_engine(chosen, box_format="xywh").update(predictions)

    def _inputs(self, cocoGt: COCO, cocoDt: COCO) -> tuple[Any, Any]:
        """The truth and the results that `params` choose. Each stays unparsed where it can, which is much quicker."""
        params = self.params
        results = cocoDt.unparsed() or cocoDt.dataset
        chooses_images = "imgIds" in vars(params) and set(params.imgIds) != set(cocoGt.imgs)
        if params.useCats and not chooses_images and cocoGt.unparsed() is not None:
            return cocoGt.unparsed(), results

        selection = _Selection(params)
        truth = selection.truth(cocoGt.dataset)
        has_every_image = len(truth["images"]) == len(cocoGt.dataset["images"])
        if params.useCats and has_every_image and not isinstance(results, dict):
            return truth, results
        return truth, {"annotations": selection.annotations(cocoDt.dataset)}

    def _new_engine(self, truth: Any, **options: Any) -> DetectionEvaluator:
        params = self.params
        if params.iouType == "keypoints":
            options["sigmas"] = np.asarray(params.kpt_oks_sigmas).tolist()
        engine = DetectionEvaluator(
            truth,
            iou_type=params.iouType,
            iou=list(params.iouThrs),
            max_dets=params.maxDets,
            area_ranges={f"range{index}": ends for index, ends in enumerate(params.areaRng[1:])},
            allow_unknown_classes=True,
            match_images="id",
            match_classes="id",
            progress=False,
            **options,
        )
        if params.recThrs[0] != 0 or (np.diff(params.recThrs) < 0).any():
            raise NotImplementedError("recThrs must ascend from 0.")
        engine.rules = engine.rules._replace(recalls=np.array(params.recThrs, float))
        return engine

    def accumulate(self, p: Params | None = None) -> None:
        if self._engine is None:
            raise RuntimeError("Please run evaluate() first")
        if p not in (None, self.params):
            raise NotImplementedError("Set `params` before evaluate(), in place of passing others here.")
        params = self.params
        arrays = self._engine.arrays()

        # The engine has each threshold, cap and class once and in order, whereas `params` may not.
        places_by_axis = {
            _THRESHOLD_AXIS: np.unique(params.iouThrs, return_inverse=True)[1],
            _CAP_AXIS: np.unique(params.maxDets, return_inverse=True)[1],
        }
        if params.useCats and "catIds" in vars(params):
            labels = {key: label for label, key in enumerate(self._engine.truth.classes.ids.to_pylist())}
            places_by_axis[_CLASS_AXIS] = np.array([labels[key_text(class_id)] for class_id in params.catIds], int)

        self.eval = {"params": params, "date": f"{datetime.now():%Y-%m-%d %H:%M:%S}"}
        for name, values in arrays._asdict().items():
            for axis, places in places_by_axis.items():
                if places.tolist() != list(range(values.shape[axis])):
                    values = values.take(places, axis)
            self.eval[name] = values
        self.eval["counts"] = list(self.eval["precision"].shape)

    def summarize(self) -> None:
        if not self.eval:
            raise RuntimeError("Please run accumulate() first")
        caps = self.params.maxDets
        lines = _keypoint_lines(caps) if self.params.iouType == "keypoints" else _detection_lines(caps)
        self.stats = np.array([self._print_line(line) for line in lines])

    def _print_line(self, line: _Line) -> float:
        params = self.params
        is_area = [label == line.area for label in params.areaRngLbl]
        values = self.eval[line.measure][..., is_area, params.maxDets.index(line.cap)]
        if line.iou is None:
            thresholds = f"{params.iouThrs[0]:.2f}:{params.iouThrs[-1]:.2f}"
        else:
            thresholds = f"{line.iou:.2f}"
            values = values[np.asarray(params.iouThrs) == line.iou]
        defined = values[values > -1]
        mean = float(defined.mean()) if defined.size else -1.0
        title = "Average Precision  (AP)" if line.measure == "precision" else "Average Recall     (AR)"
        print(f" {title} @[ IoU={thresholds:<9} | area={line.area:>6} | maxDets={line.cap:>3} ] = {mean:.3f}")
        return mean


def _detection_lines(caps: list[int]) -> list[_Line]:
    three_caps = [caps[min(index, len(caps) - 1)] for index in range(3)]
    cap = three_caps[-1]
    headline_cap = 100 if 100 in caps else caps[-1]
    areas = ("small", "medium", "large")
    return [
        _Line("precision", headline_cap),
        *(_Line("precision", cap, iou=iou) for iou in (0.5, 0.75)),
        *(_Line("precision", cap, area=area) for area in areas),
        *(_Line("recall", each_cap) for each_cap in three_caps),
        *(_Line("recall", cap, area=area) for area in areas),
    ]


def _keypoint_lines(caps: list[int]) -> list[_Line]:
    lines = []
    for measure in ("precision", "recall"):
        lines += [_Line(measure, caps[-1], iou=iou) for iou in (None, 0.5, 0.75)]
        lines += [_Line(measure, caps[-1], area=area) for area in ("medium", "large")]
    return lines

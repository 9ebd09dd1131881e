"""`pycocotools.cocoeval`.

The plain calls go to the engine, which makes no object for any image. Code that takes the steps itself, overrides one,
or looks at `evalImgs`, is answered by `stepwise`.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import numpy as np

from fastmetrics.compat import mask as maskUtils
from fastmetrics.compat.coco import COCO, add_polygons
from fastmetrics.compat.image_results import Entry, Outcome, accumulated
from fastmetrics.compat.params import Params, Selection
from fastmetrics.compat.stepwise import Key, Scene
from fastmetrics.compat.summary import coco_lines
from fastmetrics.core.arrays import Floats, Ints
from fastmetrics.core.declaring import key_text
from fastmetrics.core.errors import InputError
from fastmetrics.detection.evaluator import CocoArrays, DetectionEvaluator
from fastmetrics.detection.geometry import ALL_AREAS
from fastmetrics.matching.rules import MAX_RANGES, NO_CAP

__all__ = ["COCOeval", "Params", "maskUtils"]

_THRESHOLD_AXIS, _RECALL_AXIS, _CLASS_AXIS, _CAP_AXIS = 0, 1, -3, -1  # in the arrays of `eval`
_STEPS = "_prepare", "computeIoU", "computeOks", "evaluateImg"
_RESULTS_OF_STEPS = "_gts", "_dts", "ious", "evalImgs"
_BATCH_IMAGES = 1024  # so few of the truth's images are likely a loop's batch, which is never accumulated alone
_SHAPE_KEYS = {"bbox": "bbox", "segm": "segmentation", "keypoints": "keypoints"}


class COCOeval:
    _gts: dict[Key, list[dict[str, Any]]]
    _dts: dict[Key, list[dict[str, Any]]]
    ious: dict[Key, Any]
    evalImgs: Any
    _protocol = "coco"
    _engine: DetectionEvaluator | None = None
    _inputs: tuple[COCO, COCO] | None = None  # as `evaluate` found them
    _scene: Scene | None = None
    _matched_by: object = None  # the `ious` of `_outcomes`

    def __init__(self, cocoGt: COCO | None = None, cocoDt: COCO | None = None, iouType: str = "segm") -> None:
        self.cocoGt = cocoGt
        self.cocoDt = cocoDt
        self.params = Params(iouType, cocoGt)
        self._paramsEval = self.params
        self.eval: dict[str, Any] = {}
        self.stats: Any = []

    def __getattr__(self, name: str) -> Any:
        """What the steps leave behind is made when it is asked for."""
        if name in _RESULTS_OF_STEPS and self._inputs is None:
            setattr(self, name, defaultdict(list))
        elif name in _RESULTS_OF_STEPS and self._inputs is not None:
            steps = copy.copy(self)
            steps.params = self._paramsEval
            steps.cocoGt, steps.cocoDt = self._inputs
            steps._take_steps(with_entries=name == "evalImgs")
            for made in _RESULTS_OF_STEPS[: None if name == "evalImgs" else -1]:
                vars(self).setdefault(made, getattr(steps, made))
        return object.__getattribute__(self, name)

    def evaluate(self) -> None:
        if self.cocoGt is None or self.cocoDt is None:
            raise ValueError("COCOeval needs cocoGt and cocoDt.")
        self._begin((self.cocoGt, self.cocoDt))
        images = vars(self.params).get("imgIds")
        if not self._suits_engine():
            self._take_steps(with_entries=True)
        elif images is None or len(images) >= min(len(self.cocoGt.imgs), _BATCH_IMAGES):
            self._engine = self._fed_engine(self.cocoGt, self.cocoDt)

    def evaluate_per_image(self, truth: COCO, predictions: Iterable[Mapping[str, Any]]) -> None:
        """In place of `evaluate`, for a dict of arrays for each image, with boxes as xywh. pycocotools lacks this."""
        self._begin(None)
        chosen = Selection(self.params).truth(truth.dataset)
        self._engine = self._new_engine(chosen, box_format="xywh").update(predictions)

    def _begin(self, inputs: tuple[COCO, COCO] | None) -> None:
        self.params.tidy()
        self._paramsEval = copy.deepcopy(self.params)
        self._inputs = inputs
        self._engine = None
        self.eval = {}
        for name in _RESULTS_OF_STEPS:
            vars(self).pop(name, None)

    def accumulate(self, p: Params | None = None) -> None:
        params = p or self.params
        recalls = np.unique([0.0, *np.maximum(params.recThrs, 0)])
        places_by_axis = {_CAP_AXIS: np.unique(params.maxDets, return_inverse=True)[1]}
        has_entries = bool(len(vars(self).get("evalImgs", ())))
        if not (has_entries or self._inputs or self._engine):
            raise RuntimeError("Please run evaluate() first")
        if has_entries or (self._inputs and not params.chooses_as(self._paramsEval)):
            arrays = accumulated(self.evalImgs, self._paramsEval, params, recalls)
        else:
            arrays = self._from_engine(recalls, places_by_axis)

        # The curves have each threshold, recall, cap and class once and in order, whereas `params` may not.
        self.eval = {"params": params, "date": f"{datetime.now():%Y-%m-%d %H:%M:%S}"}
        for name, values in arrays._asdict().items():
            by_recall = {} if name == "recall" else {_RECALL_AXIS: recalls.searchsorted(params.recThrs)}
            for axis, places in (places_by_axis | by_recall).items():
                if places.tolist() != list(range(values.shape[axis])):
                    values = values.take(places, axis)
            self.eval[name] = values
        self.eval["counts"] = list(self.eval["precision"].shape)

    def summarize(self) -> None:
        if not self.eval:
            raise RuntimeError("Please run accumulate() first")
        lines = coco_lines(self.params)
        self.stats = np.array([line.mean(self.eval, self.params) for line in lines])
        for line, mean in zip(lines, self.stats, strict=True):
            print(line.text(mean, self.params))

    # Through the engine.

    def _suits_engine(self) -> bool:
        steps = (getattr(getattr(self, name), "__func__", None) for name in _STEPS)
        has_own_steps = any(step is not own for step, own in zip(steps, _OWN_STEPS, strict=True))
        first, *others = self.params.areaRng
        has_plain_ranges = tuple(first) == ALL_AREAS and all(0 <= low <= high for low, high in others)
        return has_plain_ranges and len(others) < MAX_RANGES and not has_own_steps

    def _fed_engine(self, cocoGt: COCO, cocoDt: COCO) -> DetectionEvaluator:
        truth, results = self._chosen(cocoGt, cocoDt)
        has_areas = isinstance(results, dict)  # parsing gives each result one, which the caller may have changed
        engine = self._new_engine(truth, prediction_area="area" if has_areas else None)
        try:
            return engine.update(results)
        except InputError:
            if not cocoDt.lacks(_SHAPE_KEYS[self._paramsEval.iouType]):
                raise
        cocoDt.createIndex()  # which gives boxes to masks and keypoints, and masks to boxes
        return self._fed_engine(cocoGt, cocoDt)

    def _chosen(self, cocoGt: COCO, cocoDt: COCO) -> tuple[Any, Any]:
        """The truth and the results that `params` choose. Each stays unparsed where it can, which is much quicker."""
        params = self._paramsEval
        results = cocoDt.unparsed() or cocoDt.dataset
        chooses_images = "imgIds" in vars(params) and set(params.imgIds) != set(cocoGt.imgs)
        if params.useCats and not chooses_images and cocoGt.unparsed() is not None:
            return cocoGt.unparsed(), results

        selection = Selection(params)
        truth = selection.truth(cocoGt.dataset)
        has_every_image = len(truth["images"]) == len(cocoGt.dataset["images"])
        if params.useCats and has_every_image and not isinstance(results, dict):
            return truth, results
        return truth, {
            "annotations": selection.annotations(cocoDt.dataset, self._protocol != "coco" and bool(params.useCats))
        }

    def _new_engine(self, truth: Any, **options: Any) -> DetectionEvaluator:
        params = self._paramsEval
        if params.iouType == "keypoints":
            options["sigmas"] = np.asarray(params.kpt_oks_sigmas).tolist()
        engine = DetectionEvaluator(
            truth,
            protocol=self._protocol,
            iou_type=params.iouType,
            iou=list(params.iouThrs),
            area_ranges={f"range{index}": ends for index, ends in enumerate(params.areaRng[1:])},
            allow_unknown_classes=True,
            match_images="id",
            match_classes="id",
            progress=False,
            **options,
        )
        engine.rules = engine.rules._replace(**self._caps())
        return engine

    def _caps(self) -> dict[str, Any]:
        return {"caps": np.unique(self._paramsEval.maxDets), "item_cap": NO_CAP}

    def _from_engine(self, recalls: Floats, places_by_axis: dict[int, Ints]) -> CocoArrays:
        if self._engine is None:
            assert self._inputs
            self._engine = self._fed_engine(*self._inputs)
        engine, params = self._engine, self._paramsEval
        engine.rules = engine.rules._replace(recalls=recalls)
        places_by_axis[_THRESHOLD_AXIS] = np.unique(params.iouThrs, return_inverse=True)[1]
        if params.useCats and "catIds" in vars(params):
            labels = {key: label for label, key in enumerate(engine.truth.classes.ids.to_pylist())}
            places_by_axis[_CLASS_AXIS] = np.array([labels[key_text(class_id)] for class_id in params.catIds], int)
        return engine.arrays()

    # Step by step.

    def _take_steps(self, *, with_entries: bool) -> None:
        params = self.params
        self._prepare()
        compare = self.computeOks if params.iouType == "keypoints" else self.computeIoU
        classes, images = params.classes, params.imgIds
        self.ious = {(image, label): compare(image, label) for image in images for label in classes}
        if with_entries:
            judge, cap = self.evaluateImg, params.maxDets[-1]
            self.evalImgs = [
                judge(image, label, ends, cap) for label in classes for ends in params.areaRng for image in images
            ]

    def _prepare(self) -> None:
        if self._protocol != "coco":
            raise NotImplementedError("LVIS has no results for each image here, and its first areaRng is [0, 1e10].")
        assert self.cocoGt is not None
        assert self.cocoDt is not None
        params = self.params
        images = np.asarray(params.imgIds).tolist()
        objects, results = (coco.annotations_in(images) for coco in (self.cocoGt, self.cocoDt))
        if params.iouType == "segm":
            add_polygons(results)
            _compress_masks([*objects, *results], self.cocoGt)
        for each in objects:
            each["ignore"] = each.get("iscrowd", 0) or (params.iouType == "keypoints" and _is_unlabelled(each))
        classes = set(params.catIds)
        self._gts, self._dts = _by_cell(objects, classes), _by_cell(results, classes)
        self.evalImgs = defaultdict(list)
        self.eval = {}

    def _current_scene(self) -> Scene:
        scene = self._scene
        if scene is None or scene.gts is not self._gts or scene.dts is not self._dts:
            scene = self._scene = Scene(self._gts, self._dts, self.params)
            self._matched_by = None
        return scene

    def computeIoU(self, imgId: Any, catId: Any) -> Any:
        return self._current_scene().overlaps.get((imgId, catId), [])

    computeOks = computeIoU

    def evaluateImg(self, imgId: Any, catId: Any, aRng: Any, maxDet: int) -> Entry | None:
        scene = self._current_scene()
        cell = scene.cells.get((imgId, catId))
        if cell is None:
            return None
        if self._matched_by is not self.ious:
            self._matched_by = self.ious
            self._outcomes: dict[tuple[Any, ...], Outcome] = {}
        key = aRng[0], aRng[1], maxDet
        if key not in self._outcomes:
            is_usual = any(aRng is ends for ends in self.params.areaRng)
            for outcome in scene.outcomes(self.ious, self.params.areaRng if is_usual else [aRng], maxDet):
                self._outcomes.setdefault((*outcome.area_range, maxDet), outcome)
        entry = Entry()
        entry.outcome = self._outcomes[key]
        entry.cell = cell
        return entry


_OWN_STEPS = [getattr(COCOeval, name) for name in _STEPS]


def _by_cell(annotations: list[dict[str, Any]], classes: set[Any]) -> dict[Key, list[dict[str, Any]]]:
    cells = defaultdict(list)
    for annotation in annotations:
        if (label := annotation["category_id"]) in classes:
            cells[annotation["image_id"], label].append(annotation)
    return cells


def _is_unlabelled(person: Mapping[str, Any]) -> bool:
    return not person.get("num_keypoints", np.count_nonzero(np.ravel(person["keypoints"])[2::3] > 0))


def _compress_masks(annotations: list[dict[str, Any]], truth: COCO) -> None:
    """As pycocotools does, so that a subclass finds RLEs."""
    loose = [each for each in annotations if not _is_compressed(each["segmentation"])]
    if loose:
        images = [truth.imgs[each["image_id"]] for each in loose]
        sizes = [(image.get("height", 0), image.get("width", 0)) for image in images]
        for each, rle in zip(loose, maskUtils.compressed([each["segmentation"] for each in loose], sizes), strict=True):
            each["segmentation"] = rle


def _is_compressed(segmentation: Any) -> bool:
    return isinstance(segmentation, dict) and isinstance(segmentation["counts"], str | bytes)

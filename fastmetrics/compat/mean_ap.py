"""torchmetrics' `MeanAveragePrecision`."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from fastmetrics.compat import mask
from fastmetrics.compat.coco import COCO
from fastmetrics.compat.cocoeval import COCOeval
from fastmetrics.compat.metric import Gathering
from fastmetrics.compat.summary import Line, coco_lines
from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError, OptionError
from fastmetrics.core.tensors import on_host
from fastmetrics.detection import masks

_SHAPES = {"bbox": "boxes", "segm": "masks"}
_SIZES = "small", "medium", "large"

type _Arrays = dict[str, Any]


class _Image(NamedTuple):
    id: Any  # None if the target has none
    predictions: _Arrays
    truth: _Arrays


class MeanAveragePrecision(Gathering):
    """Its arguments and keys are torchmetrics'. `backend` has no effect."""

    higher_is_better = True
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    def __init__(
        self,
        box_format: Literal["xyxy", "xywh", "cxcywh"] = "xyxy",
        iou_type: str | tuple[str, ...] = "bbox",
        iou_thresholds: list[float] | None = None,
        rec_thresholds: list[float] | None = None,
        max_detection_thresholds: list[int] | None = None,
        class_metrics: bool = False,
        extended_summary: bool = False,
        average: Literal["macro", "micro"] = "macro",
        backend: str = "pycocotools",
        **keywords: Any,
    ) -> None:
        super().__init__(**keywords)
        self.box_format = box_format
        self.iou_type = (iou_type,) if isinstance(iou_type, str) else tuple(iou_type)
        # In float32, as torchmetrics makes them.
        self.iou_thresholds = iou_thresholds or torch.linspace(0.5, 0.95, 10).tolist()
        self.rec_thresholds = rec_thresholds or torch.linspace(0, 1, 101).tolist()
        self.max_detection_thresholds = sorted(max_detection_thresholds or [1, 10, 100])
        self.class_metrics = class_metrics
        self.extended_summary = extended_summary
        self.average = average
        self._images: list[_Image] = []
        for name, is_valid, choices in [
            ("box_format", box_format in ("xyxy", "xywh", "cxcywh"), "xyxy, xywh or cxcywh"),
            ("iou_type", self.iou_type and set(self.iou_type) <= _SHAPES.keys(), "bbox, segm or both"),
            ("max_detection_thresholds", len(self.max_detection_thresholds) == 3, "three numbers"),
            ("average", average in ("macro", "micro"), "macro or micro"),
        ]:
            if not is_valid:
                raise OptionError(f"{name}: {getattr(self, name)!r} is not valid. Give {choices}.")

    def update(self, preds: Sequence[Mapping[str, Any]], target: Sequence[Mapping[str, Any]]) -> None:
        if len(preds) != len(target):
            raise InputError(f"preds has {len(preds)} images and target {len(target)}. Give both for each image.")
        self._images += [
            _Image(
                np.ravel(on_host(truth["image_id"]))[0].item() if "image_id" in truth else None,
                self._copied(predictions, "preds", ["labels", "scores"]),
                self._copied(truth, "target", ["labels", *(truth.keys() & {"iscrowd", "area"})]),
            )
            for predictions, truth in zip(preds, target, strict=True)
        ]

    def _copied(self, given: Mapping[str, Any], name: str, keys: list[str]) -> _Arrays:
        keys += [_SHAPES[iou_type] for iou_type in self.iou_type]
        if not given.keys() >= set(keys):
            raise InputError(f"Each dict in {name} needs the keys {keys}.")
        arrays: _Arrays = {key: np.array(on_host(given[key])) for key in keys}
        if "boxes" in arrays:
            arrays["boxes"] = _as_xywh(arrays["boxes"].reshape(-1, 4), self.box_format)
        if "masks" in arrays:
            arrays["masks"] = np.array([masks.encoded(plane) for plane in arrays["masks"]], object)
        if len({len(array) for array in arrays.values()}) > 1:
            raise InputError(f"In {name}, an image's {keys} differ in length. Give each a row for every object.")
        return arrays

    def reset(self) -> None:
        super().reset()
        self._images = []

    def compute(self) -> dict[str, Any]:
        images = list(_each_once(self._from_ranks(self._images)))
        labels = [arrays["labels"] for image in images for arrays in (image.predictions, image.truth)]
        classes = np.unique(np.concatenate([np.empty(0), *labels])).astype(int).tolist()
        results: dict[str, Any] = {}
        for iou_type in self.iou_type:
            prefix = f"{iou_type}_" if len(self.iou_type) > 1 else ""
            figures = self._figures(images, classes, iou_type)
            results |= {prefix + name: value for name, value in figures.items()}
        return results | {"classes": torch.tensor(classes, dtype=torch.int32)}

    def _figures(self, images: list[_Image], classes: list[int], iou_type: str) -> dict[str, Any]:
        caps = self.max_detection_thresholds
        names = ["map", "map_50", "map_75", *(f"map_{size}" for size in _SIZES)]
        names += [f"mar_{part}" for part in (*caps, *_SIZES)]
        per_class = dict.fromkeys(["map_per_class", f"mar_{caps[-1]}_per_class"], torch.tensor([-1.0]))
        if not classes:
            return dict.fromkeys(names, torch.tensor(-1.0)) | per_class

        is_micro = self.average == "micro"
        evaluation = self._evaluated(images, None if is_micro else classes, iou_type)
        lines = coco_lines(evaluation.params)
        figures = {name: _tensor(_mean(evaluation, line)) for name, line in zip(names, lines, strict=True)}
        if self.extended_summary:
            figures["ious"] = {key: _tensor(own) if len(own) else [] for key, own in evaluation.ious.items()}
            figures |= {name: torch.tensor(evaluation.eval[name]) for name in ("precision", "recall", "scores")}
        if self.class_metrics:
            by_class = self._evaluated(images, classes, iou_type) if is_micro else evaluation
            for name, line in zip(list(per_class), (lines[0], Line("recall", caps[-1])), strict=True):
                per_class[name] = _tensor([_mean(by_class, line._replace(classes=[k])) for k in range(len(classes))])
        return figures | per_class

    def _evaluated(self, images: list[_Image], classes: list[int] | None, iou_type: str) -> COCOeval:
        """Without `classes`, all are one."""
        truths = [_relabelled(image.truth, classes) for image in images]
        predictions = [_relabelled(image.predictions, classes) for image in images]
        objects = _records(truths, self.iou_type)
        for number, record in enumerate(objects, 1):
            record["id"] = number
        _fill_areas(objects)
        listed_images = [{"id": number} for number in range(len(images))]
        truth = COCO(
            {"images": listed_images, "categories": [{"id": k} for k in classes or [0]], "annotations": objects}
        )
        evaluation = COCOeval(truth, iouType=iou_type)
        evaluation.params.iouThrs = np.array(self.iou_thresholds)
        evaluation.params.recThrs = np.array(self.rec_thresholds)
        evaluation.params.maxDets = self.max_detection_thresholds
        if self.extended_summary:
            evaluation.cocoDt = truth.loadRes(_records(predictions, [iou_type]))
            evaluation.evaluate()
        else:
            evaluation.evaluate_per_image(truth, [_table(predictions, iou_type)])
        evaluation.accumulate()
        return evaluation

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        return self._plot(val, ax)


def _as_xywh(boxes: Array, box_format: str) -> Array:
    """In the boxes' own precision and by way of corners, as torchvision converts them."""
    if box_format == "cxcywh":
        boxes = np.hstack([boxes[:, :2] - 0.5 * boxes[:, 2:], boxes[:, :2] + 0.5 * boxes[:, 2:]])
    if box_format != "xywh":
        boxes[:, 2:] -= boxes[:, :2]
    return boxes


def _each_once(ranks: list[list[_Image]]) -> Iterator[_Image]:
    """In a sampler's order. A repeat is an image whose id and objects another rank has too."""
    rank_of: dict[Any, int] = {}
    for turn in itertools.zip_longest(*ranks):
        for rank, image in enumerate(turn):
            if image is None:
                continue
            key = image.id, image.truth["labels"].tobytes(), image.truth.get("boxes", np.empty(0)).tobytes()
            if image.id is None or rank_of.setdefault(key, rank) == rank:
                yield image


def _relabelled(arrays: _Arrays, classes: list[int] | None) -> _Arrays:
    return arrays if classes else arrays | {"labels": np.zeros_like(arrays["labels"])}


def _table(images: list[_Arrays], iou_type: str) -> dict[str, Array]:
    names = {"labels": "category_id", "scores": "score", "boxes": "bbox", "masks": "segmentation"}
    keys = "labels", "scores", _SHAPES[iou_type]
    table = {names[key]: np.concatenate([image[key] for image in images]) for key in keys}
    return table | {"image_id": np.repeat(np.arange(len(images)), [len(image["labels"]) for image in images])}


def _records(images: list[_Arrays], iou_types: Sequence[str]) -> list[dict[str, Any]]:
    names = {"labels": "category_id", "scores": "score", "iscrowd": "iscrowd", "area": "area"}
    names |= {_SHAPES[iou_type]: "bbox" if iou_type == "bbox" else "segmentation" for iou_type in iou_types}
    records = []
    for number, image in enumerate(images):
        columns = {names[key]: array.tolist() for key, array in image.items() if key in names}
        records += [
            dict(zip(columns, row, strict=True), image_id=number) for row in zip(*columns.values(), strict=True)
        ]
    return records


def _fill_areas(objects: list[dict[str, Any]]) -> None:
    """Where none is stated, it is the mask's, or else the box's."""
    lacking = [record for record in objects if not record.get("area", 0) > 0]
    if lacking and "segmentation" in lacking[0]:
        areas = mask.area([record["segmentation"] for record in lacking]).tolist()
    else:
        areas = [record["bbox"][2] * record["bbox"][3] for record in lacking]
    for record, area in zip(lacking, areas, strict=True):
        record["area"] = area


def _mean(evaluation: COCOeval, line: Line) -> float:
    return line.mean(evaluation.eval, evaluation.params)


def _tensor(values: Any) -> Any:
    return torch.tensor(values, dtype=torch.float32)

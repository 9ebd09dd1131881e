"""The `CocoEvaluator` of torchvision's and DETR's training loops."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fastmetrics.compat.coco import COCO
from fastmetrics.compat.cocoeval import COCOeval
from fastmetrics.compat.ranks import from_every_rank
from fastmetrics.core.arrays import Array
from fastmetrics.detection.shapes import copied_array, segm

_SHAPE_KEYS = {"bbox": "boxes", "segm": "masks"}  # where the key is not the iouType itself


class CocoEvaluator:
    """Only the images that `update` sees are evaluated, each once, however a sampler pads the ranks."""

    def __init__(self, coco_gt: COCO, iou_types: Sequence[str]) -> None:
        self.coco_gt = coco_gt
        self.iou_types = list(iou_types)
        self.coco_eval = {iou_type: self._evaluation(iou_type) for iou_type in iou_types}
        self._images: dict[Any, dict[str, Array]] = {}
        self._accumulated: set[Any] = set()  # one of these images again shows that another epoch has begun

    def _evaluation(self, iou_type: str) -> COCOeval:
        return COCOeval(self.coco_gt, iouType=iou_type)

    @property
    def img_ids(self) -> list[Any]:
        return list(self._images)

    def update(self, predictions: Mapping[Any, Mapping[str, Any]]) -> None:
        """By image id: `boxes` as xyxy, `scores` and `labels`, with `masks` or `keypoints` as needed."""
        if not self._accumulated.isdisjoint(predictions):
            self._images = {image: arrays for image, arrays in self._images.items() if image not in self._accumulated}
            self._accumulated = set()
        for image, outputs in predictions.items():
            self._images.setdefault(image, _copied(outputs))

    def synchronize_between_processes(self, gather: Callable[[Any], list[Any]] | None = None) -> None:
        """Give every rank all predictions, through `torch.distributed` if it is running, or through `gather`."""
        ranks = (gather or from_every_rank)(self._images)
        self._images = {}
        for images in reversed(ranks):  # so that the first rank to have an image counts
            self._images |= images

    def accumulate(self) -> None:
        self._accumulated = set(self._images)
        for iou_type, evaluation in self.coco_eval.items():
            evaluation.params.imgIds = sorted(self._images)
            evaluation.evaluate_per_image(self.coco_gt, self._predictions(iou_type))
            evaluation.accumulate()

    def _predictions(self, iou_type: str) -> Iterator[dict[str, Any]]:
        keys = ("scores", "labels", _SHAPE_KEYS.get(iou_type, iou_type))
        for image, arrays in self._images.items():
            if arrays:
                yield {"image_id": image} | {key: arrays[key] for key in keys}

    def summarize(self) -> None:
        for iou_type, evaluation in self.coco_eval.items():
            print(f"IoU metric: {iou_type}")
            evaluation.summarize()


def _copied(outputs: Mapping[str, Any]) -> dict[str, Array]:
    """One image's outputs as new arrays, with boxes as xywh and masks as compressed text."""
    arrays = {key: copied_array(value) for key, value in outputs.items()}
    if "boxes" in arrays:
        boxes = arrays["boxes"].reshape(-1, 4)
        boxes[:, 2:] -= boxes[:, :2]  # in the tensor's precision, as those loops do
        arrays["boxes"] = boxes
    if "masks" in arrays:
        arrays["masks"] = segm.as_texts(arrays["masks"])
    return arrays

"""The `CocoEvaluator` of torchvision's and DETR's training loops."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastmetrics.compat.coco import COCO
from fastmetrics.compat.cocoeval import COCOeval
from fastmetrics.detection import masks
from fastmetrics.io.memory import as_values


class CocoEvaluator:
    """Only the images that `update` sees are evaluated, each once, however a sampler pads the ranks."""

    def __init__(self, coco_gt: COCO, iou_types: Sequence[str]) -> None:
        self.coco_gt, self.iou_types = coco_gt, list(iou_types)
        self.coco_eval = {kind: COCOeval(coco_gt, iouType=kind) for kind in iou_types}
        self._images: dict[Any, dict[str, Any]] = {}
        self._accumulated: set[Any] = set()  # one of these images again shows that another epoch has begun

    @property
    def img_ids(self) -> list[Any]:
        return list(self._images)

    def update(self, predictions: Mapping[Any, Mapping[str, Any]]) -> None:
        """By image id: `boxes` as xyxy, `scores` and `labels`, with `masks` or `keypoints` as needed."""
        if not self._accumulated.isdisjoint(predictions):
            self._images = {image: own for image, own in self._images.items() if image not in self._accumulated}
            self._accumulated = set()
        for image, given in predictions.items():
            own = {name: np.array(as_values(value)) for name, value in given.items()}
            if "boxes" in own:
                own["boxes"] = own["boxes"].reshape(-1, 4)
                own["boxes"][:, 2:] -= own["boxes"][:, :2]  # in the tensor's own precision, as those loops do
            if "masks" in own:
                own["masks"] = np.array([masks.as_text(pixels) for pixels in own["masks"]], object)
            self._images.setdefault(image, own)

    def synchronize_between_processes(self, gather: Callable[[Any], list[Any]] | None = None) -> None:
        """Give every rank all predictions, through `torch.distributed` if it is running, or through `gather`."""
        distributed = sys.modules.get("torch.distributed")
        everyone = gather(self._images) if gather else [self._images]
        if not gather and distributed and distributed.is_available() and distributed.is_initialized():
            distributed.all_gather_object(everyone := [{}] * distributed.get_world_size(), self._images)
        self._images = {image: own for images in reversed(everyone) for image, own in images.items()}

    def accumulate(self) -> None:
        self._accumulated = set(self._images)
        for kind, evaluation in self.coco_eval.items():
            evaluation.params.imgIds = sorted(self._images)
            truth, _ = evaluation._narrowed(self.coco_gt.dataset, COCO(), [])
            names = "scores", "labels", {"bbox": "boxes", "segm": "masks"}.get(kind, kind)
            found = (
                {"image_id": image} | {name: own[name] for name in names} for image, own in self._images.items() if own
            )
            evaluation._engine = evaluation._new_engine(truth, box_format="xywh").update(found)
            evaluation.accumulate()

    def summarize(self) -> None:
        for kind, evaluation in self.coco_eval.items():
            print(f"IoU metric: {kind}")
            evaluation.summarize()

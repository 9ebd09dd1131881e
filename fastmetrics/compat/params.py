"""pycocotools's `Params`, and the images and classes that they choose."""

import copy
from typing import Any, Self

import numpy as np

from fastmetrics.compat.coco import COCO
from fastmetrics.core.declaring import key_text
from fastmetrics.core.errors import InputError
from fastmetrics.detection.geometry import ALL_AREAS
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import rules_of
from fastmetrics.detection.shapes.keypoints import sigmas_of

ANY_CLASS = -1  # the id of the one class that there is without `useCats`


class Params:
    imgIds: list[Any]
    catIds: list[Any]

    def __init__(self, iouType: Any = "segm", truth: COCO | None = None) -> None:
        options = DetectionOptions(iou_type=iouType)
        rules = rules_of(options)
        self._truth = truth
        self.iouType = iouType
        self.useSegm: int | None = None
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

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Loops copy these for every batch, so the truth is shared."""
        other = copy.copy(self)
        for name, value in vars(self).items():
            if name != "_truth":
                setattr(other, name, copy.copy(value))
        other.areaRng = [list(ends) for ends in self.areaRng]
        return other

    def tidy(self) -> None:
        """What `evaluate` does first. Without `useCats`, the order of the classes settles ties, so it stays."""
        if self.useSegm is not None:
            self.iouType = "segm" if self.useSegm == 1 else "bbox"
        for name in vars(self).keys() & {"imgIds", "catIds"}:
            ids = dict.fromkeys(np.atleast_1d(getattr(self, name)).tolist())
            setattr(self, name, sorted(ids) if self.useCats or name == "imgIds" else list(ids))
        self.maxDets = sorted(self.maxDets)

    @property
    def classes(self) -> list[Any]:
        """Those that have figures."""
        return self.catIds if self.useCats else [ANY_CLASS]

    def chooses_as(self, other: "Params") -> bool:
        names = vars(self).keys() & {"imgIds", "catIds", "maxDets", "areaRng"}
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)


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


class Selection:
    """Only the images and classes in `params`. Without `useCats`, all classes are one, in their order there."""

    def __init__(self, params: Params) -> None:
        self._params = params
        self._images = _ChosenIds(params.imgIds, "image")
        self._classes = _ChosenIds(params.catIds, "category")

    def truth(self, dataset: dict[str, Any]) -> dict[str, Any]:
        known = {category["id"]: category for category in dataset.get("categories", [])}
        return {
            "images": [image for image in dataset["images"] if image["id"] in self._images],
            "categories": [known.get(class_id, {}) | {"id": class_id} for class_id in self._params.classes],
            "annotations": self.annotations(dataset),
        }

    def annotations(self, dataset: dict[str, Any], of_any_class: bool = False) -> list[Any]:
        """Under a cap for whole images, the predictions of other classes count too."""
        kept = [
            annotation
            for annotation in dataset.get("annotations", [])
            if annotation["image_id"] in self._images and (annotation["category_id"] in self._classes or of_any_class)
        ]
        if self._params.useCats:
            return kept
        places = {class_id: place for place, class_id in enumerate(self._params.catIds)}
        kept.sort(key=lambda annotation: places[annotation["category_id"]])
        return [annotation | {"category_id": ANY_CLASS} for annotation in kept]

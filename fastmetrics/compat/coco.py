"""`pycocotools.coco`. A file is parsed into Python objects only if something asks for them."""

import copy
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from fastmetrics.compat import mask
from fastmetrics.core.declaring import is_path
from fastmetrics.io.files import InputFile

_INDEXES = "anns", "imgs", "cats", "imgToAnns", "catToImgs"


def _listed(values: Any) -> list[Any]:
    return list(values) if hasattr(values, "__len__") and not isinstance(values, str) else [values]


def _read_now(source: Any) -> Any:
    """A file or a list as it is now: a training loop may put the next epoch's results in its place."""
    if is_path(source):
        return InputFile(os.fspath(source), content=Path(source).read_bytes())
    return list(source) if isinstance(source, list) else source


def _complete_result(result: dict[str, Any], number: int) -> None:
    """Add what pycocotools's `loadRes` adds."""
    if len(result.get("bbox", ())):
        x, y, width, height = result["bbox"]
        result.setdefault("segmentation", [mask.box_polygon(x, y, width, height)])
        result["area"] = width * height
    elif "segmentation" in result:
        result["area"] = mask.area(result["segmentation"])
        result["bbox"] = mask.toBbox(result["segmentation"])
    elif "keypoints" in result:
        points = np.reshape(result["keypoints"], (-1, 3))[:, :2]
        size = np.ptp(points, axis=0)
        result["area"] = size.prod()
        result["bbox"] = [*points.min(axis=0), *size]
    result["id"] = number
    result["iscrowd"] = 0


def _by_id(records: list[Any]) -> dict[Any, Any]:
    return {record["id"]: record for record in records}


class COCO:
    dataset: dict[str, Any]
    anns: dict[Any, Any]
    imgs: dict[Any, Any]
    cats: dict[Any, Any]
    imgToAnns: dict[Any, list[Any]]
    catToImgs: dict[Any, list[Any]]

    def __init__(self, annotation_file: str | os.PathLike[str] | None = None) -> None:
        self._source = _read_now(annotation_file)
        self._truth: COCO | None = None  # set for results
        if annotation_file is None:
            self.dataset = {}

    def __getattr__(self, name: str) -> Any:
        if name == "dataset":
            self.dataset = self._parsed()
        elif name in _INDEXES:
            self.createIndex()
        elif name in ("showAnns", "download"):
            raise NotImplementedError(f"{name} is not part of evaluation. Use pycocotools itself for it.")
        return object.__getattribute__(self, name)

    def unparsed(self) -> Any:
        """The file or list that this stands for, unless its dataset has been looked at and so perhaps changed."""
        return None if "dataset" in vars(self) else self._source

    def _parsed(self) -> Any:
        content = self._source
        if isinstance(content, InputFile):
            content = json.loads(content.stream().read())
        if self._truth is None:
            return content
        for number, result in enumerate(content, 1):
            _complete_result(result, number)
        truth = self._truth.dataset
        return {
            "images": list(truth["images"]),
            "categories": copy.deepcopy(truth.get("categories", [])),
            "annotations": content,
        }

    def createIndex(self) -> None:
        annotations = self.dataset.get("annotations", [])
        self.anns = _by_id(annotations)
        self.imgs = _by_id(self.dataset.get("images", []))
        self.cats = _by_id(self.dataset.get("categories", []))
        self.imgToAnns = defaultdict(list)
        self.catToImgs = defaultdict(list)
        for annotation in annotations:
            self.imgToAnns[annotation["image_id"]].append(annotation)
            self.catToImgs[annotation.get("category_id")].append(annotation["image_id"])

    def info(self) -> None:
        for key, value in self.dataset.get("info", {}).items():
            print(f"{key}: {value}")

    def getAnnIds(self, imgIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None) -> list[Any]:
        images = _listed(imgIds)
        classes = set(_listed(catIds))
        if images:
            annotations = [annotation for image in images for annotation in self.imgToAnns.get(image, ())]
        else:
            annotations = self.dataset["annotations"]
        return [
            annotation["id"]
            for annotation in annotations
            if (not classes or annotation["category_id"] in classes)
            and (not len(areaRng) or areaRng[0] < annotation["area"] < areaRng[1])
            and (iscrowd is None or annotation.get("iscrowd", 0) == iscrowd)
        ]

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        categories = self.dataset.get("categories", [])
        for key, given in (("name", catNms), ("supercategory", supNms), ("id", catIds)):
            if wanted := _listed(given):
                categories = [category for category in categories if category[key] in wanted]
        return [category["id"] for category in categories]

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        """The images among `imgIds` that have every one of `catIds`."""
        groups = [set(self.catToImgs[class_id]) for class_id in _listed(catIds)]
        if images := _listed(imgIds):
            groups.append(set(images))
        return list(set.intersection(*groups) if groups else self.imgs)

    def loadAnns(self, ids: Any = ()) -> list[Any]:
        return [self.anns[annotation_id] for annotation_id in _listed(ids)]

    def loadCats(self, ids: Any = ()) -> list[Any]:
        return [self.cats[class_id] for class_id in _listed(ids)]

    def loadImgs(self, ids: Any = ()) -> list[Any]:
        return [self.imgs[image_id] for image_id in _listed(ids)]

    def loadRes(self, resFile: Any) -> "COCO":
        """Results from a file, a list of dicts, or rows of image, x, y, w, h, score and class."""
        if isinstance(resFile, np.ndarray):
            resFile = self.loadNumpyAnnotations(resFile)
        results = COCO.__new__(COCO)
        results._source = _read_now(resFile)
        results._truth = self
        return results

    def loadNumpyAnnotations(self, data: Any) -> list[dict[str, Any]]:
        return [
            {"image_id": int(row[0]), "bbox": row[1:5], "score": row[5], "category_id": int(row[6])}
            for row in data.tolist()
        ]

    def annToRLE(self, ann: dict[str, Any]) -> Any:
        image = self.imgs[ann["image_id"]]
        segmentation = ann["segmentation"]
        rles = mask.frPyObjects(segmentation, image["height"], image["width"])
        return mask.merge(rles) if isinstance(segmentation, list) else rles

    def annToMask(self, ann: dict[str, Any]) -> Any:
        return mask.decode(self.annToRLE(ann))

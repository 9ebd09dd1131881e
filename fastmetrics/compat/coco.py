"""`pycocotools.coco`. A file is parsed into Python objects only if something asks for them."""

import copy
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from fastmetrics.compat import mask
from fastmetrics.core.options import is_path
from fastmetrics.io.files import InputFile

_INDEXES = "anns", "imgs", "cats", "imgToAnns", "catToImgs"


def _listed(values: Any) -> list[Any]:
    return list(values) if hasattr(values, "__len__") and not isinstance(values, str) else [values]


def _read_now(source: Any) -> Any:
    """A file or a list as it is now: a training loop may put the next epoch's results in its place."""
    if not is_path(source):
        return list(source) if isinstance(source, list) else source
    return InputFile(os.fspath(source), content=Path(source).read_bytes())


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
            if len(result.get("bbox", ())):
                x, y, w, h = result["bbox"]
                result.setdefault("segmentation", [mask.box_polygon(x, y, w, h)])
                result["area"] = w * h
            elif "segmentation" in result:
                result |= {"area": mask.area(result["segmentation"]), "bbox": mask.toBbox(result["segmentation"])}
            elif "keypoints" in result:
                points = np.reshape(result["keypoints"], (-1, 3))[:, :2]
                result |= {
                    "area": np.ptp(points, axis=0).prod(),
                    "bbox": [*points.min(axis=0), *np.ptp(points, axis=0)],
                }
            result |= {"id": number, "iscrowd": 0}
        known = self._truth.dataset
        return {
            "images": list(known["images"]),
            "categories": copy.deepcopy(known.get("categories", [])),
            "annotations": content,
        }

    def createIndex(self) -> None:
        annotations = self.dataset.get("annotations", [])
        self.anns, self.imgs, self.cats = (
            {own["id"]: own for own in self.dataset.get(key, [])} for key in ("annotations", "images", "categories")
        )
        self.imgToAnns, self.catToImgs = defaultdict(list), defaultdict(list)
        for annotation in annotations:
            self.imgToAnns[annotation["image_id"]].append(annotation)
            self.catToImgs[annotation.get("category_id")].append(annotation["image_id"])

    def info(self) -> None:
        for key, value in self.dataset.get("info", {}).items():
            print(f"{key}: {value}")

    def getAnnIds(self, imgIds: Any = (), catIds: Any = (), areaRng: Any = (), iscrowd: Any = None) -> list[Any]:
        images, classes = _listed(imgIds), set(_listed(catIds))
        found = (
            [own for image in images for own in self.imgToAnns.get(image, ())]
            if images
            else self.dataset["annotations"]
        )
        return [
            own["id"]
            for own in found
            if (not classes or own["category_id"] in classes)
            and (not len(areaRng) or areaRng[0] < own["area"] < areaRng[1])
            and (iscrowd is None or own.get("iscrowd", 0) == iscrowd)
        ]

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        wanted = {"name": _listed(catNms), "supercategory": _listed(supNms), "id": _listed(catIds)}
        found = self.dataset.get("categories", [])
        return [own["id"] for own in found if all(not values or own[key] in values for key, values in wanted.items())]

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        """The images among `imgIds` that have every one of `catIds`."""
        groups = [set(self.catToImgs[own]) for own in _listed(catIds)] + [set(_listed(imgIds))] * bool(_listed(imgIds))
        return list(set.intersection(*groups) if groups else self.imgs)

    def loadAnns(self, ids: Any = ()) -> list[Any]:
        return [self.anns[own] for own in _listed(ids)]

    def loadCats(self, ids: Any = ()) -> list[Any]:
        return [self.cats[own] for own in _listed(ids)]

    def loadImgs(self, ids: Any = ()) -> list[Any]:
        return [self.imgs[own] for own in _listed(ids)]

    def loadRes(self, resFile: Any) -> "COCO":
        """Results from a file, a list of dicts, or rows of image, x, y, w, h, score and class."""
        results = COCO.__new__(COCO)
        results._source, results._truth = (
            self.loadNumpyAnnotations(resFile) if isinstance(resFile, np.ndarray) else _read_now(resFile),
            self,
        )
        return results

    def loadNumpyAnnotations(self, data: Any) -> list[dict[str, Any]]:
        return [
            {"image_id": int(row[0]), "bbox": row[1:5], "score": row[5], "category_id": int(row[6])}
            for row in data.tolist()
        ]

    def annToRLE(self, ann: dict[str, Any]) -> Any:
        image, shape = self.imgs[ann["image_id"]], ann["segmentation"]
        rles = mask.frPyObjects(shape, image["height"], image["width"])
        return mask.merge(rles) if isinstance(shape, list) else rles

    def annToMask(self, ann: dict[str, Any]) -> Any:
        return mask.decode(self.annToRLE(ann))

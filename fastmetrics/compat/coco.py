"""`pycocotools.coco`. A file is parsed into Python objects only if something asks for them."""

import copy
import functools
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from fastmetrics.compat import mask
from fastmetrics.core.declaring import is_path
from fastmetrics.core.errors import InputError
from fastmetrics.io.files import InputFile, format_of

_INDEXES = "anns", "imgs", "cats", "imgToAnns", "catToImgs"
_SNAKE_CASE = {"img_ann_map": "imgToAnns", "cat_img_map": "catToImgs"}


def _listed(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(values) if hasattr(values, "__len__") and not isinstance(values, str) else [values]


def _read_now(source: Any) -> Any:
    """A file or a list as it is now: a training loop may put the next epoch's results in its place."""
    if is_path(source):
        file = InputFile(os.fspath(source), content=Path(source).read_bytes())
        return file if format_of(file) == ".json" else InputFile(f"{file} as .json", content=file.content)
    return list(source) if isinstance(source, list) else source


def _complete_results(results: list[dict[str, Any]]) -> None:
    """Add what pycocotools's `loadRes` adds, except for the boxes' polygons."""
    masked = []
    for number, result in enumerate(results, 1):
        result["id"] = number
        result["iscrowd"] = 0
        box = result.get("bbox", ())
        if len(box):
            result["area"] = box[2] * box[3]
        elif "segmentation" in result:
            masked.append(result)
        elif "keypoints" in result:
            points = np.reshape(result["keypoints"], (-1, 3))[:, :2]
            size = np.ptp(points, axis=0)
            result["area"] = size.prod()
            result["bbox"] = [*points.min(axis=0), *size]
    if masked:
        rles = [result["segmentation"] for result in masked]
        for result, area, box in zip(masked, mask.area(rles), mask.toBbox(rles), strict=True):
            result.update(area=area, bbox=box)


def add_polygons(results: list[dict[str, Any]]) -> None:
    """A result without a mask has its box for one."""
    for result in results:
        if "segmentation" not in result and "bbox" in result:
            result["segmentation"] = [mask.box_polygon(*result["bbox"])]


def _by_id(records: list[Any]) -> dict[Any, Any]:
    return {record["id"]: record for record in records}


class COCO:
    dataset: dict[str, Any]
    anns: dict[Any, Any]
    imgs: dict[Any, Any]
    cats: dict[Any, Any]
    imgToAnns: dict[Any, list[Any]]
    catToImgs: dict[Any, list[Any]]

    def __init__(self, annotation_file: str | os.PathLike[str] | dict[str, Any] | None = None) -> None:
        self._source = _read_now(annotation_file)
        self._truth: COCO | None = None  # set for results
        if annotation_file is None or isinstance(annotation_file, dict):
            self.dataset = annotation_file or {}

    def __getattr__(self, name: str) -> Any:
        if name == "dataset":
            self.dataset = self._parsed()
        elif name in _INDEXES:
            self.createIndex()
        elif name in _SNAKE_CASE:
            return getattr(self, _SNAKE_CASE[name])
        elif name in ("showAnns", "download"):
            raise NotImplementedError(f"{name} is not part of evaluation. Use pycocotools itself for it.")
        return object.__getattribute__(self, name)

    def unparsed(self) -> Any:
        """The file or list that this stands for, unless its dataset has been looked at and so perhaps changed."""
        return None if "dataset" in vars(self) else self._source

    def annotations_in(self, images: list[Any]) -> list[dict[str, Any]]:
        """Those of some images, each image's in their order. Results need no index for this."""
        if self._truth is None or "dataset" in vars(self):
            return [annotation for image in images for annotation in self.imgToAnns.get(image, ())]
        chosen = set(images)
        kept = [result for result in self._results if result["image_id"] in chosen]
        if len(kept) < len(self._results):
            for image in {result["image_id"] for result in self._results} - self._truth.imgs.keys():
                raise InputError(f"The results' image {image!r} is not in the truth. Check the ids and their type.")
        return kept

    def _content(self) -> Any:
        return json.loads(self._source.stream().read()) if isinstance(self._source, InputFile) else self._source

    def lacks(self, key: str) -> bool:
        """Whether these are unparsed results, some of which have their `key` only once they are parsed."""
        results = self._content() if self.unparsed() is not None else None
        return isinstance(results, list) and any(
            isinstance(result, dict) and not len(result.get(key, ())) for result in results
        )

    @functools.cached_property
    def _results(self) -> list[dict[str, Any]]:
        results: list[dict[str, Any]] = self._content()
        _complete_results(results)
        return results

    def _parsed(self) -> Any:
        if self._truth is None:
            return self._content()
        add_polygons(self._results)
        truth = self._truth.dataset
        return {
            "info": copy.deepcopy(truth.get("info", {})),
            "images": list(truth["images"]),
            "categories": copy.deepcopy(truth.get("categories", [])),
            "annotations": self._results,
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
            and (not _listed(areaRng) or areaRng[0] < annotation["area"] < areaRng[1])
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
        return mask.segmToRle(ann["segmentation"], image["width"], image["height"])

    def annToMask(self, ann: dict[str, Any]) -> Any:
        return mask.decode(self.annToRLE(ann))

    # The names that `lvis` and `faster_coco_eval` use.

    def get_ann_ids(self, img_ids: Any = (), cat_ids: Any = (), area_rng: Any = (), iscrowd: Any = None) -> list[Any]:
        return self.getAnnIds(img_ids, cat_ids, area_rng, iscrowd)

    def get_cat_ids(self, cat_names: Any = (), sup_names: Any = (), cat_ids: Any = ()) -> list[Any]:
        return self.getCatIds(cat_names, sup_names, cat_ids)

    def get_img_ids(self, img_ids: Any = (), cat_ids: Any = ()) -> list[Any]:
        return self.getImgIds(img_ids, cat_ids)

    def load_anns(self, ids: Any = None) -> list[Any]:
        return self.loadAnns(list(self.anns) if ids is None else ids)

    def load_cats(self, ids: Any = None) -> list[Any]:
        return self.loadCats(list(self.cats) if ids is None else ids)

    def load_imgs(self, ids: Any = None) -> list[Any]:
        return self.loadImgs(list(self.imgs) if ids is None else ids)

    ann_to_rle = annToRLE
    ann_to_mask = annToMask

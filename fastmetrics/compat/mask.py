"""`pycocotools.mask`. Each function takes one RLE or a list of them, and answers in kind."""

from typing import Any

import numpy as np

from fastmetrics.core.arrays import Array
from fastmetrics.core.errors import InputError
from fastmetrics.detection import masks
from fastmetrics.detection.boxes import offer_boxes
from fastmetrics.detection.mask_kernels import Masks, offer_masks
from fastmetrics.io.arrow import text_array
from fastmetrics.io.memory import plain_batch
from fastmetrics.matching.match import find_candidates
from fastmetrics.matching.match_kernels import Cells


def _read(objects: Any, size: tuple[int, int] = (0, 0)) -> Masks:
    texts = text_array([masks.as_text(own) for own in ([objects] if isinstance(objects, dict) else objects)])
    return masks.read_masks(plain_batch({masks.ROLE: texts}), np.full((len(texts), 2), size, np.int64))


def _edges(found: Masks) -> list[Array]:
    return np.split(found.edges, found.starts[1:-1])[: len(found.sizes)]


def _in_kind(given: Any, results: Any) -> Any:
    return results[0] if isinstance(given, dict) else results


def encode(bimask: Array) -> Any:
    """An (h, w) mask to an RLE, or (h, w, n) masks to a list."""
    return masks.encoded(bimask) if bimask.ndim == 2 else [masks.encoded(own) for own in np.moveaxis(bimask, 2, 0)]


def decode(rleObjs: Any) -> Array:
    found, planes = _read(rleObjs), []
    for edges, (height, width) in zip(_edges(found), found.sizes, strict=True):
        runs = np.diff(edges, prepend=0, append=height * width)
        planes.append(np.repeat(np.arange(len(runs), dtype=np.uint8) % 2, runs).reshape(width, height))
    return planes[0].T if isinstance(rleObjs, dict) else np.stack(planes).T


def area(rleObjs: Any) -> Any:
    return _in_kind(rleObjs, masks.extents_of(_read(rleObjs)).area.astype(np.uint32))


def toBbox(rleObjs: Any) -> Any:
    return _in_kind(rleObjs, masks.extents_of(_read(rleObjs)).box)


def merge(rleObjs: Any, intersect: bool = False) -> dict[str, Any]:
    found = _read(rleObjs)
    if len(np.unique(found.sizes, axis=0)) != 1:
        raise InputError("merge needs one or more masks of the same size.")
    places, spans = np.unique(found.edges, return_inverse=True)
    depth = np.bincount(spans, 1 - 2 * (np.arange(len(spans)) % 2)).cumsum()
    inside = depth >= (len(found.sizes) if intersect else 1)
    return masks.packed(places[np.diff(inside, prepend=False)], found.sizes[0].tolist())


def frPyObjects(pyobj: Any, h: int, w: int) -> Any:
    """Polygons, xywh boxes or plain RLEs, as compressed RLEs."""
    single = isinstance(pyobj, dict) or (len(pyobj) and np.isscalar(pyobj[0]))
    objects = [
        own if isinstance(own, dict) else [box_polygon(*own) if len(own) == 4 else own]
        for own in ([pyobj] if single else pyobj)
    ]
    found = _read(objects, (h, w))
    rles = [masks.packed(edges, (h, w)) for edges in _edges(found)]
    return rles[0] if single else rles


def box_polygon(x: float, y: float, w: float, h: float) -> list[float]:
    return [x, y, x, y + h, x + w, y + h, x + w, y]


def iou(dt: Any, gt: Any, pyiscrowd: Any) -> Any:
    """Each detection against each object, both as RLEs or both as xywh boxes."""
    if not len(dt) or not len(gt):
        return []
    crowd = np.array(pyiscrowd, bool)
    if crowd.shape != (len(gt),):
        raise InputError(f"iscrowd has {crowd.size} values, but there are {len(gt)} objects.")
    cells = Cells(*np.repeat(np.array([[0], [0], [len(gt)]], np.int32), len(dt), axis=1))
    if isinstance(dt[0], dict):
        first = _read(dt)
        sides = [own for found in (first, _read(gt, tuple(first.sizes[0]))) for own in (found, masks.extents_of(found))]
        near = find_candidates(len(dt), lambda out: offer_masks(*sides, crowd, cells, 0.0, out))  # type: ignore[call-arg,arg-type]
    else:
        found, known = (np.array(side, np.float64, order="C").reshape(len(side), 4) for side in (dt, gt))
        near = find_candidates(len(dt), lambda out: offer_boxes(found, known, crowd, False, cells, 0.0, out))
    return near.overlap[: len(dt) * len(gt)].reshape(len(dt), len(gt))

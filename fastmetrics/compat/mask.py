"""`pycocotools.mask`. Each function takes one RLE or a list of them, and answers in kind."""

from typing import Any

import numpy as np

from fastmetrics.core.arrays import Array, Bools
from fastmetrics.core.errors import InputError
from fastmetrics.detection import masks
from fastmetrics.detection.boxes import LARGEST, offer_boxes
from fastmetrics.detection.mask_kernels import MAX_PIXELS, Masks
from fastmetrics.io.arrow import text_array
from fastmetrics.io.memory import plain_batch
from fastmetrics.matching.match import find_candidates
from fastmetrics.matching.match_kernels import Candidates, Cells


def _read(given: Any, sizes: Any = (0, 0)) -> Masks:
    """`sizes` is the height and width of every mask's image, or of each one's."""
    if not np.all((np.array(sizes, float) >= 0) & (np.array(sizes, float) <= MAX_PIXELS)):
        raise InputError(f"no image has the height and width {sizes}. Give its size in pixels.")
    each_mask = [given] if isinstance(given, dict) else given
    texts = text_array([masks.as_text(mask) for mask in each_mask])
    return masks.read_masks(plain_batch({masks.ROLE: texts}), np.full((len(texts), 2), sizes, np.int64))


def compressed(segmentations: list[Any], sizes: Any) -> list[dict[str, Any]]:
    """Masks in any of COCO's forms as compressed RLEs. pycocotools lacks this."""
    parsed = _read(segmentations, sizes)
    return list(map(masks.packed, _edges_of_each(parsed), parsed.sizes))


def _edges_of_each(parsed: Masks) -> list[Array]:
    return np.split(parsed.edges, parsed.starts[1:])[:-1]


def _in_kind(given: Any, results: Any) -> Any:
    return results[0] if isinstance(given, dict) else results


def encode(bimask: Array) -> Any:
    """An (h, w) mask to an RLE, or (h, w, n) masks to a list."""
    if bimask.ndim == 2:
        return masks.encoded(bimask)
    return [masks.encoded(plane) for plane in np.moveaxis(bimask, 2, 0)]


def decode(rleObjs: Any) -> Array:
    parsed = _read(rleObjs)
    planes = []
    for edges, (height, width) in zip(_edges_of_each(parsed), parsed.sizes, strict=True):
        runs = np.diff(edges, prepend=0, append=height * width)
        run_values = np.arange(len(runs), dtype=np.uint8) % 2
        planes.append(np.repeat(run_values, runs).reshape(width, height))
    return planes[0].T if isinstance(rleObjs, dict) else np.stack(planes).T


def area(rleObjs: Any) -> Any:
    return _in_kind(rleObjs, masks.extents_of(_read(rleObjs)).area.astype(np.uint32))


def toBbox(rleObjs: Any) -> Any:
    return _in_kind(rleObjs, masks.extents_of(_read(rleObjs)).box)


def merge(rleObjs: Any, intersect: bool = False) -> dict[str, Any]:
    parsed = _read(rleObjs)
    if len(np.unique(parsed.sizes, axis=0)) != 1:
        raise InputError("merge needs one or more masks of the same size.")
    # A sweep over all edges counts how many masks are on from each position to the next.
    positions, position_of_edge = np.unique(parsed.edges, return_inverse=True)
    changes = np.tile([1, -1], len(parsed.edges) // 2)
    depth = np.bincount(position_of_edge, changes).cumsum()
    is_inside = depth >= (len(parsed.sizes) if intersect else 1)
    return masks.packed(positions[np.diff(is_inside, prepend=False)], parsed.sizes[0].tolist())


def frPyObjects(pyobj: Any, h: int, w: int) -> Any:
    """Polygons, xywh boxes or plain RLEs, as compressed RLEs."""
    is_single = isinstance(pyobj, dict) or (len(pyobj) > 0 and np.isscalar(pyobj[0]))
    shapes = [pyobj] if is_single else pyobj
    rles = compressed([_as_segmentation(shape) for shape in shapes], (h, w))
    return rles[0] if is_single else rles


def segmToRle(segm: Any, w: int, h: int) -> dict[str, Any]:
    """One annotation's mask, as `faster_coco_eval` has it."""
    return compressed([segm], (h, w))[0]


def _as_segmentation(shape: Any) -> Any:
    if isinstance(shape, dict):
        return shape
    return [box_polygon(*shape) if len(shape) == 4 else shape]


def box_polygon(x: float, y: float, w: float, h: float) -> list[float]:
    return [x, y, x, y + h, x + w, y + h, x + w, y]


def iou(dt: Any, gt: Any, pyiscrowd: Any) -> Any:
    """Each detection against each object, both as RLEs or both as xywh boxes."""
    if not len(dt) or not len(gt):
        return []
    crowd = np.array(pyiscrowd, bool)
    if crowd.shape != (len(gt),):
        raise InputError(f"iscrowd has {crowd.size} values, but there are {len(gt)} objects.")
    zeros = np.zeros(len(dt), np.int32)
    all_objects = Cells(place=zeros, first=zeros, last=np.full(len(dt), len(gt), np.int32))
    compare = mask_pairs if isinstance(dt[0], dict) else box_pairs
    return compare(dt, gt, crowd, all_objects).overlap[: len(dt) * len(gt)].reshape(len(dt), len(gt))


def mask_pairs(dt: Any, gt: Any, crowd: Bools, cells: Cells) -> Candidates:
    """Each detection against each object of its cell, which has at least one."""
    predicted, true = _read(dt), _read(gt)
    pairs = masks.overlapping(predicted, masks.extents_of(predicted), true, masks.extents_of(true), crowd, cells, 0.0)
    predicted_sizes = predicted.sizes.repeat(cells.last - cells.first, axis=0)
    if not np.array_equal(predicted_sizes, true.sizes[pairs.object[: pairs.starts[-1]]]):
        raise InputError("The masks of one image differ in size. Resize them.")
    return pairs


def box_pairs(dt: Any, gt: Any, crowd: Bools, cells: Cells) -> Candidates:
    predicted = np.array(dt, np.float64, order="C").reshape(len(dt), 4)
    true = np.array(gt, np.float64, order="C").reshape(len(gt), 4)
    if not (np.abs(predicted).max() < LARGEST and np.abs(true).max() < LARGEST):
        raise InputError("A box holds a NaN, or is infinite. Leave it out.")
    return find_candidates(len(dt), lambda out: offer_boxes(predicted, true, crowd, False, cells, 0.0, out))

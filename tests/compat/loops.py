"""The ways in which frameworks drive `COCOeval`. Each takes a module with `COCO` and `COCOeval`, and gives `eval`."""

import contextlib
import copy
import io
import itertools
import multiprocessing

import numpy as np


def _whole_steps(evaluation):
    """torchvision's way."""
    evaluation.evaluate()
    return evaluation.evalImgs


def _overlaps(evaluation):
    params = evaluation.params
    assert params.useSegm is None
    params.imgIds, params.catIds = list(np.unique(params.imgIds)), list(np.unique(params.catIds))
    evaluation._prepare()
    compare = evaluation.computeOks if params.iouType == "keypoints" else evaluation.computeIoU
    evaluation.ious = {key: compare(*key) for key in itertools.product(params.imgIds, params.catIds)}


def _own_steps(evaluation):
    """DETR's and RT-DETR's way."""
    _overlaps(evaluation)
    params, judge = evaluation.params, evaluation.evaluateImg
    cap = params.maxDets[-1]
    entries = [judge(image, k, ends, cap) for k in params.catIds for ends in params.areaRng for image in params.imgIds]
    evaluation._paramsEval = copy.deepcopy(params)
    return entries


def in_batches(module, truth, batches, iou_type, steps):
    """`batches` has the image ids and results of each. An image may come twice, as a sampler pads."""
    truth = copy.deepcopy(truth)
    evaluation = module.COCOeval(truth, iouType=iou_type)
    seen, grids = [], []
    with contextlib.redirect_stdout(io.StringIO()):
        for images, results in batches:
            evaluation.cocoDt = module.COCO.loadRes(truth, results) if results else module.COCO()
            evaluation.params.imgIds = list(np.unique(images))
            seen += evaluation.params.imgIds
            grids.append(np.asarray(steps(evaluation)).reshape(-1, len(evaluation.params.areaRng), len(images)))
        images, firsts = np.unique(seen, return_index=True)
        evaluation.evalImgs = list(np.concatenate(grids, 2)[..., firsts].flatten())
        evaluation.params.imgIds = list(images)
        evaluation._paramsEval = copy.deepcopy(evaluation.params)
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


STEPS = {"torchvision": _whole_steps, "detr": _own_steps}


def inputs_of_compiled_matching(evaluation):
    """What detectron2's and YOLOX's subclasses hand to their C++."""
    _overlaps(evaluation)
    fields = "id", "score", "area", "iscrowd", "ignore"
    return {
        key: [overlaps, *([[float(own.get(name, 0)) for name in fields] for own in side[key]] for side in sides)]
        for sides in [(evaluation._gts, evaluation._dts)]
        for key, overlaps in evaluation.ious.items()
    }


def _entries_of_class(evaluation, class_id):
    _overlaps(evaluation)
    params = evaluation.params
    cells = itertools.product(params.areaRng, params.imgIds)
    return [evaluation.evaluateImg(image, class_id, ends, params.maxDets[-1]) for ends, image in cells]


def in_a_pool(evaluation):
    """MMDetection's `use_mp_eval`."""
    with multiprocessing.get_context("fork").Pool(2) as pool:
        parts = pool.starmap(_entries_of_class, [(evaluation, class_id) for class_id in evaluation.params.catIds])
    evaluation.evalImgs = list(itertools.chain(*parts))
    evaluation._paramsEval = copy.deepcopy(evaluation.params)
    evaluation.accumulate()
    return evaluation

import copy
import json
import pickle

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fastmetrics import compat
from tests.detection import samples

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")
TRUTH, RESULTS = samples.with_outlines(0)


@pytest.fixture
def files(tmp_path):
    for name, content in (("truth", TRUTH), ("results", RESULTS)):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    return str(tmp_path / "truth.json"), str(tmp_path / "results.json")


def run(coco_type, eval_type, truth, results, iou_type, **parameters):
    coco = coco_type(truth)
    evaluation = eval_type(coco, coco.loadRes(copy.deepcopy(results)), iou_type)
    vars(evaluation.params).update(parameters)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"useCats": 0},
        {"useCats": 0, "catIds": [own["id"] for own in TRUTH["categories"]][::-1]},
        {"catIds": TRUTH["categories"][0]["id"], "recThrs": np.array([0.1, 0.5, 0.55])},
        {"areaRng": [[100, 5000], [0, 300], [300, 1e4]], "areaRngLbl": ["all", "medium", "large"]},
        {"imgIds": [image["id"] for image in TRUTH["images"][2:7]], "catIds": [TRUTH["categories"][1]["id"], 999]},
        {
            "catIds": [TRUTH["categories"][0]["id"]],
            "iouThrs": np.array([0.75, 0.3, 0.5]),
            "recThrs": np.linspace(0, 1, 11),
        },
    ],
)
def test_evaluation_and_its_table(files, capsys, iou_type, parameters):
    if iou_type == "keypoints" and "useCats" in parameters:
        parameters = {}  # there pycocotools finds no object at all
    theirs, expected = run(COCO, COCOeval, *files, iou_type, **parameters), capsys.readouterr().out
    for results in (files[1], RESULTS):
        ours = run(compat.COCO, compat.COCOeval, files[0], results, iou_type, **parameters)
        assert capsys.readouterr().out == expected[expected.index(" Average Precision") :]
        np.testing.assert_allclose(ours.stats, theirs.stats, atol=1e-14)
        for name in ("precision", "recall", "scores", "counts"):
            np.testing.assert_array_equal(ours.eval[name], theirs.eval[name])
        assert parameters or "dataset" not in vars(ours.cocoGt)

    assert ours.ious.keys() == theirs.ious.keys()
    for key, overlaps in theirs.ious.items():
        np.testing.assert_allclose(ours.ious[key], overlaps, rtol=1e-12)
    for filled in (False, True):
        for own, entry in zip(ours.evalImgs, theirs.evalImgs, strict=True) if filled else ():
            np.testing.assert_equal(own and dict(own), entry)
        ours.evalImgs = pickle.loads(pickle.dumps(ours.evalImgs))
        ours.accumulate()
        for name in ("precision", "recall", "scores"):
            np.testing.assert_array_equal(ours.eval[name], theirs.eval[name])


def test_the_index(files):
    ours, theirs = compat.COCO(files[0]), COCO(files[0])
    image, label = TRUTH["annotations"][0]["image_id"], TRUTH["annotations"][0]["category_id"]
    for name, given in [
        ("getAnnIds", {}),
        ("getAnnIds", {"imgIds": image, "catIds": [label], "iscrowd": 0}),
        ("getAnnIds", {"areaRng": [256, 9216]}),
        ("getCatIds", {"catNms": [f"class {label}"]}),
        ("getImgIds", {"catIds": label}),
        ("getImgIds", {}),
    ]:
        assert sorted(getattr(ours, name)(**given)) == sorted(getattr(theirs, name)(**given))
    assert (ours.loadImgs(image), ours.loadCats([label]), ours.anns) == (
        theirs.loadImgs(image),
        theirs.loadCats([label]),
        theirs.anns,
    )
    assert ours.loadRes(files[1]).anns == theirs.loadRes(files[1]).anns
    for annotation in TRUTH["annotations"]:
        np.testing.assert_array_equal(ours.annToMask(annotation), theirs.annToMask(annotation))


@pytest.mark.parametrize("seed", range(20))
def test_mask_functions(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 60, 2).tolist()
    shapes = [samples.polygon(random, [*random.uniform(-15, 30, 2), *random.uniform(0, 70, 2)]) for _ in range(30)]
    shapes[0] = shapes[0][:2] * 2 + shapes[0]
    rles, boxes = mask.frPyObjects(shapes, height, width), random.uniform(0, 40, (5, 4))
    assert compat.mask.frPyObjects(shapes, height, width) == rles
    assert compat.mask.frPyObjects(boxes, height, width) == mask.frPyObjects(boxes, height, width)
    pixels, crowd = (
        np.asfortranarray(random.random((height, width, 3)) < [0, 0.5, 1], np.uint8),
        random.integers(2, size=33),
    )
    assert compat.mask.encode(pixels) == mask.encode(pixels)
    rles += mask.encode(pixels)
    for name, given in [
        ("decode", [rles]),
        ("decode", rles[:1]),
        ("area", [rles]),
        ("toBbox", [rles]),
        ("iou", [rles[:9], rles, crowd]),
        ("iou", [boxes, boxes, crowd[:5]]),
    ]:
        np.testing.assert_array_equal(getattr(compat.mask, name)(*given), getattr(mask, name)(*given), err_msg=name)
    for intersect in (False, True):
        assert compat.mask.merge(rles[:3], intersect) == mask.merge(rles[:3], intersect)


def test_two_ranks_of_a_training_loop(files):
    def outputs(image):
        own = [result for result in RESULTS if result["image_id"] == image]
        names = {"boxes": "bbox", "scores": "score", "labels": "category_id"}
        arrays = {new: np.array([result[old] for result in own]) for new, old in names.items()}
        arrays["boxes"].reshape(-1, 4)[:, 2:] += arrays["boxes"].reshape(-1, 4)[:, :2]
        return {image: arrays | {"masks": np.array([mask.decode(result["segmentation"])[None] for result in own])}}

    images = [image["id"] for image in TRUTH["images"]][:9]
    ranks = [compat.CocoEvaluator(compat.COCO(files[0]), ["bbox", "segm"]) for _ in range(2)]
    for i, image in enumerate(images + images[:1]):
        ranks[i % 2].update(outputs(image))
    ranks[0].synchronize_between_processes(lambda own: [own, ranks[1]._images])
    ranks[0].accumulate()
    ranks[0].summarize()
    unboxed = [{key: value for key, value in result.items() if key != "bbox"} for result in RESULTS]
    for kind, results in (("bbox", RESULTS), ("segm", unboxed)):
        np.testing.assert_allclose(
            ranks[0].coco_eval[kind].stats, run(COCO, COCOeval, files[0], results, kind, imgIds=images).stats
        )


def test_install(python):
    script = "import fastmetrics.compat as c; c.install(); from pycocotools.cocoeval import COCOeval"
    script += "; import pycocotools.mask as m"
    assert python("-c", f"{script}; print(COCOeval is c.COCOeval and m is c.mask)").stdout == "True\n"


@pytest.mark.parametrize(("iou_type", "kept"), [("bbox", "segmentation"), ("bbox", "keypoints"), ("segm", "bbox")])
def test_one_shape_gives_another_in_a_file_without_an_extension(files, tmp_path, iou_type, kept):
    results = [{key: own[key] for key in ("image_id", "category_id", "score", kept)} for own in RESULTS]
    (tmp_path / "results").write_text(json.dumps(results))
    inputs = files[0], str(tmp_path / "results"), iou_type
    np.testing.assert_allclose(run(compat.COCO, compat.COCOeval, *inputs).stats, run(COCO, COCOeval, *inputs).stats)

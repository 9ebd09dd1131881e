"""Each framework's calling pattern, against the package that it was written for."""

import copy
import json
from types import SimpleNamespace

import faster_coco_eval
import lvis as real_lvis
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import average_precision_score, get_scorer, make_scorer

import fastmetrics as fm
from fastmetrics import compat
from fastmetrics.compat import faster, lvis
from tests.compat import loops
from tests.compat.test_compat import RESULTS, TRUTH, files  # noqa: F401
from tests.detection import samples

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation", "ignore:.*fork", "ignore:The 'warn' method")
THEIRS = SimpleNamespace(COCO=COCO, COCOeval=COCOeval)
SHAPES = ["bbox", "segm", "keypoints"]


def evaluation(module, files, iou_type, kind=None):  # noqa: F811
    truth = module.COCO(files[0])
    return (kind or module.COCOeval)(truth, truth.loadRes(files[1]), iou_type)


def assert_equal_curves(ours, theirs):
    for name in ("precision", "recall", "scores"):
        np.testing.assert_array_equal(ours.eval[name], theirs.eval[name])


@pytest.mark.parametrize("iou_type", SHAPES)
@pytest.mark.parametrize("steps", loops.STEPS)
def test_a_loop_that_assigns_its_batches_results(files, iou_type, steps):  # noqa: F811
    ids = [image["id"] for image in TRUTH["images"]]
    batches = [(own, [r for r in RESULTS if r["image_id"] in own]) for own in (ids[5:], ids[1:6])] + [(ids[:1], [])]
    ours, theirs = (
        loops.in_batches(module, module.COCO(files[0]), copy.deepcopy(batches), iou_type, loops.STEPS[steps])
        for module in (compat, THEIRS)
    )
    assert_equal_curves(ours, theirs)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_matching_that_is_compiled_elsewhere(files, iou_type):  # noqa: F811
    ours, theirs = (loops.inputs_of_compiled_matching(evaluation(own, files, iou_type)) for own in (compat, THEIRS))
    np.testing.assert_equal(ours, theirs)


def test_a_pool_of_processes(files):  # noqa: F811
    assert_equal_curves(*(loops.in_a_pool(evaluation(module, files, "bbox")) for module in (compat, THEIRS)))


def test_a_subclass_with_its_own_overlaps(files):  # noqa: F811
    def run(module):
        class Lenient(module.COCOeval):
            def computeIoU(self, imgId, catId):
                return np.sqrt(super().computeIoU(imgId, catId))

        own = evaluation(module, files, "bbox", Lenient)
        own.evaluate()
        next(filter(None, own.evalImgs))["dtIgnore"][:] = True
        own.accumulate()
        return own

    assert_equal_curves(run(compat), run(THEIRS))


def test_accumulating_some_of_what_was_evaluated(files):  # noqa: F811
    ours, theirs = evaluation(compat, files, "bbox"), evaluation(THEIRS, files, "bbox")
    ours.evaluate()
    ours.params.imgIds = theirs.params.imgIds = theirs.params.imgIds[3:]
    theirs.evaluate()
    ours.accumulate()
    theirs.accumulate()
    assert_equal_curves(ours, theirs)


@pytest.fixture
def federated(tmp_path, monkeypatch):
    monkeypatch.setattr(np, "float", float, raising=False)  # which `lvis` still uses
    truth, results = copy.deepcopy((TRUTH, RESULTS))
    ids = [category["id"] for category in truth["categories"]]
    for number, category in enumerate(truth["categories"]):
        category["frequency"] = "rcf"[number % 3]
    for annotation in truth["annotations"]:
        annotation["iscrowd"] = 0
    for image in truth["images"]:
        image.update(neg_category_ids=ids[:2], not_exhaustive_category_ids=ids[2:3])
    (tmp_path / "lvis.json").write_text(json.dumps(truth))
    return str(tmp_path / "lvis.json"), [own for own in results if own["bbox"][2] * own["bbox"][3] > 0]


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("cap", [5, 300, -1])
def test_lvis(federated, capsys, iou_type, cap):
    def run(module):
        truth = module.LVIS(federated[0])
        own = module.LVISEval(truth, module.LVISResults(truth, copy.deepcopy(federated[1]), max_dets=cap), iou_type)
        own.params.img_ids = truth.get_img_ids()[1:]
        own.run()
        own.print_results()
        return own, capsys.readouterr().out

    (ours, printed), (theirs, expected) = run(lvis), run(real_lvis)
    assert ours.get_results() == pytest.approx(dict(theirs.get_results()), abs=1e-14)
    assert printed == expected
    np.testing.assert_array_equal(ours.eval["precision"], theirs.eval["precision"])


@pytest.mark.parametrize("iou_type", SHAPES)
@pytest.mark.parametrize("lvis_style", [False, True])
def test_faster_coco_eval(files, federated, iou_type, lvis_style):  # noqa: F811
    def run(module):
        truth = module.COCO(federated[0] if lvis_style else files[0])
        own = module.COCOeval_faster(truth, truth.loadRes(copy.deepcopy(federated[1])), iou_type, lvis_style=lvis_style)
        own.params.imgIds = truth.getImgIds()
        own.run()
        return own

    ours, theirs = run(faster), run(faster_coco_eval)
    assert ours.stats_as_dict == pytest.approx(theirs.stats_as_dict, abs=1e-14)
    np.testing.assert_allclose(ours.stats, theirs.stats, atol=1e-14)


def test_every_name_after_install(python):
    script = """import importlib.metadata, fastmetrics.compat
fastmetrics.compat.install()
import faster_coco_eval.core.mask as mask
from faster_coco_eval import COCO, COCOeval_faster
from faster_coco_eval.core.faster_eval_api import COCOeval
from faster_coco_eval.utils.pytorch import FasterCocoEvaluator
from lvis import LVIS, LVISEval, LVISResults
from pycocotools.cocoeval import Params, maskUtils
print({own.__module__.split(".")[0] for own in (COCO, COCOeval, FasterCocoEvaluator, LVISEval, mask.segmToRle)})
print(bool(importlib.metadata.version("faster-coco-eval")))"""
    assert python("-c", script).stdout.split() == ["{'fastmetrics'}", "True"]


def test_a_loop_that_brings_its_truth():
    truth, results = samples.dataset(0)
    names = {"boxes": "bbox", "labels": "category_id"}

    def arrays(records, image, names):
        return {new: np.array([own[old] for own in records if own["image_id"] == image]) for new, old in names.items()}

    ranks = [fm.DetectionLoop(box_format="xywh") for _ in range(2)]
    ids = [image["id"] for image in truth["images"]]
    for turn, image in enumerate([*ids, ids[(len(ids) + 1) % 2]]):
        target = arrays(truth["annotations"], image, names | {"area": "area", "iscrowd": "iscrowd"})
        ranks[turn % 2].update([arrays(results, image, names | {"scores": "score"})], [target | {"image_id": [image]}])
    expected = fm.evaluate_detection({"images": truth["images"], "annotations": truth["annotations"]}, results).metrics
    assert ranks[0].merge(ranks[1]).compute().metrics == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("classes", [["ham", "spam"], ["b", "c", "a"]])
def test_scorers(classes):
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(200, len(classes))), random.random(200)
    y = np.array(classes)[(x + random.normal(size=x.shape)).argmax(axis=1)]
    model = LogisticRegression().fit(x, y)
    expected = pytest.approx(get_scorer("roc_auc_ovr")(model, x, y, sample_weight=weights))
    assert compat.scorer(fm.roc_auc)(model, x, y, sample_weight=weights) == expected
    told = {"pos_label": "ham"} if len(classes) == 2 else {"classes": sorted(classes)}
    assert (
        make_scorer(fm.roc_auc, response_method="predict_proba", **told)(model, x, y, sample_weight=weights) == expected
    )
    if len(classes) == 2:
        model = RidgeClassifier().fit(x, y)
        expected = average_precision_score(y == "ham", -model.decision_function(x))
        assert compat.scorer(fm.average_precision, positive="ham")(model, x, y) == pytest.approx(expected)


def test_flat_names():
    rows = {"label": [0, 1] * 3, "score": [0, 1, 1, 0, 0, 0], "site": ["a b", "a b", "a/b", "a/b", "é", "é"]}
    flat = fm.evaluate_classification(rows, by="site", at_fpr=0.5).flat()
    assert flat["auc.site.é"] == 0.5
    assert sorted(value for name, value in flat.items() if name.startswith("auc.site.a_b-")) == [0, 1]
    assert not [name for name in flat if set(name) & set("@=[]/ ")]

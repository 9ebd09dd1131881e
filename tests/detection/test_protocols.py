import copy
import hashlib
import importlib.util
import json
import sys
import types
from fractions import Fraction

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import fastmetrics as fm
from tests.detection import oracle, samples

COCO_KEYS = ["map", "map@0.5", "map@0.75", "map_small", "map_medium", "map_large"]
COCO_KEYS += ["ar@1", "ar@10", "ar@100", "ar_small", "ar_medium", "ar_large"]
LVIS_KEYS = [*COCO_KEYS[:6], "map_rare", "map_common", "map_frequent", "ar@300", *COCO_KEYS[9:]]
X, Y = [0, 0, 10, 10], [50, 50, 10, 10]


def pycocotools(truth, results, iou_type="bbox", **parameters):
    coco = COCO()
    coco.dataset = copy.deepcopy(truth)
    coco.createIndex()
    evaluation = COCOeval(coco, coco.loadRes(copy.deepcopy(results)), iou_type)
    vars(evaluation.params).update(parameters)
    evaluation.evaluate()
    evaluation.accumulate()
    return evaluation


def figures(report, keys):
    return np.nan_to_num([report[key] for key in keys], nan=-1)


@pytest.mark.parametrize("seed", range(30))
def test_coco_equals_pycocotools_bit_for_bit(seed):
    truth, results = samples.dataset(seed, per_image=[40, 600][seed % 10 == 0])
    options, parameters = {}, {}
    if seed % 4 == 3:
        options = {"iou": [0, 0.25, 1], "max_dets": [2, 5], "area_ranges": {"a": (256, 1024), "b": (1024, 1024)}}
        parameters = {
            "iouThrs": np.array([0, 0.25, 1]),
            "maxDets": [2, 5],
            "areaRng": [[0, 1e10], [256, 1024], [1024, 1024]],
        }
    theirs = pycocotools(truth, results, **parameters)
    evaluator = fm.DetectionEvaluator(truth, **options).update(results)
    for name, array in evaluator.arrays()._asdict().items():
        np.testing.assert_array_equal(array, theirs.eval[name], err_msg=name)
    if not options:
        theirs.summarize()
        np.testing.assert_allclose(figures(evaluator.compute(), COCO_KEYS), theirs.stats, atol=1e-14)


@pytest.fixture
def lvis(monkeypatch):
    """The `lvis` package, without the plotting module that its `__init__` imports."""
    package = types.ModuleType("lvis")
    package.__path__ = importlib.util.find_spec("lvis").submodule_search_locations
    monkeypatch.setitem(sys.modules, "lvis", package)
    monkeypatch.setattr(np, "float", float, raising=False)
    return importlib.import_module("lvis.eval")


@pytest.mark.filterwarnings("ignore:The .warn. method")
@pytest.mark.parametrize("seed", range(12))
def test_lvis_equals_its_package(lvis, seed, tmp_path):
    truth, results = samples.dataset(seed, classes=7, per_image=[40, 700][seed % 3 == 0])
    (path := tmp_path / "truth.json").write_text(json.dumps(truth))
    theirs = lvis.LVISEval(str(path), copy.deepcopy(results), "bbox")
    theirs.run()
    evaluator = fm.DetectionEvaluator(path, protocol="lvis").update(results)
    for name in ("precision", "recall"):
        np.testing.assert_array_equal(getattr(evaluator.arrays(), name)[..., 0], theirs.eval[name])
    np.testing.assert_allclose(figures(evaluator.compute(), LVIS_KEYS), list(theirs.results.values()), atol=1e-14)


@pytest.mark.parametrize("protocol", ["voc07", "voc10"])
@pytest.mark.parametrize("seed", range(0, 20, 2))
def test_voc_equals_the_oracle(seed, protocol):
    truth, results = samples.dataset(seed)
    report = fm.evaluate_detection(truth, results, protocol=protocol, iou=[0.4, 0.7], threshold=0.6)
    for row in report.tables["by_class"].to_pylist():
        own = [
            [record for record in side if str(record["category_id"]) == row["id"]]
            for side in (truth["annotations"], results)
        ]
        for threshold in (0.7, 0.4):
            outcomes, objects = oracle.voc_outcomes(*own, threshold)
            recalls = (
                [Fraction(k, 10) for k in range(11)]
                if protocol == "voc07"
                else [Fraction(k + 1, objects) for k in range(objects)]
            )
            expected = oracle.average_precision([hit for _, hit in outcomes], objects, recalls) if objects else np.nan
            assert row[f"map@{threshold}"] == pytest.approx(expected, nan_ok=True)
        kept = {
            cut: [hit for score, hit in outcomes if score >= cut]
            for cut in sorted({0.6, *dict(outcomes)}, reverse=True)
        }
        assert (row["tp"], row["fp"], row["fn"]) == (sum(kept[0.6]), kept[0.6].count(False), objects - sum(kept[0.6]))
        if objects:
            f1 = {cut: 2 * sum(hits) / (len(hits) + objects) for cut, hits in kept.items()}
            assert (row["best_f1"], row["best_threshold"]) == (max(f1.values()), max(f1, key=f1.get))


@pytest.mark.parametrize("protocol", ["coco", "lvis", "voc10"])
def test_a_slice_equals_its_images_alone(protocol):
    truth, results = samples.dataset(1, images=30, classes=12)
    report = fm.evaluate_detection(truth, results, by="site", protocol=protocol)
    truth["images"] = [image for image in truth["images"] if image["id"] % 2]
    truth["annotations"], results = (
        [record for record in side if record["image_id"] % 2] for side in (truth["annotations"], results)
    )
    alone = fm.evaluate_detection(truth, results, protocol=protocol)
    expected = {name: alone[name] for name in report.slices("site")["us"]}
    assert report.slices("site")["us"] == pytest.approx(expected, nan_ok=True)


def one_image(objects, detections, extra=None, **options):
    truth = [{"image_id": "img_a", "category_id": 1, "bbox": box, "id": i} for i, box in enumerate(objects)]
    truth[-1] |= extra or {}
    results = [{"image_id": "img_a", "category_id": 1, "bbox": box, "score": 0.9} for box in detections]
    return fm.evaluate_detection({"annotations": truth}, results, **options)


ROW = [[20 * i, 0, 10, 10] for i in range(10)]


@pytest.mark.parametrize(
    ("objects", "detections", "options", "expected"),
    [
        ([X], [], {}, {"map": 0}),
        ([X], [X], {}, {"map": 1}),
        ([X], [X], {"max_dets": [1, 10, 50]}, {"map": 1, "ar@50": 1}),
        ([X], [X], {"max_dets": 300}, {"map": 1}),
        ([X], [[0, 0, 10, 5]], {}, {"map@0.5": 1, "map": 0.1}),
        ([X], [[0, 0, 10, 5]], {"strict": True}, {"map@0.5": 0}),
        ([X], [X, Y], {}, {"map": 1}),
        ([X], [Y, X], {}, {"map": 0.5}),
        ([X, [2, 0, 10, 10]], [X, X], {}, {"map@0.5": 1, "duplicates": 1}),
        ([X, [2, 0, 10, 10]], [X, X], {"protocol": "voc10"}, {"map": 0.5}),
        (ROW, ROW[:7], {}, {"map": 70 / 101}),
        (ROW, ROW[:3], {"protocol": "voc07"}, {"map": 4 / 11}),
        (ROW, ROW, {"max_dets": 4}, {"capped": 6, "ar@4": 0.4}),
    ],
)
def test_small_cases(objects, detections, options, expected):
    report = one_image(objects, detections, **options)
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=1e-15)


def test_coco_discards_ignore():
    report = one_image([X, Y], [X], {"ignore": 1})
    assert report["map"] == pytest.approx(51 / 101)
    assert any("discards `ignore`" in note for note in report.notes)


@pytest.mark.parametrize(
    ("tied", "expected"), [([None, None, 2, None, None, 3, 4], [0.5, 0.5]), ([2, 3, 4, *[None] * 4], [43 / 66, 9 / 14])]
)
def test_worked_example(tied, expected):
    truth = {"image_id": [1] * 7, "category_id": [1] * 7, "bbox": ROW[:7]}
    boxes = [Y if i is None else ROW[i] for i in [0, 1, 0, *tied]]
    results = {"image_id": [1] * 10, "category_id": [1] * 10, "bbox": boxes, "score": [0.9, 0.9, 0.8] + [0.7] * 7}
    found = [
        fm.evaluate_detection(truth, results, protocol=name, box_format="xywh")["map"] for name in ("voc07", "voc10")
    ]
    assert found == pytest.approx(expected)


def test_box_iou():
    a, b = np.random.default_rng(0).random((2, 50, 4)) * 100
    np.testing.assert_array_equal(fm.box_iou(a, b, box_format="xywh"), mask.iou(a, b, [0] * 50))
    assert fm.box_iou([0, 0, 9, 9], [[0, 0, 9, 4]], box_format="xyxy", pixels=True) == 0.5
    assert fm.box_iou([], [X], box_format="cxcywh").shape == (0, 1)


@pytest.fixture
def real(data, monkeypatch):
    def enter(name):
        monkeypatch.chdir(data / "detection" / name)
        return json.loads((data / "detection" / name / "expected.json").read_text())

    return enter


def test_real_coco(real, cli):
    known = real("coco_val2014_fake100")["bbox"]
    for name, array in fm.DetectionEvaluator("gt.json").update("dt_bbox.json").arrays()._asdict().items():
        assert hashlib.sha256(array.tobytes()).hexdigest() == known["sha256_of_c_order_f64"][name]
    metrics = cli("detection", "gt.json", "dt_bbox.json", "--json")["metrics"]
    np.testing.assert_allclose(figures(metrics, COCO_KEYS), list(known["stats"].values()), atol=1e-14)


def test_real_lvis(real, cli):
    known = real("lvis_val100")["bbox"]["stats"]
    metrics = cli("detection", "gt.json", "dt_bbox_synthetic.json", "--protocol=lvis", "--json")["metrics"]
    np.testing.assert_allclose(figures(metrics, LVIS_KEYS), list(known.values()), atol=1e-14)


@pytest.mark.parametrize(("protocol", "percent"), [("voc07", 26.84), ("voc10", 24.57)])
def test_real_padilla(real, protocol, percent):
    real("padilla_7img")
    assert (
        round(100 * fm.evaluate_detection("gt", "dt", protocol=protocol, iou=0.3, box_format="xywh")["map"], 2)
        == percent
    )


def test_real_voc(real):
    known = real("voc2012_100img")
    common = {"names": "dt_classes.names", "box_format": "xyxy"}
    for case, options, tenths in [
        ("voc_iou0.5", {}, 0.6075105147322852),
        ("voc_iou0.75", {"iou": 0.75}, 0.37718773515453774),
        ("voc_iou0.5_difficult_counted_as_normal", {"keep_difficult": True}, 0.6041264369310235),
    ]:
        voc07, voc10 = (
            fm.evaluate_detection("gt_voc_xml", "dt_abs_xyxy", protocol=name, **common, **options)
            for name in ("voc07", "voc10")
        )
        assert voc07["map"] == pytest.approx(tenths, abs=1e-14)
        assert {name: row["map"] for name, row in voc10.slices("class").items()} == pytest.approx(
            known[case]["ge"]["voc10_allpoint"]["ap"]
        )
        assert voc10["images_without_predictions"] == 2
    for truth in ("gt_voc_xml", "gt_cvat_coco.json"):
        expected = known["coco_protocol_on_xml_no_plus1_difficult_as_normal"]["stats"]
        np.testing.assert_allclose(
            figures(fm.evaluate_detection(truth, "dt_abs_xyxy", **common), COCO_KEYS), list(expected.values())
        )
    yolo = {"names": ["gt_yolo_classes.names", "dt_classes.names"], "box_format": "yolo", "score_place": "second"}
    report = fm.evaluate_detection("gt_yolo", "dt_yolo", images="image_sizes.csv", image_id="image", **yolo)
    np.testing.assert_allclose(figures(report, COCO_KEYS), list(known["coco_protocol_on_yolo_files"]["stats"].values()))
    assert fm.evaluate_detection("gt_yolo", "dt_yolo", **yolo)["map"] == pytest.approx(report["map"])

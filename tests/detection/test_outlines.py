"""Masks, keypoints and the breakdown of errors."""

import hashlib
import json
import random

import numpy as np
import pytest

import fastmetrics as fm
from tests.detection import samples
from tests.detection.test_protocols import X, Y, lvis, pycocotools, real  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation", "ignore:The .warn. method")


@pytest.mark.parametrize("iou_type", ["segm", "keypoints"])
@pytest.mark.parametrize("seed", range(10))
def test_equals_pycocotools_bit_for_bit(seed, iou_type, tmp_path):
    truth, results = samples.with_outlines(seed)
    if seed % 2:  # a result's area then comes from its mask or its keypoints
        results = [
            {
                key: own[key]
                for key in ("image_id", "category_id", "score", {"segm": "segmentation"}.get(iou_type, iou_type))
            }
            for own in results
        ]
    sigmas = np.linspace(0.02, 0.2, 17) if seed % 3 == 0 and iou_type == "keypoints" else None
    theirs = pycocotools(truth, results, iou_type, **({} if sigmas is None else {"kpt_oks_sigmas": sigmas})).eval
    assert theirs["recall"].max() > 0
    for name, content in (("truth", truth), ("results", results)):
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    for inputs in ((truth, results), (tmp_path / "truth.json", tmp_path / "results.json")):
        evaluator = fm.DetectionEvaluator(inputs[0], iou_type=iou_type, sigmas=sigmas, errors=seed < 3).update(
            inputs[1]
        )
        for name, array in evaluator.arrays()._asdict().items():
            np.testing.assert_array_equal(array, theirs[name])
        assert evaluator.compute()["predictions"] == len(results)


def test_lvis_masks(lvis, tmp_path):  # noqa: F811
    truth, results = samples.with_outlines(3, classes=7)
    (path := tmp_path / "truth.json").write_text(json.dumps(truth))
    ours = fm.DetectionEvaluator(path, protocol="lvis", iou_type="segm").update(results).arrays()
    (theirs := lvis.LVISEval(str(path), results, "segm")).run()
    np.testing.assert_array_equal(ours.precision[..., 0], theirs.eval["precision"])


@pytest.mark.parametrize(
    ("name", "results", "iou_type"),
    [("coco_val2014_fake100", "dt_segm.json", "segm"), ("coco_keypoints_fce", "dt.json", "keypoints")],
)
def test_real_data(real, name, results, iou_type):  # noqa: F811
    known = real(name)[iou_type]
    evaluator = fm.DetectionEvaluator("gt.json", iou_type=iou_type).update(results)
    assert {
        key: hashlib.sha256(own.tobytes()).hexdigest() for key, own in evaluator.arrays()._asdict().items()
    } == known["sha256_of_c_order_f64"]
    assert evaluator.compute()["map"] == pytest.approx(known["stats"]["AP"])


def test_binary_masks_from_a_training_loop():
    pixels = np.zeros((2, 8, 9), bool)
    pixels[0, :4, :4] = pixels[1, 4:, 3:] = True
    found = {"image_id": 1, "masks": pixels[::-1, None] * 0.9, "labels": [7, 7], "scores": [0.5, 0.4]}
    assert fm.evaluate_detection([{"image_id": 1, "masks": pixels, "labels": [7, 8]}], [found], iou_type="segm")[
        "map"
    ] == pytest.approx(0.25)


TRUTH = {
    "images": [{"id": 1, "width": 9, "height": 8}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": X, "segmentation": [[0, 0, 5, 0, 5, 5]], "keypoints": [1] * 51}
    ],
}


def with_second(**change):
    good = TRUTH["annotations"][0] | {"score": 1}
    return [good, good | change]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"segmentation": {"size": [8, 9], "counts": "0~"}}, "corrupt"),
        ({"segmentation": {"size": [8, 9], "counts": [70, 1]}}, "corrupt"),
        ({"segmentation": {"size": [8, 9], "counts": [80, -8]}}, "corrupt"),
        ({"segmentation": {"size": [9, 8], "counts": [72]}}, r"mask is \[9, 8\], but its image is \[8, 9\]"),
        ({"segmentation": [[0, 0, 5, 5]]}, "three points"),
        ({"segmentation": [[0, 0, 5, 5, 1e300, 0]]}, "pixels out"),
        ({"segmentation": None}, "missing"),
        ({"keypoints": [1] * 48}, "has 48 numbers, but needs 51.*`sigmas`"),
    ],
)
def test_bad_records(change, message):
    with pytest.raises(fm.InputError, match=f"record 1, .*{message}"):
        fm.evaluate_detection(TRUTH, with_second(**change), iou_type="keypoints" if "keypoints" in change else "segm")


@pytest.mark.parametrize("seed", range(5))
def test_fuzzed_masks_are_read_or_refused(seed):
    """With bounds checks compiled in, a stray access would be an IndexError."""
    pick, evaluator, outcomes = random.Random(seed), fm.DetectionEvaluator(TRUTH, iou_type="segm"), set()
    seeds = [
        '{"size": [8, 9], "counts": "04400000X1"}',
        '{"counts": [3, 60, 9], "size": [8, 9]}',
        "[[0, 0, 5.5, 0, 5, 5], [1, 1, 9, 9, -3, 20]]",
    ]
    for _ in range(1000):
        text = list(pick.choice(seeds))
        for _ in range(pick.randint(1, 3)):
            at = pick.randrange(len(text) + 1)
            text[at : at + pick.choice([0, 1, 1, 99])] = pick.choices('0123456789oOP_\\"[]{},-e. ', k=pick.randrange(3))
        try:
            evaluator.update(with_second(segmentation="".join(text))[:: pick.choice([1, -1])])
            outcomes.add("read")
        except fm.InputError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("text", ["[[0 10 15 10 15 15]]", "[[0, 0, 5, 0, 5, 5]", "[[0, 0, 5, 0, 5, 5]], [1]"])
def test_polygons_as_text_must_be_json(text):
    with pytest.raises(fm.InputError, match="record 1"):
        fm.evaluate_detection(TRUTH, with_second(segmentation=text), iou_type="segm")


def test_each_kind_of_error():
    def at(i, box=X):
        return [box[0] + 100 * i, *box[1:]]

    truth = {"image_id": [1] * 5, "category_id": ["a", "a", "a", "a", "b"], "bbox": [at(i) for i in range(5)]}
    found = [  # best first
        ("a", Y),  # background
        ("a", at(0)),
        ("a", at(0)),  # duplicate
        ("a", at(1, [0, 0, 10, 3])),  # localisation
        ("b", at(2)),  # class
        ("b", at(0, [0, 0, 10, 3])),  # both
        ("b", at(4)),
    ]
    results = {
        "image_id": [1] * 7,
        "category_id": [f[0] for f in found],
        "bbox": [f[1] for f in found],
        "score": np.linspace(1, 0.6, 7),
    }
    report = fm.evaluate_detection(truth, results, box_format="xywh", protocol="voc10", errors=True)
    assert report["map"] == pytest.approx((1 / 8 + 1 / 3) / 2)
    costs = {
        "class": (2 / 5 / 4 + 1 / 6) / 2,
        "localisation": 1 / 16,
        "both": 1 / 12,
        "duplicate": 0,
        "background": 1 / 16,
        "missed": 1 / 48,
    }
    assert {kind: report[f"cost_{kind}"] for kind in costs} == pytest.approx(costs)
    assert report.tables["errors"]["count"].to_pylist() == [1] * 6
    cells = {(row["truth"][0], row["prediction"][0]): row["count"] for row in report.tables["confusion"].to_pylist()}
    assert cells == {("a", "a"): 1, ("a", "b"): 1, ("a", "("): 2, ("b", "b"): 1, ("(", "a"): 3, ("(", "b"): 1}
    assert report.tables["worst_images"].to_pylist() == [{"image_id": "1", "tp": 2, "fp": 5, "fn": 3}]
    assert {"errors", "confusion"} <= set(report.plots)
    assert "errors" not in fm.evaluate_detection(truth, results, box_format="xywh").tables

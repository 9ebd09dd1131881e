"""A new shape or protocol is one file in its folder."""

import json
import sys

import numpy as np
import pytest

import fastmetrics as fm
from fastmetrics.detection import protocols, registry, shapes

INTERVAL = """
import numpy as np
from fastmetrics.detection.vectors import vector_shape

def length(intervals):
    return intervals[:, 1] - intervals[:, 0]

def overlap(predicted, true, crowd):
    shared = np.maximum(np.minimum(predicted[:, 1], true[:, 1]) - np.maximum(predicted[:, 0], true[:, 0]), 0)
    return shared / np.where(crowd, length(predicted), length(predicted) + length(true) - shared)

SHAPE = vector_shape("interval", 2, area=length, overlap=overlap)
"""
LENIENT = """
import dataclasses
import numpy as np
from fastmetrics.detection.protocols import coco

PROTOCOL = dataclasses.replace(coco.PROTOCOL, rules=coco.PROTOCOL.rules._replace(thresholds=np.array([0.25])))
"""


@pytest.fixture
def add_module(tmp_path):
    added = []

    def add(package, name, text):
        (folder := tmp_path / name).mkdir()
        (folder / f"{name}.py").write_text(text)
        package.__path__.append(str(folder))
        added.append((package, name))
        registry._module_names.cache_clear()

    yield add
    for package, name in added:
        package.__path__.pop()
        sys.modules.pop(f"{package.__name__}.{name}", None)
    for cached in (registry._module_names, registry.shape_named, registry.protocol_named):
        cached.cache_clear()


def intervals_and_boxes(seed, count):
    """The same rows with an interval, and with a box of height 1 over it."""
    random = np.random.default_rng(seed)
    start, length = random.integers(1, 6, (2, count)) * 300.0
    rows = {
        "image_id": np.arange(count) % 9,
        "category_id": random.integers(3, size=count),
        "score": random.random(count).round(1),
        "iscrowd": random.random(count) < 0.1,
    }
    boxes = np.c_[start, np.zeros(count), length, np.ones(count)]
    return rows | {"interval": np.c_[start, start + length]}, rows | {"bbox": boxes}


def test_a_new_shape(add_module):
    add_module(shapes, "interval", INTERVAL)
    truth, true_boxes = intervals_and_boxes(0, 60)
    predictions, boxes = intervals_and_boxes(1, 900)
    expected = fm.evaluate_detection(true_boxes, boxes, box_format="xywh", errors=True)
    evaluator = fm.DetectionEvaluator(truth, iou_type="interval", errors=True).update(predictions)
    report = fm.load_state(evaluator.to_bytes()).compute()
    assert report["map"] > 0
    assert report["duplicates"] > 0
    assert json.dumps([report.metrics, report.counts]) == json.dumps([expected.metrics, expected.counts])

    predictions["interval"][5] = np.nan
    with pytest.raises(fm.InputError, match="row 5, column 'interval': is missing"):
        fm.evaluate_detection(truth, predictions, iou_type="interval")
    assert fm.evaluate_detection(truth, predictions, iou_type="interval", missing="drop")["dropped"] == 1


def test_a_new_protocol(add_module):
    add_module(protocols, "lenient", LENIENT)
    truth = {"image_id": [1], "category_id": [1], "bbox": [[0, 0, 10, 10]]}
    predictions = truth | {"bbox": [[0, 0, 10, 3]], "score": [1]}
    assert fm.evaluate_detection(truth, predictions, box_format="xywh", protocol="lenient")["map"] == pytest.approx(1)


def test_an_unknown_name_lists_the_folder():
    with pytest.raises(
        fm.OptionError, match=r"protocol: 'voc' is not valid. Choose from coco, .*, voc10, widerface\.$"
    ):
        fm.DetectionEvaluator({}, protocol="voc")
    with pytest.raises(fm.OptionError, match=r"iou_type: 3 is not valid. Choose from bbox, keypoints, obb, segm\.$"):
        fm.DetectionEvaluator({}, iou_type=3)


def test_every_module_has_its_value():
    assert all(isinstance(registry.shape_named(name), shapes.Shape) for name in registry.shape_names())
    assert all(isinstance(registry.protocol_named(name), protocols.Protocol) for name in registry.protocol_names())


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_new_shapes_columns_and_faults(add_module):
    add_module(shapes, "interval", INTERVAL)
    keys = {"image_id": [1], "category_id": [1], "score": [0.5]}
    rows = keys | {"interval_0": [2.0], "interval_1": [5.0]}
    assert fm.evaluate_detection(rows, rows, iou_type="interval")["map"] == pytest.approx(1)
    with pytest.raises(fm.InputError, match="no column 'interval'.*Rename the right one"):
        fm.evaluate_detection(rows, keys, iou_type="interval")
    points = rows | {"interval_1": [2.0]}
    with pytest.raises(fm.InputError, match="row 0.*overlap with an object is nan"):
        fm.evaluate_detection(points, points, iou_type="interval")

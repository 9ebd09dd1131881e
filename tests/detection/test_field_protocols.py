"""WIDER FACE, CrowdHuman, DOTA and Open Images, against naive oracles and their references' answers."""

import numpy as np
import pytest
import shapely

import fastmetrics as fm
from fastmetrics.detection.quadrilaterals import Quadrilaterals, overlapping
from fastmetrics.matching.match_kernels import Cells

SEEDS = range(8)
SIZE = 40
POINTS = [0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1]


def scene(seed, classes=1):
    """Small whole boxes and few scores, so that ties are common. Predictions are in order of image."""
    random = np.random.default_rng(seed)

    def boxes(count):
        box = np.hstack([random.integers(0, 10, (count, 2)) * 3, random.integers(3, 7, (count, 2)) * 3])
        return {
            "image_id": np.sort(random.integers(9, size=count)),
            "category_id": random.integers(classes, size=count),
            "bbox": box * 1.0,
        }

    truth, predictions = boxes(60), boxes(300)
    near = random.random(300) < 0.5
    for row in np.flatnonzero(near):
        if len(own := np.flatnonzero(truth["image_id"] == predictions["image_id"][row])):
            predictions["bbox"][row] = truth["bbox"][random.choice(own)] + random.integers(0, 3, 4)
    return random, truth, predictions | {"score": (random.random(300) + near).round(1) / 2}


def overlap(box, other, added=0, own_area=False):
    sides = np.minimum(box[:2] + box[2:], other[:2] + other[2:]) - np.maximum(box[:2], other[:2]) + added
    shared, area = np.maximum(sides, 0).prod(), (box[2:] + added).prod()
    return shared / (area if own_area else area + (other[2:] + added).prod() - shared)


def best_first(truth, predictions):
    """Each prediction's row, and the rows of the objects of its image and class."""
    for row in np.argsort(-predictions["score"], kind="stable"):
        same = [truth[key] == predictions[key][row] for key in ("image_id", "category_id")]
        yield row, np.flatnonzero(same[0] & same[1]).tolist()


def closest(objects, measure):
    return max(((measure(index), index) for index in objects), key=lambda pair: pair[0], default=(-1, None))


def curve(hits, objects):
    return np.cumsum(hits) / objects, np.cumsum(hits) / np.arange(1, len(hits) + 1)


def area_under_envelope(recall, precision):
    return np.diff(recall, prepend=0) @ np.maximum.accumulate(precision[::-1])[::-1]


IMAGES = {"image_id": np.arange(9), "width": [SIZE] * 9, "height": [SIZE] * 9}


@pytest.mark.parametrize("seed", SEEDS)
def test_wider_face(seed):
    random, truth, predictions = scene(seed)
    level = random.integers(4, size=60)
    truth |= {"easy": level < 1, "medium": level < 2, "hard": level < 3}
    report = fm.evaluate_detection(truth, predictions, protocol="widerface", box_format="xywh", images=IMAGES)
    scores = (predictions["score"] - predictions["score"].min()) / np.ptp(predictions["score"])
    for setting in ("easy", "medium", "hard"):
        taken, outcomes = set(), []
        for row, objects in best_first(truth, predictions):
            best, index = closest(
                objects, lambda index, row=row: overlap(predictions["bbox"][row], truth["bbox"][index], 1)
            )
            if objects and (best < 0.5 or truth[setting][index]):
                outcomes.append((scores[row], best >= 0.5 and index not in taken))
            taken |= {index} if best >= 0.5 else set()
        own_scores, hits = np.transpose(outcomes)
        passing = own_scores >= 1 - np.arange(1, 1001)[:, None] / 1000
        found = passing @ hits
        expected = area_under_envelope(found / truth[setting].sum(), found / np.maximum(passing.sum(axis=1), 1))
        assert report[f"map_{setting}"] == pytest.approx(expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_crowdhuman(seed):
    random, truth, predictions = scene(seed)
    truth["ignore"] = random.random(60) < 0.15
    report = fm.evaluate_detection(truth, predictions, protocol="crowdhuman", box_format="xywh", images=IMAGES)
    true, found = (
        np.hstack([box[:, :2], np.minimum(box[:, 2:], SIZE - box[:, :2])])
        for box in (truth["bbox"], predictions["bbox"])
    )
    taken, hits = set(), []
    for row, objects in best_first(truth, predictions):
        free = [index for index in objects if not truth["ignore"][index] and index not in taken]
        best, index = closest(free, lambda index, row=row: overlap(found[row], true[index]))
        covers = [overlap(found[row], true[index], own_area=True) for index in objects if truth["ignore"][index]]
        if best > 0.5:
            taken.add(index)
        if best > 0.5 or max(covers, default=0) <= 0.5:
            hits.append(best > 0.5)
    recall, precision = curve(hits, (~truth["ignore"]).sum())
    assert report["map"] == pytest.approx(np.trapezoid(precision, recall))
    places = np.minimum((np.cumsum(np.logical_not(hits)) / 9).searchsorted(POINTS), len(hits) - 1)
    assert report["miss_rate"] == pytest.approx(np.exp(np.log(1 - recall[places]).mean()))


@pytest.mark.parametrize("seed", SEEDS)
def test_open_images(seed):
    """Class 0 is the parent of 1."""
    random, truth, predictions = scene(seed, 3)
    truth["iscrowd"] = random.random(60) < 0.2
    labels = {
        "image_id": np.repeat(np.arange(9), 2),
        "category_id": random.integers(3, size=18),
        "Confidence": random.integers(2, size=18),
    }
    tree = {
        "LabelName": "root",
        "Subcategory": [{"LabelName": "0", "Subcategory": [{"LabelName": "1"}]}, {"LabelName": "2"}],
    }
    report = fm.evaluate_detection(
        truth, predictions, protocol="openimages", box_format="xywh", image_labels=labels, hierarchy=tree
    )

    rows = np.repeat(np.arange(60), 1 + (truth["category_id"] == 1))
    truth = {key: own[rows] for key, own in truth.items()}
    truth["category_id"][1:][np.diff(rows) == 0] = 0
    verified = set()
    for image, label, is_there in zip(*labels.values(), strict=True):
        verified |= {(image, label), (image, {(1, 1): 0, (0, 0): 1}.get((label, is_there), label))}
    taken, hits = set(), {0: [], 1: [], 2: []}
    for row, objects in best_first(truth, predictions):
        box, label = predictions["bbox"][row], predictions["category_id"][row]
        if not objects and (predictions["image_id"][row], label) not in verified:
            continue
        best, single = closest(
            [i for i in objects if not truth["iscrowd"][i]], lambda i, box=box: overlap(box, truth["bbox"][i])
        )
        cover, group = closest(
            [i for i in objects if truth["iscrowd"][i]], lambda i, box=box: overlap(box, truth["bbox"][i], 0, True)
        )
        target = single if best >= 0.5 and single not in taken else group if cover >= 0.5 else None
        if target not in taken:
            hits[label].append(target is not None)
        taken |= {target} - {None}
    for label, own in hits.items():
        assert report[f"map[class={label}]"] == pytest.approx(
            area_under_envelope(*curve(own, (truth["category_id"] == label).sum()))
        )


def corners(boxes, angles):
    """Of xywh, turned clockwise on the screen."""
    offsets = boxes[:, None, 2:] * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    turned = (offsets[..., 0] + 1j * offsets[..., 1]) * np.exp(1j * angles)[:, None]
    return (np.stack([turned.real, turned.imag], axis=2) + (boxes[:, :2] + boxes[:, 2:] / 2)[:, None]).reshape(-1, 8)


def shapely_iou(first, second):
    shared = shapely.area(shapely.intersection(first, second))
    return shared / np.maximum(shapely.area(first) + shapely.area(second) - shared, 1e-300)


@pytest.mark.parametrize("seed", SEEDS)
def test_dota(seed):
    random, truth, predictions = scene(seed)
    truth["difficult"] = random.random(60) < 0.2
    centred = []
    for side in (truth, predictions):
        boxes, angles = side.pop("bbox"), random.normal(0.5, 0.1, len(side["image_id"]))
        side["obb"] = corners(boxes, angles)
        centred.append(
            side | {"obb": np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:], -np.degrees(angles)])}
        )
    true, found = (shapely.polygons(side["obb"].reshape(-1, 4, 2)) for side in (truth, predictions))
    taken, hits = set(), []
    for row, objects in best_first(truth, predictions):
        best, index = closest(objects, lambda index, row=row: shapely_iou(found[row], true[index]))
        if best <= 0.5 or not truth["difficult"][index]:
            hits.append(best > 0.5 and index not in taken)
        taken |= {index} if best > 0.5 else set()
    recall, precision = curve(hits, (~truth["difficult"]).sum())
    expected = pytest.approx(np.mean([precision[recall >= least].max(initial=0) for least in np.arange(0, 1.1, 0.1)]))
    assert fm.evaluate_detection(truth, predictions, protocol="dota", images=IMAGES)["map"] == expected
    assert (
        fm.evaluate_detection(*centred, protocol="dota", images=IMAGES, angle="anticlockwise-degrees")["map"]
        == expected
    )
    with pytest.raises(fm.InputError, match="set `angle`"):
        fm.evaluate_detection(*centred, protocol="dota")


def test_overlaps_of_quadrilaterals():
    """On a small grid, many share edges, are concave, or have collapsed to a triangle, a line or a point."""
    points = np.random.default_rng(0).integers(0, 5, (400, 4, 2)).astype(float)
    polygons = shapely.polygons(points)
    is_flat = shapely.area(shapely.convex_hull(polygons)) == 0
    kept = shapely.is_valid(polygons) | is_flat
    shapes, polygons, count = Quadrilaterals.of(points[kept]), shapely.make_valid(polygons[kept]), int(kept.sum())
    cells = Cells(*np.zeros((2, count), np.int32), np.full(count, count, np.int32))
    found = overlapping(shapes, shapes, np.zeros(count, bool), cells, 0.0)
    np.testing.assert_allclose(found.overlap[: count**2], shapely_iou(polygons[:, None], polygons).ravel(), atol=1e-12)


def test_upright_oriented_boxes_are_boxes():
    random, truth, predictions = scene(0, 3)
    for side in (truth, predictions):
        side["bbox"] += random.random(side["bbox"].shape)
        side["obb"] = corners(side["bbox"], np.zeros(len(side["bbox"])))
    expected = fm.evaluate_detection(truth, predictions, box_format="xywh").metrics
    assert fm.evaluate_detection(truth, predictions, iou_type="obb").metrics == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("iou_type", ["obb", "segm"])
def test_yolos_outlines(tmp_path, iou_type):
    for name, text in {
        "truth": "0 .5 .1 .9 .5 .5 .9 .1 .5\n0 0 0 .2 0 .2 .2 0 .2",
        "found": "0 .5 .1 .9 .5 .5 .9 .1 .5 .8\n0 .1 .1 .9 .1 .9 .2 .1 .2 .9",
    }.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.txt").write_text(text)
    options = {"iou_type": iou_type, "box_format": "yolo", "score_place": "last", "images": IMAGES}
    report = fm.evaluate_detection(tmp_path / "truth", tmp_path / "found", **options)
    assert report["map"] == pytest.approx(0.5 * 51 / 101)


def test_a_subset(tmp_path):
    _, truth, predictions = scene(0, 3)
    (tmp_path / "val.txt").write_text("1\n\n4\n5\n")
    chosen = [
        {key: own[np.isin(side["image_id"], [1, 4, 5])] for key, own in side.items()} for side in (truth, predictions)
    ]
    expected = fm.evaluate_detection(*chosen, box_format="xywh")
    for subset in ([1, 4, 5], tmp_path / "val.txt"):
        report = fm.evaluate_detection(truth, predictions, box_format="xywh", subset=subset)
        np.testing.assert_equal(report.metrics, expected.metrics)
        assert report["outside_subset"] == 300 - expected["predictions"]
    with pytest.raises(fm.InputError, match="77"):
        fm.evaluate_detection(truth, predictions, box_format="xywh", subset=[77])


@pytest.mark.parametrize("protocol", ["widerface", "crowdhuman", "openimages", "dota"])
def test_slices_intervals_errors_and_states(tmp_path, protocol):
    random, truth, predictions = scene(1)
    truth |= {"easy": random.random(60) < 0.5, "medium": np.ones(60, bool), "hard": np.ones(60, bool)}
    options = {"protocol": protocol, "images": IMAGES | {"site": np.arange(9) // 5}, "by": "site", "bootstrap": 100}
    for side in (truth, predictions):
        side["obb"] = corners(side["bbox"], np.zeros(len(side["bbox"])))
    options |= {} if protocol == "dota" else {"box_format": "xywh", "errors": True}
    whole = fm.evaluate_detection(truth, predictions, **options)
    assert whole["map_low"] < whole["map"] < whole["map_high"]

    fm.DetectionEvaluator(truth, **options).update({key: own[:100] for key, own in predictions.items()}).save(
        tmp_path / "state"
    )
    resumed = fm.load_state(tmp_path / "state").update({key: own[100:] for key, own in predictions.items()}).compute()
    assert resumed.metrics == pytest.approx(whole.metrics, nan_ok=True)
    if protocol != "widerface":  # whose levels are of all the scores
        alone = fm.evaluate_detection(truth, predictions, **options, subset=list(range(5)))
        assert whole["map[site=0]"] == pytest.approx(alone["map"])


def test_an_empty_dump_is_refused(tmp_path):
    (tmp_path / "dump.odgt").write_text("\n")
    with pytest.raises(fm.InputError, match="is empty"):
        fm.evaluate_detection(scene(0)[1], tmp_path / "dump.odgt", protocol="crowdhuman", box_format="xywh")


def test_two_hierarchies_are_refused(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.json").write_text("{}")
    with pytest.raises(fm.InputError, match="Give one tree"):
        fm.evaluate_detection(*scene(0)[1:], protocol="openimages", box_format="xywh", hierarchy=tmp_path / "*.json")


def test_calibration():
    truth = {"image_id": [0], "category_id": [0], "bbox": [[0, 0, 9, 9]]}
    predictions = {key: own * 2 for key, own in truth.items()} | {"score": [0.9, 0.3]}
    assert fm.evaluate_detection(truth, predictions, box_format="xywh")["ece"] == pytest.approx((0.1 + 0.3) / 2)


REFERENCES = {
    "widerface ground_truth predictions": {
        "map_easy": 0.9096448124863654,
        "map_medium": 0.8845391917806861,
        "map_hard": 0.7430875046120095,
    },
    "crowdhuman annotation.odgt predictions.odgt": {"map": 0.8215013798902018, "miss_rate": 0.8215844124142787},
    "dota labelTxt predictions --subset imageset.txt": {"map": 0.47782792943472474},
    "openimages boxes.csv predictions.csv --image-labels image_labels.csv --hierarchy bbox_labels_600_hierarchy.json": {
        "map": 0.7828573158344545
    },
}


@pytest.mark.parametrize("words", REFERENCES, ids=lambda words: words.split()[0])
def test_the_references_answers(cli, data, monkeypatch, words):
    protocol, *arguments = words.split()
    [folder] = (data / "detection").glob(f"{protocol[:4]}*")
    monkeypatch.chdir(folder)
    metrics = cli("detection", *arguments, "--protocol", protocol, "--json")["metrics"]
    assert {key: metrics[key] for key in REFERENCES[words]} == pytest.approx(REFERENCES[words], abs=1e-9)

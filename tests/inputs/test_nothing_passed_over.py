"""Every column, row and option that bears on a result is used, or refused."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastmetrics as fm
from tests.inputs.made import coco, corner_table, found, record, voc, write

ONE = pytest.approx(1)
GALLERY = pa.table({"identity": [1, 2, 1], "camera": [1, 1, 2], "embedding": [[9, 0], [9, 1], [9, 5]]})
PROBES = {"identity": [1], "camera": [1], "embedding": [[1, 0]]}
SQUARE = [[0, 0, 10, 0, 10, 10, 0, 10]]


def test_partitioned_by_camera(tmp_path):
    pq.write_to_dataset(GALLERY, tmp_path / "gallery", ["camera"])
    pq.write_to_dataset(pa.table(PROBES), tmp_path / "probes", ["camera"])
    assert fm.evaluate_retrieval(tmp_path / "gallery", tmp_path / "probes")["map"] == 0.5


def test_one_file_or_batch_lacks_an_optional_column(tmp_path):
    parts = [GALLERY[:2], GALLERY[2:].drop_columns("camera")]
    for i, part in enumerate(parts):
        pq.write_table(part, tmp_path / f"{i}.parquet")
    for gallery in (tmp_path, parts):
        with pytest.raises(fm.InputError, match="has the column 'camera', but .* does not"):
            fm.evaluate_retrieval(gallery, PROBES)


@pytest.mark.parametrize("name", ["camid", "Camera_ID", "cam"])
def test_other_names_for_the_camera(name):
    gallery, probes = (side.rename_columns({"camera": name}) for side in (GALLERY, pa.table(PROBES)))
    assert fm.evaluate_retrieval(gallery, probes)["map"] == 0.5


@pytest.mark.parametrize("name", ["IsGroupOf", "isCrowd", "is_crowd"])
def test_other_names_for_a_crowd(name, tmp_path):
    objects = [record(1, 0, **{name: 0}), record(1, 50, **{name: 1})]
    write(tmp_path, {"truth.json": coco(["a.jpg"]) | {"annotations": objects}})
    for truth in (objects, pa.Table.from_pylist(objects), tmp_path / "truth.json"):
        assert fm.evaluate_detection(truth, [found(1, 0)], box_format="xywh")["map"] == ONE


def test_one_set_as_gallery_and_probes(tmp_path):
    path = (
        write(tmp_path, {"set.csv": "identity,embedding_0,embedding_1\n1,1,0\n2,1,0.2\n1,0,1\n2,0.2,1\n"}) / "set.csv"
    )
    assert fm.evaluate_retrieval(path, path, exclude_self=True)["map"] == pytest.approx(5 / 12)
    assert fm.evaluate_identification(path, path, exclude_self=True)["rank@1"] == 0
    for evaluate in (fm.evaluate_retrieval, fm.evaluate_identification):
        with pytest.raises(fm.InputError, match="same input.*exclude_self"):
            evaluate(path, path.as_uri())


def test_the_label_ambiguous_in_a_table():
    truth = {"video": ["v", "v"], "label": ["Diving", "Ambiguous"], "start": [0, 20], "end": [10, 30]}
    results = truth | {"label": ["Diving", "Diving"], "score": [0.8, 0.9]}
    assert fm.evaluate_temporal(truth, results, protocol="thumos14")["map"] == 1
    assert fm.evaluate_proposals(truth, results)["objects"] == 1


def test_a_thumos_folder_with_both_subsets(tmp_path):
    write(tmp_path, {"truth/Dive_val.txt": "val_1 0 10\n", "truth/Dive_test.txt": "test_1 0 10\n"})
    inputs = tmp_path / "truth", write(tmp_path, {"found.txt": "test_1.mp4 0 10 Dive 0.9\n"}) / "found.txt"
    with pytest.raises(fm.InputError, match="several subsets.*`subset`"):
        fm.evaluate_temporal(*inputs, protocol="thumos14")
    assert fm.evaluate_temporal(*inputs, protocol="thumos14", subset="test")["map"] == 1


def test_a_voc_object_with_two_boxes(tmp_path):
    write(tmp_path, {"a.xml": voc((1, 1, 10, 10), (50, 50, 60, 60))})
    with pytest.raises(fm.InputError, match="object 0: it has several boxes"):
        fm.evaluate_detection(tmp_path, corner_table("a"), protocol="voc10")


@pytest.mark.parametrize(
    ("iou_type", "fault"),
    [
        ("bbox", {"bbox": [np.inf, np.inf, -np.inf, -np.inf]}),
        ("bbox", {"bbox": [50, 60, 10, -10]}),
        ("segm", {"segmentation": None}),
        ("segm", {"segmentation": []}),
        ("segm", {"segmentation": [[1, 1, 5, 5]]}),
        ("keypoints", {"keypoints": None}),
    ],
)
def test_unusable_rows_can_be_dropped(iou_type, fault, tmp_path):
    good = found(1, 0, segmentation=SQUARE, keypoints=[5, 5, 2] * 17, area=100)
    write(
        tmp_path,
        {"truth.json": coco(["a.jpg"]) | {"annotations": [good | fault, good]}, "found.json": [good | fault, good]},
    )
    inputs = tmp_path / "truth.json", tmp_path / "found.json"
    with pytest.raises(fm.InputError, match="record 0"):
        fm.evaluate_detection(*inputs, iou_type=iou_type)
    report = fm.evaluate_detection(*inputs, iou_type=iou_type, missing="drop")
    assert (report["map"], report["dropped"]) == (ONE, 2)
    evaluator = fm.DetectionEvaluator(inputs[0], iou_type=iou_type, missing="drop")
    assert evaluator.update([good | fault]).update([good]).compute().metrics == pytest.approx(
        report.metrics, nan_ok=True
    )


def test_a_wrong_box_format_is_not_dropped():
    table = {"image_id": [1], "category_id": [1], "bbox": [[50, 50, 10, 10]], "score": [1]}
    with pytest.raises(fm.InputError, match="check `box_format`"):
        fm.evaluate_detection(table, table, box_format="xyxy", missing="drop")


@pytest.mark.parametrize("key", ["météo", "天気", "🌦"])
def test_escaped_keys(key, tmp_path):
    truth = coco(["a.jpg"])
    truth["images"][0][key] = "sun"
    report = fm.evaluate_detection(write(tmp_path, {"truth.json": truth}), [found(1, 0)], by=key)
    assert report[f"map[{key}=sun]"] == ONE


def test_a_generator_that_refills_its_record():
    def results():
        own = found(1, 0) | {"bbox": np.array([0.0, 0, 10, 10])}
        for image in range(3):
            own["image_id"], own["bbox"][0] = image + 1, 20 * image
            yield own

    assert fm.evaluate_detection(coco(["a", "b", "c"]), results())["map"] == ONE


def test_long_integer_scores_beside_a_null(tmp_path):
    scores = [2**60 + i for i in range(4)] + [None]
    rows = {"label": [0, 1, 0, 1, 1], "score": scores}
    lines = "".join(f"{label},{score or ''}\n" for label, score in zip(*rows.values(), strict=True))
    for data in (rows, pa.table(rows), write(tmp_path, {"a.csv": f"label,score\n{lines}"})):
        assert fm.evaluate_classification(data, missing="drop")["auc"] == 0.75
        with pytest.raises(fm.InputError, match=r"past 2\*\*53"):
            fm.evaluate_verification(data, missing="drop")


@pytest.mark.parametrize(
    ("evaluator", "inputs", "options"),
    [
        (fm.DetectionEvaluator, [[]], {"keep_difficult": True}),
        (fm.DetectionEvaluator, [[]], {"sigmas": [0.1]}),
        (fm.DetectionEvaluator, [[]], {"segmentation": "mask"}),
        (fm.DetectionEvaluator, [[]], {"names": "names.txt", "match_classes": "id"}),
        (fm.VerificationEvaluator, [], {"templates": "templates.txt"}),
        (fm.VerificationEvaluator, [], {"unlabelled": -1}),
        (fm.evaluate_verification, [[0.1]], {"impostors": [0.2], "positive": "yes"}),
        (fm.evaluate_verification, [{"label": [0, 1], "score": [0, 1]}], {"fit_on": "one"}),
        (fm.evaluate_identification, [[], []], {"score_matrix": [[1]], "embedding": "vector"}),
        (fm.ClassificationEvaluator, [], {"weight": "w", "confidence": 0.9}),
    ],
)
def test_an_option_that_can_have_no_effect(evaluator, inputs, options):
    with pytest.raises(fm.OptionError, match=f"{list(options)[-1]}: it has no effect"):
        evaluator(*inputs, **options)


def test_a_copy_of_the_gallery_as_probes():
    gallery = GALLERY.drop_columns("camera")
    with pytest.raises(fm.InputError, match="copy of the gallery"):
        fm.evaluate_retrieval(gallery, gallery.to_pydict())


def test_labels_beside_impostors():
    with pytest.raises(fm.InputError, match="column 'label': it varies"):
        fm.evaluate_verification({"label": [1, 0], "score": [0.9, 0.1]}, impostors=[0.2])


def test_one_partition_of_folds(tmp_path):
    assert fm.evaluate_verification(write(tmp_path, {"fold=0/a.csv": "label,score\n0,0.1\n1,0.9\n"}))["auc"] == 1


def test_insightfaces_rule_with_slices():
    with pytest.raises(fm.OptionError, match="far_rule: .*slices"):
        fm.IdentificationEvaluator(GALLERY, far=[0.1], far_rule="insightface", by="camera")


def test_a_list_of_tables_and_json_keeps_its_order(tmp_path):
    miss = "image_id,category_id,bbox0,bbox1,bbox2,bbox3,score\n1,1,50,0,10,10,0.9\n"
    write(tmp_path, {"miss.csv": miss, "hit.json": [found(1, 0)]})
    files = [tmp_path / "miss.csv", tmp_path / "hit.json"]
    assert fm.evaluate_detection(coco(["a.jpg"]), files, box_format="xywh")["map"] == pytest.approx(0.5)
    assert fm.evaluate_detection(coco(["a.jpg"]), files[::-1], box_format="xywh")["map"] == ONE

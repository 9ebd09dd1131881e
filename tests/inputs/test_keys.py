"""A column of keys is read in one way, and sides that differ only in spelling or by a shift are refused."""

import datetime

import numpy as np
import pyarrow as pa
import pytest

import fastmetrics as fm
from tests.inputs.made import coco, corner_table, found, record, voc, write

ONE = pytest.approx(1)


@pytest.mark.parametrize("size", [1, 3])
def test_stems_that_look_like_ids(size):
    truth, results = coco(["0.jpg", "1.jpg", "2.jpg"]), [found(k, 20 * k) for k in range(3)]

    def evaluate(**options):
        evaluator = fm.DetectionEvaluator(truth, **options)
        for start in range(0, 3, size):
            evaluator.merge(
                fm.load_state(fm.DetectionEvaluator(truth, **options).update(results[start:][:size]).to_bytes())
            )
        return evaluator.compute()

    with pytest.raises(fm.InputError, match="match_images"):
        evaluate()
    assert evaluate(match_images="stem")["map"] == ONE


def test_keys_that_fit_both_ids_and_stems():
    truth, results = coco(["2.jpg", "1.jpg"]), [found(1, 0), found(2, 20)]
    with pytest.raises(fm.InputError, match="all fit by stem.*match_images"):
        fm.evaluate_detection(truth, results)
    assert fm.evaluate_detection(truth, results, match_images="id")["map"] == ONE
    assert fm.evaluate_detection(coco(["0.jpg", "1.jpg"]), results)["map"] == ONE  # no stem is 2


def test_a_stem_that_fits_two_images():
    truth = coco(["x/a.jpg", "y/a.jpg"])
    with pytest.raises(fm.InputError, match="'a' fits more than one image"):
        fm.evaluate_detection(truth, [found("a", 0)])
    assert fm.evaluate_detection(truth, [found("x/a.jpg", 0), found("y/a.jpg", 20)])["map"] == ONE


@pytest.mark.parametrize("order", [1, -1])
def test_results_with_their_own_lists(order, tmp_path):
    results = {
        "images": [{"id": 1, "file_name": "val/b.jpg"}, {"id": 2, "file_name": "val/a.jpg"}],
        "categories": [{"id": 0, "name": "cat"}],
        "annotations": [found(2, 0, 0), found(1, 20, 0)],
    }
    write(tmp_path, {"found.json": dict(list(results.items())[::order])})
    for given in (results, tmp_path / "found.json"):
        assert fm.evaluate_detection(coco(["a.jpg", "b.jpg"]), given)["map"] == ONE


def test_voc_truth_by_file_name(tmp_path):
    write(tmp_path, {"a.xml": voc()})
    assert fm.evaluate_detection(tmp_path, corner_table("a.jpg"), protocol="voc10")["map"] == 1


def test_yolo_truth_and_results_that_count_from_one(tmp_path):
    write(tmp_path, {"a.txt": "0 0.05 0.05 0.1 0.1\n1 0.55 0.05 0.1 0.1\n"})
    options = {"box_format": "yolo", "images": {"image_id": ["a"], "width": [100], "height": [100]}}
    results = [found("a", 0, 1), found("a", 50, 2)]
    with pytest.raises(fm.InputError, match="renumber='minus1'"):
        fm.evaluate_detection(tmp_path, results, **options)
    assert fm.evaluate_detection(tmp_path, results, **options, renumber="minus1")["map"] == ONE
    assert fm.evaluate_detection(tmp_path, results, **options, renumber="none")["map"] == 0


def test_cocos_80_classes_against_its_91():
    truth, results = [record(1, 0, 1), record(1, 50, 13)], [found(1, 0, 0), found(1, 50, 11)]
    with pytest.raises(fm.InputError, match="renumber='coco80to91'"):
        fm.evaluate_detection(truth, results)
    assert fm.evaluate_detection(truth, results, renumber="coco80to91")["map"] == ONE


def test_a_shift_within_the_declared_classes():
    """Roboflow declares a class 0 that no object has."""
    truth = coco(["a.jpg"], [{"id": k} for k in range(3)]) | {"annotations": [record(1, 0, 1), record(1, 50, 2)]}
    with pytest.raises(fm.InputError, match="renumber='plus1'"):
        fm.evaluate_detection(truth, [found(1, 0, 0), found(1, 50, 1)])


def test_shifted_labels_in_other_tasks():
    with pytest.raises(fm.InputError, match="numbered differently"):
        fm.evaluate_classification({"label": [1, 2, 3], "prediction": [0, 1, 2]})
    truth = {"video": ["v", "v"], "label": [1, 2], "start": [0, 5], "end": [4, 9]}
    with pytest.raises(fm.InputError, match="numbered differently"):
        fm.evaluate_temporal(truth, truth | {"label": [0, 1], "score": [1, 1]})


def test_labels_in_another_case():
    rows = {"label": ["Cat", "Dog"], "prediction": ["cat", "dog"]}
    with pytest.raises(fm.InputError, match="'cat' differs from 'Cat' only in spelling"):
        fm.evaluate_classification(rows)
    for declared in ({"classes": ["Cat", "Dog", "cat", "dog"]}, {"exact_names": True}):
        assert fm.evaluate_classification(rows, **declared)["accuracy"] == 0


@pytest.mark.parametrize("evaluate", [fm.evaluate_identification, fm.evaluate_retrieval])
def test_an_identity_in_another_case(evaluate):
    gallery, probes = ({"identity": ["ann", name], "embedding": np.eye(2) + 0.1} for name in ("Bob", "bob"))
    with pytest.raises(fm.InputError, match="row 1.*only in spelling.*exact_names"):
        evaluate(gallery, probes)
    assert evaluate(gallery, probes, exact_names=True)["probes"] == 2


def test_spelling_in_one_set_and_of_cameras_and_videos():
    faces = {"id": [1, 2, 3], "identity": ["Bob", "bob", "bob"], "embedding": np.eye(3)}
    segments = {"video": ["Clip", "b"], "label": ["x", "x"], "start": [0, 0], "end": [1, 1], "score": [1, 1]}
    seen = {"identity": [1], "embedding": [[1, 0]]}
    for job in (
        lambda: fm.evaluate_all_pairs(faces),
        lambda: fm.evaluate_verification({"left": [1, 2], "right": [2, 3]}, embeddings=faces),
        lambda: fm.evaluate_temporal(segments, segments | {"video": ["clip", "b"]}),
        lambda: fm.evaluate_retrieval(seen | {"camera": ["01"]}, seen | {"camera": [1]}),
    ):
        with pytest.raises(fm.InputError, match="only in spelling"):
            job()


def test_one_key_in_several_types():
    assert fm.evaluate_classification({"label": [7.0, "a"], "prediction": [7, "a"]})["accuracy"] == 1
    day = [datetime.datetime(2024, 5, 1)] * 2
    kinds = pa.timestamp("ms"), pa.timestamp("us"), pa.date32()
    batches = [pa.table({"label": [0, 1], "score": [0, 1], "day": pa.array(day).cast(kind)}) for kind in kinds]
    assert list(fm.evaluate_classification(batches, by="day").slices("day")) == ["2024-05-01"]


@pytest.mark.parametrize(("labels", "classes"), [((0, 1), None), (("cat", "dog"), ["dog", "cat"])])
def test_named_score_columns_in_two_orders(labels, classes, tmp_path):
    cat, dog = labels
    write(tmp_path, {"a.csv": f"label,p_cat,p_dog\n{cat},0.9,0.1\n", "b.csv": f"label,p_dog,p_cat\n{dog},0.8,0.2\n"})
    assert fm.evaluate_classification(tmp_path, score="p_*", classes=classes)["accuracy"] == 1
    write(tmp_path, {"c.csv": f"label,p_dog,p_fox\n{dog},0.8,0.2\n"})
    with pytest.raises(fm.InputError, match="c.csv.*same columns"):
        fm.evaluate_classification(tmp_path, score="p_*", classes=classes)


def test_named_embedding_columns_in_two_orders():
    gallery = {"identity": [1, 2], "f_x": [1, 0], "f_y": [0, 1]}
    assert fm.evaluate_identification(gallery, dict(reversed(gallery.items())), embedding="f_*")["rank@1"] == 1


def test_two_unknowns_are_no_genuine_pair():
    faces = {"id": [1, 2, 3, 4], "identity": ["a", "a", "unknown", "unknown"], "embedding": np.eye(4) + 1}
    pairs = {"left": [1, 3], "right": [2, 4]}
    assert fm.evaluate_verification(pairs, embeddings=faces, unlabelled="unknown")["genuine"] == 1
    with pytest.raises(fm.InputError, match="embeddings, row 2.*unlabelled"):
        fm.evaluate_verification(pairs, embeddings=faces)


def test_separate_labels_in_another_order():
    scores, labels = {"id": ["a", "b"], "score": [0.1, 0.9]}, {"id": ["b", "a"], "label": [1, 0]}
    with pytest.raises(fm.InputError, match="labels, row 0.*is 'b', but that row of data is 'a'"):
        fm.evaluate_classification(scores, labels=labels)
    assert fm.evaluate_classification(scores, labels={"id": ["a.png", "b.png"], "label": [0, 1]})["auc"] == 1
    with pytest.raises(fm.InputError, match="one order"):
        fm.evaluate_all_pairs({"id": [1, 2], "embedding": np.eye(2)}, labels={"id": [2, 1], "identity": [1, 1]})


@pytest.mark.parametrize(
    ("lists", "option"),
    [
        ({"images": [{"id": 1, "file_name": "x.jpg"}]}, "match_images"),
        ({"categories": [{"id": 1, "name": "Cat"}]}, "match_classes"),
    ],
)
def test_own_lists_that_match_nothing(lists, option):
    inputs = coco(["a.jpg"]), lists | {"annotations": [found(1, 0)]}
    with pytest.raises(fm.InputError, match=option):
        fm.evaluate_detection(*inputs)
    assert fm.evaluate_detection(*inputs, **{option: "id"})["map"] == ONE


@pytest.mark.parametrize("score", ["p_*", "p_pup,p_big_cat"])
def test_score_columns_follow_the_classes(score):
    rows = {"label": ["big-cat", "pup"], "p_pup": [0.1, 0.9], "p_big_cat": [0.9, 0.1]}
    assert fm.evaluate_classification(rows, score=score, classes=["big-cat", "pup"])["accuracy"] == 1


@pytest.mark.parametrize("labels", [[-1, 1], ["cat", "dog"]])
def test_labels_and_predictions_in_two_vocabularies(labels):
    with pytest.raises(fm.InputError, match="but the predictions are '0', '1'"):
        fm.evaluate_classification({"label": labels, "prediction": [0, 1]})


@pytest.mark.parametrize(("name", "excluded"), [("b", "b.mp4"), ("b.mp4", "b")])
def test_an_excluded_video_with_or_without_its_extension(name, excluded):
    truth = {"video": ["a", name], "label": ["x", "x"], "start": [0, 0], "end": [1, 1]}
    results = {"video": ["a"], "label": ["x"], "start": [0], "end": [1], "score": [1]}
    assert fm.evaluate_temporal(truth, results, exclude=excluded)["map"] == 1


@pytest.mark.parametrize("evaluate", [fm.evaluate_identification, fm.evaluate_retrieval])
def test_a_table_of_scores_in_another_order(evaluate):
    inputs = {"identity": [1, 2]}, {"identity": [1, 2], "id": ["a", "b"]}
    assert evaluate(*inputs, score_matrix={"id": ["a", "b"], "score": np.eye(2)})["rank@1"] == 1
    with pytest.raises(fm.InputError, match="row 0: its id is 'b', but that probe's is 'a'"):
        evaluate(*inputs, score_matrix={"id": ["b", "a"], "score": np.eye(2)[::-1]})


def test_score_columns_that_are_numbered_from_one():
    rows = {"label": [1, 2], "p_1": [0.8, 0.1], "p_2": [0.1, 0.8], "p_3": [0.1, 0.1]}
    with pytest.raises(fm.InputError, match="class 0 or class 1"):
        fm.evaluate_classification(rows, score="p_*")
    assert fm.evaluate_classification(rows, score="p_*", classes=[1, 2, 3])["accuracy"] == 1
    assert fm.evaluate_classification(rows | {"label": [0, 1]}, score="p_*")["accuracy"] == 1


def test_shards_with_their_score_columns_in_two_orders():
    rows = {"label": [0, 1], "p_cat": [0.9, 0.1], "p_dog": [0.1, 0.9]}
    first, second = (
        fm.ClassificationEvaluator(score="p_*").update(own) for own in (rows, dict(reversed(rows.items())))
    )
    with pytest.raises(fm.InputError, match="different orders"):
        first.merge(fm.load_state(second.to_bytes())).compute()


def test_separate_labels_whose_ids_differ_only_in_their_folder():
    scores = {"id": ["ann/0.jpg", "bob/0.jpg"], "score": [0.1, 0.9]}
    with pytest.raises(fm.InputError, match="labels, row 0.*one order"):
        fm.evaluate_classification(scores, labels={"id": ["bob/0.jpg", "ann/0.jpg"], "label": [1, 0]})
    under_a_root = {"id": ["faces/ann/0.jpg", "faces/bob/0.jpg"], "label": [0, 1]}
    assert fm.evaluate_classification(scores, labels=under_a_root)["auc"] == 1

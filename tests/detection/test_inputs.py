import gzip
import json

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from tests.detection import samples

TRUTH, RESULTS = samples.dataset(0)
GOOD = {
    "image_id": TRUTH["images"][0]["id"],
    "category_id": TRUTH["categories"][0]["id"],
    "bbox": [0, 0, 5, 5],
    "score": 0.5,
}


def assert_as_expected(report):
    """A table cannot declare a class without objects, so that class's false positives are left out of precision."""
    expected = {k: v for k, v in fm.evaluate_detection(TRUTH, RESULTS).metrics.items() if k not in ("precision", "f1")}
    assert {name: report[name] for name in expected} == pytest.approx(expected, abs=0, nan_ok=True)


def corners(records):
    frame = pd.DataFrame(records)
    x, y, w, h = np.array(frame.pop("bbox").tolist()).T
    return frame.assign(XMin=x, YMin=y, XMax=x + w, YMax=y + h)


def per_image(records):
    for image in TRUTH["images"]:
        own = [record for record in records if record["image_id"] == image["id"]]
        names = {"boxes": "bbox", "labels": "category_id", "scores": "score", "area": "area", "iscrowd": "iscrowd"}
        yield {"image_id": np.array([image["id"]])} | {
            new: np.array([r[old] for r in own]) for new, old in names.items() if old in records[0]
        }


def test_json_gzip_shards_and_conversion(tmp_path, cli):
    (truth := tmp_path / "truth.JSON").write_text(json.dumps(dict(reversed(TRUTH.items())), indent=1))
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump/0.json.gz").write_bytes(gzip.compress(json.dumps(RESULTS[:100]).encode()))
    (tmp_path / "dump/1.json").write_text("[]")
    (tmp_path / "dump/2.json").write_text(json.dumps({"annotations": RESULTS[100:]}))
    assert_as_expected(fm.evaluate_detection(truth, tmp_path / "dump"))
    assert f"{len(RESULTS)} predictions" in cli("convert", tmp_path / "dump", tmp_path / "dump.parquet")
    assert_as_expected(fm.evaluate_detection(truth, tmp_path / "dump.parquet"))


def test_tables(tmp_path):
    assert_as_expected(fm.evaluate_detection(TRUTH, samples.table(RESULTS), box_format="xywh"))
    corners(RESULTS).to_csv(tmp_path / "results.csv", sep=";", decimal=",")
    empty = pd.DataFrame({"image_id": [image["id"] for image in TRUTH["images"]]})
    pd.concat([corners(TRUTH["annotations"]).astype({"iscrowd": bool}), empty]).to_csv(tmp_path / "truth.csv")
    assert_as_expected(fm.evaluate_detection(tmp_path / "truth.csv", tmp_path / "results.csv"))
    assert_as_expected(fm.evaluate_detection(corners(TRUTH["annotations"]), corners(RESULTS), images=empty))
    centred = samples.table(RESULTS)
    centred["b"] = centred.pop("bbox") @ [[1, 0, 0, 0], [0, 1, 0, 0], [0.5, 0, 1, 0], [0, 0.5, 0, 1]]
    assert_as_expected(fm.evaluate_detection(TRUTH, centred, bbox="b", box_format="cxcywh"))


def test_a_training_loop():
    evaluator = fm.DetectionEvaluator(per_image(TRUTH["annotations"]), box_format="xywh")
    for i, image in enumerate(per_image(RESULTS)):
        evaluator.update([image] if i % 2 else {image.pop("image_id").item(): image})
    assert_as_expected(evaluator.compute())


def test_ids_as_text_are_matched():
    report = fm.evaluate_detection(TRUTH, [result | {"image_id": str(result["image_id"])} for result in RESULTS])
    assert_as_expected(report)
    assert_as_expected(
        fm.evaluate_detection(TRUTH, [r | {"category_id": f"class {r['category_id']}"} for r in RESULTS])
    )


def test_missing_and_doubled_shards_show():
    once, twice = (fm.evaluate_detection(TRUTH, RESULTS * times) for times in (1, 2))
    assert twice["duplicates"] == once["duplicates"] + len(RESULTS)
    assert fm.evaluate_detection(TRUTH, [GOOD])["images_without_predictions"] == len(TRUTH["images"]) - 1


def test_folders(tmp_path):
    files = {
        "xml/a.xml": "<annotation><size><width>100</width><height>50</height></size><object><name>traffic light</name>"
        "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>30</xmax><ymax>20</ymax></bndbox></object></annotation>",
        "xml/b.xml": "<annotation/>",
        "truth/a.txt": "traffic light 10 10 30 20\n\ncat 1 1 5 5 difficult\n",
        "text/a.txt": "traffic light .9 10 10 30 20\r\n",
        "yolo/a.txt": "1 0.2 0.3 0.2 0.2 0.9\n",
        "yolo/classes.txt": "cat\ntraffic light\n",
        "bad/a.txt": "cat 0.9 1 1 5 5\ncat 0.9 1 1 5\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(truth, predictions, **options):
        return fm.evaluate_detection(tmp_path / truth, tmp_path / predictions, protocol="voc10", **options)

    assert run("xml", "text", box_format="xyxy")["map"] == run("truth", "text", box_format="xyxy")["map"] == 1
    yolo = {"box_format": "yolo", "score_place": "last", "names": tmp_path / "yolo/classes.txt"}
    assert run("xml", "yolo", **yolo)["map[class=traffic light]"] == 1
    for inputs, options, message in [
        (("xml", "text"), {}, "`box_format`"),
        (("xml", "yolo"), yolo | {"score_place": None}, "score_place"),
        (("xml", "yolo"), yolo | {"names": ()}, "`names` file"),
        (("truth", "yolo"), yolo | {"box_format": ["xyxy", "yolo"]}, "a.txt, line 1.*width and height"),
        (("xml", "bad"), {"box_format": "xyxy"}, "a.txt, line 2: expected a class, a score and four"),
        (("bad", "text"), {"box_format": "xyxy"}, "a.txt, line 1: expected a class and four"),
    ]:
        with pytest.raises(fm.InputError, match=message):
            run(*inputs, **options)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": np.nan}, "'score'.*NaN"),
        ({"score": None}, "'score'.*null"),
        ({"score": "high"}, "'high' is not a number"),
        ({"bbox": [0, np.nan, 1, 1]}, "'bbox'.*NaN"),
        ({"bbox": [0, 0, np.inf, 1]}, "infinite"),
        ({"bbox": [0, 0, -1, 1]}, "negative size"),
        ({"bbox": [0, 0, 1]}, "has 3 numbers, but needs 4"),
        ({"image_id": 999}, "image '999' is not in the truth"),
        ({"image_id": None}, "'image_id'.*null"),
        ({"category_id": 0}, "class '0' is not among.*shifted"),
    ],
)
def test_bad_records(tmp_path, as_file, change, message):
    results = [GOOD, GOOD, GOOD | change, GOOD]
    (tmp_path / "a.json").write_text(json.dumps(results))
    with pytest.raises(fm.InputError, match=f"record 2, .*{message}"):
        fm.evaluate_detection(TRUTH, tmp_path / "a.json" if as_file else results)


def test_what_may_be_left_out_is_counted():
    extra = [GOOD | {"category_id": 0}, GOOD | {"score": None}, GOOD | {"bbox": None}]
    report = fm.evaluate_detection(TRUTH, RESULTS + extra, allow_unknown_classes=True, missing="drop")
    assert_as_expected(report)
    assert (report["unknown_class"], report["dropped"]) == (1, 2)


def test_a_box_format_is_never_silently_unused():
    with pytest.raises(fm.OptionError, match="give two"):
        fm.evaluate_detection(TRUTH, RESULTS, box_format="xyxy")
    results = [r | {"bbox": [*r["bbox"][:2], *np.add(r["bbox"][:2], r["bbox"][2:])]} for r in RESULTS]
    assert_as_expected(fm.evaluate_detection(TRUTH, results, box_format=["xywh", "xyxy"]))


@pytest.mark.parametrize("ids", [[0, 1, 5], [3, 4_194_304, 9_999_999], [-1, 2, 10**12]])
def test_integer_ids_of_any_size(ids):
    truth = {"image_id": np.array(ids), "category_id": np.array(ids[::-1]), "bbox": np.tile([0, 0, 9, 9], (3, 1))}
    evaluator = fm.DetectionEvaluator(truth, box_format="xywh")
    for row in range(3):
        evaluator.update({name: column[row : row + 1] for name, column in truth.items()} | {"score": [1]})
    assert evaluator.compute()["map"] == pytest.approx(1)
    for stranger in (-2, 4, 6):
        with pytest.raises(fm.InputError, match=f"'{stranger}' is not in the truth"):
            evaluator.update(truth | {"image_id": np.full(3, stranger), "score": np.ones(3)})

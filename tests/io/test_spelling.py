import pyarrow as pa
import pytest

import fastmetrics as fm
from fastmetrics.io.spelling import in_any_case

TRUTH = {"image_id": [1], "category_id": ["cat"], "bbox": [[0, 0, 9, 9]]}
ACTIONS = {"video": ["v"], "label": ["cat"], "start": [0], "end": [9]}


@pytest.mark.parametrize("name", ["CAT", "cat.", " cat ", "ｃａｔ"])
def test_a_misspelt_class_is_named(name):
    with pytest.raises(fm.InputError, match="row 0.*differs from 'cat'"):
        fm.evaluate_detection(TRUTH, TRUTH | {"category_id": [name], "score": [1]}, box_format="xywh")
    with pytest.raises(fm.InputError, match="row 0.*differs from 'cat'"):
        fm.evaluate_temporal(ACTIONS, ACTIONS | {"label": [name], "score": [1]})
    report = fm.evaluate_classification({"label": ["cat", "dog", name], "prediction": ["cat", "dog", "cat"]})
    assert report["accuracy"] == 2 / 3
    assert repr(name) in report.notes[-1]


def test_headers_in_words(tmp_path):
    (path := tmp_path / "boxes.csv").write_text("Image Id,Category Id,x,y,w,h,Score\n1,cat,0,0,9,9,1\n")
    assert fm.evaluate_detection(path, path)["map"] == pytest.approx(1)


def test_a_row_of_totals(tmp_path):
    (path := tmp_path / "rows.csv").write_text("image,mos,prediction\na,1,2\nb,2,3\nc,3,5\nTotal,6,10\n")
    with pytest.raises(fm.InputError, match="the last row, 'Total'"):
        fm.evaluate_quality(path)
    path.write_text("field,label,score\ntotal,0,0.1\ndate,1,0.5\ntotal,1,0.9\n")
    assert fm.evaluate_classification(path)["rows"] == 3


def test_a_cast_slice_keeps_its_names():
    names = pa.array([f"Person {number}" for number in range(40)]).slice(20, 2).cast(pa.large_string())
    assert in_any_case(names).to_pylist() == ["person 20", "person 21"]

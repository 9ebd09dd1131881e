"""A layout is taken only where it alone fits. Otherwise an option names it."""

import pytest

import fastmetrics as fm
from tests.inputs.made import corner_table, voc, write

ONE = pytest.approx(1)
TRIALS = [
    ("s1/a.wav", "s1/b.wav", 1, 0.9),
    ("s1/a.wav", "s2/a.wav", 0, 0.2),
    ("s2/a.wav", "s2/b.wav", 1, 0.3),
    ("s1/b.wav", "s2/b.wav", 0, 0.4),
]
VECTORS = [[1, 0], [1, 0.1], [0, 1], [0.1, 1]]
SPEAKERS = {"id": ["s1/a.wav", "s1/b.wav", "s2/a.wav", "s2/b.wav"], "embedding": VECTORS}
PEOPLE = {"id": ["A_0001", "A_0002", "B_0001", "B_0002"], "embedding": VECTORS}
YOLO = {"box_format": "yolo", "score_place": "last"}


def trials(folder, line, rows=TRIALS):
    fields = [
        {"left": a, "right": b, "label": y, "score": s, "word": "target" if y else "nontarget"} for a, b, y, s in rows
    ]
    return write(folder, {"trials.txt": "".join(line.format(**own) + "\n" for own in fields)}) / "trials.txt"


@pytest.mark.parametrize(
    "line",
    [
        "{left} {right} {label} {score}",
        "{left} {right} {score} {word}",
        "{label} {left} {right} {score}",
        "{score} {word}",
    ],
)
def test_scored_trials(line, tmp_path):
    assert fm.evaluate_verification(trials(tmp_path, line))["auc"] == 0.75
    with_self = trials(tmp_path, line, [*TRIALS, ("s1/a.wav", "s1/a.wav", 1, 1.0)])
    assert fm.evaluate_verification(with_self)["auc"] == pytest.approx(5 / 6)


@pytest.mark.parametrize("line", ["{label} {left} {right}", "{left} {right} {word}", "{left},{right},{label}"])
def test_trials_with_embeddings(line, tmp_path):
    assert fm.evaluate_verification(trials(tmp_path, line), embeddings=SPEAKERS)["auc"] == 1


@pytest.mark.parametrize("separator", ["  ", "\t", ",", ";"])
def test_columns_names_the_fields(separator, tmp_path, cli):
    path = trials(tmp_path, separator.join(["{score}", "{left}", "x", "{label}", "{right}"]))
    assert "`columns`" in cli("verification", path, code=3)
    assert cli("verification", path, "--columns=score,left,note,label,right", "--json")["metrics"]["auc"] == 0.75
    assert fm.evaluate_classification(path, columns=["score", "a", "b", "label", "c"])["auc"] == 0.75


def test_columns_for_two_inputs(tmp_path):
    write(tmp_path, {"truth.txt": "a cat 1 1 10 10\n", "found.txt": "a 0.9 cat 1 1 10 10\n"})
    columns = ["image_id,category_id,x1,y1,x2,y2", "image_id,score,category_id,x1,y1,x2,y2"]
    assert fm.evaluate_detection(tmp_path / "truth.txt", tmp_path / "found.txt", columns=columns)["map"] == ONE


@pytest.mark.parametrize("text", ["a.wav b.wav 0.9\na.wav c.wav 0.2\n", "A_0001 1\nA_0002 1\nA_0001 0\nB_0001 0\n"])
@pytest.mark.parametrize("options", [{}, {"embeddings": PEOPLE}])
def test_a_list_that_lacks_a_field_points_to_columns(text, options, tmp_path):
    with pytest.raises(fm.InputError, match="`columns`"):
        fm.evaluate_verification(write(tmp_path, {"a.txt": text}), **options)


def test_lfw_pairs_without_counts(tmp_path):
    write(tmp_path, {"pairs.txt": "A\t1\t2\nB\t1\t2\nA\t1\tB\t1\nA\t2\tB\t2\n"})
    assert fm.evaluate_verification(tmp_path, embeddings=PEOPLE)["auc"] == 1


def test_separator_and_decimal_mark_by_name(tmp_path):
    path = write(tmp_path, {"a.csv": "label:score\n0:0,250\n1:1,125\n", "b.csv": "label;score\n0;1.250\n1;3.724\n"})
    options = {"threshold": 1, "separator": ":", "decimal": ","}
    assert fm.evaluate_classification(path / "a.csv", **options)["best_f1_threshold"] == 1.125
    with pytest.raises(fm.InputError, match="thousands"):
        fm.evaluate_classification(path / "b.csv")
    assert fm.evaluate_classification(path / "b.csv", decimal=".")["best_f1_threshold"] == 3.724


def test_a_quote_that_never_closes(tmp_path):
    lines = [f"{i % 2},0.5,{'"' * (i == 100)}note" for i in range(1000)]
    with pytest.raises(fm.InputError, match="opens a quote.* 899 rows"):
        fm.evaluate_classification(write(tmp_path, {"a.csv": "\n".join(["label,score,note", *lines])}))
    write(tmp_path, {"a.csv": 'label,score,note\n0,0.1,"two\nlines, really"\n1,0.9,x\n'})
    assert fm.evaluate_classification(tmp_path)["rows"] == 2


@pytest.mark.parametrize("names", ["[cat, no]", "\n  0: cat\n  1: no"])
def test_data_yaml(names, tmp_path):
    files = {
        "data.yaml": f"train: images/train\nval: images/val\nnc: 2\nnames: {names}\n",
        "labels/val/a.txt": "0 0.5 0.5 0.2 0.4\n1 0.2 0.2 0.1 0.1\n",
        "found/a.txt": "0 0.5 0.5 0.2 0.4 0.8\n",
    }
    labels, results, data = (write(tmp_path, files) / name for name in ("labels/val", "found", "data.yaml"))
    assert list(fm.evaluate_detection(labels, results, names=data, **YOLO).slices("class")) == ["cat", "no"]

    write(tmp_path, {"images/val/a.jpg": "", "images/val/b.png": "", "found/b.txt": "0 0.5 0.5 0.2 0.4 0.9\n"})
    for report in (
        fm.evaluate_detection(data, results, **YOLO),
        fm.evaluate_detection(labels, results, names=data, **YOLO),
    ):
        assert (report["images"], report["map[class=cat]"]) == (2, pytest.approx(0.5))


def test_a_yolo_polygon_stands_for_its_box(tmp_path):
    results = "0 0.5 0.5 0.2 0.4 0.9\n0 0.15 0.15 0.1 0.1 0.8\n"
    write(tmp_path, {"labels/a.txt": "0 0.5 0.5 0.2 0.4\n0 0.1 0.1 0.2 0.1 0.2 0.2 0.1 0.2\n", "found/a.txt": results})
    assert fm.evaluate_detection(tmp_path / "labels", tmp_path / "found", **YOLO)["map"] == ONE
    write(tmp_path, {"labels/a.txt": "0 0.5 0.5 0.2 0.4 0.45 0.4 2 0.55 0.6 1\n"})  # a box with two keypoints
    with pytest.raises(fm.InputError, match="a.txt, line 1"):
        fm.evaluate_detection(tmp_path / "labels", tmp_path / "found", **YOLO)


def test_the_voc_devkits_results(tmp_path):
    write(tmp_path, {"xml/000001.xml": voc(), "found/comp4_det_test_cat.txt": "000001 0.9 1 1 10 10\n"})
    write(tmp_path, {"found/comp4_det_test_dining_table.txt": ""})
    assert fm.evaluate_detection(tmp_path / "xml", tmp_path / "found", protocol="voc07")["map"] == ONE


@pytest.mark.parametrize(("encoding", "head"), [("cp1252", ""), ("gbk", '<?xml version="1.0" encoding="GBK"?>')])
def test_voc_xml_in_another_encoding(encoding, head, tmp_path):
    write(tmp_path, {"a.xml": voc(head=head, folder="café").encode(encoding)})
    with pytest.raises(fm.InputError, match="`encoding`"):
        fm.evaluate_detection(tmp_path, corner_table("a"), protocol="voc10")
    assert fm.evaluate_detection(tmp_path, corner_table("a"), protocol="voc10", encoding=encoding)["map"] == 1


@pytest.mark.parametrize("points", ["0.45 0.45 0.55 0.55 0 0 0.5 0.5", "0.45 0.45 0.97 0.55 0.55 0.88"])
def test_keypoints_are_not_taken_for_a_polygon(points, tmp_path):
    with pytest.raises(fm.InputError, match="a.txt, line 1: .*box with keypoints"):
        fm.evaluate_detection(write(tmp_path, {"a.txt": f"0 0.5 0.5 0.2 0.2 {points}\n"}), [], **YOLO)


@pytest.mark.parametrize(
    "text", ["A B y 0.9\nA C n 0.1\nA A y 1.0\nB D n 0.5\n", "1 A B 1 0.9\n1 A C 0 0.1\n2 C D 1 0.3\n"]
)
def test_an_unknown_list_is_not_taken_for_bobs(text, tmp_path):
    with pytest.raises(fm.InputError, match="`columns`"):
        fm.evaluate_verification(write(tmp_path, {"a.txt": text}))


@pytest.mark.parametrize("text", ["0.1,0,\n0.9,1,\n", "# exported\n0.1,0\n0.9,1\n", '"0.1",0\n"0.9",1\n'])
def test_columns_with_a_file_as_people_save_it(text, tmp_path):
    assert fm.evaluate_classification(write(tmp_path, {"a.csv": text}), columns="score,label")["auc"] == 1

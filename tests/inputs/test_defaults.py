"""No default gives a wrong figure or verdict."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.optimize import curve_fit
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import fastmetrics as fm
from fastmetrics.compat import COCO, COCOeval, CocoEvaluator
from tests.face import oracle, samples
from tests.inputs.made import coco, found, write
from tests.test_laws import CASES

ONE = pytest.approx(1)
JOBS = {
    "coco": "map",
    "activitynet": "map",
    "identification-ties": "rank@1",
    "retrieval": "map",
    "all-pairs": "genuine",
}
JOBS |= {"verification": "auc", "multi-class": "accuracy", "multi-label": "accuracy", "quality": "srocc"}
TRUTHS = "bbox", "start", "identity", "label", "mos"


def save(rows, path):
    pq.write_table(pa.table({k: list(v) if getattr(v, "ndim", 1) > 1 else v for k, v in rows.items()}), path)


@pytest.mark.parametrize("name", JOBS)
def test_a_drop_gate_needs_the_baselines_set(name, cli, tmp_path):
    case, job = CASES[name], tmp_path / "job.toml"
    sides = [case.rows, *case.fixed] if case.task == "identification" else [*case.fixed, case.rows]
    inputs = "".join(f'{key} = "{i}.parquet"\n' for i, key in enumerate(fm.tasks.TASKS[case.task].inputs))
    text = f'[tasks.t]\ntask = "{case.task}"\n{inputs}gates = {{ "{JOBS[name]}" = {{ max_drop = 1e9 }} }}\n'
    if name == "coco":
        save(case.options["images"], tmp_path / "images.parquet")
        text += 'box_format = "xywh"\nimages = "images.parquet"\n'

    def run(first, code, more=""):
        job.write_text(text + more)
        for i, side in enumerate([first, *sides[1:]]):
            save(side, tmp_path / f"{i}.parquet")
        return cli("run", job, "--no-plots", code=code)

    run(sides[0], 1)
    cli("promote", job)
    truth = next(key for key in TRUTHS if key in sides[0])
    run({key: column[::-1] for key, column in sides[0].items()}, 0)
    if case.spoilt != truth and len(sides) == 1:  # another model
        run(sides[0] | {case.spoilt: sides[0][case.spoilt][::-1]}, 0)

    column = sides[0][truth]
    other = next(value for value in column if not np.array_equal(value, column[1]) and value is not None)
    relabelled = sides[0] | {truth: [column[0], column[1] - 0.01 if truth == "start" else other, *column[2:]]}
    assert "not comparable" in run(relabelled, 1)
    run(relabelled, 0, "same_data = false\n")


def test_a_baseline_that_has_only_counts(cli, tmp_path):
    job = '[tasks.t]\ntask = "classification"\ndata = "a.csv"\ngates = { auc = { max_drop = 0.1 } }\n'
    write(tmp_path, {"job.toml": job, "a.csv": "label,score\n" + "0,0.1\n1,0.9\n" * 10})
    cli("run", tmp_path / "job.toml", "--no-plots", code=1)
    cli("promote", tmp_path / "job.toml")
    baseline = json.loads((tmp_path / "baseline.json").read_text())
    del baseline["tasks"]["t"]["evaluation_set"]
    write(tmp_path, {"baseline.json": baseline})
    cli("run", tmp_path / "job.toml", "--no-plots")
    write(tmp_path, {"a.csv": "label,score\n0,0.1\n1,0.9\n"})
    assert "rows went from 20 to 2" in " ".join(cli("run", tmp_path / "job.toml", "--no-plots", code=1).split())


def test_logits():
    labels, logits = [1, 0, 1, 0], [[0, 1], [5, 4], [-3, -1], [3, 2]]
    evaluator = fm.ClassificationEvaluator()
    for label, row in zip(labels, logits, strict=True):
        evaluator.update({"label": [label], "score": [row]})
    assert evaluator.compute()["auc"] == fm.roc_auc(labels, logits) == 1
    assert fm.evaluate_classification({"label": labels, "score": logits}, logits="no")["auc"] == 0
    with pytest.raises(fm.InputError, match="Say which with `logits`"):
        evaluator.merge(fm.ClassificationEvaluator().update({"label": [1], "score": [[0, 1]]})).compute()


def test_logits_rank_as_their_softmax_without_saturating():
    random = np.random.default_rng(0)
    labels, logits = random.integers(5, size=400), random.normal(size=(400, 5)) * 3
    assert fm.roc_auc(labels, logits) == pytest.approx(roc_auc_score(labels, softmax(logits, 1), multi_class="ovr"))
    assert fm.roc_auc([0, 1, 1], [[0, 900], [0, 901], [-np.inf, 0]]) == 1


def test_boxes_in_fractions():
    truth = {"image_id": ["a"], "category_id": ["cat"], "XMin": [0.1], "XMax": [0.2], "YMin": [0.1], "YMax": [0.2]}
    results = truth | {"XMin": [0.3], "XMax": [0.4], "score": [0.9]}
    with pytest.raises(fm.InputError, match="fractions.*whole pixel"):
        fm.evaluate_detection(truth, results, protocol="voc10")
    assert fm.evaluate_detection(truth, results)["map"] == 0
    with pytest.raises(fm.InputError, match="fractions of the image, but the truth's are in pixels"):
        fm.evaluate_detection(coco(["a.jpg"]), [found(1, 0) | {"bbox": [0, 0, 0.1, 0.1]}])


def test_an_annotation_with_the_id_zero(tmp_path):
    truth = coco(["a.jpg"])
    truth["annotations"][0]["id"] = 0
    for given in (truth, write(tmp_path, {"truth.json": truth})):
        report = fm.evaluate_detection(given, [found(1, 0)])
        assert report["map"] == ONE
        assert any("id 0" in note for note in report.notes)


def first_figure(truth, results, **params):
    evaluation = COCOeval(truth, results, "bbox")
    vars(evaluation.params).update(params)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


def test_the_drop_in(tmp_path):
    write(tmp_path, {"truth.json": coco(["a.jpg", "b.jpg"]), "found.json": [found(1, 0), found(2, 20)]})
    truth = COCO(tmp_path / "truth.json")
    results = truth.loadRes(tmp_path / "found.json")
    write(tmp_path, {"truth.json": coco(["c.jpg"]), "found.json": [found(1, 70)]})
    assert first_figure(truth, results) == ONE
    for given, chosen in (("1", 1), (1, "1")):
        with pytest.raises(fm.InputError, match="one type"):
            first_figure(truth, truth.loadRes([found(given, 0)]), imgIds=[chosen])

    evaluator = CocoEvaluator(truth, ["bbox"])
    for x, expected in ((70, 0), (0, 1)):
        evaluator.update({1: {"boxes": [[x, 0, x + 10, 10]], "scores": [0.9], "labels": [1]}})
        evaluator.synchronize_between_processes()
        evaluator.accumulate()
        evaluator.summarize()
        assert evaluator.coco_eval["bbox"].stats[0] == pytest.approx(expected)


def test_a_mapping_is_the_optimum_of_all_rows():
    random = np.random.default_rng(0)
    x = np.append(random.normal(size=60_000), [3e4, -2e4])  # far points make every bin of the rest wide
    mos = np.tanh(40 * x) + 0.1 * random.normal(size=len(x))
    line = fm.evaluate_quality({"mos": mos, "prediction": x}, mapping="linear").tables["mapping"]
    assert [line["b1"][0].as_py(), line["b2"][0].as_py()] == pytest.approx(np.polyfit(x, mos, 1), rel=1e-10)

    def logistic(x, low, high, midpoint, slope):
        return low + (high - low) * (1 + np.tanh(slope * (x - midpoint))) / 2

    best = logistic(x, *curve_fit(logistic, x, mos, [-1, 1, 0, 40], xtol=1e-14, ftol=1e-14)[0])
    assert fm.evaluate_quality({"mos": mos, "prediction": x})["rmse"] == pytest.approx(fm.rmse(best, mos), rel=1e-9)


def test_rmse_star_counts_the_mappings_degrees_of_freedom():
    rows = {"mos": [1, 3, 1, 3], "prediction": [0, 0, 1, 1], "ci": [0.5] * 4}
    assert fm.evaluate_quality(rows, mapping="linear", mos_ci="ci")["rmse_star"] == pytest.approx((4 * 0.25 / 2) ** 0.5)


def test_insightfaces_rule_for_thresholds():
    gallery, probes = samples.faces(probes=200)
    scores = oracle.scores(probes["embedding"], gallery["embedding"], "cosine")
    is_mate = np.array(probes["identity"])[:, None] == np.array(gallery["identity"])
    mates = np.where(is_mate, scores, -np.inf).max(axis=1)[is_mate.any(axis=1)]
    merged = fm.IdentificationEvaluator(probes, far=[0.01, 0.7], far_rule="insightface")
    for rows in (slice(700), slice(700, None)):
        shard = fm.IdentificationEvaluator(probes, far=[0.01, 0.7], far_rule="insightface")
        merged.merge(fm.load_state(shard.update({name: own[rows] for name, own in gallery.items()}).to_bytes()))
    report = merged.compute()
    for far, place in ((0.01, 2), (0.7, 140)):
        cut = np.sort(scores[~is_mate])[-place]
        assert (report[f"threshold@far={far}"], report[f"tar@far={far}"]) == (cut, np.mean(mates > cut))


def test_a_rounding_error_does_not_make_logits():
    report = fm.evaluate_classification({"label": [0, 1], "score": [[1.0000001, 0], [0.2, 0.8]]})
    assert not any("logits" in note for note in report.notes)


@pytest.mark.parametrize(
    ("task", "option", "first", "second"),
    [
        (
            "verification",
            "",
            "left,right,label,score\na,b,0,1\na,c,1,2\n",
            "left,right,label,score\nx,b,0,1\na,c,1,2\n",
        ),
        ("classification", 'by = "site"', "site,label,score\na,0,1\nb,1,2\n", "site,label,score\nb,0,1\na,1,2\n"),
    ],
)
def test_pairs_and_slices_belong_to_the_evaluation_set(task, option, first, second, cli, tmp_path):
    given = fm.tasks.TASKS[task].inputs[0]
    job = f'[tasks.t]\ntask = "{task}"\n{given} = "a.csv"\n{option}\ngates = {{ auc = {{ max_drop = 1 }} }}\n'
    path = write(tmp_path, {"job.toml": job, "a.csv": first}) / "job.toml"
    cli("run", path, "--no-plots", code=1)
    cli("promote", path)
    cli("run", path, "--no-plots")
    write(tmp_path, {"a.csv": second})
    assert "not comparable" in cli("run", path, "--no-plots", code=1)

import json

import numpy as np
import pandas as pd
import pytest

import fastmetrics as fm
from tests.temporal import oracle, samples


def records(table):
    return pd.DataFrame(table).to_dict("records")


@pytest.mark.parametrize("protocol", ["activitynet", "thumos14"])
@pytest.mark.parametrize("seed", range(10))
def test_equals_the_oracle(seed, protocol):
    truth, predictions = samples.dataset(seed)
    report = fm.evaluate_temporal(truth, predictions, protocol=protocol, iou=[0.2, 0.5, 0.75])
    spans = [row for row in records(truth) if row["ambiguous"]]
    for label, figures in report.slices("class").items():
        own = [
            [row for row in records(side) if row["label"] == label and not row.get("ambiguous")]
            for side in (truth, predictions)
        ]
        for threshold in (0.2, 0.5, 0.75):
            assert figures[f"map@{threshold}"] == pytest.approx(getattr(oracle, protocol)(*own, spans, threshold))


@pytest.mark.parametrize("seed", range(6))
def test_proposals_equal_the_oracle(seed):
    (truth, predictions), most, average = samples.dataset(seed), [3, 10, 100][seed % 3], ["instance", "video"][seed % 2]
    objects = pd.DataFrame(truth).query("not ambiguous")
    report = fm.evaluate_proposals(truth, predictions, iou=0.7, max_proposals=most, average=average)
    number, recalled = zip(*oracle.recall_curve(records(objects), records(predictions), most, 0.7), strict=True)
    recalled = pd.DataFrame(np.transpose(recalled), objects["video"])
    recall = (recalled if average == "instance" else recalled.groupby(level=0).mean()).mean()
    np.testing.assert_allclose(report.tables["ar_an"].to_pandas().iloc[:, :2].T, [number, recall])
    assert (report["auc"], report[f"ar@{most}"]) == pytest.approx(
        (np.trapezoid(recall, number) / number[-1], recall[99])
    )


@pytest.mark.parametrize("evaluate", [fm.evaluate_temporal, fm.evaluate_proposals])
def test_slices_subsets_and_exclusions_agree(evaluate, tmp_path):
    truth, predictions = map(pd.DataFrame, samples.dataset(0, 20))
    others = sorted(
        {
            *truth.query("site != 1")["video"],
            *predictions.query("site != 1")["video"],
            *(set(predictions["video"]) - set(truth["video"])),
        }
    )
    (tmp_path / "blocked.json").write_text(json.dumps(others[1:]))
    alone = evaluate(truth, predictions, exclude=[others[0], tmp_path / "blocked.json"])
    assert evaluate(truth, predictions, by="site").slices("site")["1"] == pytest.approx(alone.metrics)
    truth["subset"] = truth["site"]
    assert evaluate(truth, predictions[~predictions["video"].isin(others)], subset="1").metrics == alone.metrics
    with pytest.raises(fm.InputError, match="subsets are '0', '1', '2'"):
        evaluate(truth, predictions)


def table(*segments, video="v"):
    return pd.DataFrame(segments, columns=["start", "end", "score"][: len(segments[0])]).assign(video=video, label="a")


@pytest.mark.parametrize(
    ("found", "predictions", "expected"),
    [
        ((0, 10), [(0, 7, 0.9), (0, 10, 0.8)], [1, 0.5]),
        ((0, 10), [(0, 5, 1)], [1, 0]),
        ((5, 5), [(90, 90, 1), (5, 5, 1)], [0, 0]),
    ],
)
def test_small_cases(found, predictions, expected):
    assert [
        fm.evaluate_temporal(table(found), table(*predictions), protocol=p, iou=0.5)["map"]
        for p in ("activitynet", "thumos14")
    ] == expected


def test_recall_by_instance_or_video():
    truth = table((0, 1), (0, 1), (2, 3), (4, 5), video=["v", "w", "w", "w"])
    proposals = table((0, 1, 1), (8, 9, 1), video=["v", "w"])
    assert [fm.evaluate_proposals(truth, proposals, average=average)["ar@1"] for average in ("instance", "video")] == [
        0.25,
        0.5,
    ]
    assert fm.evaluate_proposals(truth, proposals[:0])["auc"] == 0


def test_bad_input(tmp_path):
    (tmp_path / "a.json").write_text('{"results": {"v": [{"segment": [0, 1], "label": "a", "score": NaN}]}}')
    (tmp_path / "cut.json").write_text('{"results": {"v": [')
    for predictions, message in [
        (table((0, 1, 1), (0, np.nan, 1)), "row 1, column 'end'.*NaN"),
        (table((0, 1, 1), (2, 1, 1)), "row 1.*ends before its start"),
        (table((0, 1, 1), video="v_v"), "'v_v'.*'v'"),
        (tmp_path / "a.json", "video 'v', row 0, column 'score'.*NaN"),
        (tmp_path / "cut.json", "cut.json.*char 19"),
    ]:
        with pytest.raises(fm.InputError, match=message):
            fm.evaluate_temporal(table((0, 1)), predictions)
    report = fm.evaluate_temporal(
        table((0, 1)), table((0, 1, 3), (0, 1, 2), (0, 1, 1), video=["v", "w", "v"]).assign(label=["b", "a", "a"])
    )
    assert (report["map"], report["unknown_label"], report["unknown_video"]) == (0.5, 1, 1)


@pytest.fixture
def thumos(data, monkeypatch):
    monkeypatch.chdir(folder := data / "temporal/thumos14_scnn_c3d")
    return json.loads((folder / "expected.json").read_text())


def test_the_100_published_aps(thumos, cli):
    for iou, known in thumos["thumos14_official"].items():
        report = cli("temporal", "annotation", known["file"], "--protocol=thumos14", f"--iou={iou}", "--json")
        assert [report["slices"]["class"][name]["map"] for name in thumos["classes"]] == pytest.approx(
            known["ap_per_class"], abs=1e-14
        )


def test_thumos_in_activitynet_layout(thumos):
    inputs, known = (
        ("anet_format_gt.json", "anet_format_predictions.json"),
        thumos["activitynet_protocol_on_anet_format_files"],
    )
    report = fm.evaluate_temporal(*inputs, iou=known["thresholds"])
    assert list(report.metrics.values())[1:] == pytest.approx(known["ties_first_in_file_first"]["mAP"], abs=1e-14)

    assert fm.evaluate_proposals(*inputs, max_proposals=100)["auc"] == pytest.approx(0.2412607, abs=5e-8)
    [known] = thumos["ar_an_on_anet_format_files"]
    with open(inputs[1]) as file:
        reverse = {"results": {video: own[::-1] for video, own in json.load(file)["results"].items()}}
    report = fm.evaluate_proposals(inputs[0], reverse, max_proposals=100, iou=known["thresholds"])
    for name in ("average_number", "average_recall"):
        np.testing.assert_allclose(report.tables["ar_an"][name], known[name])
    assert 100 * report["auc"] == pytest.approx(known["auc_percent"])


def test_real_activitynet(data, cli):
    report = cli(
        "temporal", *(data / "temporal/activitynet13_val" / name for name in ("gt.json", "predictions.json")), "--json"
    )
    assert report["metrics"]["map"] == pytest.approx(0.9766475721100711, abs=1e-14)

"""Public data with known answers, through the command line."""

import json

import pytest

RANKED = {"auc": "auc", "ap": "average_precision", "pauc": "pauc_mcclish_max_fpr_0_1", "auc_variance": "delong_var"}
RANKED |= {name: name for name in ("bep", "ks", "best_f1")}


@pytest.fixture
def run(data, cli, monkeypatch):
    def run_in(name, *args):
        monkeypatch.chdir(data / "classification" / name)
        return cli("classification", *args, "--json"), json.loads(
            (data / "classification" / name / "expected.json").read_text()
        )

    return run_in


def assert_ranked(metrics, known):
    assert {key: metrics[key] for key in RANKED} == pytest.approx({k: known[v] for k, v in RANKED.items()}, rel=1e-11)
    assert [metrics["auc_low"], metrics["auc_high"]] == pytest.approx(known["delong_ci95"], rel=1e-12)


def assert_averages(metrics, known, suffix=""):
    for average in ("micro", "macro", "weighted"):
        ours = [metrics[f"{name}_{average}"] for name in ("precision", "recall", "f1")]
        assert ours == pytest.approx(known[f"precision_recall_f1_{average}{suffix}"], rel=1e-12)


@pytest.mark.parametrize(
    ("score", "versus"), [("wfns", "s100b"), ("wfns", "ndka"), ("ndka", "s100b"), ("s100b", "wfns")]
)
def test_asah_against_proc(run, score, versus):
    options = (
        "--label=outcome",
        "--positive=Poor",
        f"--score={score}",
        f"--versus={versus}",
        "--max-fpr=0.1",
        "--by=gender",
    )
    report, known = run("asah", "data.csv", *options)
    metrics, published = report["metrics"], known["published"]
    assert_ranked(metrics, known["computed"][score])
    assert metrics["auc_variance"] == pytest.approx(published["delong_var"][score], rel=1e-12)
    if paired := published["paired"].get(f"{score},{versus}"):
        ours = [metrics[name] for name in ("delong_z", "delong_p", "auc_difference_low", "auc_difference_high")]
        assert ours == pytest.approx([paired["z"], paired["p"], *paired["ci95"]], rel=1e-11)
    for gender, figures in report["slices"]["gender"].items():
        assert figures["auc"] == pytest.approx(known["computed"]["auc_by_gender"][gender][score])
    if score == "ndka":
        female = report["slices"]["gender"]["Female"]
        assert [female["auc_low"], female["auc"], female["auc_high"]] == pytest.approx(
            published["ndka_female_lo_auc_hi"]
        )


@pytest.mark.parametrize(("score", "versus"), [("svm", "nn"), ("nn", "svm")])
def test_rocr_hiv(run, score, versus):
    options = (
        f"--score={score}",
        f"--versus={versus}",
        "--max-fpr=0.1",
        "--threshold=0",
        "--beta=2",
        "--by=fold",
        "--group=fold",
    )
    report, known = run("rocr_hiv", "data.csv", *options)
    metrics, expected = report["metrics"], known["computed"][score]
    assert_ranked(metrics, expected["pooled"])
    decided = expected["pooled"]["at_threshold_ge"]
    assert [report["counts"][name] for name in ("tn", "fp", "fn", "tp")] == decided["tn_fp_fn_tp"]
    assert [metrics["fbeta"], metrics["mcc"], metrics["f1"]] == pytest.approx(
        [decided["f2"], decided["mcc"], decided["f1"]]
    )
    assert [fold["auc"] for fold in report["slices"]["fold"].values()] == pytest.approx(expected["auc_by_fold"])
    assert metrics["group_auc"] == pytest.approx(expected["auc_fold_mean"])
    assert metrics["delong_p"] == pytest.approx(known["computed"]["paired_svm_nn"]["p"], rel=1e-9, abs=0)


def test_cifar10(run):
    report, known = run("cifar10", "probs.npy", "--labels=labels.npy", "--top-k=5")
    metrics, known = report["metrics"], known["computed"]
    assert_averages(metrics, known)
    same = {name: name for name in ("accuracy", "balanced_accuracy", "mcc", "kappa", "ap_macro", "log_loss", "brier")}
    same |= {f"auc_{average}": f"auc_ovr_{average}" for average in ("macro", "micro", "weighted")}
    assert {key: metrics[key] for key in same} == pytest.approx(
        {key: known[name] for key, name in same.items()}, rel=1e-9
    )
    assert metrics["accuracy@5"] == known["top5"]["sklearn"]
    for name in ("auc", "ap"):
        assert [row[name] for row in report["slices"]["class"].values()] == pytest.approx(known[f"{name}_per_class"])


def test_imagenet(run):
    report, known = run("imagenet_top1", "pred.npy", "--labels=labels.npy", "--prediction=pred")
    assert_averages(report["metrics"], known["computed"])
    for name in ("accuracy", "balanced_accuracy", "mcc", "kappa"):
        assert report["metrics"][name] == pytest.approx(known["computed"][name], rel=1e-12)


@pytest.mark.parametrize(("rule", "suffix"), [("skip", "nan"), ("zero", "0")])
def test_audioset(run, rule, suffix):
    options = "--label=true", "--prediction=pred", "--multilabel=sets", f"--zero-division={rule}"
    report, known = run("audioset_multilabel", "data.csv", *options)
    assert_averages(report["metrics"], known["computed"], f"_zero_division_{suffix}")
    assert report["metrics"]["accuracy"] == known["computed"]["subset_accuracy"]
    assert report["metrics"]["hamming_loss"] == pytest.approx(known["computed"]["hamming_loss"])

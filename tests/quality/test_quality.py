import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import fastmetrics as fm

X, Y = np.array([56, 75, 45, 71, 62, 64, 58, 80, 76, 61]), np.array([66, 70, 40, 60, 65, 56, 59, 77, 67, 63])
CURVES = {
    "logistic4": lambda x, b1, b2, b3, b4: (b1 - b2) / (1 + np.exp(-(x - b3) / b4)) + b2,
    "logistic5": lambda x, b1, b2, b3, b4, b5: b1 * (0.5 - 1 / (1 + np.exp(b2 * (x - b3)))) + b4 * x + b5,
    "cubic": lambda x, *b: np.polyval(b, x),
    "linear": lambda x, *b: np.polyval(b, x),
}


def evaluate(prediction, mos, **options):
    return fm.evaluate_quality({"mos": mos, "prediction": prediction}, **options)


def sample(seed, size):
    random = np.random.default_rng(seed)
    x, noise = random.normal(size=(2, size))
    return x.round(random.choice([0, 2, 15])), (random.uniform(-2, 2) * x + noise).round(random.choice([0, 2, 15]))


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_scipy(seed):
    x, y = sample(seed, [12, 300, 40_000][seed % 3])
    report, tau = evaluate(x, y, mapping="none"), stats.kendalltau(x, y, method="asymptotic")
    for name, function, theirs in [
        ("plcc_raw", fm.plcc, stats.pearsonr(x, y)),
        ("srocc", fm.srocc, stats.spearmanr(x, y)),
        ("krocc", fm.krocc, tau),
    ]:
        assert report[name] == function(x, y) == pytest.approx(theirs.statistic, abs=1e-13)
        assert report[f"{name}_p"] == pytest.approx(theirs.pvalue, rel=1e-7, abs=1e-280)
    assert (report["plcc_raw_low"], report["plcc_raw_high"]) == pytest.approx(
        tuple(stats.pearsonr(x, y).confidence_interval())
    )
    assert report["krocc_c"] == pytest.approx(stats.kendalltau(x, y, variant="c").statistic)
    assert report["rmse"] == fm.rmse(x, y) == pytest.approx(np.sqrt(np.mean((x - y) ** 2)))
    assert report["rmse_normalized"] == pytest.approx(fm.rmse(*((v - v.min()) / np.ptp(v) for v in (x, y))))


@pytest.mark.parametrize("seed", range(20))
def test_literal_pair_classification(seed):
    x, y = sample(seed, 400)
    dx, dy = (np.sign(v[:, None] - v)[np.triu_indices(400, 1)] for v in (x, y))
    kinds = [dx * dy > 0, dx * dy < 0, (dx == 0) & (dy != 0), (dx != 0) & (dy == 0), (dx == 0) & (dy == 0)]
    assert list(evaluate(x, y, mapping="none").counts.values()) == [400, *map(np.sum, kinds)]


def test_worked_example_and_small_cases():
    report = evaluate(X, Y)
    assert (report["srocc"], report["krocc"], report["concordant"], report["discordant"]) == pytest.approx(
        (37 / 55, 23 / 45, 34, 11)
    )
    tied = np.where(X == 76, 80, X)
    assert (fm.srocc(tied, Y), fm.krocc(tied, Y)) == pytest.approx((0.6626170426112704, 0.49441323247304414), abs=1e-15)
    assert fm.krocc(np.arange(100_000), np.arange(100_000)) == 1
    assert fm.srocc(np.arange(120_000) // 24_000, np.arange(120_000)) == pytest.approx(0.979795897147292, abs=1e-14)
    assert all(math.isnan(function([0.1] * 7, range(7))) for function in (fm.plcc, fm.srocc, fm.krocc))


@pytest.mark.parametrize(("scale", "shift"), [(1e200, 0), (1e-200, 0), (1, 1e15)])
def test_any_scale(scale, shift):
    usual, x, y = evaluate(X, Y), X * scale + shift, Y * scale + shift
    report = evaluate(x, y)
    assert (report["plcc_raw"], report["plcc"]) == pytest.approx((usual["plcc_raw"], usual["plcc"]), rel=1e-6)
    assert (report["rmse"] / scale, fm.rmse(x, y) / scale) == pytest.approx(
        (usual["rmse"], usual["rmse_raw"]), rel=1e-6
    )
    assert fm.plcc(np.tile(x, 250_000), np.tile(y, 250_000)) == pytest.approx(usual["plcc_raw"], rel=1e-12)


@pytest.mark.parametrize("mapping", CURVES)
@pytest.mark.parametrize("size", [200, 80_000])
def test_the_reported_parameters_give_a_least_squares_fit(mapping, size):
    random = np.random.default_rng(0)
    x = random.uniform(20, 45, size)
    y = 5 - 4 / (1 + np.exp(-(x - 30) / 7)) + random.normal(0, 0.05, size)
    report = fm.evaluate_quality({"mos": y, "prediction": x, "ci": np.full(size, 0.04)}, mapping=mapping, mos_ci="ci")
    parameters = list(report.tables["mapping"].to_pylist()[0].values())[1:]
    errors = CURVES[mapping](x, *parameters) - y
    assert report["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert report["outlier_ratio"] == pytest.approx(np.mean(np.abs(errors) > 0.04))
    excess = np.maximum(np.abs(errors) - 0.04, 0)
    assert report["rmse_star"] == pytest.approx(np.sqrt(excess @ excess / (len(errors) - len(parameters))))
    polished = optimize.least_squares(lambda b: CURVES[mapping](x, *b) - y, parameters, x_scale="jac")
    assert report["rmse"] <= np.sqrt(np.mean(polished.fun**2)) * (1 + 1e-8)
    assert report["monotone"]


@pytest.mark.parametrize("curve", [np.exp, lambda x: -np.exp(-3 * x), lambda x: x, lambda x: x > 0.3])
def test_limits_of_the_logistic(curve):
    x = np.linspace(-2, 2, 60)
    assert evaluate(x, curve(x) * 1.0)["plcc"] > 1 - 1e-9


@pytest.mark.parametrize("seed", range(8))
def test_the_cubic_is_the_best_monotone_one(seed):
    random, x = np.random.default_rng(seed), np.linspace(-1, 1, 80)
    y = np.polyval(random.normal(size=5), x)
    slopes, design = np.vander(np.linspace(-1, 1, 400), 3) * [3, 2, 1], np.vander(x, 4)
    fits = [
        optimize.minimize(
            lambda b: np.mean((design @ b - y) ** 2),
            np.zeros(4),
            constraints={"type": "ineq", "fun": lambda b, sign=sign: sign * slopes @ b[:3]},
            tol=1e-12,
        )
        for sign in (1, -1)
    ]
    assert evaluate(x, y, mapping="cubic")["rmse"] == pytest.approx(min(fit.fun for fit in fits) ** 0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("x", "y", "defined", "note"),
    [
        ([0.1] * 7, range(7), "rmse_raw", "constant"),
        ([1, 2, 4], [1, 3, 2], "srocc", "too few"),
        ([*X[1:], np.inf], Y, "krocc", "infinite"),
        ([1], [2], "rmse_raw", "constant"),
    ],
)
def test_the_other_figures_still_come(x, y, defined, note):
    report = evaluate(x, y)
    assert math.isnan(report["plcc"])
    assert math.isfinite(report[defined])
    assert any(note in text for text in report.notes)


@pytest.mark.parametrize("mapping", CURVES)
def test_few_distinct_predictions(mapping):
    for count in (2, 3):
        assert evaluate(np.arange(12) % count, (np.arange(12) % count) ** 2, mapping=mapping)["plcc"] > 0.95


@pytest.mark.parametrize("function", [evaluate, fm.plcc, fm.srocc, fm.krocc, fm.rmse])
def test_bad_input(function):
    with pytest.raises(fm.InputError, match="row 1.*NaN"):
        function([1, 2, 3], [1, np.nan, 3])
    with pytest.raises(fm.InputError, match="equal lengths"):
        function([1, 2, 3], [1, 2])


@pytest.mark.parametrize("name", ["tid2013", "live2", "avt_vqdb_uhd1"])
def test_real_data(data, cli, name):
    known = json.loads((data / "quality" / name / "expected.json").read_text())
    column = "test" if name.startswith("avt") else "dst_type"
    inputs = (
        data / "quality" / name / "data.csv",
        f"--mos={known['subjective']}",
        "--json",
        *(f"--prediction={metric}" for metric in known["computed"]),
    )
    for mapping in ("logistic4", "logistic5", "linear"):
        by = [f"--by={column}"] if mapping == "linear" else []
        slices = cli("quality", *inputs, f"--mapping={mapping}", *by)["slices"]
        for metric, expected in known["computed"].items():
            ours = slices["prediction"][metric]
            best = expected["rmse_linear_fit"] if mapping == "linear" else expected[f"{mapping}_best_found"]["rmse"]
            assert ours["rmse"] <= best * (1 + 1e-4), (metric, mapping)
            same = {
                "srocc": "srocc",
                "krocc": "krocc_b",
                "krocc_c": "krocc_c",
                "plcc_raw": "plcc_raw",
                "rmse_raw": "rmse_raw",
            }
            assert [ours[key] for key in same] == pytest.approx([expected[key] for key in same.values()], rel=1e-11)
    first = next(iter(known["computed"].values()))
    assert {key: row["srocc"] for key, row in slices[column].items()} == pytest.approx(first[f"srocc_by_{column}"])


def test_nist(data):
    norris, rat42 = (pd.read_csv(data / f"quality/nist_strd/{name}.csv") for name in ("norris", "rat42"))
    known = json.loads((data / "quality/nist_strd/expected.json").read_text())
    report, certified = evaluate(norris["x"], norris["y"], mapping="linear"), known["published"]["norris"]
    line = report.tables["mapping"].to_pylist()[0]
    assert [line["b1"], line["b2"], report["plcc"] ** 2] == pytest.approx(
        [certified[k] for k in ("slope", "intercept", "r_squared")], rel=1e-11
    )
    assert evaluate(rat42["x"], rat42["y"])["rmse"] <= known["computed"]["rat42_logistic4_best_found"]["rmse"] * (
        1 + 1e-6
    )

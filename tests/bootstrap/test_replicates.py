"""A replicate equals the plain evaluation of the data, with each unit repeated as often as its weight says."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

import fastmetrics as fm
from fastmetrics.bootstrap.draws import ROW_UNITS, Units
from fastmetrics.io.arrow import text_array
from tests.detection import samples as boxes
from tests.face import oracle
from tests.face import samples as faces
from tests.temporal import samples as segments

SEED, COUNT = 5, 6
RESAMPLED = {"bootstrap": COUNT, "seed": SEED}


def weights_of(names):
    """(replicates, names)."""
    return Units.named("", text_array([str(name) for name in names])).weights(SEED, range(COUNT)).T.astype(int)


def weights_of_rows(count):
    return Units.of_rows().weights(SEED, range(COUNT)).T.astype(int)[:, np.arange(count) % ROW_UNITS]


def repeated(rows, times):
    return {name: np.repeat(np.asarray(column), times, axis=0) for name, column in rows.items()}


def assert_replicates(report, plain_reports, least, tolerance=1e-6):
    """At least so many figures are compared, and a slice that a replicate has lost is undefined."""
    assert len(report.replicates.samples) >= least
    for replicate, plain in enumerate(plain_reports):
        for selector, sample in report.replicates.samples.items():
            expected = plain[selector] if selector in plain else np.nan
            assert sample.numbers[replicate] == pytest.approx(expected, abs=tolerance, nan_ok=True), selector


def test_the_draws_never_change():
    """Stored baselines are paired with later runs through them."""
    weights = Units.named("", pa.array(["a", "b"], pa.large_string())).weights(0, range(12))
    assert weights.tolist() == [[1, 0, 1, 1, 1, 2, 1, 0, 2, 0, 0, 2], [1, 1, 0, 1, 3, 1, 1, 2, 0, 2, 0, 1]]
    many = Units.of_rows().weights(1, range(500))
    assert np.bincount(many.reshape(-1))[:4] / many.size == pytest.approx(np.exp(-1) / [1, 1, 2, 6], abs=0.002)
    assert np.abs(np.corrcoef(many.T) - np.eye(500)).max() < 0.09
    np.testing.assert_array_equal(Units.of_rows().weights(1, range(8, 15)), many[:, 8:15])


@pytest.mark.parametrize("protocol", ["coco", "lvis", "voc07", "voc10"])
@pytest.mark.parametrize("seed", range(2))
def test_detection(protocol, seed):
    truth, results = boxes.dataset(seed, images=40)
    for result, score in zip(results, np.random.default_rng(0).random(len(results)), strict=True):
        result["score"] = score

    def plain(weights):
        times = dict(zip((image["id"] for image in truth["images"]), weights, strict=True))

        def copies(records, key):
            return [own | {key: 10 * own[key] + copy} for own in records for copy in range(times[own[key]])]

        objects = [own | {"id": i} for i, own in enumerate(copies(truth["annotations"], "image_id"), 1)]
        images = [{k: v for k, v in own.items() if k != "file_name"} for own in copies(truth["images"], "id")]
        copied = truth | {"images": images, "annotations": objects}
        return fm.evaluate_detection(copied, copies(results, "image_id"), protocol=protocol, by="site")

    report = fm.evaluate_detection(truth, results, protocol=protocol, by="site", **RESAMPLED)
    assert_replicates(report, map(plain, weights_of(image["id"] for image in truth["images"])), 12)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (fm.evaluate_temporal, {}),
        (fm.evaluate_temporal, {"protocol": "thumos14"}),
        (fm.evaluate_proposals, {"max_proposals": 20}),
        (fm.evaluate_proposals, {"average": "video"}),
    ],
)
def test_segments(task, options):
    truth, predictions = segments.dataset(0, videos=30)
    known = np.isin(predictions["video"], truth["video"])
    predictions = {name: column[known] for name, column in predictions.items()}
    predictions["score"] = np.random.default_rng(0).random(known.sum())

    def copies(rows, replicate):
        times = weights_of(rows["video"])[replicate]
        numbers = [copy for count in times for copy in range(count)]
        rows = repeated(rows, times)
        return rows | {"video": [f"{video}-{copy}" for video, copy in zip(rows["video"], numbers, strict=True)]}

    report = task(truth, predictions, by="site", **options, **RESAMPLED)
    plain = (task(copies(truth, i), copies(predictions, i), by="site", **options) for i in range(COUNT))
    assert_replicates(report, plain, 12)


@pytest.mark.parametrize("kind", ["normal", "lattice"])
@pytest.mark.parametrize(
    ("task", "options"),
    [(fm.evaluate_identification, {"far": [0.1, 0.5], "threshold": 0.6}), (fm.evaluate_retrieval, {})],
)
def test_searches(task, options, kind):
    gallery, probes = faces.faces(kind=kind, gallery=600, probes=200, width=12)
    report = task(gallery, probes, by="site", **options, **RESAMPLED)
    plain = (task(gallery, repeated(probes, own), by="site", **options) for own in weights_of(probes["identity"]))
    assert_replicates(report, plain, 15)


def test_megaface():
    gallery, probes = faces.faces(gallery=300, probes=120, width=6)
    distractors, people = {"embedding": gallery["embedding"]}, np.arange(120) // 3
    probes = {"identity": people, "embedding": probes["embedding"] + 2 * gallery["embedding"][people]}

    def plain(times):
        numbers = [copy for count in times for copy in range(count)]
        rows = repeated(probes, times)
        return fm.evaluate_identification(
            distractors, rows | {"identity": rows["identity"] * 10 + numbers}, protocol="megaface"
        )

    report = fm.evaluate_identification(distractors, probes, protocol="megaface", **RESAMPLED)
    assert_replicates(report, map(plain, weights_of(people)), 3)


@pytest.mark.parametrize("digits", [1, 9])
@pytest.mark.parametrize(
    "options", [{"far": [0, 0.01, 1], "threshold": 0.5}, {"fold": "part", "lower_is_better": True}]
)
def test_pairs(options, digits):
    random = np.random.default_rng(0)
    label = random.integers(2, size=5000)
    pairs = {"label": label, "score": (label + random.normal(size=5000)).round(digits)}
    pairs |= {"site": random.integers(3, size=5000), "part": np.arange(5000) % 4}
    report = fm.evaluate_verification(pairs, by="site", **options, **RESAMPLED)
    plain = (fm.evaluate_verification(repeated(pairs, own), by="site", **options) for own in weights_of_rows(5000))
    assert_replicates(report, plain, 20)


@pytest.mark.parametrize("listed", [False, True], ids=["all pairs", "a list of pairs"])
def test_pairs_of_people(listed):
    """A genuine pair is repeated as its person is, and an impostor pair as both are."""
    random = np.random.default_rng(0)
    person, site = np.arange(300) // 4, random.integers(2, size=300)
    vectors = random.normal(size=(75, 8))[person] + random.normal(size=(300, 8)) / 2
    left, right = np.array(list(itertools.combinations(range(300), 2))).T
    genuine = person[left] == person[right]
    slices = np.where(site[left] == site[right], site[left], 2)
    pairs = {"label": genuine, "score": oracle.scores(vectors, vectors, "cosine")[left, right], "site": slices}

    def plain(weights):
        times = weights[left] * np.where(genuine, 1, weights[right])
        return fm.evaluate_verification(repeated(pairs, times), **options)

    options = {"far": [0.01, 0.001], "by": "site"}
    table = {"id": np.arange(300), "identity": person, "embedding": vectors, "site": site}
    if listed:
        report = fm.evaluate_verification(
            {"left": left, "right": right, "site": slices}, embeddings=table, **options, **RESAMPLED
        )
    else:
        report = fm.evaluate_all_pairs(table, **options, **RESAMPLED)
    assert_replicates(report, map(plain, weights_of(person)), 18)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("binary", {"beta": 2}),
        ("binary", {"weight": "w"}),
        ("scores", {"top_k": 2, "weight": "w"}),
        ("labels", {"zero_division": "zero"}),
        ("several", {}),
    ],
)
def test_classification(kind, options):
    random = np.random.default_rng(0)
    size = 5000
    rows = {
        "binary": {"label": random.integers(2, size=size), "score": random.random(size).round(2)},
        "scores": {"label": random.integers(4, size=size), "score": random.dirichlet(np.ones(4), size)},
        "labels": {name: random.integers(4, size=size) for name in ("label", "prediction")},
        "several": {"label": random.random((size, 3)) < 0.3, "score": random.random((size, 3)).round(1)},
    }[kind]
    rows |= {"site": random.choice(["eu", "us"], size), "w": random.random(size)}
    report = fm.evaluate_classification(rows, by="site", **options, **RESAMPLED)
    plain = (fm.evaluate_classification(repeated(rows, own), by="site", **options) for own in weights_of_rows(size))
    assert_replicates(report, plain, 30)


def test_groups_are_resampled_whole():
    random = np.random.default_rng(0)
    rows = {"label": random.integers(2, size=900), "score": random.random(900), "user": random.integers(90, size=900)}
    report = fm.evaluate_classification(rows, group="user", **RESAMPLED)
    assert "group_auc" in report.replicates.samples
    plain = (fm.evaluate_classification(repeated(rows, own), group="user") for own in weights_of(rows["user"]))
    assert_replicates(report, plain, 10)


def test_a_tie_across_stripes(monkeypatch):
    from fastmetrics.ranking import runs

    random = np.random.default_rng(0)
    rows = {"label": random.integers(2, size=30_000), "score": random.integers(4, size=30_000) / 4}
    whole = fm.evaluate_classification(rows, **RESAMPLED)
    monkeypatch.setattr(runs, "STRIPE_ROWS", 2000)
    assert fm.evaluate_classification(rows, **RESAMPLED).replicates == whole.replicates


@pytest.mark.parametrize("mapping", ["logistic4", "logistic5", "cubic", "linear", "none"])
def test_quality(mapping):
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    rows = {"mos": np.tanh(x + noise / 3).round(1), "prediction": x, "other": x + noise, "site": noise > 0}
    options = {"mapping": mapping, "by": "site", "prediction": ["prediction", "other"]}
    report = fm.evaluate_quality(rows, **options, **RESAMPLED)
    plain = (fm.evaluate_quality(repeated(rows, own), **options) for own in weights_of_rows(600))
    assert_replicates(report, plain, 21, 1e-5)

import math

import numpy as np
import pyarrow as pa
import pytest

import fastmetrics as fm
from tests.face import oracle, samples


def from_scores(matrix, gallery, probes, **options):
    return fm.evaluate_identification({"identity": gallery}, {"identity": probes}, score_matrix=matrix, **options)


def assert_equals_oracle(report, expected, depth, sign=1):
    table = report.tables["probes"].to_pydict()
    assert table["rank"] == [rank if rank and rank <= depth else None for rank, *_ in expected]
    assert table["wrong_row"] == [row for _, _, row, _ in expected]
    for column, place in (("mate_score", 1), ("wrong_score", 3)):
        assert table[column] == [None if result[place] is None else sign * result[place] for result in expected]


@pytest.mark.parametrize("similarity", ["cosine", "dot", "euclidean"])
@pytest.mark.parametrize("kind", samples.KINDS)
def test_equals_brute_force(screen, kind, similarity):
    for seed, (width, dtype, rank_by) in enumerate(
        [(5, np.float32, "identity"), (67, np.float64, "image"), (32, np.float16, "identity")]
    ):
        gallery, probes = samples.faces(seed, kind, gallery=2500, probes=130, width=width, dtype=dtype)
        matrix = oracle.scores(probes["embedding"], gallery["embedding"], similarity)
        expected = oracle.identify(matrix, probes["identity"], gallery["identity"], rank_by)
        report = fm.evaluate_identification(gallery, probes, rank=[1, 12], similarity=similarity, rank_by=rank_by)
        assert_equals_oracle(report, expected, 12, -1 if similarity == "euclidean" else 1)
        names = [gallery["identity"][row] for _, _, row, _ in expected]
        assert report.tables["probes"]["wrong_identity"].to_pylist() == names


@pytest.mark.parametrize("seed", range(30))
def test_tied_score_matrices(seed):
    random = np.random.default_rng(seed)
    size, people, depth = (int(random.choice(options)) for options in ([1, 9, 900], [2, 30, 400], [1, 3, 40]))
    gallery = [0] + [None if random.random() < 0.1 else int(random.integers(people)) for _ in range(size - 1)]
    probes = [0, *random.integers(people + 10, size=199).tolist()]
    matrix = random.integers(random.choice([3, 1000]), size=(200, size)).astype(random.choice(["i2", "f4", "f8"]))
    by, sign = random.choice(["identity", "image"]), random.choice([1, -1])
    options = {"rank": range(1, depth + 1), "rank_by": by, "lower_is_better": sign < 0}
    report = from_scores(sign * matrix, gallery, probes, **options)
    assert_equals_oracle(report, oracle.identify(matrix, probes, gallery, by), depth, sign)

    enrolled = np.array([identity in probes for identity in gallery])
    for point in report.tables["gallery_size"].to_pylist():
        kept = np.flatnonzero(enrolled | (np.cumsum(~enrolled) <= point["gallery_size"] - enrolled.sum()))
        ranks = [rank for rank, *_ in oracle.identify(matrix[:, kept], probes, [gallery[i] for i in kept], by) if rank]
        assert len(kept) == point["gallery_size"]
        assert all(point[f"rank@{k}"] == np.mean(np.array(ranks) <= k) for k in options["rank"])


@pytest.mark.parametrize("similarity", ["cosine", "euclidean"])
def test_open_set_equals_oracle(similarity):
    gallery, probes = samples.faces(3, probes=600)
    sign = 1 if similarity == "cosine" else -1
    matrix = oracle.scores(probes["embedding"], gallery["embedding"], similarity)
    results = oracle.identify(matrix, probes["identity"], gallery["identity"])
    strangers = sorted((wrong for rank, _, _, wrong in results if rank is None), reverse=True)
    given = round(sign * strangers[20], 2)
    report = fm.evaluate_identification(gallery, probes, far=[0, 0.1], threshold=given, similarity=similarity)
    cuts = {"far=0.0": strangers[0], "far=0.1": strangers[len(strangers) // 10], f"threshold={given}": sign * given}
    for name, cut in cuts.items():
        cells, mated = oracle.open_set(results, cut), report["mated"]
        assert {cell: report[f"{cell}@{name}"] for cell in cells} == cells
        assert report[f"tar@{name}"] == cells["ibc"] / mated
        assert report[f"frr@{name}"] == cells["is"] / mated
        assert report[f"fnir@{name}"] == (cells["is"] + cells["ibe"]) / mated
        assert report[f"far@{name}"] == cells["ob"] / len(strangers)
        assert report[f"reliability@{name}"] == pytest.approx(report[f"tar@{name}"] / (1 - report[f"frr@{name}"]))
        assert report[f"rank@5@{name}"] == sum(bool(r and r <= 5 and m > cut) for r, m, *_ in results) / mated
    assert report["threshold@far=0.1"] == sign * cuts["far=0.1"]
    for point in report.tables["tar_far"].to_pylist():
        cells = oracle.open_set(results, sign * point["threshold"])
        assert (point["tar"], point["far"]) == (cells["ibc"] / mated, cells["ob"] / len(strangers))


def test_agrees_with_scikit_learn():
    from sklearn.metrics import top_k_accuracy_score
    from sklearn.metrics.pairwise import cosine_similarity

    random = np.random.default_rng(0)
    gallery, truth = random.normal(size=(300, 16)), random.integers(300, size=500)
    probes = gallery[truth] + random.normal(size=(500, 16))
    report = fm.evaluate_identification(
        {"identity": range(300), "embedding": gallery}, {"identity": truth, "embedding": probes}
    )
    for k in (1, 5, 10):
        assert report[f"rank@{k}"] == top_k_accuracy_score(
            truth, cosine_similarity(probes, gallery), k=k, labels=range(300)
        )


def test_rank_by_identity_or_image():
    for rank_by, cmc in (("image", [0.5, 0.5, 1]), ("identity", [0.5, 1, 1])):
        report = from_scores([[0.9, 0.8, 0.1]] * 2, ["a", "a", "b"], ["a", "b"], rank=3, rank_by=rank_by)
        assert report.tables["cmc"]["rate"].to_pylist() == cmc


def test_fnir_is_not_frr():
    report = from_scores([[0.6, 0.8], [0.5, 0.1], [0.3, 0.2]], ["A", "B"], ["A", "x", "y"], far=0)
    assert [report[f"{name}@far=0.0"] for name in ("ibe", "tar", "frr", "fnir")] == [1, 0, 0, 1]


def test_rank_past_the_gallery_size():
    report = from_scores([[0.9, 0.8, 0.1]], [1, 2, 3], [2], rank=[1, 2, 3, 4, 5])
    assert list(report.metrics.values()) == [0, 1, 1, 1, 1]


def test_far_is_decimal_and_may_be_unresolvable():
    report = from_scores(np.arange(101)[:, None], [100], range(101), far=[0.29, 0.001, 1])
    assert report["ob@far=0.29"] == 29
    assert report["ob@far=1.0"] == 100
    assert math.isnan(report["tar@far=0.001"])
    assert any("FAR 0.001 are undefined" in note for note in report.notes)
    default = from_scores(np.arange(101)[:, None], [100], range(101))
    assert [key for key in default.metrics if key.startswith("tar")] == ["tar@far=0.1", "tar@far=0.01"]


@pytest.mark.parametrize("placeholder", [-1, "", "unknown"])
def test_placeholders(placeholder):
    gallery, probes = samples.faces()
    marked = gallery | {"identity": [placeholder if name is None else name for name in gallery["identity"]]}
    with pytest.raises(fm.InputError, match=f"gallery, row {gallery['identity'].index(None)}, .*unlabelled"):
        fm.evaluate_identification(marked, probes)
    explained = fm.evaluate_identification(marked, probes, unlabelled=placeholder)
    assert explained.tables == fm.evaluate_identification(gallery, probes).tables
    as_one_person = fm.evaluate_identification(marked, probes, unlabelled=[])
    assert as_one_person["rank@10"] >= explained["rank@10"]


@pytest.mark.parametrize("probes", [["7", "12"], [7.0, 12.0], pa.array(["7", "12"]).dictionary_encode()])
def test_identities_match_across_types(probes):
    assert from_scores(np.eye(2), [7, 12], probes)["rank@1"] == 1


def test_accents_match_however_they_are_composed():
    report = from_scores(np.eye(2), ["Jose\u0301", "한"], ["Jos\u00e9", "한"])
    assert report["mated"] == 2
    assert report.tables["probes"]["identity"].to_pylist() == ["Jos\u00e9", "한"]


@pytest.mark.parametrize("sides", [([7, 120], ["007", "120"]), (["007", "120"], [7, 120])])
def test_leading_zeros_against_numbers(sides):
    with pytest.raises(fm.InputError, match="row 0.*leading zeros"):
        from_scores(np.eye(2), *sides)


def test_distractors():
    gallery, probes = samples.faces()
    extra = np.random.default_rng(1).normal(size=(700, 24)).astype(np.float32)
    whole = {"identity": gallery["identity"] + [None] * 700, "embedding": np.vstack([gallery["embedding"], extra])}
    assert (
        fm.evaluate_identification(gallery, probes, distractors=extra).tables
        == fm.evaluate_identification(whole, probes).tables
    )
    streamed = fm.IdentificationEvaluator(probes).add_distractors(extra, shard=1).update(gallery, shard=0)
    assert streamed.compute().tables == fm.evaluate_identification(gallery, probes, distractors=extra).tables
    with pytest.raises(fm.InputError, match="distractors, row 0.*no distractor"):
        fm.evaluate_identification(gallery, probes, distractors=gallery)


def test_probes_that_are_in_the_gallery(screen):
    gallery, _ = samples.faces(gallery=900)
    gallery["id"] = [f"image{i}" for i in range(900)]
    probes = {name: column[5:300] for name, column in gallery.items()}
    with pytest.raises(fm.InputError, match="gallery, row [56], column 'id'.*exclude_self"):
        fm.evaluate_identification(gallery, probes)
    matrix = oracle.scores(probes["embedding"], gallery["embedding"])
    named = np.flatnonzero([name is not None for name in probes["identity"]])
    matrix[named, named + 5] = -np.inf
    report = fm.evaluate_identification(gallery, probes, exclude_self=True)
    expected = oracle.identify(matrix, probes["identity"], gallery["identity"])
    assert_equals_oracle(report, expected, 10)
    assert report["mated"] == sum(rank is not None for rank, *_ in expected)
    assert report.tables["probes"]["wrong_id"].to_pylist() == [f"image{row}" for _, _, row, _ in expected]

    del gallery["id"]
    with pytest.raises(fm.InputError, match="same input"):
        fm.evaluate_identification(gallery, gallery)
    assert any("as with themselves" in note for note in fm.evaluate_identification(gallery, dict(gallery)).notes)


def test_slices_share_the_threshold():
    gallery, probes = samples.faces(probes=300)
    report = fm.evaluate_identification(gallery, probes, by="site", far=0.1)
    rows = np.flatnonzero(probes["site"] == "us")
    subset = {name: np.array(column)[rows] for name, column in probes.items()}
    alone = fm.evaluate_identification(gallery, subset, threshold=report["threshold@far=0.1"])
    assert report["rank@5[site=us]"] == alone["rank@5"]
    assert report["tar@far=0.1[site=us]"] == next(v for key, v in alone.metrics.items() if key.startswith("tar@thr"))


GOOD = [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]]


@pytest.mark.parametrize("side", ["gallery", "probes"])
@pytest.mark.parametrize(
    ("row", "problem"),
    [([1, np.nan], "NaN"), ([np.inf, 1], "inf"), ([0, 0], "all zeros"), (None, "null"), ([1, None], "null")],
)
def test_unusable_embeddings(side, row, problem):
    inputs = {name: {"identity": [1, 2, 3], "embedding": GOOD} for name in ("gallery", "probes")}
    inputs[side]["embedding"] = [GOOD[0], row, GOOD[2]]
    with pytest.raises(fm.InputError, match=f"{side}, row 1, column 'embedding'.*{problem}"):
        fm.evaluate_identification(**inputs)
    report = fm.evaluate_identification(**inputs, missing="drop")
    assert (report[f"{side}_dropped"], report["mated"], report["rank@1"]) == (1, 2, 1)


@pytest.mark.parametrize(
    ("gallery", "message"),
    [
        ({"identity": [1, 2], "embedding": [[1, 0], [1, 0, 0]]}, "row 1.*3 numbers.*row 0 has 2"),
        ({"identity": [1], "embedding": [[1, 0, 0]]}, "3 numbers.*embeddings have 2"),
        ({"identity": [1], "embedding": [[1e200, 0]]}, "row 0.*Rescale"),
        ({"person": [1], "embedding": [[1, 0]]}, "no column 'identity'.*'person', 'embedding'"),
        ({"identity": [1, 2], "embedding": [[1, 0]]}, "equal lengths"),
        ({"identity": [], "embedding": []}, "gallery.*empty"),
        ({"identity": ["id_1"], "embedding": [[1, 0]]}, "No probe is mated.*'1'.*'id_1'"),
        (np.eye(2), "bare array.*'identity'"),
        (7, "cannot read"),
    ],
)
def test_bad_gallery(gallery, message):
    with pytest.raises(fm.InputError, match=message):
        fm.evaluate_identification(gallery, {"identity": [1, 2, 3], "embedding": GOOD})


def test_rank_past_the_memory_budget():
    with pytest.raises(fm.InputError, match="Raise `memory`"):
        fm.evaluate_identification(*samples.faces(), rank=10**9)


def test_bad_score_matrix():
    for matrix, message in [
        (np.ones((3, 2)), r"shape \(3, 2\)"),
        (np.ones((2, 2)), "2 columns"),
        (np.ones((2, 4)), "4 columns"),
        ([[1, 0, 0], [0, 1, np.nan]], "probe row 1, gallery row 2"),
    ]:
        with pytest.raises(fm.InputError, match=message):
            from_scores(matrix, [1, 2, 3], [1, 2])


def test_score_list():
    gallery, probes = {"id": ["g", "h"], "identity": [1, 2]}, {"id": ["p", "q"], "identity": [1, 2]}

    def run(rows, **options):
        listed = dict(zip(["probe", "gallery", "score"], zip(*rows, strict=True), strict=True))
        return fm.evaluate_identification(gallery, probes, score_matrix=listed, rank=[1, 2], **options)

    rows = [("q", "g", 0.7), ("p", "h", 0.1), ("p", "g", 0.9), ("q", "h", 0.6)]
    assert run(rows).metrics == {"rank@1": 0.5, "rank@2": 1}
    sparse = run(rows[:3], missing="drop")
    assert (sparse["rank@2"], sparse["scores_dropped"]) == (0.5, 1)
    for broken, message in [
        (rows[:3], "probe row 1, gallery row 1.*missing"),
        (rows + rows[:1], "'q' with 'g' more than once"),
        ([*rows, ("z", "g", 1)], "row 4.*'z' is not among"),
        ([*rows, ("p", "z", 1)], "'z', which is not in the gallery"),
    ]:
        with pytest.raises(fm.InputError, match=message):
            run(broken)
